"""Finds the columns whose entries of x are worth keeping in shared memory."""

import cupy

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import gpu_attribute
from dsparse.kernels.cuda.sorting import count_by_column
from dsparse.kernels.devices import Array

# Below this, filling the shared memory of every multiprocessor costs more than it saves.
LEAST_ENTRIES = 2**23
# Reads that stay within this many columns of each other are served well by the L1 cache.
NEARBY = 4096
_STRETCH, _STRETCHES = 256, 256
# The rest stays L1 cache, which holds the loads that are under way.
_LEFT_FOR_L1 = 2**15


def shared_bytes() -> int:
    return gpu_attribute("MaxSharedMemoryPerBlockOptin") - _LEFT_FOR_L1


def _is_scattered(indices: Array) -> bool:
    stretches = indices[: len(indices) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    sample = stretches[:: max(1, len(stretches) // _STRETCHES)].get()
    return 2 * (sample.max(axis=1) - sample.min(axis=1) > NEARBY).sum() > len(sample)


def popular_columns(matrix: Compressed, itemsize: int) -> Array | None:
    """The columns in use, most used first; or None if the first save few reads. Synchronises."""
    entries, columns = matrix.nblocks, matrix.shape[1]
    if not matrix.is_scalar or entries < max(LEAST_ENTRIES, columns):
        return None
    if not _is_scattered(matrix.indices):
        return None
    counts, cached = count_by_column(matrix)[1:], shared_bytes() // itemsize
    # Putting x in that order costs one read for each column.
    used = int(cupy.count_nonzero(counts))
    needed = used + entries // 8
    if int(counts.max()) * cached < needed:
        return None
    order = cupy.argsort(-counts)[:used].astype(matrix.indices.dtype)
    return order if int(counts[order[:cached]].sum()) >= needed else None
