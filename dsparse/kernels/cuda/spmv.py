"""The product of plain buffers and a dense vector."""

import functools

import cupy

from dsparse.kernels.compressed import Compressed, Shape, ceil_div
from dsparse.kernels.cuda.launch import Kernel, pack_size, step, workspace
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.cuda.tiles import cut_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType

_spmv = Kernel("spmv.cu", "spmv")


def _threads_and_passes(line_bytes: int, sum_bytes: int) -> tuple[int, int]:
    """How many threads share a line, and how many lines each takes."""
    lanes = min(32, 1 << max(0, (line_bytes // 32).bit_length() - 1))
    passes = 8 if line_bytes <= 16 and sum_bytes <= 8 else 4
    return lanes, passes


@functools.cache
def geometry(blocksize: Shape, value_bytes: int, sum_bytes: int) -> dict[str, int]:
    """The constants of the kernel that depend only on the block size and the types."""
    height, width = blocksize
    lanes, passes = _threads_and_passes(width * value_bytes, sum_bytes)
    lines = THREADS // lanes * passes
    band = ceil_div(height, ceil_div(height, max(1, lines // 4)))
    blocks = lines // band
    slack = blocks // 16
    return {
        "R": height,
        "C": width,
        "BAND": band,
        "LANES": lanes,
        "PASSES": passes,
        "STEP": blocks - slack,
        "SLACK": slack,
    }


def _plan(matrix: Compressed, dtype: DType) -> tuple[int, Array, Array, Array, dict[str, int]]:
    """The CTA count, the cuts, room for the sums of rows that are cut, and the constants."""
    constants = geometry(matrix.blocksize, matrix.dtype.itemsize, dtype.itemsize) | {
        "PACK": pack_size(matrix.blocksize[1], matrix.data),
        "OVERHANG": matrix.overhang[1] > 0,
    }
    tiles, cuts = cut_tiles(
        matrix.indptr, matrix.nblocks, constants["STEP"], row_weight=1, slack=constants["SLACK"]
    )
    ctas = tiles * ceil_div(constants["R"], constants["BAND"])
    slots = ctas * constants["BAND"]
    return ctas, cuts, cupy.empty(2 * slots, dtype), cupy.zeros(slots, "u4"), constants


def multiply(matrix: Compressed, x: Array, target: Target) -> None:
    dtype = target.out.dtype
    ctas, cuts, pieces, arrivals, constants = workspace(
        matrix, ("spmv", dtype), lambda: _plan(matrix, dtype)
    )
    x_step, x_pack = step(x), 1
    if constants["PACK"] > 1 and x_step == 1 and not constants["OVERHANG"]:
        x_pack = pack_size(constants["PACK"], x)
    _spmv(
        ctas,
        *(*matrix.buffers, *matrix.shape, cuts, x, x_step, *target.arguments(), pieces, arrivals),
        X_PACK=x_pack,
        X_STRIDED=x_step != 1,
        **constants,
    )
