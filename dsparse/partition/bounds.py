"""Boundaries between partitions: ascending positions from 0 to the size, which may repeat."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.devices import Array, move, namespace_of
from dsparse.local.checks import check_count

type Bounds = tuple[int, ...]

MOST_PARTITIONS = 2**20


def check_npartitions(npartitions: Any) -> int:
    count = check_count(npartitions, "npartitions", 1)
    if count > MOST_PARTITIONS:
        raise ValueError(f"an array has at most {MOST_PARTITIONS} partitions, not {count}")
    return count


def ranges(bounds: Bounds) -> list[tuple[int, int]]:
    return list(itertools.pairwise(bounds))


def lengths(bounds: Bounds) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in ranges(bounds))


def from_lengths(sizes: Iterable[int]) -> Bounds:
    return (0, *itertools.accumulate(map(int, sizes)))


def _from_blocks(cuts: Iterable[int], size: int, block: int) -> Bounds:
    return (0, *(min(int(cut) * block, size) for cut in cuts), size)


def aligned(bounds: Bounds, block: int) -> Bounds:
    """Each boundary moved to the nearest edge of a block."""
    return _from_blocks(((cut + block // 2) // block for cut in bounds[1:-1]), bounds[-1], block)


def even(size: int, count: int, block: int = 1) -> Bounds:
    blocks = ceil_div(size, block)
    return _from_blocks((ceil_div(blocks * k, count) for k in range(1, count)), size, block)


def from_chunks(chunks: Any, size: int, block: int, axis: int = 0) -> Bounds:
    """From rows per partition: one number, one for each, or a whole array's Dask `chunks`."""
    if not isinstance(chunks, tuple | list):
        step = ceil_div(check_count(chunks, "chunks", 1), block) * block
        check_npartitions(max(1, ceil_div(size, step)))
        return (0, *range(step, size, step), size)
    if chunks and isinstance(chunks[0], tuple | list):
        if axis >= len(chunks) or any(len(side) > 1 for k, side in enumerate(chunks) if k != axis):
            raise ValueError(f"this array is cut only along axis {axis}, but chunks is {chunks}")
        chunks = chunks[axis]
    bounds = from_lengths(check_count(length, "each of chunks") for length in chunks)
    if bounds[-1] != size or not chunks:
        raise ValueError(f"chunks must add up to {size}, but {chunks} add up to {bounds[-1]}")
    return aligned(bounds, block)


def overlaps(bounds: Bounds, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The partitions that hold a range, each with its share, counted from its own start."""
    for index in range(bisect.bisect_right(bounds, start) - 1, bisect.bisect_left(bounds, stop)):
        low, high = max(start, bounds[index]), min(stop, bounds[index + 1])
        if low < high:
            yield index, low - bounds[index], high - bounds[index]


def _nearest_shares(before: Array, count: int) -> Array:
    """Where an ascending running total comes nearest to each k / count of its end."""
    xp, total = namespace_of(before), int(before[-1])
    targets = xp.asarray([total * k // count for k in range(1, count)], before.dtype)
    above = xp.searchsorted(before, targets)
    below = xp.maximum(above - 1, 0)
    return move(xp.where(targets - before[below] < before[above] - targets, below, above), "cpu")


def balanced(indptr: Array, size: int, count: int, block: int) -> Bounds:
    """Boundaries that share out the stored entries as evenly as whole block rows allow."""
    if not int(indptr[-1]):
        return even(size, count, block)
    return _from_blocks(_nearest_shares(indptr, count), size, block)


@dataclass(frozen=True)
class Sample:
    """Where a partition's entries lie along one side, in blocks: a few kilobytes for the client."""

    positions: Array
    entries: int
    lowest: int = 0
    highest: int = -1


def sample_size(sources: int, targets: int) -> int:
    return max(2048, 256 * ceil_div(targets, sources))


def balanced_by_samples(samples: Sequence[Sample], size: int, count: int, block: int) -> Bounds:
    """As `balanced`, to within what one sampled entry stands for."""
    samples = [sample for sample in samples if sample.entries]
    if not samples:
        return even(size, count, block)
    positions = np.concatenate([sample.positions for sample in samples]).astype("i8")
    sizes = [len(sample.positions) for sample in samples]
    weights = np.repeat(np.divide([sample.entries for sample in samples], sizes), sizes)
    places, which = np.unique(positions, return_inverse=True)
    totals = np.append(0, np.bincount(which, weights).cumsum())
    # A cut may go just before a place or just after it.
    cuts, before = np.column_stack([places, places + 1]).ravel(), np.repeat(totals, 2)[1:-1]
    return _from_blocks(cuts[_nearest_shares(before, count)], size, block)
