"""Sixteen float32 numbers as one value. A loop over so few would cost more than its sums."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from streamppm_native.kernels import call, entry, operation

WIDTH = 16  # one cache line
_MACHINE_TYPE = ir.VectorType(ir.FloatType(), WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("vector")
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _MACHINE_TYPE)
)


@operation
def zero_vector(typing_context: Any) -> Any:
    return _VECTOR(), lambda *_: _MACHINE_TYPE(None)


@operation
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(entry(context, builder, signature, arguments, _MACHINE_TYPE), align=4)

    return _VECTOR(array, types.uint64), generate


@operation
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], entry(context, builder, signature, arguments, _MACHINE_TYPE), 4)

    return types.void(array, types.uint64, _VECTOR), generate


@operation
def plus_scaled(typing_context: Any, total: Any, scale: Any, vector: Any) -> Any:
    """`total + scale * vector`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (total, scale, vector), zeros = arguments, ir.VectorType(ir.IntType(32), WIDTH)(None)
        first = builder.insert_element(_MACHINE_TYPE(None), scale, ir.IntType(32)(0))
        scales = builder.shuffle_vector(first, first, zeros)
        return call(builder, f"llvm.fmuladd.v{WIDTH}f32", _MACHINE_TYPE, scales, vector, total)

    return _VECTOR(_VECTOR, types.float32, _VECTOR), generate
