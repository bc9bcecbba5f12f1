"""The halo plan of a prepared matrix, and the graph of a product that follows it."""

from dataclasses import dataclass
from typing import Any

from dsparse.collection.dense import cut_at
from dsparse.collection.parts import Parts, Ref
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType
from dsparse.partition import bounds as boundaries
from dsparse.partition import halo
from dsparse.partition.bounds import Bounds


@dataclass(frozen=True)
class Plan:
    splits: Parts
    row_bounds: Bounds
    x_bounds: Bounds
    # For each (reader, owner) pair of neighbours, the entries of x that pass between them.
    links: tuple[tuple[int, int], ...]
    requests: Parts

    @staticmethod
    def make(parts: Parts, row_bounds: Bounds, columns: int, block_width: int) -> "Plan":
        """Analyse the partitions on their workers, and wait for that."""
        count = parts.count
        # A square matrix takes x as it gives y, so that a result can be the next operand.
        is_square = row_bounds[-1] == columns
        x_bounds = row_bounds if is_square else boundaries.even(columns, count, block_width)
        calls = [(ref, *x_bounds[ref.number : ref.number + 2]) for ref in parts.refs()]
        splits = Parts.run(halo.split, calls).spread()

        links, calls = [], []
        neighbours = splits.map(halo.neighbours, x_bounds=x_bounds).gather()
        for reader, owners in zip(splits.refs(), neighbours, strict=True):
            links += [(reader.number, owner) for owner in owners]
            calls += [(reader, stretch, x_bounds[owner]) for owner, stretch in owners.items()]
        requests = Parts.run(halo.request, calls)
        if links:
            readers, owners = zip(*links, strict=True)
            requests = requests.spread(readers, count).map(_deliver).spread(owners, count)
        return Plan(splits, row_bounds, x_bounds, tuple(links), requests)

    def multiply(
        self, x: Any, ys: list[Ref | None], alpha: Any, beta: Any, dtype: DType, device: Device
    ) -> Parts:
        """One task for each partition, and one for each link."""
        xs = cut_at(x, self.x_bounds, device).refs()
        wanted = zip(self.links, self.requests.refs(), strict=True)
        packs = Parts.run(halo.pack, [(xs[owner], request) for (_, owner), request in wanted])
        inboxes: list[list[Ref]] = [[] for _ in xs]
        for (reader, _), pack in zip(self.links, packs.refs(), strict=True):
            inboxes[reader].append(pack)
        operands = zip(self.splits.refs(), xs, inboxes, ys, strict=True)
        return Parts.run(halo.multiply, [(*call, alpha, beta) for call in operands], dtype=dtype)


def _deliver(request: Any) -> Any:
    """A task of its own, so that the request moves to its owner and the partition does not."""
    return request
