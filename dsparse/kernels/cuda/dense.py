"""Between sparse and dense."""

import cupy

from dsparse.kernels.backend import Order
from dsparse.kernels.compressed import Compressed, ceil_div, log2_ceil
from dsparse.kernels.cuda.launch import Kernel, ctas_for, sides, step
from dsparse.kernels.cuda.marks import mark_large
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype
from dsparse.kernels.triplets import Triplets

_to_dense = Kernel("dense.cu", "to_dense")
_scatter_blocks = Kernel("dense.cu", "scatter_blocks")
_gather_marked = Kernel("dense.cu", "gather_marked")
_read_diagonal = Kernel("dense.cu", "read_diagonal")
_add_triplets = Kernel("dense.cu", "add_triplets")

_PATCH_BYTES = 32768
_PATCHES_A_CTA = 8
_COLUMN_RUN_BYTES = 256  # what a patch writes of one column, in column-major order
# With fewer values than this share, it is quicker to clear all and then scatter them.
SCATTERED_SHARE = 1 / 200


def to_dense(matrix: Compressed, order: Order, out: Array | None) -> Array:
    (rows, columns), itemsize = matrix.shape, matrix.dtype.itemsize
    out = cupy.empty(matrix.shape, matrix.dtype, order) if out is None else out
    steps = step(out, 0), step(out, 1)
    column_major = abs(steps[0]) < abs(steps[1])
    is_sparse = not matrix.nblocks or (
        column_major and matrix.data.size < SCATTERED_SHARE * out.size
    )
    if is_sparse and out.size and (out.flags.c_contiguous or out.flags.f_contiguous):
        out.data.memset_async(0, out.nbytes)
        arguments = matrix.indptr, matrix.nblocks, matrix.data, matrix.indices, rows, columns, out
        on_tiles(_scatter_blocks, *arguments, *steps, block=matrix.block_values, **sides(matrix))
        return out

    elements = _PATCH_BYTES // max(4, itemsize)
    least_rows = min(rows, _COLUMN_RUN_BYTES // itemsize) if column_major else 1
    column_shift = min(log2_ceil(columns), log2_ceil(elements) - log2_ceil(least_rows))
    row_shift = log2_ceil(min(THREADS, elements >> column_shift))
    _to_dense(
        ceil_div(rows, 1 << row_shift) * ceil_div(columns, _PATCHES_A_CTA << column_shift),
        *(*matrix.buffers, rows, columns, row_shift, column_shift, out, *steps),
        ELEMENTS=elements,
        PATCHES=_PATCHES_A_CTA,
        COLUMN_MAJOR=column_major,
        **sides(matrix),
    )
    return out


def from_dense(dense: Array) -> Compressed:
    """Synchronises."""
    rows, columns = dense.shape
    marks, source = mark_large(dense, 0), (dense, step(dense, 0), step(dense, 1))
    out = marks.empty_buffers(rows, dense.dtype, index_dtype(columns))
    _gather_marked(marks.ctas(rows), *marks.arguments, rows, ceil_div(columns, 32), *source, *out)
    return Compressed(*out, dense.shape)


def diagonal(matrix: Compressed, offset: int, size: int) -> Array:
    out, corner = cupy.empty(size, matrix.dtype), (max(0, -offset), max(0, offset))
    _read_diagonal(ctas_for(size), *matrix.buffers, *corner, size, out, **sides(matrix))
    return out


def triplets_to_dense(triplets: Triplets, order: Order, out: Array | None) -> Array:
    size = len(triplets.values)
    out = cupy.empty(triplets.shape, triplets.values.dtype, order) if out is None else out
    out.fill(0)
    buffers = map(cupy.ascontiguousarray, (triplets.values, triplets.rows, triplets.columns))
    _add_triplets(ctas_for(size), *buffers, size, out, step(out, 0), step(out, 1))
    return out
