"""Products with the transpose of plain buffers, by atomic additions."""

from dsparse.kernels.compressed import Compressed, log2_ceil
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.cuda.tiles import kept_tiles
from dsparse.kernels.devices import Array

_scale = Kernel("transposed.cu", "scale")
_add_transposed = Kernel("transposed.cu", "add_transposed")

_TILE_COLUMNS = 8 * THREADS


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
    blocks_a_tile = max(1, _TILE_COLUMNS // matrix.blocksize[1])
    tiles, cuts = kept_tiles(matrix, blocks_a_tile)
    width = target.out.size // len(target.out)
    scale(target)
    _add_transposed(
        tiles,
        *(*matrix.buffers, *matrix.shape, cuts),
        *(*_with_steps(x), width, target.alpha, *_with_steps(target.out)),
        R=matrix.blocksize[0],
        C=matrix.blocksize[1],
        TEAM=min(32, 1 << log2_ceil(width)),
        TILE=blocks_a_tile,
        ACROSS=matrix.is_scalar and width == 1,
    )
