"""The value and index types, and the type in which a product is computed."""

import functools
from typing import Any

import numpy as np

type DType = np.dtype[Any]

# Indices stay below this, so that they still fit with a base of 1. Tests lower it.
INT32_LIMIT = 2**31 - 1

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)

VALUE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


def index_dtype(largest: int) -> DType:
    """The narrowest index type for values up to `largest`."""
    return _INT32 if largest < INT32_LIMIT else _INT64


@functools.cache
def value_dtype(dtype: Any) -> DType:
    """`dtype` in native byte order, or an error if a sparse array cannot hold it."""
    given = np.dtype(dtype)
    if given.name not in VALUE_NAMES:
        raise TypeError(f"{given} values are not supported; use one of {', '.join(VALUE_NAMES)}")
    return given if given.isnative else given.newbyteorder("=")


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def without_halves(dtype: DType) -> DType:
    return np.dtype(np.float32) if is_half(dtype) else dtype


@functools.cache
def product_dtype(operands: tuple[DType, ...], scalar_kinds: str, requested: Any) -> DType:
    """NumPy's promotion, never below 32 bits. Scalars can change the kind, not the precision."""
    dtypes = [without_halves(value_dtype(operand)) for operand in operands]
    promoted = np.result_type(*dtypes)
    if promoted.kind in "biu":
        all_bytes = all(dtype.itemsize == 1 for dtype in dtypes)
        promoted = np.dtype("i4" if all_bytes else f"{promoted.kind}8")
    weak_scalars = {"f": 0.0, "c": 0j}
    promoted = np.result_type(promoted, *(weak_scalars.get(kind, 0) for kind in scalar_kinds))
    if requested is None:
        return promoted
    dtype = value_dtype(requested)
    if dtype.itemsize < 4:
        raise TypeError(f"products are computed in 32 bits or more, not in dtype={dtype}")
    rank = {"i": 0, "u": 0, "f": 1, "c": 2}
    if rank[dtype.kind] < rank[promoted.kind]:
        raise TypeError(f"dtype={dtype} cannot hold a product of type {promoted}")
    return dtype


@functools.lru_cache(typed=True)
def threshold(tol: float, dtype: DType) -> Any:
    """`tol` as the NumPy scalar with which magnitudes of `dtype` are compared.

    For floating types it is rounded as NumPy rounds it in ``abs(values) <= tol``, but a finite
    `tol` stays finite.
    """
    if dtype.kind in "biu":
        return np.uint64(min(tol, 2**64 - 1))
    real = np.empty(0, dtype).real.dtype
    with np.errstate(over="ignore"):
        rounded = np.array(tol, np.float64).astype(real).astype(without_halves(real))[()]
    return np.finfo(rounded.dtype).max if np.isinf(rounded) and tol != np.inf else rounded
