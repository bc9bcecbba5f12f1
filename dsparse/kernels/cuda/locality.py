"""Keeps scattered reads of x near: in shared memory if some are popular, or in the L2 cache."""

from collections.abc import Iterator

import cupy

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.columns import count_by_column
from dsparse.kernels.cuda.launch import gpu_attribute
from dsparse.kernels.devices import Array

# Below this, filling the shared memory of every multiprocessor costs more than it saves.
LEAST_ENTRIES = 2**23
# Reads that stay within this many columns of each other are served well by the L1 cache.
NEARBY = 4096
_STRETCH, _STRETCHES = 256, 256
# The rest stays L1 cache, which holds the loads that are under way.
_LEFT_FOR_L1 = 2**15
# Each band reads and writes the result again, which pays only beside this many entries a row.
_LEAST_A_BAND = 4
_MOST_BANDS = 8


def shared_bytes() -> int:
    return gpu_attribute("MaxSharedMemoryPerBlockOptin") - _LEFT_FOR_L1


def band_bytes() -> int:
    """Each half of an L2 cache keeps its own copy of x, and the matrix passes through it too."""
    return gpu_attribute("L2CacheSize") // 3


def _is_scattered(indices: Array, beyond: int) -> bool:
    stretches = indices[: len(indices) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    sample = stretches[:: max(1, len(stretches) // _STRETCHES)].get()
    return 2 * (sample.max(axis=1) - sample.min(axis=1) > beyond).sum() > len(sample)


def popular_columns(matrix: Compressed, itemsize: int) -> Array | None:
    """The columns in use, most used first; or None if the first save few reads. Synchronises."""
    entries, columns = matrix.nblocks, matrix.shape[1]
    if not matrix.is_scalar or entries < max(LEAST_ENTRIES, columns):
        return None
    if not _is_scattered(matrix.indices, NEARBY):
        return None
    counts, cached = count_by_column(matrix)[1:], shared_bytes() // itemsize
    # Putting x in that order costs one read for each column.
    used = int(cupy.count_nonzero(counts))
    needed = used + entries // 8
    if int(counts.max()) * cached < needed:
        return None
    order = cupy.argsort(-counts)[:used].astype(matrix.indices.dtype)
    return order if int(counts[order[:cached]].sum()) >= needed else None


def column_bands(matrix: Compressed, itemsize: int) -> Iterator[Compressed]:
    """Matrices whose sum is this one, each with as many columns as stay in L2. Synchronises."""
    entries, (rows, columns) = matrix.nblocks, matrix.shape
    count = ceil_div(columns * itemsize, band_bytes())
    width = ceil_div(columns, count)
    pays = matrix.is_scalar and entries >= max(LEAST_ENTRIES, _LEAST_A_BAND * count * rows)
    if not (pays and 1 < count <= _MOST_BANDS and _is_scattered(matrix.indices, width)):
        yield matrix
        return
    for first in range(0, columns, width):
        last = min(columns, first + width) - 1
        band = structure.select(matrix, (matrix.indices >= first) & (matrix.indices <= last))
        if band.nblocks:
            yield band
