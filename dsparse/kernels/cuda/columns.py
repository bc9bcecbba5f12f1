"""Counting the entries of each column, and storing a matrix by columns."""

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div, empty
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.cuda.sorting import sort_rows
from dsparse.kernels.cuda.sums import ColumnSums
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_count_buckets = Kernel("columns.cu", "count_buckets")
_deal_entries = Kernel("columns.cu", "deal_entries")

_ITEMS = 8
# If any column is longer than this, all are cut into buckets of about `_BUCKET` entries.
LONG_COLUMN = 512
_BUCKET = 48


def count_by_column(matrix: Compressed) -> Array:
    counts, entries = cupy.zeros(matrix.shape[1] + 1, matrix.indptr.dtype), matrix.nblocks
    sums = ColumnSums.plan(matrix.shape[1], entries, counts.itemsize)
    turns, arguments = ceil_div(entries, _ITEMS * sums.threads), (matrix.indices, entries)
    sums.launch("columns.cu", "count_entries", turns, *arguments, counts[1:], ITEMS=_ITEMS)
    return counts


def transpose(matrix: Compressed) -> Compressed:
    """Synchronises."""
    (rows, columns), entries = matrix.shape, matrix.nblocks
    if not entries:
        return empty((columns, rows), (1, 1), matrix.dtype, "cuda")
    counts, firsts, per_entry = count_by_column(matrix), None, 1 / entries
    indptr = buckets = counts.cumsum(dtype=counts.dtype)
    if rows > LONG_COLUMN and int(counts.max()) > LONG_COLUMN:
        firsts = (-(counts // -_BUCKET)).cumsum(dtype=counts.dtype)
        counts = cupy.zeros(int(firsts[-1]) + 1, counts.dtype)
        _count_buckets(ctas_for(entries), matrix.indices, entries, per_entry, firsts, counts[1:])
        buckets = counts.cumsum(dtype=counts.dtype)

    data, indices = cupy.empty_like(matrix.data), cupy.empty(entries, index_dtype(rows))
    cursors = counts
    cursors[...] = buckets
    arguments = matrix.data, matrix.indices, per_entry, firsts, cursors, data, indices
    on_tiles(_deal_entries, matrix.indptr, entries, *arguments)
    sort_rows(data, indices, buckets)
    return Compressed(data, indices, indptr, (columns, rows))
