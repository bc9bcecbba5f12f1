"""Sums, means, variances and extremes, for eager and lazy matrices alike."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dsparse.kernels import statistics, structure
from dsparse.kernels.compressed import Compressed
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, value_dtype, without_halves
from dsparse.local.checks import check_axis

if TYPE_CHECKING:
    from dsparse.local.base import Matrix


class Reduction(NamedTuple):
    """Three steps: from some rows to a partial result, from two of those to one, and to values."""

    start: Callable[[Compressed, int | None], Any]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Array]
    dtype: DType

    @np.errstate(all="ignore")
    def values(self, partial: Any, axis: int | None) -> Array:
        values = structure.cast(self.finish(partial), self.dtype)
        return values.reshape(()) if axis is None else values

    @np.errstate(all="ignore")
    def partial(self, storage: Compressed, axis: int | None) -> Any:
        return self.start(storage, axis)

    @np.errstate(all="ignore")
    def merged(self, partials: list[Any]) -> Any:
        return functools.reduce(self.merge, partials)


def _run(matrix: Matrix, reduction: Reduction, axis: Any, keepdims: bool) -> Any:
    axis = _single_axis(axis)
    values = matrix.reduce_storage(reduction, None if axis is None else axis ^ matrix.is_transposed)
    if not keepdims:
        return values[()] if isinstance(values, np.ndarray) else values
    return values[None, None] if axis is None else values[:, None] if axis else values[None]


def _single_axis(axis: Any) -> int | None:
    if not isinstance(axis, tuple):
        return check_axis(axis)
    axes = {check_axis(each) for each in axis}
    if not axis or len(axes) < len(axis):
        raise ValueError(f"axis must name each of one or two axes once, not {axis}")
    return axes.pop() if len(axes) == 1 else None


def _length(matrix: Matrix, axis: Any) -> int:
    axis = _single_axis(axis)
    return math.prod(matrix.shape) if axis is None else matrix.shape[axis]


def _floating(dtype: DType) -> DType:
    return np.dtype("f8") if dtype.kind in "biu" else without_halves(dtype)


def _totals(accumulator: DType, finish: Callable[[Array], Array], dtype: DType) -> Reduction:
    total = statistics.total if dtype == accumulator else statistics.rounded_total
    start = functools.partial(total, dtype=accumulator)
    return Reduction(start, operator.add, finish, dtype)


def _divided(by: float, values: Array) -> Array:
    return values / by


def total(matrix: Matrix, axis: Any, dtype: Any, keepdims: bool) -> Any:
    own = matrix.dtype
    exact = np.dtype("u8" if own.kind == "u" else "i8") if own.kind in "biu" else None
    dtype = (
        value_dtype(dtype) if dtype is not None else without_halves(own) if exact is None else exact
    )
    accumulator = statistics.widened(own) if exact is None or dtype.kind not in "biu" else exact
    return _run(matrix, _totals(accumulator, _as_is, dtype), axis, keepdims)


def mean(matrix: Matrix, axis: Any, dtype: Any, keepdims: bool) -> Any:
    finish = functools.partial(_divided, float(_length(matrix, axis)))
    dtype = _floating(matrix.dtype) if dtype is None else value_dtype(dtype)
    return _run(matrix, _totals(statistics.widened(matrix.dtype), finish, dtype), axis, keepdims)


def _variance(ddof: float, moments: statistics.Moments) -> Array:
    return moments.spread / float(max(0, moments.length - ddof))


def variance(matrix: Matrix, axis: Any, dtype: Any, ddof: float, keepdims: bool) -> Any:
    dtype = np.finfo(_floating(matrix.dtype)).dtype if dtype is None else value_dtype(dtype)
    steps = statistics.moments, statistics.Moments.merge, functools.partial(_variance, ddof)
    return _run(matrix, Reduction(*steps, dtype), axis, keepdims)


def _root(values: Array) -> Array:
    return values**0.5


def euclidean_norm(matrix: Matrix, axis: Any) -> Any:
    dtype = np.finfo(_floating(matrix.dtype)).dtype
    steps = statistics.rounded_square_total, operator.add, _root
    return _run(matrix, Reduction(*steps, dtype), axis, False)


def _as_is(values: Array) -> Array:
    return values


def extreme(matrix: Matrix, axis: Any, keepdims: bool, is_largest: bool) -> Any:
    if matrix.dtype.kind == "c":
        raise TypeError("min and max of complex values are not supported; take abs, real or imag")
    if not _length(matrix, axis):
        raise ValueError(f"a matrix of shape {matrix.shape} has no min or max along axis {axis}")
    start, merge = (
        functools.partial(step, is_largest=is_largest)
        for step in (statistics.extreme, statistics.better)
    )
    return _run(matrix, Reduction(start, merge, _as_is, matrix.dtype), axis, keepdims)
