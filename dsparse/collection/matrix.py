"""The lazy matrix, and its products with dense operands."""

import itertools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from dsparse import local
from dsparse.collection import exchange
from dsparse.collection.dense import as_dense, cut_at, scalar_argument
from dsparse.collection.partitioned import Partitioned, to_scipy
from dsparse.collection.parts import Parts, Ref, dense_meta
from dsparse.collection.plan import Plan
from dsparse.kernels.backend import Order
from dsparse.kernels.compressed import Shape, diagonal_size
from dsparse.kernels.devices import Array, Device
from dsparse.kernels.dtypes import DType
from dsparse.local import checks
from dsparse.local.base import Matrix
from dsparse.local.operands import as_operand, check_operand, check_product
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

    def _derive(self, parts: Parts, **changes: Any) -> "SparseArray":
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
    def T(self) -> "SparseArray":
        flipped = {"shape": self.shape[::-1], "blocksize": self.blocksize[::-1]}
        return self._replace(is_transposed=not self.is_transposed, **flipped)

    def _by_rows(self) -> "SparseArray":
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

    def _reblock(self, blocksize: Shape) -> "SparseArray":
        source, bounds = self, boundaries.aligned(self.bounds, blocksize[0])
        if bounds != self.bounds:
            source = self.tocsr().with_bounds(bounds)
        nnz = self.known_nnz if blocksize == (1, 1) else None
        return source._derive(source._each("tobsr", blocksize), blocksize=blocksize, known_nnz=nnz)

    def prepare(self) -> "SparseArray":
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

    def conj(self) -> "SparseArray":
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
            pieces.densify,
            "ij",
            *(bands.to_dense(boundaries.lengths(row_bounds), self.dtype, "cpu"), "i"),
            *(da.arange(len(widths), chunks=1), "j"),
            width=widths[0],
            order=order,
            adjust_chunks={"j": widths},
            align_arrays=False,
            meta=dense_meta(2, self.dtype, self.device),
        )

    def __matmul__(self, x: Any) -> da.Array:
        return spmv(self, x)

    def __rmatmul__(self, x: Any) -> da.Array:
        return spmv(self.T, as_operand(x, "x").T).T


def spmv(
    A: SparseArray, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = None, dtype: Any = None
) -> da.Array:
    """``alpha * A @ x + beta * y``, as a Dask array on A's device. Lazy; communicates.

    x and y are vectors or matrices of NumPy, CuPy or Dask, in any chunks. `alpha` and `beta` are
    numbers or 0-d arrays, and ``beta == 0`` never reads y. `dtype` sets the type of the sums and
    the result.
    """
    if not isinstance(A, SparseArray):
        raise TypeError(f"A must be a ds.SparseArray, not {type(A)}; use ds.asarray")
    x, y = as_dense(x, "x", A.device), None if y is None else as_dense(y, "y", A.device)
    dtype = check_product(A, x, y, alpha, beta, dtype)
    alpha = scalar_argument(alpha, "alpha", dtype, A.device)
    beta = None if y is None else scalar_argument(beta, "beta", dtype, A.device)
    if beta == 0:
        y = beta = None

    if not (isinstance(x, da.Array) and x.ndim == 2 and x.numblocks[1] > 1):
        return _product(A, x, y, alpha, beta, dtype)
    # All the columns at once might not fit on a worker.
    panels = itertools.starmap(slice, boundaries.ranges(boundaries.from_lengths(x.chunks[1])))
    products = [
        _product(A, x[:, panel], None if y is None else y[:, panel], alpha, beta, dtype)
        for panel in panels
    ]
    return da.concatenate(products, axis=1)


def _product(A: SparseArray, x: Any, y: Any, alpha: Any, beta: Any, dtype: DType) -> da.Array:
    rows, columns = A.operand_bounds()
    xs = cut_at(x, columns, A.device).refs()
    ys: list[Ref | None] = [None] * (len(rows) - 1)
    if y is not None:
        ys = [*cut_at(y, rows, A.device).refs()]
    if A.plan:
        result = A.plan.multiply(xs, ys, alpha, beta, dtype)
    elif A.is_transposed and (backwards := A.T.plan):
        result = backwards.multiply_transposed(xs, ys, alpha, beta, dtype)
    elif A.is_transposed:
        # Each partition adds to the whole result, and the first brings beta * y.
        addends = [(ys[0], beta)] + [(None, None)] * (A.npartitions - 1)
        operands = zip(A.parts.refs(), xs, addends, strict=True)
        calls = [(part, own, addend, alpha, factor) for part, own, (addend, factor) in operands]
        result = exchange.add_up(Parts.run(_multiply, calls, dtype=dtype, transpose=True))
    else:
        calls = [(part, xs[0], ys[part.number], alpha, beta) for part in A.parts.refs()]
        result = Parts.run(_multiply, calls, dtype=dtype, transpose=False)
    return result.to_dense(boundaries.lengths(rows), dtype, A.device, x.shape[1:])


def _multiply(
    part: local.SparseArray,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
    transpose: bool,
) -> Array:
    return local.spmv(part.T if transpose else part, x, y, alpha=alpha, beta=beta, dtype=dtype)


def _transpose(part: local.SparseArray) -> local.SparseArray:
    return part.T.tobsr(part.blocksize[::-1])
