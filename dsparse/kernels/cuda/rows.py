"""Moving whole rows."""

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, sides
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_write_rows = Kernel("rows.cu", "write_rows")
_count_picked = Kernel("rows.cu", "count_picked")
_place_picked = Kernel("rows.cu", "place_picked")
_gather_rows = Kernel("rows.cu", "gather_rows")
_append_rows = Kernel("rows.cu", "append_rows")


def block_rows(matrix: Compressed) -> Array:
    out = cupy.empty(matrix.nblocks, index_dtype(matrix.grid[0]))
    on_tiles(_write_rows, matrix.indptr, matrix.nblocks, out)
    return out


def picked_indptr(matrix: Compressed, rows: Array) -> tuple[Array, int]:
    """The CSR indptr of one or more single rows, and their number of entries. Synchronises."""
    ctas = ctas_for(ceil_div(len(rows) + 1, items := 8))
    arguments = *matrix.buffers[1:], matrix.shape[1], rows, len(rows), cupy.empty(ctas, "i8")
    entries = ask(_count_picked, ctas, *arguments, ITEMS=items, **sides(matrix))[0]
    indptr = cupy.empty(len(rows) + 1, index_dtype(entries))
    _place_picked(ctas, *arguments, indptr, ITEMS=items, **sides(matrix))
    return indptr, entries


def gather_rows(
    matrix: Compressed, rows: Array, indptr: Array, entries: int, factors: Array | None = None
) -> tuple[Array, Array]:
    """The values and the indices that go with `picked_indptr`, each row times its factor."""
    data = cupy.empty((entries, 1, 1), matrix.dtype)
    indices = cupy.empty(entries, index_dtype(matrix.shape[1]))
    arguments = *matrix.buffers, rows, factors, data, indices
    on_tiles(_gather_rows, indptr, entries, *arguments, SCALED=factors is not None, **sides(matrix))
    return data, indices


def take_rows(matrix: Compressed, rows: Array) -> Compressed:
    """Synchronises."""
    indptr, entries = picked_indptr(matrix, rows := cupy.ascontiguousarray(rows))
    data, indices = gather_rows(matrix, rows, indptr, entries)
    return Compressed(data, indices, indptr, (len(rows), matrix.shape[1]))


def append_rows(
    piece: Compressed, shift: int, next_free: Array, data: Array, indices: Array
) -> None:
    arguments = piece.data, piece.indices, next_free, shift, data, indices
    block = piece.block_values
    on_tiles(_append_rows, piece.indptr, piece.nblocks, *arguments, block=block, BLOCK=block)
    next_free += cupy.diff(piece.indptr)
