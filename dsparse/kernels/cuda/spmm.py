"""The product of plain buffers and a dense matrix."""

import math

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div, log2_ceil
from dsparse.kernels.cuda.launch import (
    Kernel,
    ctas_for,
    gpu_attribute,
    pack_size,
    scratch,
    step,
)
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.cuda.tiles import kept_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_multiply_chunks = Kernel("spmm.cu", "multiply_chunks")
# One CTA fills a multiprocessor, and has its L1 cache to itself.
_spmm = Kernel("spmm.cu", "spmm", threads=1024)

_LONG_ROW = 1024
_TEAMS = 4, 16  # the fewest and the most lanes
_VALUES_A_CTA = 2**15


def multiply(matrix: Compressed, x: Array, target: Target) -> None:
    y, alpha, beta, out = target
    (rows, width), (height, block_width) = out.shape, matrix.blocksize
    if step(x, 1) != 1:
        x = scratch(matrix, cupy.ascontiguousarray(x))
    result = out if out.flags.c_contiguous else scratch(matrix, cupy.empty(out.shape, out.dtype))

    lanes = 1 << log2_ceil(width)
    pack = min(pack_size(math.gcd(width, step(x)), x), pack_size(width, result))
    pack = min(pack, max(1, lanes // _TEAMS[0]))
    team = min(max(lanes // pack, _TEAMS[0]), _TEAMS[1])
    long = max(1, _LONG_ROW // block_width)
    constants = {"R": height, "C": block_width, "TEAM": team, "PACK": pack, "LONG": long}
    columns = index_dtype(matrix.grid[1] * block_width).type(matrix.shape[1])
    operands = *matrix.buffers, columns, x, step(x), width

    chunks, cuts = kept_tiles(matrix, long)
    pieces = scratch(matrix, cupy.empty((chunks, 2, height, width), out.dtype))
    _multiply_chunks(
        ctas_for(32 * chunks * height), *operands, cuts, chunks, matrix.nblocks, pieces, **constants
    )

    batches, panels = ceil_div(rows, _spmm.threads // team), ceil_div(width, team * pack)
    enough_ctas = max(8 * gpu_attribute("MultiProcessorCount"), matrix.data.size // _VALUES_A_CTA)
    rounds = ceil_div(batches, enough_ctas)
    _spmm(
        ceil_div(batches, rounds) * panels,
        *(*operands, rows, rounds, pieces, y, step(y), step(y, 1), alpha, beta, result),
        **constants,
    )
    if result is not out:
        out[...] = result
