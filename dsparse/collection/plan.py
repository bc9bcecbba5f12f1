"""The halo plan of a prepared matrix, and the graphs of the products that follow it."""

import collections
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dsparse.collection.cluster import current_client
from dsparse.collection.parts import Parts, Ref
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import summarize
from dsparse.local import SparseArray
from dsparse.partition import bounds as boundaries
from dsparse.partition import halo
from dsparse.partition.bounds import Bounds


class Link(NamedTuple):
    """One partition reads a stretch of its ghost columns from another."""

    reader: int
    owner: int
    stretch: slice


@dataclass(frozen=True)
class Plan:
    splits: Parts
    row_bounds: Bounds
    x_bounds: Bounds
    links: tuple[Link, ...]
    # For each link, the entries of the owner's range that pass along it.
    requests: Parts
    summary: str
    is_persisted: bool = True

    @staticmethod
    def make(parts: Parts, row_bounds: Bounds, columns: int, block_width: int) -> Plan:
        """Analyse the partitions on their workers, and wait for that."""
        count = parts.count
        # A square matrix takes x as it gives y, so that a result can be the next operand.
        is_square = row_bounds[-1] == columns
        x_bounds = row_bounds if is_square else boundaries.even(columns, count, block_width)
        calls = [(ref, *x_bounds[ref.number : ref.number + 2]) for ref in parts.refs()]
        splits = Parts.run(_split_and_rehearse if current_client() else halo.split, calls).spread()

        reports = splits.map(_report, x_bounds=x_bounds).gather()
        neighbours, layouts, bytes_read, entries = zip(*reports, strict=True)
        links = tuple(
            Link(reader, *item) for reader in range(count) for item in neighbours[reader].items()
        )
        calls = [(Ref(splits, link.reader), link.stretch, x_bounds[link.owner]) for link in links]
        requests = Parts.run(halo.request, calls)
        if links:
            # A task of its own, so that the request moves to its owner and the partition does not.
            readers, owners, _ = zip(*links, strict=True)
            requests = Parts.gathered(requests.spread(readers, count).refs()).spread(owners, count)
        summary = summarize(_tally(layouts), sum(bytes_read), sum(entries))
        return Plan(splits, row_bounds, x_bounds, links, requests, summary)

    def conj(self) -> Plan:
        """The links stay as they are."""
        return replace(self, splits=self.splits.map(halo.conjugate), is_persisted=False)

    def persist(self) -> Plan:
        return replace(self, splits=self.splits.spread(), is_persisted=True)

    def _by_partition(self, parts: Parts, end: str) -> list[list[Ref]]:
        """A result for each link, grouped by its reader or its owner."""
        groups: list[list[Ref]] = [[] for _ in range(self.splits.count)]
        for link, ref in zip(self.links, parts.refs(), strict=True):
            groups[getattr(link, end)].append(ref)
        return groups

    def multiply(
        self, xs: list[Ref], ys: list[Ref | None], alpha: Any, beta: Any, dtype: DType
    ) -> Parts:
        """One task for each partition, and one for each link."""
        wanted = zip(self.links, self.requests.refs(), strict=True)
        packs = Parts.run(halo.pack, [(xs[link.owner], request) for link, request in wanted])
        operands = zip(self.splits.refs(), xs, self._by_partition(packs, "reader"), ys, strict=True)
        return Parts.run(halo.multiply, [(*call, alpha, beta) for call in operands], dtype=dtype)

    def multiply_transposed(
        self, xs: list[Ref], ys: list[Ref | None], alpha: Any, beta: Any, dtype: DType
    ) -> Parts:
        """Two tasks for each partition, and one for each link."""
        splits = self.splits.refs()
        calls = [(split, x, alpha) for split, x in zip(splits, xs, strict=True)]
        ghosts = Parts.run(halo.sum_ghosts, calls, dtype=dtype).refs()
        sums = Parts.run(
            operator.getitem, [(ghosts[link.reader], link.stretch) for link in self.links]
        )
        inboxes = (self._by_partition(parts, "owner") for parts in (sums, self.requests))
        operands = zip(splits, boundaries.lengths(self.x_bounds), xs, *inboxes, ys, strict=True)
        return Parts.run(
            halo.multiply_transposed, [(*call, alpha, beta) for call in operands], dtype=dtype
        )


def _split_and_rehearse(part: SparseArray, start: int, stop: int) -> halo.Split:
    """If a product had to compile, the scheduler would take all products to be slow."""
    split = halo.split(part, start, stop)
    halo.rehearse(split)
    return split


def _report(split: halo.Split, x_bounds: Bounds) -> tuple[Any, ...]:
    return halo.neighbours(split, x_bounds), *halo.describe(split), split.nnz


def _tally(layouts: tuple[str, ...]) -> str:
    """The commonest layouts, with their numbers of partitions if they differ."""
    counts = collections.Counter(layouts).most_common()
    if len(counts) == 1:
        return layouts[0]
    return " | ".join(
        [f"{count} of {layout}" for layout, count in counts[:3]] + ["..."] * (len(counts) > 3)
    )
