"""The eager matrix, and its product with a dense vector."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from dsparse.kernels import dtypes, structure
from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Compressed, Shape
from dsparse.kernels.devices import Array, Device, move, overlap, same_elements
from dsparse.local import checks
from dsparse.local.base import Matrix
from dsparse.local.dense import room_for
from dsparse.local.operands import as_operand, as_scalar, check_product, on_device


class SparseArray(Matrix):
    """An immutable CSR, CSC or BSR matrix on one device. Build one with `asarray` or `from_*`.

    On a GPU its work goes to the current CuPy stream. Products never synchronise; conversions do,
    to learn the size of their result.

    >>> A = ds.local.asarray([[1, 0, 2], [0, 3, 0]])
    >>> A @ [1, 1, 1]
    array([3, 3])
    >>> A.tobsr(2).nnz
    6
    """

    def __init__(
        self, storage: Compressed, is_transposed: bool = False, by_rows: Compressed | None = None
    ) -> None:
        self.storage = storage
        self.dtype, self.device = storage.dtype, storage.device
        self._describe_storage(storage.shape, storage.blocksize, is_transposed)
        self._prepared_rows = by_rows

    def _with(self, storage: Compressed) -> "SparseArray":
        return self if storage is self.storage else SparseArray(storage, self.is_transposed)

    def __repr__(self) -> str:
        return f"dsparse.local.SparseArray<{self._summary()}, nnz={self.nnz}>"

    def __sizeof__(self) -> int:
        return self.nbytes

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return self.shape, self.blocksize, self.format, self.dtype.name, self.device, self._digests

    @functools.cached_property
    def _digests(self) -> tuple[bytes, ...]:
        return tuple(map(backend(self.device).digest, self.storage.buffers))

    @functools.cached_property
    def nnz(self) -> int:
        """The number of stored values inside the shape, stored zeros too."""
        return structure.count_stored(self.storage)

    @property
    def nbytes(self) -> int:
        return self.storage.nbytes + (self._prepared_rows.nbytes if self._prepared_rows else 0)

    @property
    def T(self) -> "SparseArray":
        return SparseArray(self.storage, not self.is_transposed)

    def _by_rows(self) -> "SparseArray":
        return SparseArray(self._prepared_rows or structure.transpose(self.storage))

    def _reblock(self, blocksize: Shape) -> "SparseArray":
        return SparseArray(structure.reblock(self.storage, blocksize))

    def prepare(self) -> "SparseArray":
        """The same matrix, ready for many products. A transposed view gains a copy by rows."""
        if not self.is_transposed:
            return self
        return SparseArray(self.storage, True, self._by_rows().storage)

    def to_device(self, device: Device) -> "SparseArray":
        return self._with(self.storage.to_device(checks.check_device(device)))

    def astype(self, dtype: Any) -> "SparseArray":
        data = structure.cast(self.storage.data, dtypes.value_dtype(dtype))
        return self if data is self.storage.data else self._with(self.storage.with_data(data))

    def conj(self) -> "SparseArray":
        if self.dtype.kind != "c":
            return self
        return self._with(self.storage.with_data(backend(self.device).conjugate(self.storage.data)))

    def compress(self, tol: float = 0) -> "SparseArray":
        """Drop the entries with ``abs(v) <= tol``; of BSR, the blocks that hold no others.

        >>> ds.local.from_csr([-3.0, 0.0, 2.0], [0, 1, 2], [0, 3], (1, 3)).compress().nnz
        2
        """
        return self._with(structure.compress(self.storage, checks.check_tol(tol)))

    def count_nonzero(self, axis: int | None = None, tol: float = 0) -> int | Array:
        """Count the values that `compress` keeps: an int, or along an axis an array."""
        axis, tol = checks.check_axis(axis), checks.check_tol(tol)
        if axis is None:
            return int(backend(self.device).count(self.storage, None, tol))
        return backend(self.device).count(self.storage, axis ^ self.is_transposed, tol)

    def toarray(self, order: Order = "C", out: Array | None = None) -> Array:
        """The dense form, on the same device. `out` may be a view with any strides."""
        order = checks.check_order(order)
        if out is not None:
            checks.check_out(out, self.shape, self.dtype, self.device)
        to_dense = backend(self.device).to_dense
        with room_for(self.shape, self.dtype, self.device):
            if not self.is_transposed:
                return to_dense(self.storage, order, out)
            flipped: Order = "F" if order == "C" else "C"
            dense = to_dense(self.storage, flipped, None if out is None else out.T)
        return dense.T if out is None else out

    def buffers(
        self,
        base: int = 0,
        block_order: Order = "C",
        index_dtype: Any = None,
        indptr_dtype: Any = None,
    ) -> tuple[Array, Array, Array]:
        """``(data, indices, indptr)``, with no copy where none is needed. Do not write to them.

        BSR data has the shape (nnzb, r, c). With ``block_order="F"`` the memory of each block
        holds it column by column, which is how `from_bsr` reads it back.
        """
        base, storage = checks.check_base(base), self.storage
        data = storage.data
        if (checks.check_order(block_order, "block_order") == "F") != self.is_transposed:
            data = storage.xp.ascontiguousarray(data.transpose(0, 2, 1))
        return (
            data.reshape(-1) if storage.is_scalar else data.reshape(len(data), *self.blocksize),
            _export(storage.indices, storage.grid[1] - 1, base, index_dtype, "index_dtype"),
            _export(storage.indptr, storage.nblocks, base, indptr_dtype, "indptr_dtype"),
        )

    def to_scipy(self) -> Any:
        """A copy as a SciPy array. Halves become float32, and blocks that overhang become CSR."""
        source = self.astype(dtypes.without_halves(self.dtype)).storage
        if any(source.overhang):
            source = structure.reblock(source, (1, 1))
        data, indices, indptr = (move(buffer, "cpu") for buffer in source.buffers)
        kind = scipy.sparse.csr_array if source.is_scalar else scipy.sparse.bsr_array
        buffers = data.reshape(-1) if source.is_scalar else data, indices, indptr
        result = kind(buffers, source.shape, copy=self.device == "cpu")
        return result.T if self.is_transposed else result

    def to_cupy(self) -> Any:
        """A copy as a CuPy CSR or CSC matrix: CuPy has no BSR. Halves become float32."""
        source = self.to_device("cuda").astype(dtypes.without_halves(self.dtype))
        if source.dtype.kind in "iu":
            raise TypeError(f"CuPy's sparse matrices cannot hold {self.dtype}; use astype() first")
        import cupyx.scipy.sparse

        scalars = SparseArray(structure.reblock(source.storage, (1, 1)))
        buffers = scalars.buffers(index_dtype=np.int32, indptr_dtype=np.int32)
        result = cupyx.scipy.sparse.csr_matrix(buffers, scalars.shape, copy=True)
        return result.T if self.is_transposed else result

    def __matmul__(self, x: Any) -> Array:
        return spmv(self, x)

    def __rmatmul__(self, x: Any) -> Array:
        return spmv(self.T, x)


def _export(indices: Array, largest: int, base: int, dtype: Any, name: str) -> Array:
    if dtype is not None:
        checks.check_choice(np.dtype(dtype).name, name, ("int32", "int64"))
        if largest + base > np.iinfo(dtype).max:
            raise OverflowError(f"{name}=int32 cannot hold indices up to {largest + base}")
        indices = indices.astype(dtype, copy=False)
    return indices + base if base else indices


def spmv(
    A: SparseArray,
    x: Any,
    y: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = None,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """``alpha * A @ x + beta * y``, on A's device.

    `alpha` and `beta` are numbers or 0-d device arrays, and ``beta == 0`` never reads y. `dtype`
    sets the type of the sums and the result. `out` may be y, but not x. With operands on the
    device it does not synchronise, and can be captured in a CUDA graph that A outlives.

    >>> A = ds.local.asarray([[1.0, 2.0], [0.0, 3.0]])
    >>> ds.local.spmv(A, [1, 1], [10, 20], alpha=2, beta=0.5)
    array([11., 16.])
    """
    if not isinstance(A, SparseArray):
        raise TypeError(f"A must be a ds.local.SparseArray, not {type(A)}; use ds.local.asarray")
    device = A.device
    x = on_device(as_operand(x, "x"), "x", device)
    y = None if y is None else on_device(as_operand(y, "y"), "y", device)
    dtype = check_product(A, x, y, alpha, beta, dtype)
    alpha = as_scalar(alpha, "alpha", dtype, device)
    beta = as_scalar(0 if beta is None else beta, "beta", dtype, device)
    if y is not None and isinstance(beta, np.generic) and beta == 0:
        y = None
    if out is not None:
        checks.check_out(out, A.shape[:1], dtype, device)
        _check_aliasing(out, x, y)

    kernels = backend(device)
    if A.is_transposed and not A._prepared_rows:
        return kernels.spmv_transposed(A.storage, x, y, alpha, beta, dtype, out)
    return kernels.spmv(A._prepared_rows or A.storage, x, y, alpha, beta, dtype, out)


def _check_aliasing(out: Array, x: Array, y: Array | None) -> None:
    if overlap(out, x):
        raise ValueError("out must not share memory with x")
    if y is not None and y is not out and overlap(out, y) and not same_elements(out, y):
        raise ValueError("out may be y itself, but must not overlap it in any other way")
