"""Cuts a matrix into tiles, one for each CTA."""

from typing import Any

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, workspace
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.devices import Array

_cut_tiles = Kernel("tiles.cu", "cut_tiles")

_MOST_ROWS = 2**32 - 2  # kernels number the rows in 32 bits
_LARGE_BLOCK = 256  # as in tiles.cuh
# For fewer tiles, each CTA finds its own sooner than a launch could.
LEAST_CUTS = 2048


def cut_tiles(
    indptr: Array, blocks: int, step: int, *, row_weight: int = 0, slack: int = 0
) -> tuple[int, Array]:
    """The number of tiles, and their cuts. A tile has at most ``step + slack`` blocks."""
    if (rows := len(indptr) - 1) > _MOST_ROWS:
        raise ValueError(f"{rows:,} rows are too many for one GPU partition; use more partitions")
    tiles = ceil_div(rows * row_weight + blocks, step)
    cuts = cupy.empty((tiles + 1, 2), "i8")
    _cut_tiles(ctas_for(tiles + 1), indptr, rows, blocks, row_weight, step, slack, cuts, tiles)
    return tiles, cuts


def tile_size(block: int) -> int:
    """The blocks in a tile of `for_each_block`, given the values in a block."""
    return 8 * THREADS if block == 1 else THREADS if block <= _LARGE_BLOCK else THREADS // 32


def even_tiles(indptr: Array, blocks: int, tile: int) -> tuple[int, tuple[Any, ...]]:
    """The number of tiles, and the `indptr`, `row_count` and `cuts` that describe them."""
    tiles, rows = ceil_div(blocks, tile), len(indptr) - 1
    needs_cuts = tiles >= LEAST_CUTS or rows > _MOST_ROWS
    return tiles, (indptr, rows, cut_tiles(indptr, blocks, tile)[1] if needs_cuts else None)


def on_tiles(
    kernel: Kernel, indptr: Array, blocks: int, *arguments: Any, block: int = 1, **constants: int
) -> None:
    """Launch a kernel that uses `for_each_block`, and takes those three first."""
    tiles, leading = even_tiles(indptr, blocks, tile := tile_size(block))
    kernel(tiles, *leading, *arguments, TILE=tile, **constants)


def _cut_matrix(matrix: Compressed, step: int) -> tuple[int, Array]:
    return cut_tiles(matrix.indptr, matrix.nblocks, step)


def kept_tiles(matrix: Compressed, step: int) -> tuple[int, Array]:
    """As `cut_tiles`, but the matrix keeps them for the next call."""
    return workspace(matrix, _cut_matrix, step)
