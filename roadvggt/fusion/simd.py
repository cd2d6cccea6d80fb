"""One vector instruction that numba does not find by itself. It halves the time of fusion's busiest loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def add_scaled(_: Any, table: Any, at: Any, source: Any, start: Any, weight: Any) -> Any:
    """`table.flat[at:][:n] += weight * source[start:]`, with no check of the bounds.

    `table` is contiguous float64. `source` is an array field of a record, and `start` is a constant.
    """
    if not isinstance(start, types.IntegerLiteral):
        return None  # numba then offers it as a literal

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def vector(element: Any) -> Any:
            return ir.VectorType(element, source.nitems - start.literal_value)

        def pointer(i: int) -> Any:
            data = context.make_array(signature.args[i])(context, builder, arguments[i]).data
            element = context.get_data_type(signature.args[i].dtype)
            return builder.bitcast(builder.gep(data, [arguments[i + 1]]), vector(element).as_pointer())

        doubles, index, target = vector(ir.DoubleType()), ir.IntType(32), pointer(0)
        widen = builder.fpext if isinstance(source.dtype, types.Float) else builder.uitofp
        first_lane = builder.insert_element(doubles(None), arguments[4], index(0))
        weights = builder.shuffle_vector(first_lane, first_lane, vector(index)(None))
        terms = builder.fmul(widen(builder.load(pointer(2), align=1), doubles), weights, flags=["contract"])
        builder.store(builder.fadd(builder.load(target, align=8), terms, flags=["contract"]), target, align=8)

    return types.void(table, types.intp, source, start, types.float64), code
