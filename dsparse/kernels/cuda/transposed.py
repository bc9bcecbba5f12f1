"""Products with the transpose of plain buffers, by atomic additions."""

from dsparse.kernels.compressed import Compressed, log2_ceil
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step
from dsparse.kernels.cuda.sums import ColumnSums
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.cuda.tiles import kept_tiles
from dsparse.kernels.devices import Array

_scale = Kernel("transposed.cu", "scale")

_COLUMNS_A_THREAD = 8


def _with_steps(array: Array) -> tuple[Array, int, int]:
    return array, step(array), step(array, -1)


def scale(target: Target) -> None:
    """``out = beta * y``."""
    y, _, beta, out = target
    width = out.size // len(out)
    _scale(
        ctas_for(out.size),
        *(*_with_steps(y), beta, *_with_steps(out), len(out), width),
        WIDE=width > 1,
    )


def multiply(matrix: Compressed, x: Array, target: Target) -> None:
    (height, block_width), out = matrix.blocksize, target.out
    width, terms = out.size // len(out), matrix.nblocks * block_width
    sums = ColumnSums.plan(len(out), terms, out.itemsize) if width == 1 else ColumnSums()
    blocks_a_tile = max(1, _COLUMNS_A_THREAD * sums.threads // block_width)
    tiles, cuts = kept_tiles(matrix, blocks_a_tile)
    scale(target)
    sums.launch(
        *("transposed.cu", "add_transposed", tiles, *matrix.buffers, *matrix.shape, cuts, tiles),
        *(*_with_steps(x), width, target.alpha, *_with_steps(out)),
        R=height,
        C=block_width,
        TEAM=min(32, 1 << log2_ceil(width)),
        TILE=blocks_a_tile,
        ACROSS=matrix.is_scalar and width == 1 and not sums.cached,
    )
