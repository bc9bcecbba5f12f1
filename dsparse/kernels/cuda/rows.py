"""Picking rows and columns, and joining two patterns."""

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.columns import transpose
from dsparse.kernels.cuda.compress import select
from dsparse.kernels.cuda.launch import Kernel
from dsparse.kernels.cuda.marks import Marks
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_write_rows = Kernel("rows.cu", "write_rows")
_gather_rows = Kernel("rows.cu", "gather_rows")
_mark_lone = Kernel("rows.cu", "mark_lone")
_spread_over_union = Kernel("rows.cu", "spread_over_union")
_gather_matches = Kernel("rows.cu", "gather_matches")


def block_rows(matrix: Compressed) -> Array:
    out = cupy.empty(matrix.nblocks, index_dtype(matrix.grid[0]))
    on_tiles(_write_rows, matrix.indptr, matrix.nblocks, out)
    return out


def take_rows(matrix: Compressed, rows: Array) -> Compressed:
    """Synchronises."""
    rows, indptr = cupy.ascontiguousarray(rows), cupy.zeros(len(rows) + 1, "i8")
    indptr[1:] = (matrix.indptr[1:][rows] - matrix.indptr[rows]).cumsum()
    entries = int(indptr[-1])
    data = cupy.empty((entries, 1, 1), matrix.dtype)
    indices = cupy.empty(entries, matrix.indices.dtype)
    on_tiles(_gather_rows, indptr, entries, *matrix.buffers, rows, data, indices)
    return Compressed(data, indices, indptr, (len(rows), matrix.shape[1]))


def take_columns(matrix: Compressed, columns: Array) -> Compressed:
    """Synchronises."""
    if not (columns[1:] > columns[:-1]).all():
        wanted = cupy.unique(columns)
        by_columns = transpose(take_columns(matrix, wanted))
        return transpose(take_rows(by_columns, cupy.searchsorted(wanted, columns)))
    is_wanted = cupy.zeros(matrix.shape[1], bool)
    labels = cupy.empty(matrix.shape[1], matrix.indices.dtype)
    is_wanted[columns], labels[columns] = True, cupy.arange(len(columns), dtype=labels.dtype)
    kept = select(matrix, is_wanted.take(matrix.indices), 0)
    return Compressed(
        kept.data, labels.take(kept.indices), kept.indptr, (kept.shape[0], len(columns))
    )


def align(first: Compressed, second: Compressed) -> tuple[Compressed, Compressed]:
    """Synchronises."""
    bits = cupy.empty(ceil_div(second.nblocks, 32), "u4")
    on_tiles(_mark_lone, second.indptr, second.nblocks, second.indices, *first.buffers[1:], bits)
    lone = Marks(bits)
    blocks = first.nblocks + lone.total
    if blocks == first.nblocks == second.nblocks:
        return first, second
    indptr = first.indptr + lone.ranks(len(first.indptr), index_dtype(blocks), of=second.indptr)
    indices = cupy.empty(blocks, first.indices.dtype)
    left, right = (cupy.empty((blocks, *first.blocksize), own.dtype) for own in (first, second))
    turns = (first, second, left, right), (second, first, right, left)
    for turn, (own, other, *outs) in enumerate(turns):
        on_tiles(
            *(_spread_over_union, own.indptr, own.nblocks, own.data, own.indices, *other.buffers),
            *(*lone.arrays, *outs, indices),
            BLOCK=first.blocksize[0] * first.blocksize[1],
            IS_FIRST=turn == 0,
        )
    union = Compressed(left, indices, indptr, first.shape)
    return union, union.with_data(right)


def matches(first: Compressed, second: Compressed) -> Compressed:
    out = cupy.empty(first.data.shape, second.dtype)
    arguments = first.indptr, first.nblocks, first.indices, *second.buffers, out
    on_tiles(_gather_matches, *arguments, BLOCK=first.blocksize[0] * first.blocksize[1])
    return first.with_data(out)
