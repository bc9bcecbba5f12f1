"""Checks of users' arguments. Each returns its argument in the one form that the rest expects."""

import numbers
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array, Device, device_of, has_gpu
from dsparse.kernels.dtypes import DType, index_dtype

LARGEST_SIZE = 2**62
# Kernels count the values of a few blocks in 32 bits.
LARGEST_BLOCK = 2**24


def check_integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def check_count(value: Any, name: str, least: int = 0) -> int:
    count = check_integer(value, name)
    if not least <= count <= LARGEST_SIZE:
        raise ValueError(f"{name} must be at least {least} and at most 2**62, not {count}")
    return count


def _check_pair(value: Any, name: str, least: int) -> Shape:
    try:
        rows, columns = value
    except TypeError, ValueError:
        raise ValueError(f"{name} must be a pair (rows, columns), not {value!r}") from None
    side = f"each side of {name}"
    return check_count(rows, side, least), check_count(columns, side, least)


def check_shape(shape: Any) -> Shape:
    return _check_pair(shape, "shape", 0)


def check_blocksize(blocksize: Any) -> Shape:
    pair = (blocksize, blocksize) if np.ndim(blocksize) == 0 else blocksize
    height, width = _check_pair(pair, "blocksize", 1)
    if height * width > LARGEST_BLOCK:
        raise ValueError(f"a block holds at most 2**24 values, but blocksize is {pair}")
    return height, width


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return choices[choices.index(value)]


def check_order(order: Any, name: str = "order") -> Order:
    return check_choice(order, name, ("C", "F"))


def check_base(base: Any) -> int:
    return check_choice(base, "base", (0, 1))


def check_axis(axis: Any) -> int | None:
    return None if axis is None else check_choice(axis, "axis", (0, 1, -1, -2)) % 2


def check_tol(tol: Any, name: str = "tol") -> float:
    if not isinstance(tol, numbers.Real):
        if getattr(tol, "ndim", None) != 0 or tol.dtype.kind == "c":
            raise TypeError(f"{name} must be a real number, not {tol!r}")
        tol = tol.item()
    if not tol >= 0:
        raise ValueError(f"{name} must be zero or positive, not {tol}")
    return int(tol) if isinstance(tol, numbers.Integral) else float(tol)


def check_device(device: Any) -> Device:
    if check_choice(device, "device", ("cpu", "cuda")) == "cuda" and not has_gpu():
        raise RuntimeError(
            'device="cuda" needs a GPU and CuPy, and this process lacks one of them; install the '
            'extra cuda12 or cuda13, or pass device="cpu"'
        )
    return device


def device_among(arrays: Iterable[Any]) -> Device:
    return "cuda" if "cuda" in map(device_of, arrays) else "cpu"


def as_array(value: Any) -> Array:
    """A CuPy array as it is, and anything else as a NumPy array."""
    return value if device_of(value) == "cuda" else np.asarray(value)


def check_flat(data: Any) -> Any:
    if data.ndim != 1:
        raise ValueError(f"data must be 1-D, but has the shape {data.shape}")
    return data


def check_integers(array: Any, name: str, length: int, counted: str) -> Any:
    """Works on a lazy array too: it reads no element."""
    if array.ndim != 1 or array.shape[0] != length:
        raise ValueError(f"{name} must have the shape ({length},), {counted}, not {array.shape}")
    if array.dtype.kind not in "iu" and length:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array


def from_zero(indices: Array, largest: int, base: int) -> Array:
    """Checked indices, counted from 0, in their narrowest type."""
    narrowed = indices.astype(index_dtype(largest), copy=False)
    return narrowed - base if base else narrowed


def check_indices(indices: Array, name: str, size: int, base: int, first: int = 0) -> Array:
    """Indices into `size` places, counted from 0. Errors number them from `first`."""
    least, most = backend(device_of(indices)).span(indices) if len(indices) else (base, -1)
    if least < base or most >= size + base:
        wide = indices.astype(np.int64)
        at = int(((wide < base) | (wide >= size + base)).argmax())
        raise ValueError(
            f"{name}[{first + at}] is {indices[at]}, outside the range from {base} to "
            f"{size + base - 1} (base={base})"
        )
    return from_zero(indices, size, base)


def check_indptr(indptr: Array, entries: int, base: int) -> None:
    falls = indptr[1:] < indptr[:-1]
    if falls.any():
        at = int(falls.argmax()) + 1
        raise ValueError(
            f"indptr must not fall, but indptr[{at}] is {indptr[at]}, after {indptr[at - 1]}"
        )
    if int(indptr[0]) != base or int(indptr[-1]) != entries + base:
        raise ValueError(
            f"indptr must run from {base} to {entries + base}, as data has {entries} entries and "
            f"base={base}, but it runs from {indptr[0]} to {indptr[-1]}"
        )


def check_out(out: Any, shape: tuple[int, ...], dtype: DType, device: Device) -> None:
    if device_of(out) != device or not (device == "cuda" or isinstance(out, np.ndarray)):
        library = "CuPy" if device == "cuda" else "NumPy"
        raise TypeError(f"out must be a {library} array on device {device}, not {type(out)}")
    if out.shape != shape:
        raise ValueError(f"out must have the shape {shape}, not {out.shape}")
    if out.dtype != dtype:
        raise TypeError(f"out must have the result's type {dtype}, not {out.dtype}")
    repeats = 0 in out.strides and any(
        stride == 0 and size > 1 for stride, size in zip(out.strides, shape, strict=True)
    )
    if out.size and (repeats or (device == "cpu" and not out.flags.writeable)):
        raise ValueError("out must be writeable, and not a broadcast view")
