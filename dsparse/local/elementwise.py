"""Elementwise operations, for eager and lazy matrices alike. None may make a matrix dense."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.kernels import arithmetic
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local.operands import ByRows, Whole, as_operand
from dsparse.local.sparse import Sparse

if TYPE_CHECKING:
    from dsparse.local.base import Matrix


def _is_number(operand: Any) -> bool:
    is_array = isinstance(operand, np.ndarray | np.generic)
    return isinstance(operand, numbers.Number) or (is_array and operand.ndim == 0)


def _at_zero(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    """What NumPy gives where the arrays are zero, which tells the result's type too."""
    samples = (item if _is_number(item) else np.zeros(1, item.dtype) for item in operands)
    with np.errstate(all="ignore"):
        return ufunc(*samples)


def apply(ufunc: np.ufunc, matrix: Matrix, *operands: Any) -> Matrix:
    """``ufunc(*operands)``, where `matrix` is one of them."""
    if ufunc.nout != 1 or ufunc.nin > 2 or ufunc.signature:
        raise TypeError(f"{ufunc.__name__} is not supported on sparse arrays")
    if matrix.device == "cuda" and getattr(np, ufunc.__name__, None) is not ufunc:
        raise TypeError(f"on a GPU only NumPy's own ufuncs are supported, not {ufunc.__name__}")
    operands = tuple(
        item if _is_number(item) or isinstance(item, Sparse) else as_operand(item, "an operand")
        for item in operands
    )
    zero = _at_zero(ufunc, operands)
    dtype, others = value_dtype(zero.dtype), [item for item in operands if item is not matrix]
    is_scaling = ufunc is np.multiply or (ufunc is np.divide and operands[0] is matrix)
    is_sparse = len(operands) == 2 and all(isinstance(item, Sparse) for item in operands)
    is_dense = not is_sparse and not all(map(_is_number, others))
    if (is_dense or zero[0] != 0) and (is_sparse or not is_scaling):
        raise TypeError(
            f"{ufunc.__name__} of these operands is not zero wherever the sparse array is, so the "
            "result would be dense; if that is what you want, call toarray() first"
        )
    if is_sparse:
        return _with_sparse(ufunc, dtype, *operands)
    if is_dense:
        return _with_dense(ufunc, dtype, matrix, others[0])
    scalars = tuple(None if item is matrix else item for item in operands)
    scalars = tuple(item[()] if isinstance(item, np.ndarray) else item for item in scalars)
    return matrix.map_storage(arithmetic.with_scalars, ufunc, dtype, scalars, dtype=dtype)


def check_partner(matrix: Matrix, other: Any) -> None:
    if type(other) is not type(matrix):
        raise TypeError(
            f"a {type(matrix).__module__} matrix cannot be combined with {other!r}; make both "
            "with ds.asarray, or both with ds.local.asarray"
        )
    if other.device != matrix.device:
        raise ValueError(
            f"one matrix is on device {matrix.device} and one on {other.device}; use to_device()"
        )


def _with_sparse(ufunc: np.ufunc, dtype: DType, first: Any, second: Any) -> Matrix:
    check_partner(*((first, second) if first.ndim == 2 else (second, first)))
    if first.shape != second.shape:
        raise ValueError(
            f"the shapes {first.shape} and {second.shape} differ; only a dense operand broadcasts"
        )
    if first.is_transposed and second.is_transposed:
        return _with_sparse(ufunc, dtype, first.T, second.T).T
    first, second = first.tobsr(first.blocksize), second.tobsr(first.blocksize)
    return first.map_storage(arithmetic.with_sparse, ufunc, dtype, second, dtype=dtype)


def _with_dense(ufunc: np.ufunc, dtype: DType, matrix: Matrix, dense: Any) -> Matrix:
    shape = (1,) * (2 - dense.ndim) + dense.shape
    if len(shape) > 2 or any(
        own not in (1, size) for own, size in zip(shape, matrix.shape, strict=True)
    ):
        raise ValueError(
            f"an operand of shape {dense.shape} does not broadcast to {matrix.shape}; to scale "
            f"rows, give it the shape ({matrix.shape[0]}, 1)"
        )
    dense = dense[(None,) * (2 - dense.ndim)] if dense.ndim < 2 else dense
    dense = dense.T if matrix.is_transposed else dense
    operand = Whole(dense) if len(dense) == 1 else ByRows(dense)
    return matrix.map_storage(arithmetic.with_dense, ufunc, dtype, operand, dtype=dtype)
