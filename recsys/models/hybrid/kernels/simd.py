"""A numba type for a vector of 16 float32 values, which keeps accumulators in registers.

LLVM lowers it to the vector instructions of the target CPU. An offset counts elements from the start of a
C-contiguous float32 array, and is not bounds-checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

SIMD_WIDTH = 16
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)


@register_jitable
def get_padded_width(width: int) -> int:
    """Round `width` up to a multiple of `SIMD_WIDTH`."""
    return -(-width // SIMD_WIDTH) * SIMD_WIDTH


def pad_to_simd_width(array: np.ndarray, axes: tuple[int, ...] = (1,)) -> np.ndarray:
    """Return a C-contiguous copy, with zeros appended along `axes` up to a multiple of `SIMD_WIDTH`."""
    padding = [(0, get_padded_width(length) - length if axis in axes else 0) for axis, length in enumerate(array.shape)]
    return np.ascontiguousarray(np.pad(array, padding))


@register_jitable
def allocate_aligned(row_count: int, width: int) -> np.ndarray:
    """Return an uninitialized array aligned to a cache line. A load that spans two lines costs twice as much."""
    buffer = np.empty(row_count * width + SIMD_WIDTH, np.float32)
    offset = -(buffer.ctypes.data // 4) % SIMD_WIDTH
    return buffer[offset : offset + row_count * width].reshape(row_count, width)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("SimdVector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, model_manager: Any, numba_type: Any) -> None:
        super().__init__(model_manager, numba_type, _LLVM_VECTOR)


_vector_type = _VectorType()


def _emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


def _emit_shuffle(builder: Any, vector: Any, mask: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), SIMD_WIDTH), mask))


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(_LLVM_VECTOR(None), scalar, cgutils.int32_t(0))
    return _emit_shuffle(builder, vector, [0] * SIMD_WIDTH)


@intrinsic
def make_zero_vector(typing_context: Any) -> Any:
    return _vector_type(), lambda *_: _LLVM_VECTOR(None)


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, arguments), align=4)

    return _vector_type(array, types.intp), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _vector_type), generate_code


@intrinsic
def multiply_add(typing_context: Any, accumulator: Any, multiplier: Any, vector: Any) -> Any:
    """Return `accumulator + multiplier * vector`, where `multiplier` is a scalar or a vector."""
    is_vector = multiplier == _vector_type

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = arguments[1] if is_vector else _emit_broadcast(builder, arguments[1])
        return builder.fadd(arguments[0], builder.fmul(left, arguments[2], flags=["contract"]), flags=["contract"])

    return _vector_type(_vector_type, _vector_type if is_vector else types.float32, _vector_type), generate_code


@intrinsic
def sum_vector(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the elements, by a butterfly reduction."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, stride = arguments[0], SIMD_WIDTH
        while stride := stride // 2:
            sums = builder.fadd(sums, _emit_shuffle(builder, sums, [index ^ stride for index in range(SIMD_WIDTH)]))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(_vector_type), generate_code
