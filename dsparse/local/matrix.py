"""The eager matrix, and its products with dense operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.io.groups import ARRAYS
from dsparse.io.zarr_writing import Draft
from dsparse.kernels import arithmetic, cpu, dtypes, structure
from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Compressed, Shape, diagonal_size, stack_rows
from dsparse.kernels.devices import Array, Device, move, synchronize
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form, Prepared, summarize
from dsparse.local import checks
from dsparse.local.base import Matrix
from dsparse.local.dense import room_for
from dsparse.local.operands import ByRows, Whole, as_operand, check_product, on_device
from dsparse.local.pictures import count_in_bins
from dsparse.local.product import multiply
from dsparse.local.reductions import Reduction

if TYPE_CHECKING:
    from dsparse.local.vector import SparseVector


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
        self,
        storage: Compressed,
        is_transposed: bool = False,
        prepared: tuple[Prepared | None, Prepared | None] = (None, None),
    ) -> None:
        self.storage = storage
        self.dtype, self.device = storage.dtype, storage.device
        self._describe_storage(storage.shape, storage.blocksize, is_transposed)
        # Of the storage, and of its transpose.
        self._prepared = prepared

    def _with(self, storage: Compressed) -> SparseArray:
        return self if storage is self.storage else SparseArray(storage, self.is_transposed)

    def __repr__(self) -> str:
        details = f"{self._summary()}, nnz={self.nnz}"
        if prepared := self._prepared[self.is_transposed]:
            details += f", {summarize(prepared.layout, prepared.bytes_read, self.nnz)}"
        return f"dsparse.local.SparseArray<{details}>"

    def __sizeof__(self) -> int:
        return self.nbytes

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        layouts = [prepared and prepared.layout for prepared in self._prepared]
        return self._summary(), layouts, self._digests

    @functools.cached_property
    def _digests(self) -> tuple[bytes, ...]:
        return tuple(map(backend(self.device).digest, self.storage.buffers))

    @functools.cached_property
    def nnz(self) -> int:
        """The number of stored values inside the shape, stored zeros too."""
        return structure.count_stored(self.storage)

    @property
    def nbytes(self) -> int:
        forms = {self.storage, *(prepared.form for prepared in self._prepared if prepared)}
        return sum(form.nbytes for form in forms)

    @property
    def bytes_read(self) -> int:
        """How much of the matrix a product with a vector reads. `prepare` lowers it."""
        prepared = self._prepared[self.is_transposed]
        return prepared.bytes_read if prepared else self.storage.nbytes

    @property
    def T(self) -> SparseArray:
        return SparseArray(self.storage, not self.is_transposed, self._prepared)

    def _by_rows(self) -> SparseArray:
        return SparseArray(structure.transpose(self.storage))

    def _reblock(self, blocksize: Shape) -> SparseArray:
        return SparseArray(structure.reblock(self.storage, blocksize))

    def prepare(self) -> SparseArray:
        """The same matrix, ready for many products. Synchronises.

        On a GPU it gains a packed copy, which `repr` describes. A transposed view is copied by
        rows on either device.
        """
        if self._prepared[self.is_transposed]:
            return self
        rows = self._by_rows() if self.is_transposed else self
        new, (plain, transposed) = backend(self.device).prepare(rows.storage), self._prepared
        both = (plain, new) if self.is_transposed else (new, transposed)
        return SparseArray(self.storage, self.is_transposed, both)

    def to_device(self, device: Device) -> SparseArray:
        return self._with(self.storage.to_device(checks.check_device(device)))

    def astype(self, dtype: Any) -> SparseArray:
        data = structure.cast(self.storage.data, dtypes.value_dtype(dtype))
        return self._with(self.storage.with_data(data))

    def conj(self) -> SparseArray:
        if self.dtype.kind != "c":
            return self
        return self._with(self.storage.with_data(backend(self.device).conjugate(self.storage.data)))

    def compress(self, tol: float = 0) -> SparseArray:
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

    def diagonal(self, k: int = 0) -> Array:
        """The elements ``A[i, i + k]``."""
        k = checks.check_integer(k, "k")
        size, offset = diagonal_size(self.shape, k), -k if self.is_transposed else k
        if not size:
            return self.storage.xp.empty(0, self.dtype)
        return backend(self.device).diagonal(self.storage, offset, size)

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

    def to_scipy(self, copy: bool = True) -> Any:
        """A SciPy array. Halves become float32, and blocks that overhang become CSR.

        Without `copy` it shares what buffers it can, which must not be changed.
        """
        source = self.astype(dtypes.without_halves(self.dtype)).storage
        if any(source.overhang):
            source = structure.reblock(source, (1, 1))
        is_shared = self.device == "cpu"
        buffers = [own.copy() if copy and is_shared else move(own, "cpu") for own in source.buffers]
        result = cpu.wrap_in_scipy(buffers, source.shape)
        return result.T if self.is_transposed else result

    def to_cupy(self, copy: bool = True) -> Any:
        """A CuPy CSR or CSC matrix, since CuPy has no BSR. The rest is as `to_scipy`."""
        source = self.to_device("cuda").astype(dtypes.without_halves(self.dtype))
        if source.dtype.kind in "iu":
            raise TypeError(f"CuPy's sparse matrices cannot hold {self.dtype}; use astype() first")
        import cupyx.scipy.sparse

        scalars = SparseArray(structure.reblock(source.storage, (1, 1)))
        result = cupyx.scipy.sparse.csr_matrix(scalars.buffers(), scalars.shape, copy=copy)
        return result.T if self.is_transposed else result

    @property
    def whole_form(self) -> Form:
        """What a product with a vector reads, by rows. A transposed view must be prepared."""
        prepared = self._prepared[self.is_transposed]
        assert prepared or not self.is_transposed
        return prepared.form if prepared else self.storage

    def _form_for(self, x: Any) -> tuple[Form, bool]:
        """What to multiply x by, and whether by its transpose. Matrices take plain buffers."""
        prepared = self._prepared[self.is_transposed]
        if prepared and (x.ndim == 1 or isinstance(prepared.form, Compressed)):
            return prepared.form, False
        if prepared and self.is_transposed:
            if "transpose" not in self.storage.cache:
                self.storage.cache["transpose"] = structure.transpose(self.storage)
                synchronize(self.device)  # other streams may use it
            return self.storage.cache["transpose"], False
        if (backwards := self._prepared[False]) and x.ndim == 1:
            return backwards.form, True
        return self.storage, self.is_transposed

    def _times_dense(self, x: Any) -> Array:
        return spmv(self, x)

    def _times_sparse(self, other: SparseArray, dtype: DType, blocksize: Shape) -> SparseArray:
        return SparseArray(
            arithmetic.multiply(self.tocsr().storage, other.tocsr().storage, dtype, blocksize)
        )

    def map_storage(
        self, function: Callable[..., Compressed], *operands: Any, **changes: Any
    ) -> SparseArray:
        def unwrap(operand: Any) -> Any:
            if (kind := type(operand)) is ByRows or kind is Whole:
                return on_device(operand.array, "an operand", self.device)
            return operand.storage if kind is SparseArray else operand

        return self._with(function(self.storage, *map(unwrap, operands)))

    def map_partitions(
        self, fn: Callable[..., Any], *args: Any, meta: Any = None, **kwargs: Any
    ) -> Any:
        """``fn(A, *args, **kwargs)``: a local matrix is its own only partition."""
        return fn(self.tobsr(self.blocksize), *args, **kwargs)

    def reduce_storage(self, reduction: Reduction, axis: int | None) -> Array:
        return reduction.values(reduction.partial(self.storage, axis), axis)

    def visit_storage(self, function: Callable[[Compressed, int, int], Any]) -> list[Any]:
        return [function(self.storage, 0, 0)]

    def fill_draft(self, draft: Draft, counts: Sequence[int]) -> None:
        for name in ARRAYS:
            draft.write(getattr(self.storage, name), name, 0)

    def gathered_scipy(self) -> Any:
        return self.to_scipy(copy=False)

    def index_array(self, key: Any) -> Array:
        return move(checks.as_array(key), self.device)

    def slice_rows(self, rows: range) -> SparseArray:
        return self._with(self.storage.slice_rows(rows.start, rows.stop))

    def take_rows(self, places: Array, size: int, blocksize: Shape) -> SparseArray:
        places = move(places, self.device)
        return self._with(structure.take_rows(self.storage, places, size, blocksize))

    def as_vector(self, axis: int) -> SparseVector:
        from dsparse.local.vector import SparseVector

        return SparseVector((self.T if axis else self).tocsr())

    def above(self, others: Sequence[SparseArray]) -> SparseArray:
        return SparseArray(stack_rows([matrix.storage for matrix in (self, *others)]))

    def _count_in_bins(self, sides: Shape, grid: Shape) -> Array:
        return count_in_bins(self.storage, 0, sides, grid)

    @property
    def _cuts(self) -> tuple[Sequence[int], Sequence[int]]:
        return (), ()

    def _facts(self) -> dict[str, Any]:
        facts = {"nnz": f"{self.nnz:,}", "bytes": f"{self.nbytes:,}"}
        prepared = self._prepared[self.is_transposed]
        return facts | ({"prepared": prepared.layout} if prepared else {})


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

    x is a vector or a matrix. `alpha` and `beta` are numbers or 0-d device arrays, and
    ``beta == 0`` never reads y. `dtype` sets the type of the sums and the result. `out` may be y,
    but not x. With operands on the device it does not synchronise, and can be captured in a CUDA
    graph that A outlives.

    >>> A = ds.local.asarray([[1.0, 2.0], [0.0, 3.0]])
    >>> ds.local.spmv(A, [1, 1], [10, 20], alpha=2, beta=0.5)
    array([11., 16.])
    """
    if not isinstance(A, SparseArray):
        raise TypeError(f"A must be a ds.local.SparseArray, not {type(A)}; use ds.local.asarray")
    x, y = as_operand(x, "x"), None if y is None else as_operand(y, "y")
    dtype = check_product(A, x, y, alpha, beta, dtype)
    return multiply(*A._form_for(x), x, y, alpha, beta, dtype, out)
