"""Sorting entries, and summing duplicates. Every sort is stable, and synchronises."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed, Shape, empty
from dsparse.kernels.cuda import radix
from dsparse.kernels.cuda.launch import Kernel
from dsparse.kernels.cuda.marks import empty_bits, from_bits
from dsparse.kernels.cuda.survey import survey
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.cuda.tiles import cut_tiles, on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_sort_tiles = Kernel("sorting.cu", "sort_tiles", threads=512)
_mark_runs = Kernel("sorting.cu", "mark_runs")
_sum_duplicates = Kernel("sorting.cu", "sum_duplicates")

_TILE = 8 * _sort_tiles.threads
# No row of up to this length is split between tiles.
SHORT_ROW = 1024
# CuPy's sort of the rows that are takes 60 bytes of scratch an entry, so it goes in batches.
_BATCH = 2**22


def sort_rows(data: Array, indices: Array, indptr: Array) -> None:
    """Sort each row of CSR buffers, in place."""
    tiles, cuts = cut_tiles(indptr, len(indices), _TILE - SHORT_ROW, slack=SHORT_ROW)
    if not (tiles and ask(_sort_tiles, tiles, indptr, cuts, indices, data, TILE=_TILE)[0]):
        return
    rows = cuts[1:-1, 0]
    starts, stops, at = cupy.stack([indptr[rows], indptr[rows + 1], cuts[1:-1, 1]]).get()
    starts, stops = np.unique(starts[at > starts]), np.unique(stops[at > starts])
    batches = np.flatnonzero(np.diff((stops - starts).cumsum() // _BATCH)) + 1
    for edges in np.split(np.stack([starts, stops]), batches, axis=1):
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
    on_tiles(_mark_runs, indptr, len(indices), indices, bits := empty_bits(len(indices)))
    runs, rows = from_bits(bits), shape[0]
    if runs.total == len(indices):
        return Compressed(data.reshape(-1, 1, 1), indices, indptr, shape)
    out = runs.empty_buffers(rows, data.dtype, indices.dtype)
    _sum_duplicates(runs.ctas(rows), *runs.arguments, data, indices, indptr, rows, *out)
    return Compressed(*out, shape)


def assemble(values: Array, rows: Array, columns: Array, shape: Shape) -> Compressed:
    if not len(values):
        return empty(shape, (1, 1), values.dtype, "cuda")
    rows, dtype = cupy.ascontiguousarray(rows, index_dtype(shape[0])), index_dtype(shape[1])
    if survey(rows).never_falls:
        buffers = values.copy(), columns.astype(dtype), radix.starts_of(rows, shape[0])
    else:
        payloads = cupy.ascontiguousarray(values), cupy.ascontiguousarray(columns, dtype)
        buffers = radix.group(rows, shape[0], *payloads)
    sort_rows(*buffers)
    return sum_duplicates(*buffers, shape)
