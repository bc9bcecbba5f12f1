"""The base of every sparse array."""

from typing import Any, NoReturn

from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType


class Sparse:
    """A sparse matrix or vector. It never turns dense by accident."""

    shape: tuple[int, ...]
    dtype: DType
    device: Device

    # NumPy, CuPy and Dask then leave `x @ A` to us.
    __array_ufunc__: Any = None
    __array_priority__ = 1000

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _summary(self) -> str:
        return f"shape={self.shape}, dtype={self.dtype}, device={self.device}"

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a sparse array is not made dense implicitly; call toarray()")

    def __bool__(self) -> NoReturn:
        raise ValueError("the truth of a sparse array is ambiguous; use count_nonzero()")

    def _unsupported(self, *args: Any) -> Any:
        raise TypeError("this is not supported on a sparse vector; use toarray(), or a matrix")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _unsupported
    __eq__ = __ne__ = __getitem__ = _unsupported
    __hash__ = object.__hash__
