"""The eager sparse vector, and its dot product with a dense one."""

from typing import Any

import numpy as np
import scipy.sparse

from dsparse.kernels.backend import backend
from dsparse.kernels.devices import Array, Device
from dsparse.kernels.dtypes import product_dtype
from dsparse.local.base import Matrix
from dsparse.local.matrix import SparseArray
from dsparse.local.operands import as_operand, check_operand, on_device
from dsparse.local.sparse import Sparse


class SparseVector(Sparse):
    """An immutable sparse vector on one device, held as a matrix of one `row`.

    >>> v = ds.local.sparse_vector([2.0, 5.0], [0, 3], 4)
    >>> float(v @ [1, 1, 1, 10])
    52.0
    """

    def __init__(self, row: SparseArray) -> None:
        self.row = row
        self.shape, self.dtype, self.device = row.shape[1:], row.dtype, row.device

    def __repr__(self) -> str:
        return f"dsparse.local.SparseVector<{self._summary()}, nnz={self.nnz}>"

    def __sizeof__(self) -> int:
        return self.nbytes

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "vector", *self.row.__dask_tokenize__()

    @property
    def nnz(self) -> int:
        return self.row.nnz

    @property
    def nbytes(self) -> int:
        return self.row.nbytes

    def to_device(self, device: Device) -> SparseVector:
        return SparseVector(self.row.to_device(device))

    def astype(self, dtype: Any) -> SparseVector:
        return SparseVector(self.row.astype(dtype))

    def conj(self) -> SparseVector:
        return SparseVector(self.row.conj())

    def compress(self, tol: float = 0) -> SparseVector:
        """Drop the entries with ``abs(v) <= tol``."""
        return SparseVector(self.row.compress(tol))

    def count_nonzero(self, *, tol: float = 0) -> int:
        return self.row.count_nonzero(tol=tol)

    def toarray(self) -> Array:
        return self.row.toarray()[0]

    def buffers(self, base: int = 0, index_dtype: Any = None) -> tuple[Array, Array]:
        """``(data, indices)``, with no copy where none is needed. Do not write to them."""
        return self.row.buffers(base, index_dtype=index_dtype)[:2]

    def to_scipy(self) -> Any:
        """A copy as a 1-D SciPy array. Halves become float32."""
        row = self.row.to_scipy()
        return scipy.sparse.csr_array((row.data, row.indices, np.array(row.indptr)), self.shape)

    def as_column(self) -> SparseArray:
        """The matrix of one column."""
        return self.row.T.tocsr()

    def __matmul__(self, y: Any) -> Array:
        return NotImplemented if isinstance(y, Matrix) else spvv(self, y)

    __rmatmul__ = __matmul__


def spvv(v: SparseVector, y: Any, *, conj: bool = False, dtype: Any = None) -> Array:
    """The dot product, as a 0-d array on v's device. `conj` conjugates v. Does not synchronise."""
    if not isinstance(v, SparseVector):
        raise TypeError(f"v must be a ds.local.SparseVector, not {type(v)}; use ds.local.asarray")
    y = on_device(as_operand(y, "y"), "y", v.device)
    check_operand(y, "y", v.shape, v)
    dtype = product_dtype((v.dtype, y.dtype), "", dtype)
    return backend(v.device).spvv(v.row.storage, y, bool(conj) and v.dtype.kind == "c", dtype)
