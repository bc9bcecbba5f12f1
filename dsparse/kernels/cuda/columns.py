"""Counting the entries of each column, storing a matrix by columns, and picking some."""

import contextlib

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div, empty, row_bands
from dsparse.kernels.cuda import radix
from dsparse.kernels.cuda.compress import keep
from dsparse.kernels.cuda.launch import gpu_attribute
from dsparse.kernels.cuda.marks import mark_by_column, mark_listed
from dsparse.kernels.cuda.rows import append_rows, block_rows, take_rows
from dsparse.kernels.cuda.sums import ColumnSums
from dsparse.kernels.cuda.survey import survey
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_ITEMS = 8
# A matrix whose sort would take more of the GPU's memory goes in bands of rows, half as fast.
MOST_SCRATCH = 1 / 16
_BANDS = 8


def count_by_column(matrix: Compressed) -> Array:
    counts, entries = cupy.zeros(matrix.shape[1] + 1, matrix.indptr.dtype), matrix.nblocks
    sums = ColumnSums.plan(matrix.shape[1], entries, counts.itemsize)
    turns, arguments = ceil_div(entries, _ITEMS * sums.threads), (matrix.indices, entries)
    sums.launch("columns.cu", "count_entries", turns, *arguments, counts[1:], ITEMS=_ITEMS)
    return counts


def _transpose_at_once(matrix: Compressed) -> Compressed:
    buffers = radix.group(matrix.indices, matrix.shape[1], matrix.data, block_rows(matrix))
    return Compressed(*buffers, matrix.shape[::-1])


def _transpose_in_bands(matrix: Compressed) -> Compressed:
    """Each band of rows is sorted over only the columns that it spans."""
    (rows, columns), entries = matrix.shape, matrix.nblocks
    indptr = count_by_column(matrix).cumsum(dtype=matrix.indptr.dtype)
    data, indices = cupy.empty_like(matrix.data), cupy.empty(entries, index_dtype(rows))
    next_free = indptr[:-1].copy()
    for start, stop in row_bands(matrix.indptr, ceil_div(entries, _BANDS)):
        if (band := matrix.slice_rows(start, stop)).nblocks:
            first, last, *_ = survey(band.indices)
            shape, own = (stop - start, last + 1 - first), next_free[first : last + 1]
            buffers = band.data, band.indices - first if first else band.indices, band.indptr
            append_rows(_transpose_at_once(Compressed(*buffers, shape)), start, own, data, indices)
    return Compressed(data, indices, indptr, (columns, rows))


def transpose(matrix: Compressed) -> Compressed:
    """May synchronise."""
    if not matrix.nblocks:
        return empty(matrix.shape[::-1], (1, 1), matrix.dtype, "cuda")
    scratch = matrix.data.nbytes + 3 * matrix.indices.nbytes
    if scratch <= MOST_SCRATCH * gpu_attribute("TotalMemory"):
        with contextlib.suppress(MemoryError):
            return _transpose_at_once(matrix)
    return _transpose_in_bands(matrix)


def take_columns(matrix: Compressed, columns: Array) -> Compressed:
    """Synchronises."""
    if not survey(columns).always_rises:
        distinct = cupy.unique(columns)
        by_columns = transpose(take_columns(matrix, distinct))
        return transpose(take_rows(by_columns, cupy.searchsorted(distinct, columns)))
    wanted = mark_listed(columns, matrix.shape[1])
    return keep(matrix, mark_by_column(matrix.indices, wanted), wanted)
