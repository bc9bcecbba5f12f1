"""One rank's rows of a matrix."""

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dsparse.collection.plan import Link
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, product_dtype, without_halves
from dsparse.kernels.vectors import Sums, Vectors
from dsparse.local.operands import as_operand, on_device
from dsparse.partition import bounds as boundaries
from dsparse.partition import halo
from dsparse.partition.bounds import Bounds
from dsparse.resident.communicator import Communicator


class Route(NamedTuple):
    """A link as one of its ends sees it: the rank at the other, and the partition at this one."""

    peer: int
    part: int
    stretch: slice


@dataclass(frozen=True)
class Layout:
    """A halo plan without its data, and the range of partitions of each rank."""

    row_bounds: Bounds
    x_bounds: Bounds
    links: tuple[Link, ...]
    shares: Bounds

    def rank_of(self, partition: int) -> int:
        return bisect.bisect_right(self.shares, partition) - 1

    def routes(self, rank: int) -> tuple[list[Route], list[Route]]:
        """Those along which the rank reads ghosts, and those along which it serves them."""
        mine = range(*self.shares[rank : rank + 2])
        reading = [(link.owner, link.reader, link.stretch) for link in self.links]
        serving = [(link.reader, link.owner, link.stretch) for link in self.links]
        incoming, outgoing = (
            [
                Route(self.rank_of(far), near - mine.start, at)
                for far, near, at in ends
                if near in mine
            ]
            for ends in (reading, serving)
        )
        return incoming, outgoing

    def own(self, bounds: Bounds, rank: int) -> Bounds:
        return bounds[self.shares[rank] : self.shares[rank + 1] + 1]


def _cut(array: Array, bounds: Bounds) -> list[Array]:
    return [
        array[start - bounds[0] : stop - bounds[0]] for start, stop in boundaries.ranges(bounds)
    ]


@dataclass(frozen=True, eq=False)
class Rows:
    """What a function that `spmd` runs gets for a matrix. Its products communicate.

    ``A @ x`` takes the entries `A.columns` of x, and gives the entries `A.rows` of the result.
    """

    comm: Communicator
    splits: Sequence[halo.Split]
    requests: Sequence[Array]
    incoming: Sequence[Route]
    outgoing: Sequence[Route]
    row_bounds: Bounds
    x_bounds: Bounds
    shape: Shape
    is_transposed: bool = False

    __array_ufunc__ = None

    @staticmethod
    def of(
        comm: Communicator, layout: Layout, splits: Sequence[halo.Split], requests: Sequence[Array]
    ) -> Rows:
        bounds = layout.row_bounds, layout.x_bounds
        rows, columns = (layout.own(side, comm.rank) for side in bounds)
        shape = layout.row_bounds[-1], layout.x_bounds[-1]
        return Rows(comm, splits, requests, *layout.routes(comm.rank), rows, columns, shape)

    def __repr__(self) -> str:
        return f"dsparse.Rows<{self.rows.start}:{self.rows.stop} of {self.shape}, {self.dtype}>"

    @property
    def dtype(self) -> DType:
        return self.splits[0].owned.form.dtype

    @property
    def rows(self) -> slice:
        bounds = self.x_bounds if self.is_transposed else self.row_bounds
        return slice(bounds[0], bounds[-1])

    @property
    def columns(self) -> slice:
        bounds = self.row_bounds if self.is_transposed else self.x_bounds
        return slice(bounds[0], bounds[-1])

    @property
    def T(self) -> Rows:
        return replace(self, shape=self.shape[::-1], is_transposed=not self.is_transposed)

    def conj(self) -> Rows:
        """It copies complex values, so call it outside the loop."""
        if self.dtype.kind != "c":
            return self
        return replace(self, splits=[*map(halo.conjugate, self.splits)])

    def __rmatmul__(self, x: Any) -> Array:
        return (self.T @ as_operand(x, "x").T).T

    def __matmul__(self, x: Any) -> Array:
        x, columns = on_device(as_operand(x, "x"), "x", self.comm.device), self.columns
        if x.shape != (columns.stop - columns.start, *x.shape[1:2]):
            raise ValueError(
                f"rank {self.comm.rank} must pass entries {columns.start}:{columns.stop} of x, not "
                f"an array of shape {x.shape}; pass x to spmd as a dask.array, or wrap it in "
                "ds.rows() if it goes with the rows of the first matrix"
            )
        dtype, outs = product_dtype((self.dtype, x.dtype), "", None), [None]
        multiply = self._backwards if self.is_transposed else self._forwards
        if len(self.splits) == 1:
            return multiply(x, outs, dtype)[0]
        out = self.comm.xp.empty((self.rows.stop - self.rows.start, *x.shape[1:]), dtype)
        multiply(x, _cut(out, self.x_bounds if self.is_transposed else self.row_bounds), dtype)
        return out

    def multiply_and_dot(self, kernels: Vectors, x: Array, dot: Array) -> Array:
        """``self @ x`` for a square matrix, and in `dot` this rank's share of its dot with x."""
        split, *others = self.splits
        if others or self.is_transposed or split.owned.form.shape != (len(x), len(x)):
            kernels.measure(product := self @ x, Sums(dot=dot, against=x))
            return product
        with self._fetching_ghosts([x]) as (ghosts,):
            product = kernels.multiply_and_dot(split.owned.form, x, dot)
        if len(ghosts):
            terms = halo.multiply_ghosts(split, ghosts, 1, product.dtype)
            kernels.add_at(terms, split.ghost_rows, product, x, dot)
        return product

    @contextlib.contextmanager
    def _fetching_ghosts(self, xs: list[Array]) -> Iterator[list[Array]]:
        """Each partition's ghosts, which have arrived when the block ends."""
        served, x = zip(self.outgoing, self.requests, strict=True), xs[0]
        sends = [(route.peer, halo.pack(xs[route.part], wanted)) for route, wanted in served]
        ghosts = [
            self.comm.xp.empty((len(split.ghost_columns), *x.shape[1:]), without_halves(x.dtype))
            for split in self.splits
        ]
        receives = [(route.peer, ghosts[route.part][route.stretch]) for route in self.incoming]
        with self.comm.exchanging(sends, receives):
            yield ghosts

    def _forwards(self, x: Array, outs: list[Array], dtype: DType) -> list[Array]:
        xs = _cut(x, self.x_bounds)
        with self._fetching_ghosts(xs) as ghosts:
            outs = [
                halo.multiply_owned(split, own, None, 1, None, dtype, out)
                for split, own, out in zip(self.splits, xs, outs, strict=True)
            ]
        for split, factors, out in zip(self.splits, ghosts, outs, strict=True):
            halo.add_ghosts(split, factors, 1, out)
        return outs

    def _backwards(self, x: Array, outs: list[Array], dtype: DType) -> list[Array]:
        xs = _cut(x, self.row_bounds)
        sums = [halo.sum_ghosts(*pair, 1, dtype) for pair in zip(self.splits, xs, strict=True)]
        sends = [(route.peer, sums[route.part][route.stretch]) for route in self.incoming]
        terms = [self.comm.xp.empty((len(places), *x.shape[1:]), dtype) for places in self.requests]
        receives = [(route.peer, term) for route, term in zip(self.outgoing, terms, strict=True)]
        operands = zip(self.splits, boundaries.lengths(self.x_bounds), xs, outs, strict=True)
        with self.comm.exchanging(sends, receives):
            outs = [
                halo.multiply_owned_transposed(split, size, own, None, 1, None, dtype, out)
                for split, size, own, out in operands
            ]
        for route, term, places in zip(self.outgoing, terms, self.requests, strict=True):
            backend(self.comm.device).add_at(term, places, outs[route.part])
        return outs
