"""What every compiled loop shares: its compiler settings, four machine operations and a mixer."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamppm_native.kernel_cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])
LOOKAHEAD = 32  # rows to prefetch ahead: enough to hide a trip to memory
LANES = 8  # the 32-bit numbers that `least_xor` and `count_nonzero` take at once

# Unsigned indices spare numba's test for a negative one.
u64: Any = np.uint64
i64: Any = np.int64


def kernel(function: Function, **flags: Any) -> Function:
    """Compile a loop that runs without the GIL, and keep it on disk."""
    return cast(Function, cached(function, nogil=True, error_model="numpy", **flags))


def brief_kernel(function: Function) -> Function:
    """One that keeps the GIL, since taking it back from another thread would cost more than it."""
    return cast(Function, cached(function, error_model="numpy"))


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def entry(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """A pointer to `kind`, from the first two arguments: an array and an index."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    declared = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(declared, arguments)


def operation(typing: Callable[..., Any]) -> Any:
    return intrinsic(typing)


@operation
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = entry(context, builder, signature, arguments, ir.IntType(8))
        for_writing, into_every_cache, as_data = map(ir.IntType(32), (1, 3, 1))
        how = for_writing, into_every_cache, as_data
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *how)

    return types.void(array, types.uint64), generate


@operation
def load_word(typing_context: Any, array: Any, index: Any) -> Any:
    """The eight bytes from this entry on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(entry(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return types.uint64(array, types.uint64), generate


@operation
def least_xor(typing_context: Any, array: Any, index: Any, mask: Any) -> Any:
    """The least of `array[index : index + LANES] ^ mask`, in a few vector instructions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane, vector = ir.IntType(32), ir.VectorType(ir.IntType(32), LANES)
        numbers = builder.load(entry(context, builder, signature, arguments, vector), align=4)
        first = builder.insert_element(vector(None), arguments[2], lane(0))
        masked = builder.xor(numbers, builder.shuffle_vector(first, first, vector([0] * LANES)))
        return call(builder, f"llvm.vector.reduce.umin.v{LANES}i32", lane, masked)

    return types.uint32(array, types.uint64, types.uint32), generate


@operation
def count_nonzero(typing_context: Any, array: Any, index: Any) -> Any:
    """Of `array[index : index + LANES]`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, bits = ir.VectorType(ir.IntType(32), LANES), ir.IntType(LANES)
        numbers = builder.load(entry(context, builder, signature, arguments, vector), align=4)
        marks = builder.bitcast(builder.icmp_unsigned("!=", numbers, vector(None)), bits)
        return builder.ctpop(builder.zext(marks, ir.IntType(64)))

    return types.uint64(array, types.uint64), generate


@inline
def mix(word: Any) -> Any:
    """A bijection of 64-bit words: SplitMix64's finalizer. Saved states depend on it."""
    x = u64(word)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))
