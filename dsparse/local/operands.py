"""The rules on operands, for eager and lazy arrays alike. They read no element."""

from typing import Any, NamedTuple

import numpy as np

from dsparse.kernels.devices import Array, Device, device_of, move
from dsparse.kernels.dtypes import DType, product_dtype
from dsparse.local.sparse import Sparse


class ByRows(NamedTuple):
    """A dense operand, of which each partition needs only its own rows."""

    array: Any


class Whole(NamedTuple):
    """A dense operand, all of which each partition needs."""

    array: Any


def as_operand(value: Any, name: str) -> Any:
    """A dense array of any library as it is, and a sequence as a NumPy array."""
    if isinstance(value, Sparse) or hasattr(type(value), "tocsr"):
        raise TypeError(
            f"{name} must be dense, not {type(value).__name__}; use toarray(), or asarray to make "
            "it a dsparse array for an operator"
        )
    return value if hasattr(value, "dtype") else np.asarray(value)


def check_operand(operand: Any, name: str, shape: tuple[int, ...], owner: Sparse) -> None:
    if operand.shape != shape:
        raise ValueError(
            f"{name} must have the shape {shape} for a sparse array of shape {owner.shape}, "
            f"not {operand.shape}"
        )


def _scalar_kind(scalar: Any, name: str) -> str:
    if type(scalar) is int:
        return "i"
    array = scalar if hasattr(scalar, "dtype") else np.asarray(scalar)
    if array.ndim != 0 or array.dtype.kind not in "biufcV":
        raise TypeError(f"{name} must be a number or a 0-d array, not {scalar!r}")
    return array.dtype.kind.replace("V", "f")  # bfloat16's kind is V


def check_product(matrix: Sparse, x: Any, y: Any, alpha: Any, beta: Any, dtype: Any) -> DType:
    """The type of ``alpha * matrix @ x + beta * y``, or an error if the operands do not fit."""
    check_operand(x, "x", (matrix.shape[1], *x.shape[1:2]), matrix)
    if (y is None) != (beta is None):
        raise ValueError("y and beta come together: pass both for alpha * A @ x + beta * y")
    if y is None:
        return product_dtype((matrix.dtype, x.dtype), _scalar_kind(alpha, "alpha"), dtype)
    check_operand(y, "y", (matrix.shape[0], *x.shape[1:]), matrix)
    kinds = _scalar_kind(alpha, "alpha") + _scalar_kind(beta, "beta")
    return product_dtype((matrix.dtype, x.dtype, y.dtype), kinds, dtype)


def on_device(operand: Any, name: str, device: Device) -> Array:
    """Host operands go to the GPU. Device operands stay there: the CPU is never a fallback."""
    if device_of(operand) == "cuda":
        if device == "cpu":
            raise TypeError(
                f'{name} is on the GPU, but the sparse array is not; use to_device("cuda") on '
                f"that, or {name}.get()"
            )
        return operand
    host = np.asarray(operand)
    return move(host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("=")), device)


def as_scalar(scalar: Any, name: str, dtype: DType, device: Device) -> Any:
    """A NumPy scalar of `dtype`, or a 0-d device array as it is."""
    if type(scalar) not in (int, float):
        if device_of(scalar) == "cuda":
            return on_device(scalar, name, device)
        scalar = np.asarray(scalar).item()
    try:
        return dtype.type(scalar)
    except OverflowError:
        raise OverflowError(f"{name}={scalar} does not fit {dtype}; pass another dtype=") from None
