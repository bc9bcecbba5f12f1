"""What the eager and the lazy arrays have in common, on top of a few steps that each provides."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn, Self

from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType
from dsparse.local.checks import check_blocksize, check_choice


class Sparse:
    """A sparse matrix or vector. It never turns dense by accident."""

    shape: tuple[int, ...]
    dtype: DType
    device: Device

    # NumPy, CuPy and Dask then leave `x @ A` to us.
    __array_ufunc__ = None
    __array_priority__ = 1000

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _summary(self) -> str:
        return f"shape={self.shape}, dtype={self.dtype}, device={self.device}"

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a sparse array is not made dense implicitly; call toarray()")

    def __add__(self, other: Any) -> NoReturn:
        raise TypeError("sums with a sparse array are not supported; for a dense one use toarray()")

    __radd__ = __sub__ = __rsub__ = __add__

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("comparisons with a sparse array are not supported; compare toarray()")

    __hash__ = object.__hash__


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

    def _summary(self) -> str:
        blocks = "" if self.blocksize == (1, 1) else f", blocksize={self.blocksize}"
        return f"{super()._summary()}, format={self.format}{blocks}"
