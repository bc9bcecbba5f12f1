"""What the lazy matrix and the lazy vector share: Dask's protocol, and work on each partition."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import DaskMethodsMixin

from dsparse.collection import exchange
from dsparse.collection.cluster import resolve_device
from dsparse.collection.parts import Parts
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local.checks import check_tol
from dsparse.local.sparse import Sparse
from dsparse.partition import bounds as boundaries
from dsparse.partition.bounds import Bounds


class Partitioned(Sparse, DaskMethodsMixin):
    """A Dask collection of `ds.local` arrays, one for each range between `bounds`."""

    # A partition's class, and the functions that cut, join and sample it.
    _local_type: type
    _cut: Callable[..., Any]
    _join: Callable[..., Any]
    _sample: Callable[..., Any]

    def __init__(self, parts: Parts, bounds: Bounds, dtype: DType, device: Device) -> None:
        self.parts, self.bounds, self.dtype, self.device = parts, bounds, dtype, device
        self.known_nnz: int | None = None

    def _replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def _derive(self, parts: Parts, **changes: Any) -> Self:
        """An array of other partitions, for which nothing has been prepared."""
        return self._replace(parts=parts, **changes)

    def _each(self, method: str, *arguments: Any) -> Parts:
        return self.parts.map(getattr(self._local_type, method), *arguments)

    @property
    def _block(self) -> int:
        """Boundaries are multiples of this."""
        return 1

    @property
    def _axis(self) -> int:
        """The side that is cut."""
        return 0

    __dask_scheduler__ = staticmethod(Parts.__dask_scheduler__)
    # Dask groups collections by their optimiser, and returns the results in the groups' order.
    __dask_optimize__ = staticmethod(da.optimize)

    def __dask_graph__(self) -> Any:
        return self.parts.graph

    def __dask_layers__(self) -> tuple[str]:
        return self.parts.__dask_layers__()

    def __dask_keys__(self) -> list[Any]:
        return self.parts.__dask_keys__()

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return type(self).__name__, self.parts.token

    def __dask_postpersist__(self) -> tuple[Any, tuple[()]]:
        return self._with_graph, ()

    def _with_graph(self, graph: Any, **options: Any) -> Self:
        return self._replace(parts=self.parts.with_graph(graph, **options))

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return to_scipy, (self._join, False)

    def compute(self, **options: Any) -> Any:
        """The whole array as a SciPy array. Each partition leaves its GPU on its own worker."""
        finish, arguments = self.__dask_postcompute__()
        return finish(self.to_device("cpu").parts.gather(**options), *arguments)

    def persist(self, **options: Any) -> Self:
        """Start building the partitions, spread evenly over the workers, and keep them there."""
        return self._replace(parts=self.parts.spread(**options))

    @property
    def npartitions(self) -> int:
        return self.parts.count

    @property
    def nnz(self) -> int:
        """The number of stored values, stored zeros too. Computes the array if it is not known."""
        if self.known_nnz is None:
            self.known_nnz = sum(self.parts.map(getattr, "nnz").gather())
        return self.known_nnz

    @property
    def nbytes(self) -> int:
        """The size of the partitions' buffers. Computes the array."""
        return sum(self.parts.map(getattr, "nbytes").gather())

    def _details(self) -> str:
        nnz = "" if self.known_nnz is None else f", nnz={self.known_nnz}"
        return f"npartitions={self.npartitions}{nnz}"

    def to_device(self, device: Device) -> Self:
        """Lazy."""
        if device == self.device:
            return self
        device = resolve_device(device)
        return self._derive(self._each("to_device", device), device=device)

    def astype(self, dtype: Any) -> Self:
        """Lazy."""
        dtype = value_dtype(dtype)
        return (
            self if dtype == self.dtype else self._derive(self._each("astype", dtype), dtype=dtype)
        )

    def conj(self) -> Self:
        """Lazy."""
        return self._derive(self._each("conj")) if self.dtype.kind == "c" else self

    def compress(self, tol: float = 0) -> Self:
        """Drop the entries with ``abs(v) <= tol``; of BSR, the blocks that hold no others. Lazy."""
        return self._derive(self._each("compress", check_tol(tol)), known_nnz=None)

    def _count_all(self, tol: float) -> Any:
        counts = self.parts.map(_count_nonzero, check_tol(tol))
        return exchange.add_up(counts).to_dense(None, np.dtype(np.int64), "cpu")

    def repartition(self, npartitions: int | None = None, *, chunks: Any = None) -> Self:
        """The same array in `npartitions` that are balanced by entries, or in given `chunks`.

        Communicates. To balance, it computes the array once now, so persist one that is costly.
        """
        target = requested_partitions(npartitions, chunks, self.bounds[-1], self._block, self._axis)
        if target is None:
            raise ValueError("repartition needs npartitions or chunks=")
        if isinstance(target, int):
            target = exchange.rebalance(self.parts, self.bounds, target, self._block, self._sample)
        return self.with_bounds(target)

    def with_bounds(self, bounds: Bounds) -> Self:
        if bounds == self.bounds:
            return self
        parts = exchange.regroup(self.parts, self.bounds, bounds, self._cut, self._join)
        return self._derive(parts, bounds=bounds)


def requested_partitions(
    npartitions: Any, chunks: Any, size: int, block: int, axis: int = 0
) -> Bounds | int | None:
    """The boundaries, or the number of partitions, that the two keywords ask for."""
    if chunks is None:
        return None if npartitions is None else boundaries.check_npartitions(npartitions)
    if npartitions is not None:
        raise ValueError(f"pass npartitions or chunks, not both ({npartitions} and {chunks})")
    return boundaries.from_chunks(chunks, size, block, axis)


def to_scipy(parts: Sequence[Any], join: Callable[..., Any], transpose: bool) -> Any:
    whole = join([part.to_device("cpu") for part in parts])
    return (whole.T if transpose else whole).to_scipy()


def _count_nonzero(part: Any, tol: float) -> Any:
    return np.asarray(part.count_nonzero(tol=tol), np.int64)
