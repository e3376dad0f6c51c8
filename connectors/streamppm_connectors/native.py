"""What every compiled loop shares: its compiler settings, two machine operations and a mixer."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# _QuickCache uses numba's internals, so it serves only the versions that it was tested with.
QUICK_CACHE_VERSIONS = [(0, 68)]

# Unsigned indices spare numba's test for a negative one.
u64: Any = np.uint64
i64: Any = np.int64


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba loads its whole compiler, and scipy, before it looks in its cache: a third of a short
    run. Machine code from the cache needs only the runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        loaded = self._load_overload(signature, context)
        # Two processes that compile at once can leave one's code under the other's signature.
        return loaded if loaded and tuple(loaded.signature.args) == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run time, and should not end this one
            super().save_overload(signature, compiled)


def kernel(function: Function, **flags: Any) -> Function:
    """Compile a loop that runs without the GIL, and keep it on disk."""
    compiled = numba.njit(nogil=True, cache=True, error_model="numpy", **flags)(function)
    if numba.version_info.short in QUICK_CACHE_VERSIONS and not numba.config.DISABLE_JIT:
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, into_every_cache, as_data = map(cgutils.int32_t, (1, 3, 1))
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_writing, into_every_cache, as_data])
        return context.get_dummy_value()

    return types.void(array, index), generate


def _load_word(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, index), generate


prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
load_word: Callable[[Any, Any], Any] = intrinsic(_load_word)


@inline
def mix(word: Any) -> Any:
    """A bijection of 64-bit words: SplitMix64's finalizer. Saved states depend on it."""
    x = u64(word)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))
