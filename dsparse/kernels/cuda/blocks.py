"""Conversion between CSR and BSR."""

import cupy

from dsparse.kernels.compressed import Compressed, Shape, block_grid
from dsparse.kernels.cuda.launch import Kernel, ctas_with_rows, pack_size, sides
from dsparse.kernels.cuda.marks import empty_bits, from_bits
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.cuda.tiles import cut_tiles, even_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype
from dsparse.kernels.structure import count_stored

_to_scalars = Kernel("to_scalars.cu", "to_scalars")
_mark_leaders = Kernel("to_blocks.cu", "mark_leaders")
_place_blocks = Kernel("to_blocks.cu", "place_blocks")
_fill_blocks = Kernel("to_blocks.cu", "fill_blocks")

_TILE_BYTES = 32768
_MAX_TILE_ITEMS = 1024  # blocks or lines, each of which takes shared memory
_MARK_TILE = 8 * THREADS


def _cut_off_columns(matrix: Compressed) -> Array | None:
    """For each block row, how many columns past the shape's edge the earlier ones hold."""
    if not (matrix.overhang[1] and matrix.nblocks):
        return None
    starts, stops = matrix.indptr[:-1], matrix.indptr[1:]
    at_edge = (stops > starts) & (matrix.indices[stops - 1] == matrix.grid[1] - 1)
    return cupy.concatenate([cupy.zeros(1, "i8"), at_edge.cumsum() * matrix.overhang[1]])


def to_scalars(matrix: Compressed) -> Compressed:
    """Synchronises if the blocks overhang the shape."""
    (rows, columns), width = matrix.shape, matrix.blocksize[1]
    overhangs, cut_off = any(matrix.overhang), _cut_off_columns(matrix)
    tile = min(
        _MAX_TILE_ITEMS, max(1, _TILE_BYTES // (matrix.block_values * matrix.dtype.itemsize))
    )
    tiles, leading = even_tiles(matrix.indptr, matrix.nblocks, tile)
    entries = count_stored(matrix) if overhangs else matrix.data.size
    data = cupy.empty((entries, 1, 1), matrix.dtype)
    indices = cupy.empty(entries, index_dtype(columns))
    indptr = cupy.empty(rows + 1, index_dtype(matrix.data.size))
    _to_scalars(
        ctas_with_rows(tiles, rows),
        *(*leading, tiles, matrix.data, matrix.indices, rows, columns, cut_off),
        *(data, indices, indptr),
        **sides(matrix),
        PACK=1 if overhangs else min(pack_size(width, matrix.data), pack_size(width, indices)),
        TILE=tile,
        OVERHANG=overhangs,
    )
    return Compressed(data, indices, indptr, matrix.shape)


def to_blocks(matrix: Compressed, blocksize: Shape) -> Compressed:
    """Synchronises."""
    rows, (height, width) = matrix.shape[0], blocksize
    block_rows, block_columns = block_grid(matrix.shape, blocksize)

    tiles, cuts = cut_tiles(matrix.indptr, matrix.nblocks, _MARK_TILE)
    bits = empty_bits(matrix.nblocks)
    _mark_leaders(
        tiles, matrix.indices, matrix.indptr, cuts, bits, R=height, C=width, TILE=_MARK_TILE
    )
    leaders = from_bits(bits)
    indptr = leaders.ranks(block_rows + 1, matrix.indptr.dtype, every=height, of=matrix.indptr)

    data = cupy.empty((leaders.total, height, width), matrix.dtype)
    indices = cupy.empty(leaders.total, index_dtype(block_columns))
    full = data.size == matrix.nblocks
    if not full:
        _place_blocks(
            leaders.ctas(),
            *(*leaders.arguments, matrix.indices, matrix.indptr, rows),
            *(cuts, _MARK_TILE, indices),
            R=height,
            C=width,
        )
    lines = min(_MAX_TILE_ITEMS, max(1, _TILE_BYTES // (width * matrix.dtype.itemsize)))
    tiles, cuts = cut_tiles(indptr, leaders.total, max(1, lines // height))
    _fill_blocks(
        tiles,
        *(*matrix.buffers, rows, cuts, data, indices, indptr),
        R=height,
        C=width,
        PACK=pack_size(width, matrix.data) if full else 1,
        LINES=lines,
        FULL=full,
    )
    return Compressed(data, indices, indptr, matrix.shape)
