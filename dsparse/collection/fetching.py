"""Graphs that take rows from other partitions: for indexing, and for sparse times sparse."""

import itertools
from collections.abc import Sequence

import numpy as np

from dsparse.collection import exchange
from dsparse.collection.dense import hold
from dsparse.collection.parts import Parts, Ref
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Shape, ceil_div
from dsparse.kernels.devices import Array, device_of, move, namespace_of
from dsparse.kernels.dtypes import DType, index_dtype
from dsparse.partition import bounds as boundaries
from dsparse.partition import fetch, pieces, shuffle
from dsparse.partition.bounds import Bounds

# With more pairs of partitions than this, it pays to find out first which of them meet.
MOST_BLIND_PAIRS = 256


def slice_rows(parts: Parts, old: Bounds, rows: range) -> tuple[Parts, Bounds]:
    shares = list(boundaries.overlaps(old, rows.start, rows.stop)) or [(0, 0, 0)]
    taken = Parts.run(
        pieces.cut_rows, [(Ref(parts, part), start, stop) for part, start, stop in shares]
    )
    return taken, boundaries.from_lengths(stop - start for _, start, stop in shares)


def _cuts_by_owner(blocks: Array, edges: Bounds) -> list[int] | None:
    """Where each owner's blocks start; None if owners alternate."""
    xp, span = namespace_of(blocks), backend(device_of(blocks)).span
    found = move(xp.searchsorted(blocks, xp.asarray(edges)), "cpu")
    cuts = np.maximum.accumulate(found).tolist()
    for owner in np.flatnonzero(np.diff(cuts)).tolist():
        least, most = span(blocks[cuts[owner] : cuts[owner + 1]])
        if least < edges[owner] or most >= edges[owner + 1]:
            return None
    return cuts


def _shares(blocks: Array, cuts: Sequence[int], edges: Bounds) -> dict[int, Array]:
    """The blocks of each owner that has some, counted from its first."""
    dtype, owners = index_dtype(edges[-1]), np.flatnonzero(np.diff(cuts)).tolist()
    return {i: blocks[cuts[i] : cuts[i + 1]].astype(dtype) - edges[i] for i in owners}


def take_rows(
    parts: Parts, old: Bounds, blocks: Array, size: int, blocksize: Shape
) -> tuple[Parts, Bounds]:
    """As `Matrix.take_rows`. Ascending ones stay on their workers."""
    xp, height = namespace_of(blocks), blocksize[0]
    edges = tuple(ceil_div(edge, height) for edge in old)
    if cuts := _cuts_by_owner(blocks, edges):
        shares = _shares(blocks, cuts, edges)
        new = (*boundaries.from_lengths(len(own) * height for own in shares.values())[:-1], size)
        operands = zip(
            shares, hold([*shares.values()]).refs(), boundaries.lengths(new), strict=True
        )
        calls = [(Ref(parts, part), *rest) for part, *rest in operands]
        return Parts.run(fetch.take_rows, calls, blocksize=blocksize), new

    new = boundaries.even(size, min(parts.count, len(blocks)), height)
    links, wanted_blocks, orders = [], list[Array](), []
    for reader, (start, stop) in enumerate(boundaries.ranges(new)):
        mine = blocks[start // height : ceil_div(stop, height)]
        cuts, by_owner = shuffle.sort_by_owner(mine, edges)
        shares = _shares(mine.take(by_owner), cuts, edges)
        links += [(reader, owner) for owner in shares]
        wanted_blocks += shares.values()
        orders.append(xp.empty(len(mine), index_dtype(len(mine))))
        orders[-1][by_owner] = xp.arange(len(mine), dtype=orders[-1].dtype)
    inboxes = _fetch(parts, links, hold(wanted_blocks), len(orders), blocksize)
    joins = zip(inboxes, hold(orders).refs(), boundaries.lengths(new), strict=True)
    return Parts.run(fetch.join_in_order, list(joins)), new


def _fetch(
    parts: Parts, links: Sequence[tuple[int, int]], requests: Parts, count: int, blocksize: Shape
) -> list[list[Ref]]:
    """The parcels of rows for each of `count` readers, given a request for each (reader, owner)."""
    owners = (Ref(parts, owner) for _, owner in links)
    calls = list(zip(owners, requests.refs(), strict=True))
    parcels = Parts.run(fetch.take_rows, calls, blocksize=blocksize)
    inboxes: list[list[Ref]] = [[] for _ in range(count)]
    for (reader, _), parcel in zip(links, parcels.refs(), strict=True):
        inboxes[reader].append(parcel)
    return inboxes


def multiply(
    left: Parts, right: Parts, right_bounds: Bounds, dtype: DType, blocksize: Shape
) -> Parts:
    """Both are CSR. Each partition of `left` fetches only the rows of `right` that it meets."""
    if right.count == 1:
        return left.map(fetch.multiply, Ref(right, 0), dtype, blocksize)
    needs = left.map(fetch.columns_in_use)
    links = list(itertools.product(range(left.count), range(right.count)))
    if len(links) > MOST_BLIND_PAIRS:
        found = needs.map(fetch.owners, bounds=right_bounds).gather()
        links = [(reader, owner) for reader, owners in enumerate(found) for owner in owners or [0]]
    ranges = boundaries.ranges(right_bounds)
    requests = Parts.run(
        fetch.request, [(Ref(needs, reader), *ranges[owner]) for reader, owner in links]
    )
    inboxes = _fetch(right, links, requests, left.count, (1, 1))
    operands = zip(left.refs(), needs.refs(), inboxes, strict=True)
    return Parts.run(fetch.multiply_fetched, [(*call, dtype, blocksize) for call in operands])


def multiply_transposed(
    left: Parts, right: Parts, new: Bounds, dtype: DType, blocksize: Shape
) -> Parts:
    """``left.T @ right``, for matrices with the same rows. Only sums move, never the factors."""
    calls = list(zip(left.refs(), right.refs(), strict=True))
    terms = Parts.run(fetch.multiply_transposed, calls, dtype=dtype, blocksize=blocksize)
    sums = [
        Ref(exchange.add_up(terms.map(pieces.cut_rows, *rows), fetch.add), 0)
        for rows in boundaries.ranges(new)
    ]
    return Parts.gathered(sums)
