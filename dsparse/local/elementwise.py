"""Elementwise operations, for eager and lazy matrices alike. None may make a matrix dense."""

from __future__ import annotations

import functools
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.kernels import arithmetic
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local.operands import ByRows, Whole, as_operand
from dsparse.local.sparse import Sparse

if TYPE_CHECKING:
    from dsparse.local.base import Matrix


def _as_number(operand: Any) -> Any:
    """None for an array. One of NumPy's with no dimensions is a number."""
    if isinstance(operand, Sparse):
        return None
    if isinstance(operand, np.ndarray):
        return None if operand.ndim else operand[()]
    return operand if isinstance(operand, (float, int, np.generic, numbers.Number)) else None


@functools.lru_cache(typed=True)
@np.errstate(all="ignore")
def _at_zero(ufunc: np.ufunc, *operands: Any) -> tuple[DType, bool]:
    """The result's type, and whether it is zero where the arrays are. They are given as types."""
    zeros = ufunc(*[np.zeros(1, own) if isinstance(own, np.dtype) else own for own in operands])
    return value_dtype(zeros.dtype), zeros[0] == 0


def apply(ufunc: np.ufunc, matrix: Matrix, *given: Any) -> Matrix:
    """``ufunc(*given)``, where `matrix` is one of them."""
    if ufunc.nout != 1 or ufunc.nin > 2 or ufunc.signature:
        raise TypeError(f"{ufunc.__name__} is not supported on sparse arrays")
    if matrix.device == "cuda" and getattr(np, ufunc.__name__, None) is not ufunc:
        raise TypeError(f"on a GPU only NumPy's own ufuncs are supported, not {ufunc.__name__}")
    operands, scalars, other = list(given), list(map(_as_number, given)), int(given[0] is matrix)
    has_array = len(given) == 2 and scalars[other] is None
    is_sparse = has_array and isinstance(given[other], Sparse)
    if is_dense := has_array and not is_sparse:
        operands[other] = as_operand(given[other], "an operand")
    pairs = zip(operands, scalars, strict=True)
    dtype, keeps_zero = _at_zero(
        ufunc, *[item.dtype if own is None else own for item, own in pairs]
    )
    is_scaling = ufunc is np.multiply or (ufunc is np.divide and given[0] is matrix)
    if (is_dense or not keeps_zero) and (is_sparse or not is_scaling):
        raise TypeError(
            f"{ufunc.__name__} of these operands is not zero wherever the sparse array is, so the "
            "result would be dense; if that is what you want, call toarray() first"
        )
    if is_sparse:
        return _with_sparse(ufunc, dtype, *operands)
    if is_dense:
        return _with_dense(ufunc, dtype, matrix, operands[other])
    return matrix.map_storage(arithmetic.with_scalars, ufunc, dtype, tuple(scalars), dtype=dtype)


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
    if first.is_transposed or second.is_transposed or first.blocksize != second.blocksize:
        first, second = first.tobsr(first.blocksize), second.tobsr(first.blocksize)
    return first.map_storage(arithmetic.with_sparse, ufunc, dtype, second, dtype=dtype)


def _with_dense(ufunc: np.ufunc, dtype: DType, matrix: Matrix, dense: Any) -> Matrix:
    shape = (1,) * (2 - dense.ndim) + dense.shape
    if (
        len(shape) > 2
        or shape[0] not in (1, matrix.shape[0])
        or shape[1] not in (1, matrix.shape[1])
    ):
        raise ValueError(
            f"an operand of shape {dense.shape} does not broadcast to {matrix.shape}; to scale "
            f"rows, give it the shape ({matrix.shape[0]}, 1)"
        )
    dense = dense[(None,) * (2 - dense.ndim)] if dense.ndim < 2 else dense
    dense = dense.T if matrix.is_transposed else dense
    operand = Whole(dense) if len(dense) == 1 else ByRows(dense)
    return matrix.map_storage(arithmetic.with_dense, ufunc, dtype, operand, dtype=dtype)
