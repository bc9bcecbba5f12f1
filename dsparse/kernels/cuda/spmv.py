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

_L1_BYTES = 2**18


def _threads_and_passes(line_bytes: int, sum_bytes: int, spares_l1: bool) -> tuple[int, int]:
    """How many threads share a line, and how many lines each takes."""
    lanes = 2 if line_bytes == 32 else min(32, 1 << max(0, (line_bytes // 32).bit_length() - 1))
    return lanes, 4 if sum_bytes > 8 else 8 if spares_l1 else 12


@functools.cache
def geometry(blocksize: Shape, value_bytes: int, sum_bytes: int, x_fits_l1: bool) -> dict[str, int]:
    """The constants that depend only on the sizes. More passes leave less of the L1 cache to x."""
    height, width = blocksize
    spares_l1 = x_fits_l1 or blocksize != (1, 1)
    lanes, passes = _threads_and_passes(width * value_bytes, sum_bytes, spares_l1)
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


def _plan(matrix: Compressed, dtype: DType) -> tuple[Kernel, int, int]:
    """The kernel for this matrix, its CTA count, and how many entries of x one load may take."""
    x_fits_l1 = matrix.shape[1] * dtype.itemsize <= _L1_BYTES
    constants = geometry(matrix.blocksize, matrix.dtype.itemsize, dtype.itemsize, x_fits_l1)
    pack, overhangs = pack_size(matrix.blocksize[1], matrix.data), matrix.overhang[1] > 0
    tiles, cuts = cut_tiles(
        matrix.indptr, matrix.nblocks, constants["STEP"], row_weight=1, slack=constants["SLACK"]
    )
    ctas = tiles * ceil_div(constants["R"], constants["BAND"])
    slots = ctas * constants["BAND"]
    pieces, arrivals = cupy.empty(2 * slots, dtype), cupy.zeros(slots, "u4")
    arguments = *matrix.buffers, *matrix.shape, cuts, pieces, arrivals
    kernel = _spmv.bind(*arguments, PACK=pack, OVERHANG=overhangs, **constants)
    return kernel, ctas, 1 if overhangs else pack


def multiply(matrix: Compressed, x: Array, target: Target) -> None:
    (kernel, ctas, pack), x_step = workspace(matrix, _plan, target.out.dtype), step(x)
    x_pack = pack_size(pack, x) if pack > 1 and x_step == 1 else 1
    kernel(ctas, x, x_step, *target.arguments(), X_PACK=x_pack, X_STRIDED=x_step != 1)
