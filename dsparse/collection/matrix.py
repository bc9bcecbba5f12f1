"""The lazy matrix."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from dsparse import local
from dsparse.collection import exchange, fetching, tasks, writing
from dsparse.collection.cluster import default_npartitions
from dsparse.collection.dense import as_dense, cut_at, to_host
from dsparse.collection.partitioned import Partitioned, to_scipy
from dsparse.collection.parts import Parts, dense_meta, finish
from dsparse.collection.plan import Plan
from dsparse.collection.products import spmv
from dsparse.collection.vector import SparseVector
from dsparse.io.zarr_writing import Draft
from dsparse.kernels.backend import Order
from dsparse.kernels.compressed import Compressed, Shape, diagonal_size, empty
from dsparse.kernels.devices import Array, Device, device_of, has_gpu
from dsparse.kernels.dtypes import DType
from dsparse.local import checks
from dsparse.local.base import Matrix
from dsparse.local.operands import ByRows, Whole, check_operand
from dsparse.local.reductions import Reduction
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces, shuffle
from dsparse.partition.bounds import Bounds


class SparseArray(Partitioned, Matrix):
    """A lazy CSR or BSR matrix in block-row partitions, or the transposed view of one.

    Build one with `asarray`, `from_*`, `read_mtx` or `gallery`.

    >>> A = ds.gallery.poisson((4,), npartitions=2)
    >>> A.chunks
    ((2, 2), (4,))
    >>> ds.to_host(A.prepare() @ np.ones(4)).compute()
    array([1., 0., 0., 1.])
    """

    _local_type = local.SparseArray
    _cut = staticmethod(pieces.cut_rows)
    _join = staticmethod(pieces.join_rows)
    _sample = staticmethod(pieces.sample_rows)

    def __init__(
        self,
        parts: Parts,
        bounds: Bounds,
        columns: int,
        blocksize: Shape,
        dtype: DType,
        device: Device,
    ) -> None:
        super().__init__(parts, bounds, dtype, device)
        self._describe_storage((bounds[-1], columns), blocksize, False)
        # Of the partitions, and of their transpose.
        self._plans: tuple[Plan | None, Plan | None] = None, None

    def _derive(self, parts: Parts, **changes: Any) -> SparseArray:
        return super()._derive(parts, _plans=(None, None), **changes)

    @property
    def plan(self) -> Plan | None:
        """The halo plan, if this matrix is prepared."""
        return self._plans[self.is_transposed]

    @property
    def _block(self) -> int:
        return self.blocksize[self._axis]

    @property
    def _axis(self) -> int:
        return int(self.is_transposed)

    def __repr__(self) -> str:
        prepared = f", {self.plan.summary}" if self.plan else ""
        return f"dsparse.SparseArray<{self._summary()}, {self._details()}{prepared}>"

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return *super().__dask_tokenize__(), self.is_transposed, [*map(bool, self._plans)]

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return to_scipy, (self._join, self.is_transposed)

    @property
    def chunks(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The partitions' sizes along each side, as in Dask."""
        cut, whole = boundaries.lengths(self.bounds), (self.shape[not self.is_transposed],)
        return (whole, cut) if self.is_transposed else (cut, whole)

    @property
    def T(self) -> SparseArray:
        flipped = {"shape": self.shape[::-1], "blocksize": self.blocksize[::-1]}
        return self._replace(is_transposed=not self.is_transposed, **flipped)

    def _by_rows(self) -> SparseArray:
        bounds: Bounds = 0, self.shape[0]
        if self.npartitions == 1:
            parts = self.parts.map(_transpose)
        else:
            calls = list(zip(self.parts.refs(), self.bounds, strict=False))
            triplets = Parts.run(shuffle.transposed_triplets, calls, shape=self.shape)
            parts, bounds = exchange.shuffle_triplets(
                triplets, self.shape, self.npartitions, self.blocksize, self.dtype, self.device
            )
        return self._derive(parts, bounds=bounds, is_transposed=False)

    def _reblock(self, blocksize: Shape) -> SparseArray:
        source, bounds = self, boundaries.aligned(self.bounds, blocksize[0])
        if bounds != self.bounds:
            source = self.tocsr().with_bounds(bounds)
        nnz = self.known_nnz if blocksize == (1, 1) else None
        return source._derive(source._each("tobsr", blocksize), blocksize=blocksize, known_nnz=nnz)

    def prepare(self) -> SparseArray:
        """The same matrix, persisted and analysed for many products. Waits for the analysis.

        In a product, each partition then receives only the entries of x that it reads. On GPUs it
        is also packed, as `repr` describes.
        """
        if self.plan and self.plan.is_persisted:
            return self
        persisted, plans = self.persist(), list(self._plans)
        if self.plan:
            plans[self.is_transposed] = self.plan.persist()
        else:
            rows = persisted._by_rows() if self.is_transposed else persisted
            plan = Plan.make(rows.parts, rows.bounds, self.shape[1], self.blocksize[1])
            plans[self.is_transposed] = plan
        return persisted._replace(_plans=tuple(plans))

    def conj(self) -> SparseArray:
        """Lazy. It keeps the halo plan."""
        if self.dtype.kind != "c":
            return self
        return super().conj()._replace(_plans=tuple(plan and plan.conj() for plan in self._plans))

    def operand_bounds(self) -> tuple[Bounds, Bounds]:
        """How a product cuts y, and how it cuts x."""
        if self.plan:
            return self.plan.row_bounds, self.plan.x_bounds
        if self.is_transposed and (backwards := self.T.plan):
            return backwards.x_bounds, backwards.row_bounds
        rows, columns = map(boundaries.from_lengths, self.chunks)
        return rows, columns

    def place(self, x: Any) -> da.Array:
        """A dense operand, persisted in the chunks and on the workers where ``A @ x`` reads it.

        Products take any x, but move none of one that was placed, apart from the halos.
        """
        x = as_dense(x, "x", self.device)
        check_operand(x, "x", (self.shape[1], *x.shape[1:2]), self)
        _, bounds = self.operand_bounds()
        parts = cut_at(x, bounds, self.device).map(pieces.own_memory).spread()
        return parts.to_dense(boundaries.lengths(bounds), x.dtype, self.device, x.shape[1:])

    def count_nonzero(self, axis: int | None = None, tol: float = 0) -> da.Array:
        """Count the values that `compress` keeps, in all or along an axis. Lazy."""
        axis, tol = checks.check_axis(axis), checks.check_tol(tol)
        if axis is None:
            return self._count_all(tol)
        stored_axis, dtype = axis ^ self.is_transposed, np.dtype(np.int64)
        counts = self._each("count_nonzero", stored_axis, tol)
        if stored_axis == 0:
            counts = exchange.add_up(counts)
        return counts.to_dense(self.chunks[1 - axis], dtype, self.device)

    def diagonal(self, k: int = 0) -> da.Array:
        """The elements ``A[i, i + k]``. Lazy."""
        k = checks.check_integer(k, "k")
        if self.is_transposed:
            return self.T.diagonal(-k)
        ranges = boundaries.ranges(self.bounds)
        lengths = [
            diagonal_size((stop - start, self.shape[1]), k + start) for start, stop in ranges
        ]
        calls = [(part, k + self.bounds[part.number]) for part in self.parts.refs()]
        parts = Parts.run(local.SparseArray.diagonal, calls)
        return parts.to_dense(tuple(lengths), self.dtype, self.device)

    def toarray(self, order: Order = "C") -> da.Array:
        """The dense form, in chunks of about Dask's ``array.chunk-size``. Lazy."""
        order = checks.check_order(order)
        if self.is_transposed:
            return self.T.toarray("F" if order == "C" else "C").T
        at_least_one = tuple(max(1, size) for size in self.shape)
        automatic = da.core.normalize_chunks("auto", at_least_one, dtype=self.dtype)
        row_bounds, column_bounds = (
            boundaries.from_chunks(chunks[0], size, block)
            for chunks, size, block in zip(automatic, self.shape, self.blocksize, strict=True)
        )
        row_bounds = tuple(sorted({*row_bounds, *self.bounds})) if self.shape[0] else (0, 0)
        bands = self.with_bounds(row_bounds).parts
        widths = boundaries.lengths(column_bounds)
        # One lazy layer, so that a slice of a huge result costs only its own chunks.
        return da.blockwise(
            functools.partial(finish, pieces.densify),
            "ij",
            *(bands.to_dense(boundaries.lengths(row_bounds), self.dtype, "cpu"), "i"),
            *(da.arange(len(widths), chunks=1), "j"),
            token="densify",
            width=widths[0],
            order=order,
            adjust_chunks={"j": widths},
            align_arrays=False,
            meta=dense_meta(2, self.dtype, self.device),
        )

    def to_dask_array(self) -> da.Array:
        """A Dask array of CSR row chunks, SciPy's or CuPy's, that share the partitions' buffers."""
        rows = self.tocsr()
        meta = tasks.to_foreign(self._example(0, (1, 1)))
        array = rows.parts.map(tasks.to_foreign).to_dense(
            rows.chunks[0], meta.dtype, "cpu", self.shape[1:]
        )
        return da.Array(array.dask, array.name, array.chunks, meta=meta)

    def _example(self, columns: int, blocksize: Shape) -> local.SparseArray:
        """A partition with no rows. A client with no GPU makes it on the CPU."""
        device = self.device if has_gpu() else "cpu"
        return local.SparseArray(empty((0, columns), blocksize, self.dtype, device))

    def map_partitions(
        self, fn: Callable[..., Any], *args: Any, meta: Any = None, **kwargs: Any
    ) -> Any:
        """``fn(rows, *args, **kwargs)`` on each partition, which is a `ds.local` matrix. Lazy.

        It returns as many rows: sparse ones give a `SparseArray`, and dense ones a Dask array.
        `meta` is an example of the result; by default `fn` is tried now, on no rows.
        """
        rows, call = self.tobsr(self.blocksize), (fn, tasks.Opaque(args, kwargs))
        if meta is None:
            meta = tasks.call_on_partition(rows._example(self.shape[1], self.blocksize), *call)
        row_shape, dtype, blocksize = like = tasks.describe(
            local.asarray(meta) if hasattr(meta, "tocsr") else meta
        )
        if blocksize:
            rows = rows.with_bounds(
                boundaries.aligned(rows.bounds, math.lcm(blocksize[0], self.blocksize[0]))
            )
        parts = rows.parts.map(tasks.call_on_partition, *call, like)
        if blocksize is None:
            return parts.to_dense(rows.chunks[0], dtype, self.device, row_shape)
        return SparseArray(parts, rows.bounds, row_shape[0], blocksize, dtype, self.device)

    def _like(self, parts: Parts, bounds: Bounds, **changes: Any) -> SparseArray:
        """Other stored rows, read the same way, with other `columns`, `blocksize` or `dtype`."""
        stored = self.T if self.is_transposed else self
        changes.setdefault("columns", stored.shape[1])
        changes.setdefault("blocksize", stored.blocksize)
        changes.setdefault("dtype", self.dtype)
        result = SparseArray(parts, bounds, device=self.device, **changes)
        return result.T if self.is_transposed else result

    def map_storage(
        self, function: Callable[..., Compressed], *operands: Any, **changes: Any
    ) -> SparseArray:
        def for_each_partition(operand: Any) -> list[Any]:
            if isinstance(operand, SparseArray):
                return operand.with_bounds(self.bounds).parts.refs()
            if not isinstance(operand, ByRows | Whole):
                return [operand] * self.npartitions
            array = as_dense(operand.array, "an operand", self.device)
            if isinstance(operand, ByRows):
                return cut_at(array, self.bounds, self.device).refs()
            return cut_at(array, (0, len(array)), self.device).refs() * self.npartitions

        columns = (for_each_partition(item) for item in (self, function, *operands))
        parts = Parts.run(tasks.map_storage, list(zip(*columns, strict=True)))
        return self._like(parts, self.bounds, **changes)

    def reduce_storage(self, reduction: Reduction, axis: int | None) -> da.Array:
        lengths: tuple[int, ...] | None = boundaries.lengths(self.bounds)
        if axis == 1:
            parts = self.parts.map(tasks.reduce_rows, reduction)
        else:
            partials = self.parts.map(tasks.start_reduction, reduction, axis)
            parts = exchange.add_up(partials, reduction.merged).map(
                tasks.finish_reduction, reduction, axis
            )
            lengths = None if axis is None else (self.shape[not self.is_transposed],)
        return parts.to_dense(lengths, reduction.dtype, self.device)

    def visit_storage(self, function: Callable[[Compressed, int, int], Any]) -> list[Any]:
        calls = [
            (part, function, part.number, self.bounds[part.number]) for part in self.parts.refs()
        ]
        return Parts.run(tasks.visit_storage, calls).gather()

    def fill_draft(self, draft: Draft, counts: Sequence[int]) -> None:
        writing.fill_draft(draft, self.parts, self.bounds, counts)

    def gathered_scipy(self) -> Any:
        return self.compute()

    def index_array(self, key: Any) -> Array:
        return key if device_of(key) == self.device == "cuda" else np.asarray(to_host(key))

    def slice_rows(self, rows: range) -> SparseArray:
        return self._like(*fetching.slice_rows(self.parts, self.bounds, rows))

    def take_rows(self, places: Array, size: int, blocksize: Shape) -> SparseArray:
        taken = fetching.take_rows(self.parts, self.bounds, places, size, blocksize)
        return self._like(*taken, blocksize=blocksize)

    def as_vector(self, axis: int) -> SparseVector:
        is_cut_along = axis != self._axis
        source = self if is_cut_along else self.with_bounds((0, 1))
        parts = source.parts.map(local.SparseArray.as_vector, int(is_cut_along))
        bounds = self.bounds if is_cut_along else (0, self.shape[1 - axis])
        return SparseVector(parts, bounds, self.dtype, self.device)

    def above(self, others: Sequence[SparseArray]) -> SparseArray:
        parts = Parts.gathered([ref for matrix in (self, *others) for ref in matrix.parts.refs()])
        lengths = (length for matrix in (self, *others) for length in matrix.chunks[0])
        return self._like(parts, boundaries.from_lengths(lengths))

    def _times_dense(self, x: Any) -> da.Array:
        return spmv(self, x)

    def _times_sparse(self, other: SparseArray, dtype: DType, blocksize: Shape) -> SparseArray:
        right = other.tocsr()
        if self.is_transposed:
            left, rows = self.T, self.shape[0]
            bounds = boundaries.even(
                rows, max(1, min(rows, default_npartitions(rows))), blocksize[0]
            )
            factors = left.parts, right.with_bounds(left.bounds).parts
            parts = fetching.multiply_transposed(*factors, bounds, dtype, blocksize)
        else:
            bounds = self.bounds
            parts = fetching.multiply(
                self.tocsr().parts, right.parts, right.bounds, dtype, blocksize
            )
        return SparseArray(parts, bounds, other.shape[1], blocksize, dtype, self.device)

    def _count_in_bins(self, sides: Shape, grid: Shape) -> Array:
        calls = [(part, self.bounds[part.number], sides, grid) for part in self.parts.refs()]
        return exchange.add_up(Parts.run(tasks.count_in_bins, calls)).gather()[0]

    @property
    def _cuts(self) -> tuple[Sequence[int], Sequence[int]]:
        return ((), self.bounds[1:-1]) if self.is_transposed else (self.bounds[1:-1], ())

    def _facts(self) -> dict[str, Any]:
        nnz = "not yet counted" if self.known_nnz is None else f"{self.known_nnz:,}"
        facts = {"partitions": f"{self.npartitions:,}", "nnz": nnz}
        return facts | (
            {"prepared": self.plan.summary.partition("=")[2][1:-1]} if self.plan else {}
        )


def _transpose(part: local.SparseArray) -> local.SparseArray:
    return part.T.tobsr(part.blocksize[::-1])
