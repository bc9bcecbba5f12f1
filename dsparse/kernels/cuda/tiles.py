"""Cuts a matrix into tiles, one for each CTA."""

import cupy

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.devices import Array

_cut_tiles = Kernel("tiles.cu", "cut_tiles")


def cut_tiles(
    indptr: Array, blocks: int, step: int, *, row_weight: int = 0, slack: int = 0
) -> tuple[int, Array]:
    """The number of tiles, and their cuts. A tile has at most ``step + slack`` blocks."""
    rows = len(indptr) - 1
    tiles = ceil_div(rows * row_weight + blocks, step)
    cuts = cupy.empty((tiles + 1, 2), "i8")
    _cut_tiles(ctas_for(tiles + 1), indptr, rows, blocks, row_weight, step, slack, cuts, tiles)
    return tiles, cuts
