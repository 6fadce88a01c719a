"""The product of a CSR matrix with a dense one of many columns.

Such a product is bound by memory. So the dense matrix is taken in strips that fit in the cache, a row's sums stay in
vector registers, and the next rows of each strip are fetched early. numba has no words for the last two, so they are
two short pieces of LLVM.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from prompt_opt.common.compiling import compiled

STRIPS = (16, 32, 64)  # their widths, in columns
_CACHE_LINE = 64  # bytes
_ROWS_AHEAD = 6
_llvm: Any = intrinsic  # its functions are called without their first argument, which mypy cannot follow


@_llvm
def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask for the cache line of matrix[row, column]. It is only a hint, so the place need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        address = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:])
        address = builder.bitcast(address, cgutils.voidptr_t)
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, whole(0), whole(2), whole(1)])  # to be read, from the second level, as data
        return context.get_dummy_value()

    return types.void(matrix, types.int64, types.int64), generate


@_llvm
def _row_times_strip(
    _: Any, columns: Any, values: Any, first: Any, end: Any, strip: Any, total: Any, lanes: Any
) -> Any:
    """total = Σ values[e] · (row columns[e] of the strip), for e from `first` to `end`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def start(place: int) -> Any:
            return context.make_array(signature.args[place])(context, builder, arguments[place]).data

        vector = ir.VectorType(context.get_data_type(strip.dtype), lanes.count)
        rows = builder.bitcast(start(4), vector.as_pointer())
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range_slice(builder, arguments[2], arguments[3], arguments[2].type(1)) as (e, _):
            value = builder.insert_element(vector(None), builder.load(builder.gep(start(1), [e])), ir.IntType(32)(0))
            # Copy the value to every lane.
            value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), lanes.count)(None))
            row = builder.load(builder.gep(rows, [builder.load(builder.gep(start(0), [e]))]), align=4)
            term = builder.fmul(value, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
        builder.store(builder.load(sums), builder.bitcast(start(5), vector.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(columns, values, types.int64, types.int64, strip, total, lanes), generate


@compiled
def _add_by_strips(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    W: np.ndarray,
    strip: np.ndarray,
    lanes: tuple[int, ...],
    out: np.ndarray,
) -> None:
    """`lanes` has an entry for each column of the strip. A tuple's length is known to the compiler."""
    size = len(lanes)
    total = np.empty(size, W.dtype)
    in_a_line = _CACHE_LINE // W.itemsize
    for left in range(0, W.shape[1], size):
        first = np.uint64(left)
        width = np.uint64(min(size, W.shape[1] - left))
        for row in range(len(W)):
            for k in range(0, size + 1, in_a_line):
                _prefetch(W, row + 2 * _ROWS_AHEAD, left + k)
            for j in range(width):
                strip[row, j] = W[row, first + j]
        for i in range(len(starts) - 1):
            for k in range(0, size + 1, in_a_line):
                _prefetch(out, i + _ROWS_AHEAD, left + k)
            _row_times_strip(columns, values, starts[i], starts[i + 1], strip, total, lanes)
            for j in range(width):
                out[i, first + j] += total[j]


def add_wide_product(X: Any, W: np.ndarray, out: np.ndarray) -> None:
    """out += X W for a CSR matrix X. The caller checks the shapes."""
    size = next((size for size in STRIPS if size >= W.shape[1]), STRIPS[-1])
    space = np.zeros((len(W) + 1) * size, W.dtype)
    skipped = -space.ctypes.data % _CACHE_LINE // W.itemsize  # so that no load spans two cache lines
    strip = space[skipped : skipped + len(W) * size].reshape(len(W), size)
    columns = np.ascontiguousarray(X.indices)
    values = np.ascontiguousarray(X.data, W.dtype)
    _add_by_strips(X.indptr, columns, values, W, strip, (0,) * size, out)
