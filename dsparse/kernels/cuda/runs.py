"""Packs the blocks of any matrix in runs, and multiplies them."""

import math
from typing import Any

import cupy

from dsparse.kernels.compressed import Compressed, Shape, ceil_div, log2_ceil
from dsparse.kernels.cuda import locality
from dsparse.kernels.cuda.launch import Kernel, ctas_for, gpu_attribute, scratch, sides, step
from dsparse.kernels.cuda.marks import mark_large
from dsparse.kernels.cuda.sums import ColumnSums
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype
from dsparse.kernels.packed import Packed, Runs

_fill_runs = Kernel("runs.cu", "fill_runs")
_multiply = Kernel("runs.cu", "multiply_runs")
_multiply_cached = Kernel("runs.cu", "multiply_runs", threads=1024)
_finish_rows = Kernel("runs.cu", "finish_rows")
_gather_popular = Kernel("runs.cu", "gather_popular")

MOST_PLANES = 4
_RUN_BYTES = 64
_STRIP_BYTES = 2**13
LEAST_STRIPS = 2**14


def suits(blocksize: Shape, itemsize: int) -> bool:
    """A thread's registers hold a sum for each row of a block, and a factor for each column."""
    return max(blocksize) <= 8 and sum(blocksize) * itemsize <= 96


def _run_length(blocksize: Shape, itemsize: int) -> int:
    filling = log2_ceil(ceil_div(_RUN_BYTES, math.prod(blocksize) * itemsize))
    return 1 << min(filling, 4 - log2_ceil(max(blocksize)))


def _pack_blocks(
    matrix: Compressed, order: Array | None, run: int, headers: Array
) -> tuple[Array, Array]:
    """The values and the planes. It writes the first half of each header."""
    slices, block, labels = len(headers), math.prod(matrix.blocksize), None
    if order is not None:
        labels = cupy.zeros(matrix.shape[1], order.dtype)
        labels[order] = cupy.arange(len(order), dtype=order.dtype)
    pack = math.gcd(run * block, 16 // matrix.dtype.itemsize)
    values = cupy.empty((slices, run * block // pack, 32, pack), matrix.dtype)
    count = min(MOST_PLANES, max(1, ceil_div(log2_ceil(matrix.grid[1]), 8)))
    planes = cupy.empty((count, slices * 32 * run), "u1")
    _fill_runs(
        ctas_for(32 * slices),
        *(matrix.data, matrix.indices, labels, matrix.nblocks, slices, values, planes, headers),
        RUN=run,
        BLOCK=block,
        PACK=pack,
        PLANES=count,
    )
    return values, planes


def _late_rows(rows: Array, ranks: Array, empty_rows: Array) -> tuple[Array, Array]:
    """The first row that ends in each strip, and the empty rows; and their ranges of pieces."""
    strips = cupy.flatnonzero(ranks[1:] > ranks[:-1])
    late_rows = cupy.concatenate([rows[ranks[strips]], empty_rows.astype(rows.dtype)])
    indptr = cupy.zeros(len(late_rows) + 1, "u4")
    indptr[1 : len(strips) + 1] = 2 * strips + 1
    indptr[len(strips) + 1 :] = indptr[len(strips)]
    return late_rows, indptr


def pack(matrix: Compressed, itemsize: int, sets_every_row: bool) -> tuple[Runs, ...]:
    """A set of runs for each band of columns; none if a slice's columns lie too far apart.

    `itemsize` is that of the values, of which `matrix` may hold the codes. Synchronises.
    """
    x_bytes = max(4, itemsize)
    is_coded = matrix.dtype.itemsize < itemsize
    run = _run_length(matrix.blocksize, min(4, itemsize) if is_coded else itemsize)
    order = locality.popular_columns(matrix, x_bytes)
    bands = locality.column_bands(matrix, x_bytes) if order is None else [matrix]
    parts = [
        _pack_band(band, order, run, sets_every_row and number == 0)
        for number, band in enumerate(bands)
    ]
    return () if None in parts else tuple(filter(None, parts))


def _pack_band(
    matrix: Compressed, order: Array | None, run: int, sets_every_row: bool
) -> Runs | None:
    slices, dtype = ceil_div(matrix.nblocks, 32 * run), index_dtype(max(matrix.grid))
    headers = cupy.empty((slices, 4), dtype)
    values, planes = _pack_blocks(matrix, order, run, headers)
    needing = cupy.bincount(headers[:, 1]).get()[::-1].cumsum()[::-1][1:]
    if len(needing) > MOST_PLANES:
        return None
    sure_planes = int((needing > 0.75 * slices).sum())
    if len(needing) < len(planes):
        planes = planes[: len(needing)].copy()

    is_empty = matrix.indptr[1:] == matrix.indptr[:-1]
    rows = cupy.flatnonzero(~is_empty).astype(dtype)
    is_end = cupy.zeros((1, planes.shape[1]), bool)
    is_end[0, matrix.indptr[1:][rows] - 1] = True
    ends = mark_large(is_end, 0)
    ranks = ends.ranks(slices + 1, dtype, every=32 * run)
    # A slice's last blocks belong to the first row of the next.
    inside = cupy.minimum(ranks, len(rows) - 1)
    skipped, counts = rows[inside] - inside, cupy.diff(ranks)
    has_gaps = skipped[1:] != skipped[:-1]
    headers[:, 2], headers[:, 3] = ranks[:-1], cupy.where(has_gaps, -1, skipped[:-1])

    strip = max(1, min(_STRIP_BYTES * slices // values.nbytes, slices // LEAST_STRIPS))
    strip_ranks = cupy.concatenate([ranks[:-1:strip], ranks[-1:]])
    empty_rows = cupy.flatnonzero(is_empty) if sets_every_row else rows[:0]
    unread = 32 * run * int((slices - needing[sure_planes:]).sum())
    if lists_rows := len(rows) < matrix.grid[0]:
        unread += rows.itemsize * int(counts[~has_gaps].sum())
    return Runs(
        *(values, planes, ends.bits.copy(), headers, rows if lists_rows else None),
        *_late_rows(rows, strip_ranks, empty_rows),
        popular=order,
        run=run,
        strip=strip,
        sure_planes=sure_planes,
        most_ends=int(counts.max()),
        skipped=unread,
    )


def _describe(matrix: Packed, part: Runs) -> tuple[tuple[Any, ...], dict[str, int]]:
    """The arguments and the constants with which a kernel reads the runs."""
    arrays = part.values, matrix.dictionary, part.planes, part.ends, part.headers, part.rows
    return (*arrays, len(part.headers), *matrix.shape), {
        **sides(matrix),
        "RUN": part.run,
        "PACK": part.values.shape[-1],
        "SURE_PLANES": part.sure_planes,
        "PLANES": len(part.planes),
        "CODED": matrix.dictionary is not None,
    }


def multiply(matrix: Packed, part: Runs, x: Array, target: Target) -> None:
    (height, width), dtype = matrix.blocksize, target.out.dtype
    strips, warp_sums = ceil_div(len(part.headers), part.strip), part.most_ends * height
    kernel, ctas, cached = _multiply, ctas_for(32 * strips), 0
    if part.popular is not None:
        count = len(part.popular)
        x, given = scratch(matrix, cupy.empty(count, dtype)), x
        _gather_popular(ctas_for(count), part.popular, count, given, step(given), x)
        spare = (
            locality.shared_bytes() // dtype.itemsize - _multiply_cached.threads // 32 * warp_sums
        )
        if spare > 0:
            kernel, cached = _multiply_cached, min(count, spare)
            ctas = gpu_attribute("MultiProcessorCount")

    pieces, outputs = scratch(matrix, cupy.empty(2 * strips * height, dtype)), target.arguments()
    arguments, constants = _describe(matrix, part)
    kernel(
        ctas,
        *(*arguments, x, step(x), *outputs, pieces, part.strip, part.most_ends, cached),
        shared_bytes=(cached + kernel.threads // 32 * warp_sums) * dtype.itemsize,
        CACHED=cached > 0,
        OVERHANG=matrix.shape[1] % width > 0,
        X_STRIDED=step(x) != 1,
        **constants,
    )
    late = len(part.late_rows)
    team = 1 << min(5, log2_ceil(strips // max(1, 2 * late)))
    _finish_rows(
        ctas_for(late * height * team),
        *(part.late_rows, part.late_indptr, late, matrix.shape[0], team, pieces, *outputs),
        R=height,
    )


def add_transposed(matrix: Packed, part: Runs, x: Array, target: Target) -> None:
    arguments, constants = _describe(matrix, part)
    ranks = ceil_div(matrix.shape[0], matrix.blocksize[0]) if part.rows is None else len(part.rows)
    out, terms = target.out, part.values.size // matrix.blocksize[0]
    sums = ColumnSums.plan(len(out), terms, out.itemsize)
    sums.launch(
        "runs.cu",
        "add_runs_transposed",
        ceil_div(32 * len(part.headers), sums.threads),
        *(*arguments, part.popular, ranks, x, step(x), target.alpha, out, step(out)),
        **constants,
    )
