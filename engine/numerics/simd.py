"""Integer vectors for kernels, as portable LLVM instructions.

LLVM vectorizes a plain int16 dot product at half the register width, and cannot keep a tile of a
matrix product in registers. These intrinsics let a kernel do both. They are integer operations, so
every CPU gives the same result. None checks bounds, and arrays must be C-contiguous.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_COUNT = 16
"""The int16 values in a vector. A vector of sums has half as many int32 values.

A wide vector has twice as many: one AVX-512 register, which LLVM splits for other CPUs.
"""

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_VALUES, _SUMS = ir.VectorType(_INT16, LANE_COUNT), ir.VectorType(_INT32, LANE_COUNT // 2)
_WIDE_VALUES, _WIDE_SUMS = ir.VectorType(_INT16, 2 * LANE_COUNT), ir.VectorType(_INT32, LANE_COUNT)


class _VectorType(types.Type):  # type: ignore[misc]
    """The numba type of an LLVM vector."""

    def __init__(self, llvm_type: Any) -> None:
        self.llvm_type = llvm_type
        super().__init__(f"vector{llvm_type}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def vector_operation(result_type: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `generate(builder, *arguments)` into a function that kernels call with `arguments`.

    An array reaches `generate` as the pointer to its first element, and an integer as an int64.
    `result_type` is a numba type, by default that of the first argument.
    """

    def decorate(generate: Callable[..., Any]) -> Callable[..., Any]:
        def resolve_types(_context: Any, *argument_types: Any) -> Any:
            if any(getattr(type_, "layout", "C") != "C" for type_ in argument_types):
                return None

            def lower_call(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
                arguments = cgutils.unpack_tuple(builder, packed[0])
                for index, type_ in enumerate(argument_types):
                    if isinstance(type_, types.Array):
                        array = context.make_array(type_)(context, builder, arguments[index])
                        arguments[index] = array.data
                    elif isinstance(type_, types.Integer):
                        arguments[index] = context.cast(
                            builder, arguments[index], type_, types.int64
                        )
                return generate(builder, *arguments)

            return (result_type or argument_types[0])(
                types.StarArgTuple.from_types(argument_types)
            ), lower_call

        resolve_types.__name__ = generate.__name__
        return cast(Callable[..., Any], intrinsic(resolve_types))

    return decorate


def _get_pointer(builder: Any, array: Any, offset: Any, llvm_type: Any) -> Any:
    return builder.bitcast(builder.gep(array, [offset]), llvm_type.as_pointer())


def _select_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    vector = builder.insert_element(vector_type(ir.Undefined), value, _INT32(0))
    return _select_lanes(builder, vector, [0] * vector_type.count)


@vector_operation(_VectorType(_VALUES))
def load_vector(builder: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + LANE_COUNT]` of an int16 array."""
    return builder.load(_get_pointer(builder, array, offset, _VALUES), align=2)


@vector_operation(_VectorType(_WIDE_VALUES))
def load_wide_vector(builder: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + 2 * LANE_COUNT]` of an int16 array."""
    return builder.load(_get_pointer(builder, array, offset, _WIDE_VALUES), align=2)


@vector_operation(_VectorType(_WIDE_VALUES))
def broadcast_pair(builder: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + 2]` of an int16 array, repeated as a wide vector."""
    pair = builder.load(_get_pointer(builder, array, offset, _INT32), align=2)
    return builder.bitcast(_broadcast(builder, pair, _WIDE_SUMS), _WIDE_VALUES)


@vector_operation()
def subtract_vectors(builder: Any, left: Any, right: Any) -> Any:
    """Return `left - right`."""
    return builder.sub(left, right)


@vector_operation()
def extract_nibbles(builder: Any, vector: Any, index: Any) -> Any:
    """Return `vector >> 4 * index & 15`."""
    shift = builder.mul(builder.trunc(index, _INT16), _INT16(4))
    shifted = builder.lshr(vector, _broadcast(builder, shift, _VALUES))
    return builder.and_(shifted, _VALUES([15] * LANE_COUNT))


@vector_operation(_VectorType(_SUMS))
def create_sums(_builder: Any) -> Any:
    """Return a vector of int32 zeros."""
    return _SUMS(None)


@vector_operation(_VectorType(_WIDE_SUMS))
def create_wide_sums(_builder: Any) -> Any:
    """Return a wide vector of int32 zeros."""
    return _WIDE_SUMS(None)


@vector_operation()
def add_products(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Return `sums + (left * right).reshape(-1, 2).sum(axis=1)`: on x86, pmaddwd and paddd."""
    lane_count = left.type.count
    extended_type = ir.VectorType(_INT32, lane_count)
    products = builder.mul(builder.sext(left, extended_type), builder.sext(right, extended_type))
    even, odd = (
        _select_lanes(builder, products, list(range(start, lane_count, 2))) for start in (0, 1)
    )
    # Without `freeze`, LLVM reorders the two additions, and no longer recognizes the instruction.
    pair_sums = builder.add(even, odd)
    frozen = ir.Instruction(builder.block, sums.type, "freeze", [pair_sums])
    builder._insert(frozen)
    return builder.add(sums, frozen)


@vector_operation(types.int32)
def sum_lanes(builder: Any, sums: Any) -> Any:
    """Return `sums.sum()`."""
    signature = ir.FunctionType(_INT32, [_SUMS])
    reduce = cgutils.get_or_insert_function(
        builder.module, signature, "llvm.vector.reduce.add.v8i32"
    )
    return builder.call(reduce, [sums])


@vector_operation(types.void)
def store_sums(builder: Any, array: Any, offset: Any, sums: Any) -> Any:
    """Write `sums` to an int32 array at the flat index `offset`."""
    builder.store(sums, _get_pointer(builder, array, offset, sums.type), align=4)
    return cgutils.get_null_value(cgutils.voidptr_t)  # How numba represents None.
