"""Operations that sort entries, with CuPy's stable sort. They synchronise."""

import cupy

from dsparse.kernels.compressed import Compressed, Shape, ceil_div, empty
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_sum_duplicates = Kernel("sorting.cu", "sum_duplicates")
_count_entries = Kernel("sorting.cu", "count_entries")
_move_cursors = Kernel("sorting.cu", "move_cursors")
_deal_entries = Kernel("sorting.cu", "deal_entries")

# A sort needs 28 bytes of scratch an entry, so a large matrix is transposed in batches.
_BATCHES = 12
_LEAST_BATCH = 2**20


def assemble(values: Array, rows: Array, columns: Array, shape: Shape) -> Compressed:
    if not len(values):
        return empty(shape, (1, 1), values.dtype, "cuda")
    if shape[0] * shape[1] < 2**63:
        order = cupy.argsort(rows.astype("i8") * shape[1] + columns)
    else:
        order = cupy.lexsort(cupy.stack([columns, rows]))
    rows, columns = rows[order], columns[order]
    is_first = cupy.ones(len(order), bool)
    is_first[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    starts = cupy.flatnonzero(is_first)

    data = cupy.empty((len(starts), 1, 1), values.dtype)
    values = cupy.ascontiguousarray(values)
    _sum_duplicates(ctas_for(len(data)), values, order, len(order), starts, len(data), data)
    indptr = cupy.searchsorted(rows[starts], cupy.arange(shape[0] + 1, dtype=rows.dtype))
    return Compressed(data, columns[starts], indptr, shape)


def count_by_column(matrix: Compressed) -> Array:
    counts = cupy.zeros(matrix.shape[1] + 1, matrix.indptr.dtype)
    _count_entries(ctas_for(matrix.nblocks), matrix.indices, matrix.nblocks, counts)
    return counts


def transpose(matrix: Compressed) -> Compressed:
    (rows, columns), entries = matrix.shape, matrix.nblocks
    counts = count_by_column(matrix)
    indptr = counts.cumsum(dtype=counts.dtype)
    cursors = counts
    cursors[...] = indptr

    data, indices = cupy.empty_like(matrix.data), cupy.empty(entries, index_dtype(rows))
    batch = max(_LEAST_BATCH, ceil_div(entries, _BATCHES))
    for first in range(0, entries, batch):
        unsorted = matrix.indices[first : first + batch]
        order, size = cupy.argsort(unsorted), len(unsorted)
        in_order, ctas = unsorted[order], ctas_for(size)
        _move_cursors(ctas, in_order, size, cursors, AT_END=False)
        _deal_entries(
            ctas,
            *(matrix.data, matrix.indptr, rows, first, order, in_order, size),
            *(cursors, data, indices),
        )
        _move_cursors(ctas, in_order, size, cursors, AT_END=True)
        del order, in_order
    return Compressed(data, indices, indptr, (columns, rows))
