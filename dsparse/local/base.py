"""The matrix's API, written once on top of a few steps that the eager and the lazy one provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from dsparse.io.locations import Location, Options, PathLike
from dsparse.io.zarr_writing import Draft
from dsparse.kernels import arithmetic
from dsparse.kernels.compressed import Compressed, Shape, block_grid
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, product_dtype
from dsparse.local import elementwise, indexing, pictures, reductions, writing
from dsparse.local.checks import check_blocksize, check_choice, check_count
from dsparse.local.operands import as_operand
from dsparse.local.sparse import Sparse


def _method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Matrix, *others: Any) -> Any:
        if len(others) != ufunc.nin - 1:
            raise TypeError(f"{ufunc.__name__} takes {ufunc.nin - 1} arguments, not {len(others)}")
        return elementwise.apply(ufunc, self, *((*others, self) if reflected else (self, *others)))

    method.__doc__ = f"NumPy's `{ufunc.__name__}` of each element, where that keeps zero at zero."
    return method


class Matrix(Sparse, ABC):
    """A matrix stored by block rows or, if `is_transposed`, a view that reads them as columns."""

    shape: Shape
    blocksize: Shape
    is_transposed: bool

    def _describe_storage(self, shape: Shape, blocksize: Shape, is_transposed: bool) -> None:
        self.is_transposed = is_transposed
        self.shape = shape[::-1] if is_transposed else shape
        self.blocksize = blocksize[::-1] if is_transposed else blocksize

    @property
    def format(self) -> str:
        """csr or bsr; for their transposes, csc or bsc. CSR is the block size (1, 1)."""
        return ("cs" if self.blocksize == (1, 1) else "bs") + ("c" if self.is_transposed else "r")

    @property
    @abstractmethod
    def T(self) -> Self:
        """The transpose. It is free: the same buffers, read as columns."""

    @abstractmethod
    def _by_rows(self) -> Self:
        """The same matrix as this transposed view, stored by rows."""

    @abstractmethod
    def _reblock(self, blocksize: Shape) -> Self:
        """The same matrix as this one, which is stored by rows, in other blocks."""

    @abstractmethod
    def astype(self, dtype: Any) -> Self: ...

    @abstractmethod
    def conj(self) -> Self: ...

    @abstractmethod
    def diagonal(self, k: int = 0) -> Any: ...

    @abstractmethod
    def map_storage(
        self, function: Callable[..., Compressed], *operands: Any, **changes: Any
    ) -> Self:
        """``function(storage, *operands)`` on the stored rows, which it must keep.

        An operand that is a matrix, `ByRows` or `Whole` is brought to those rows. `changes` tell a
        lazy matrix its new `dtype` or `columns`.
        """

    @abstractmethod
    def reduce_storage(self, reduction: reductions.Reduction, axis: int | None) -> Any:
        """Along an axis of the storage."""

    @abstractmethod
    def visit_storage(self, function: Callable[[Compressed, int, int], Any]) -> list[Any]:
        """``function(storage, number, first row)`` of each partition, computed now."""

    @abstractmethod
    def fill_draft(self, draft: Draft, counts: Sequence[int]) -> None:
        """Write the buffers, given each partition's number of blocks."""

    @abstractmethod
    def gathered_scipy(self) -> Any: ...

    @abstractmethod
    def index_array(self, key: Any) -> Array:
        """An index, as an array that can be read now."""

    @abstractmethod
    def slice_rows(self, rows: range) -> Self:
        """Stored rows that begin and end at a block's edge or the shape's."""

    @abstractmethod
    def take_rows(self, places: Array, size: int, blocksize: Shape) -> Self:
        """`size` stored rows: whole block rows or, for blocks of (1, 1), single rows."""

    @abstractmethod
    def as_vector(self, axis: int) -> Any:
        """The sparse vector of a matrix that has the size 1 along `axis`."""

    @abstractmethod
    def above(self, others: Sequence[Self]) -> Self:
        """Matrices by rows, of one type and block size, stacked below this one."""

    @abstractmethod
    def _times_dense(self, x: Any) -> Any: ...

    @abstractmethod
    def _times_sparse(self, other: Self, dtype: DType, blocksize: Shape) -> Self: ...

    @abstractmethod
    def _count_in_bins(self, sides: Shape, grid: Shape) -> Array:
        """Of the storage."""

    @property
    @abstractmethod
    def _cuts(self) -> tuple[Sequence[int], Sequence[int]]:
        """The boundaries between partitions, along the rows and along the columns."""

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """What is known without computing anything, beyond the shape and the types."""

    def tobsr(self, blocksize: int | Shape) -> Self:
        """The matrix in blocks of any size; 3 is (3, 3). The zeros that fill them are stored."""
        checked = check_blocksize(blocksize)
        rows = self._by_rows() if self.is_transposed else self
        return rows if rows.blocksize == checked else rows._reblock(checked)

    def tocsr(self) -> Self:
        """The matrix as CSR. Stored zeros stay; `compress` removes them."""
        return self.tobsr(1)

    def tocsc(self) -> Self:
        """The matrix as CSC. Unlike `T`, this moves data."""
        return self.T.tocsr().T

    def asformat(self, format: str | None = None, blocksize: int | Shape | None = None) -> Self:
        """The matrix as csr, csc or bsr. A block size implies bsr, and None changes nothing."""
        check_choice(format, "format", (None, "csr", "csc", "bsr"))
        if blocksize is not None:
            if format in ("csr", "csc") and check_blocksize(blocksize) != (1, 1):
                raise ValueError(f'blocksize={blocksize} needs format="bsr", not {format!r}')
            if format != "csc":
                return self.tobsr(blocksize)
        if format == "bsr":
            if self.blocksize == (1, 1):
                raise ValueError('format="bsr" needs a blocksize=')
            return self.tobsr(self.blocksize)
        return self if format is None else self.tocsr() if format == "csr" else self.tocsc()

    def to_mtx(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        symmetry: str = "general",
        pattern: bool = False,
        storage_options: Options = None,
    ) -> None:
        """Write a Matrix Market file, plain, .gz or .bz2. Every value comes back exactly.

        Another `symmetry`, which is checked, writes one triangle. A `pattern` has no values.
        """
        writing.to_mtx(self, Location.of(path, storage_options), overwrite, pattern, symmetry)

    def to_npz(
        self, path: PathLike, *, overwrite: bool = False, storage_options: Options = None
    ) -> None:
        """Write a file for `scipy.sparse.load_npz`. It gathers the matrix in this process."""
        writing.to_npz(self, Location.of(path, storage_options), overwrite)

    def to_zarr(
        self,
        path: PathLike,
        key: str | None = None,
        *,
        overwrite: bool = False,
        storage_options: Options = None,
    ) -> None:
        """Write to `key` in a Zarr store, in AnnData's layout. The rest of the store is kept.

        Without a key, the matrix is the store itself or an AnnData's X. A lazy matrix is computed
        twice, first to count its entries, so persist one that is costly.
        """
        writing.to_zarr(self, Location.of(path, storage_options), key, overwrite)

    def _summary(self) -> str:
        blocks = "" if self.blocksize == (1, 1) else f", blocksize={self.blocksize}"
        return f"{super()._summary()}, format={self.format}{blocks}"

    def _repr_html_(self) -> str:
        blocks = "" if self.blocksize == (1, 1) else " {}x{}".format(*self.blocksize)
        facts = {"shape": "{:,} x {:,}".format(*self.shape), "format": self.format + blocks}
        facts |= {"dtype": str(self.dtype), "device": self.device} | self._facts()
        return pictures.summary_html(repr(self).partition("<")[0], facts, self.shape, self._cuts)

    def spy(self, bins: int = 128) -> pictures.Spy:
        """A picture of where the nonzeros lie, in up to `bins` by `bins`. Not lazy."""
        if check_count(bins, "bins", 1) > pictures.MOST_BINS:
            raise ValueError(f"bins must be at most {pictures.MOST_BINS}, not {bins}")
        sides = pictures.bin_sides(self.shape, bins)
        grid = block_grid(self.shape, sides)
        if self.is_transposed:
            counts = self._count_in_bins(sides[::-1], grid[::-1]).T
        else:
            counts = self._count_in_bins(sides, grid)
        return pictures.Spy(counts, sides, self.shape, self._cuts)

    def __matmul__(self, other: Any) -> Any:
        """With a sparse matrix or vector the result is sparse, and stores no zeros."""
        if not isinstance(other, Sparse):
            return self._times_dense(other)
        right: Any = other if other.ndim == 2 else other.as_column()  # type: ignore[attr-defined]
        elementwise.check_partner(self, right)
        if self.shape[1] != right.shape[0]:
            raise ValueError(f"the shapes {self.shape} and {other.shape} cannot be multiplied")
        dtype = product_dtype((self.dtype, right.dtype), "", None)
        if other.ndim == 1:
            return self._times_sparse(right, dtype, (1, 1)).as_vector(1)
        both_blocked = (1, 1) not in (self.blocksize, right.blocksize)
        blocksize = (self.blocksize[0], right.blocksize[1]) if both_blocked else (1, 1)
        if self.is_transposed and right.is_transposed:
            return right.T._times_sparse(self.T, dtype, blocksize[::-1]).T
        return self._times_sparse(right, dtype, blocksize)

    def __rmatmul__(self, other: Any) -> Any:
        if isinstance(other, Sparse):
            return self.T @ other
        return (self.T @ as_operand(other, "x").T).T

    def dot(self, other: Any) -> Any:
        return self @ other

    def transpose(self) -> Self:
        return self.T

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TypeError(f"of {ufunc.__name__}, only a plain call is supported on sparse arrays")
        if ufunc is np.matmul:
            return self @ operands[1] if operands[0] is self else self.__rmatmul__(operands[0])
        return elementwise.apply(ufunc, self, *operands)

    __add__, __radd__ = _method(np.add), _method(np.add, True)
    __sub__, __rsub__ = _method(np.subtract), _method(np.subtract, True)
    __mul__ = __rmul__ = multiply = _method(np.multiply)
    __truediv__, __rtruediv__ = _method(np.divide), _method(np.divide, True)
    __pow__ = power = _method(np.power)
    __neg__, __abs__ = _method(np.negative), _method(np.absolute)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __and__, __or__, __xor__ = map(_method, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __hash__ = object.__hash__
    maximum, minimum = _method(np.maximum), _method(np.minimum)
    sqrt, log1p, expm1, sign = map(_method, (np.sqrt, np.log1p, np.expm1, np.sign))
    floor, ceil, rint, trunc = map(_method, (np.floor, np.ceil, np.rint, np.trunc))
    sin, tan, arcsin, arctan = map(_method, (np.sin, np.tan, np.arcsin, np.arctan))
    sinh, tanh, arcsinh, arctanh = map(_method, (np.sinh, np.tanh, np.arcsinh, np.arctanh))
    deg2rad, rad2deg = _method(np.deg2rad), _method(np.rad2deg)

    @property
    def real(self) -> Self:
        return self.map_storage(
            arithmetic.part_of, "real", dtype=np.empty(0, self.dtype).real.dtype
        )

    @property
    def imag(self) -> Self:
        return self.map_storage(
            arithmetic.part_of, "imag", dtype=np.empty(0, self.dtype).real.dtype
        )

    def sum(
        self, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        """Floating values are added pairwise or in 64 bits, and integers give 64 bits."""
        return reductions.total(self._without(out), axis, dtype, keepdims)

    def mean(
        self, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        return reductions.mean(self._without(out), axis, dtype, keepdims)

    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Any:
        return reductions.variance(self._without(out), axis, dtype, ddof, keepdims)

    def max(self, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
        """A dense result, even along an axis. The zeros that are not stored count too."""
        return reductions.extreme(self._without(out), axis, keepdims, is_largest=True)

    def min(self, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
        """As `max`."""
        return reductions.extreme(self._without(out), axis, keepdims, is_largest=False)

    def _without(self, out: None) -> Self:
        """`np.sum(A)` and its kin pass ``out=None``."""
        if out is not None:
            raise TypeError("out= is not supported in reductions")
        return self

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def __getitem__(self, key: Any) -> Any:
        """Rows and columns, by integers, slices, integer arrays or masks.

        A Dask array as an index is computed at once, since it decides the shape. BSR stays BSR if
        whole blocks are taken.

        >>> A = ds.local.asarray([[1, 0, 2], [0, 3, 0]])
        >>> A[::-1, [True, False, True]].toarray()
        array([[0, 0],
               [1, 2]])
        """
        return indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a sparse array is immutable, so assignment is not supported")

    def __iter__(self) -> NoReturn:
        raise TypeError("iterating over a sparse array is not supported; index it, or use A @ x")
