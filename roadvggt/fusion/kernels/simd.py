"""A vector (SIMD) multiply-add for fusion's busiest loops. numba compiles such short loops to one number at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_LANE_NUMBER = ir.IntType(32)


def _vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, start: Any, lanes: int) -> Any:
    """Emit a pointer to `array[start : start + lanes]`, as one vector."""
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit a vector with one value in every lane."""
    zeros = ir.VectorType(scalar.type, lanes)(None)
    in_first_lane = builder.insert_element(zeros, scalar, _LANE_NUMBER(0))
    all_from_first_lane = ir.VectorType(_LANE_NUMBER, lanes)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first_lane)


@intrinsic
def add_scaled(_: Any, sums: Any, first_sum: Any, terms: Any, first_term: Any, weight: Any) -> Any:
    """In a kernel, add `weight * terms[first_term:]` to the sums from `first_sum` on, with no check of the bounds.

    `sums` is contiguous float64. `terms` is an array field of a record, float32 or unsigned, and `first_term` is a
    constant: together they fix the vector's length at compile time.

    numba calls this with the arguments' types, and `emit` with their values in LLVM's code.
    """
    if not isinstance(first_term, types.IntegerLiteral):
        return None  # numba then offers it as a literal
    lanes = terms.nitems - first_term.literal_value

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        sums_value, first_sum_value, terms_value, first_term_value, weight_value = arguments
        sums_at = _vector_pointer(context, builder, sums, sums_value, first_sum_value, lanes)
        terms_at = _vector_pointer(context, builder, terms, terms_value, first_term_value, lanes)
        widen = builder.fpext if isinstance(terms.dtype, types.Float) else builder.uitofp

        # Neither vector lies on a vector's boundary, hence `align`. With "contract" the two operations may be one.
        wide_terms = widen(builder.load(terms_at, align=1), ir.VectorType(ir.DoubleType(), lanes))
        products = builder.fmul(wide_terms, _broadcast(builder, weight_value, lanes), flags=["contract"])
        new_sums = builder.fadd(builder.load(sums_at, align=1), products, flags=["contract"])
        builder.store(new_sums, sums_at, align=1)

    return types.void(sums, types.intp, terms, first_term, types.float64), emit
