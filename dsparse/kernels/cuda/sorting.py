"""Sorting entries, and summing duplicates. Every sort is stable, and synchronises."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed, Shape, empty
from dsparse.kernels.cuda.dense import from_dense
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.cuda.tiles import cut_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_sort_tiles = Kernel("sorting.cu", "sort_tiles", threads=512)
_sum_duplicates = Kernel("sorting.cu", "sum_duplicates")

_TILE = 8 * _sort_tiles.threads
# No row of up to this length is split between tiles.
SHORT_ROW = 1024
# CuPy's sort of the rows that are takes 60 bytes of scratch an entry, so it goes in batches.
_BATCH = 2**22


def sort_rows(data: Array, indices: Array, indptr: Array) -> None:
    """Sort each row of CSR buffers, in place."""
    tiles, cuts = cut_tiles(indptr, len(indices), _TILE - SHORT_ROW, slack=SHORT_ROW)
    _sort_tiles(tiles, indptr, cuts, indices, data, TILE=_TILE)
    if tiles < 2:
        return
    rows = cuts[1:-1, 0]
    starts, stops, at = cupy.stack([indptr[rows], indptr[rows + 1], cuts[1:-1, 1]]).get()
    starts, stops = np.unique(starts[at > starts]), np.unique(stops[at > starts])
    batches = np.flatnonzero(np.diff((stops - starts).cumsum() // _BATCH)) + 1
    for edges in np.split(np.stack([starts, stops]), batches, axis=1) if len(starts) else ():
        _sort_long_rows(data, indices, *edges)


def _sort_long_rows(data: Array, indices: Array, starts: Array, stops: Array) -> None:
    ends = (stops - starts).cumsum()
    places = cupy.arange(ends[-1])
    rows = cupy.searchsorted(cupy.asarray(ends), places, side="right")
    places += cupy.asarray(stops - ends)[rows]
    columns = indices[places]
    if columns.itemsize == 4:
        order = places[cupy.argsort(rows << 32 | columns)]
    else:
        order = places[cupy.lexsort(cupy.stack([columns, rows]))]
    data[places], indices[places] = data[order], indices[order]


def sum_duplicates(data: Array, indices: Array, indptr: Array, shape: Shape) -> Compressed:
    """The matrix of CSR buffers whose rows are sorted. It may keep them. Takes no halves."""
    is_first = cupy.empty(len(indices) + 1, bool)
    cupy.not_equal(indices[1:], indices[:-1], out=is_first[1:-1])
    is_first[indptr] = True
    starts = from_dense(is_first[None]).indices
    if (runs := len(starts) - 1) == len(indices):
        return Compressed(data.reshape(-1, 1, 1), indices, indptr, shape)
    sums, columns = cupy.empty((runs, 1, 1), data.dtype), cupy.empty(runs, indices.dtype)
    _sum_duplicates(ctas_for(runs), data, indices, starts, runs, sums, columns)
    return Compressed(sums, columns, cupy.searchsorted(starts, indptr.astype(starts.dtype)), shape)


def assemble(values: Array, rows: Array, columns: Array, shape: Shape) -> Compressed:
    if not len(values):
        return empty(shape, (1, 1), values.dtype, "cuda")
    rows, dtype = rows.astype(index_dtype(shape[0]), copy=False), index_dtype(shape[1])
    if (rows[1:] >= rows[:-1]).all():
        values, columns = values.copy(), columns.astype(dtype)
    else:
        order = cupy.argsort(rows)
        values, rows, columns = values[order], rows[order], columns[order].astype(dtype, copy=False)
    indptr = cupy.searchsorted(rows, cupy.arange(shape[0] + 1, dtype=rows.dtype))
    sort_rows(values, columns, indptr)
    return sum_duplicates(values, columns, indptr, shape)
