"""The lazy sparse vector, and its dot product with a dense one."""

from typing import Any

import dask.array as da

from dsparse import local
from dsparse.collection import exchange, tasks
from dsparse.collection.dense import as_dense, cut_at
from dsparse.collection.partitioned import Partitioned
from dsparse.collection.parts import Parts
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType, product_dtype
from dsparse.local.base import Matrix
from dsparse.local.operands import check_operand
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces
from dsparse.partition.bounds import Bounds


class SparseVector(Partitioned):
    """A lazy sparse vector, in partitions that each hold a range of its indices.

    >>> v = ds.sparse_vector([2.0, 5.0], [0, 3], 4, npartitions=2)
    >>> float(ds.to_host(v @ np.array([1, 1, 1, 10])))
    52.0
    """

    _local_type = local.SparseVector
    _cut = staticmethod(pieces.cut_vector)
    _join = staticmethod(pieces.join_vectors)
    _sample = staticmethod(pieces.sample_vector)

    def __init__(self, parts: Parts, bounds: Bounds, dtype: DType, device: Device) -> None:
        super().__init__(parts, bounds, dtype, device)
        self.shape = (bounds[-1],)

    def __repr__(self) -> str:
        return f"dsparse.SparseVector<{self._summary()}, {self._details()}>"

    @property
    def chunks(self) -> tuple[tuple[int, ...]]:
        return (boundaries.lengths(self.bounds),)

    def count_nonzero(self, *, tol: float = 0) -> da.Array:
        """Count the values that `compress` keeps. Lazy."""
        return self._count_all(tol)

    def toarray(self) -> da.Array:
        """The dense form, in chunks of at most Dask's ``array.chunk-size``. Lazy."""
        (automatic,) = da.core.normalize_chunks("auto", self.shape, dtype=self.dtype)
        edges = sorted({*boundaries.from_lengths(automatic), *self.bounds})
        fine = self.with_bounds(tuple(edges)) if self.shape[0] else self
        return fine._each("toarray").to_dense(fine.chunks[0], self.dtype, self.device)

    def as_column(self) -> Any:
        """The matrix of one column."""
        from dsparse.collection.matrix import SparseArray

        parts = self.parts.map(tasks.vector_as_column)
        return SparseArray(parts, self.bounds, 1, (1, 1), self.dtype, self.device)

    def __matmul__(self, y: Any) -> da.Array:
        return NotImplemented if isinstance(y, Matrix) else spvv(self, y)

    __rmatmul__ = __matmul__


def spvv(v: SparseVector, y: Any, *, conj: bool = False, dtype: Any = None) -> da.Array:
    """The dot product, as a 0-d Dask array. `conj` conjugates v. Lazy; communicates.

    Each partition makes a partial dot product, and those are added in a fixed order.
    """
    if not isinstance(v, SparseVector):
        raise TypeError(f"v must be a ds.SparseVector, not {type(v)}; use ds.asarray")
    y = as_dense(y, "y", v.device)
    check_operand(y, "y", v.shape, v)
    dtype = product_dtype((v.dtype, y.dtype), "", dtype)
    calls = list(zip(v.parts.refs(), cut_at(y, v.bounds, v.device).refs(), strict=True))
    partials = Parts.run(local.spvv, calls, conj=bool(conj), dtype=dtype)
    return exchange.add_up(partials).to_dense(None, dtype, v.device)
