"""Graphs that move data between partitions. None gathers a matrix in one place."""

import bisect
import operator
from collections.abc import Callable
from typing import Any

from dsparse.collection.parts import Parts, Ref
from dsparse.kernels.compressed import Shape, ceil_div
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces, shuffle
from dsparse.partition.bounds import Bounds

_TERMS_A_SUM = 8


def regroup(
    parts: Parts,
    old: Bounds,
    new: Bounds,
    cut: Callable[..., Any],
    join: Callable[..., Any],
    **options: Any,
) -> Parts:
    """Cut the parts where they are, and join the pieces at new boundaries."""
    sources, whole = parts.refs(), boundaries.lengths(old)
    shares = [
        list(boundaries.overlaps(old, start, stop)) or [(0, 0, 0)]
        for start, stop in boundaries.ranges(new)
    ]
    if all(len(share) == 1 for share in shares):
        return Parts.run(
            cut, [(sources[i], start, stop) for ((i, start, stop),) in shares], **options
        )
    partial = sorted({s for share in shares for s in share if s[2] - s[1] < whole[s[0]]})
    cuts = Parts.run(cut, [(sources[i], start, stop) for i, start, stop in partial], **options)
    piece = dict(zip(partial, cuts.refs(), strict=True))
    calls = [([piece.get(s, sources[s[0]]) for s in share],) for share in shares]
    return Parts.run(join, calls, **options)


def rebalance(
    parts: Parts, old: Bounds, count: int, block: int, sample: Callable[..., Any]
) -> Bounds:
    """Boundaries that balance the entries. Computes the parts, to sample them."""
    if count == 1:
        return 0, old[-1]
    calls = list(zip(parts.refs(), old, strict=False))
    samples = Parts.run(sample, calls, size=boundaries.sample_size(parts.count, count)).gather()
    return boundaries.balanced_by_samples(samples, old[-1], count, block)


def shuffle_triplets(
    triplets: Parts,
    shape: Shape,
    target: Bounds | int,
    blocksize: Shape,
    dtype: DType,
    device: Device,
) -> tuple[Parts, Bounds]:
    """Partitions from `Triplets`, at given boundaries or at so many balanced ones.

    Computes the triplets once, to learn which partitions each part has entries for.
    """
    height, count = blocksize[0], target if isinstance(target, int) else len(target) - 1
    calls = [(ref, ref.number) for ref in triplets.refs()]
    size = boundaries.sample_size(triplets.count, count)
    samples = Parts.run(shuffle.sample_triplets, calls, size=size).gather()
    if isinstance(target, int):
        target = boundaries.balanced_by_samples(samples, shape[0], count, height)

    block_bounds = tuple(ceil_div(edge, height) for edge in target)
    routed = triplets.map(shuffle.route, block_bounds=block_bounds).refs()
    links = [
        (source, owner)
        for source, sample in enumerate(samples)
        for owner in range(
            bisect.bisect_right(block_bounds, sample.lowest) - 1,
            bisect.bisect_right(block_bounds, sample.highest),
        )
    ]
    parcels = Parts.run(operator.getitem, [(routed[source], owner) for source, owner in links])
    inboxes: list[list[Ref]] = [[] for _ in range(count)]
    for (_, owner), parcel in zip(links, parcels.refs(), strict=True):
        inboxes[owner].append(parcel)
    collecting = [
        (inbox, start, (stop - start, shape[1]))
        for inbox, (start, stop) in zip(inboxes, boundaries.ranges(target), strict=True)
    ]
    parts = Parts.run(shuffle.collect, collecting, blocksize=blocksize, dtype=dtype, device=device)
    return parts, target


def add_up(terms: Parts, add: Callable[..., Any] = pieces.add_in_order) -> Parts:
    """The sum, by a tree whose shape depends only on the number of terms."""
    while terms.count > 1:
        refs = terms.refs()
        groups = [(refs[at : at + _TERMS_A_SUM],) for at in range(0, len(refs), _TERMS_A_SUM)]
        terms = Parts.run(_merge, groups, add=add)
    return terms


def _merge(terms: list[Any], add: Callable[..., Any]) -> Any:
    return add(terms)
