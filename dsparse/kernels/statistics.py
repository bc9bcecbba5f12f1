"""Reductions of one `Compressed` matrix, as partial results that can be merged with others'.

Each takes the axis that it removes, or None for both, and gives 1-D arrays. Floating sums are
taken in 64 bits.
"""

from typing import NamedTuple

import numpy as np

from dsparse.kernels import arithmetic, cpu, structure
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Compressed
from dsparse.kernels.devices import Array, namespace_of
from dsparse.kernels.dtypes import DType, without_halves

# Below this share of the sum of squares, a variance has lost half of its digits to cancellation.
_CANCELLED = 1e-8
# From this mean length on, NumPy's pairwise sums of rows are quicker than a product.
_LONG_ROW = 16
# For sums of squares in 32 bits.
_SHORT_SUM, _SAFE_FROM_UNDERFLOW = 2**15, 1e-15


def _length(matrix: Compressed, axis: int | None) -> int:
    return matrix.shape[0] * matrix.shape[1] if axis is None else matrix.shape[axis]


def widened(dtype: DType) -> DType:
    return np.result_type(without_halves(dtype), np.float64)


def _has_long_rows_on_cpu(matrix: Compressed, axis: int | None) -> bool:
    is_long = matrix.nblocks > _LONG_ROW * matrix.shape[0]
    return matrix.device == "cpu" and axis == 1 and matrix.is_scalar and is_long


def total(matrix: Compressed, axis: int | None, dtype: DType) -> Array:
    if axis is None:
        return backend(matrix.device).total(matrix.data, dtype, False)
    if matrix.dtype == dtype and _has_long_rows_on_cpu(matrix, axis):
        return cpu.row_totals(matrix)
    one, zero = dtype.type(1), dtype.type(0)
    ones = matrix.xp.broadcast_to(matrix.xp.ones(1, dtype), (matrix.shape[axis],))
    return backend(matrix.device).multiply(matrix, axis == 0, ones, None, one, zero, dtype, None)


def rounded_total(matrix: Compressed, axis: int | None, dtype: DType) -> Array:
    """As `total`, but good only to the values' own precision, which the CPU reaches sooner."""
    if matrix.device == "cpu" and matrix.dtype.char in "fdFD" and matrix.dtype != dtype:
        if axis is None:
            return matrix.data.sum().reshape(1).astype(dtype)
        if _has_long_rows_on_cpu(matrix, axis):
            return cpu.row_totals(matrix).astype(dtype)
    return total(matrix, axis, dtype)


def _squared(values: Array) -> Array:
    wide = structure.cast(values, widened(values.dtype))
    if wide.dtype.kind == "c":
        return wide.real**2 + wide.imag**2
    return namespace_of(wide).square(wide, out=None if wide is values else wide)


def square_total(matrix: Compressed, axis: int | None) -> Array:
    if axis is not None:
        return total(matrix.map_values(_squared), axis, np.dtype("f8"))
    return backend(matrix.device).total(matrix.data, widened(matrix.dtype), True).real


def rounded_square_total(matrix: Compressed, axis: int | None) -> Array:
    """As `square_total`, but good only to the values' own precision."""
    if matrix.device == "cpu" and axis is None and matrix.dtype.char in "fF":
        values = matrix.data.reshape(-1)
        whole = len(values) - len(values) % _SHORT_SUM
        bands, rest = values[:whole].reshape(-1, _SHORT_SUM), values[whole:]
        with np.errstate(all="ignore"):
            quick = np.vecdot(bands, bands).real.sum(dtype="f8", keepdims=True)
            quick += np.vdot(rest, rest).real
        if _SAFE_FROM_UNDERFLOW < quick[0] < np.inf:
            return quick
    return square_total(matrix, axis)


def _count_stored(scalars: Compressed, axis: int | None) -> Array:
    if axis is None:
        return scalars.xp.full(1, scalars.nblocks)
    if axis == 1:
        return scalars.xp.diff(scalars.indptr)
    return backend(scalars.device).count_by_column(scalars)[1:]


class Moments(NamedTuple):
    length: int
    mean: Array
    # The sum of the squared distances from the mean.
    spread: Array

    def merge(self, other: Moments) -> Moments:
        """By the pairwise formula of Chan, Golub and LeVeque."""
        if not (self.length and other.length):
            return self if self.length else other
        length, gap = self.length + other.length, other.mean - self.mean
        between = _squared(gap) * (self.length / length * other.length)
        mean = self.mean + gap * (other.length / length)
        return Moments(length, mean, self.spread + other.spread + between)


def moments(matrix: Compressed, axis: int | None) -> Moments:
    """Synchronises."""
    length = _length(matrix, axis)
    mean = total(matrix, axis, widened(matrix.dtype)) / float(max(1, length))
    squares = square_total(matrix, axis)
    spread = squares - float(length) * _squared(mean)
    if (spread < _CANCELLED * squares).any():
        scalars = structure.reblock(matrix, (1, 1))
        centres = arithmetic.at_entries(scalars, mean.reshape((-1, 1) if axis == 1 else (1, -1)))
        distances = scalars.with_data(structure.cast(scalars.data, mean.dtype) - centres)
        zeros = float(length) - _count_stored(scalars, axis)
        spread = square_total(distances, axis) + zeros * _squared(mean)
    return Moments(length, mean, spread)


def extreme(matrix: Compressed, axis: int | None, is_largest: bool) -> Array:
    """In 32 bits or more. The zeros that are not stored count too."""
    needs_places, xp = axis is not None or any(matrix.overhang), matrix.xp
    scalars = structure.reblock(matrix, (1, 1)) if needs_places else matrix
    dtype = without_halves(matrix.dtype)
    dtype = np.dtype("i4") if dtype.itemsize < 4 else dtype
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if_full, if_not = dtype.type(ends[not is_largest]), dtype.type(0)
    if axis is None:
        is_full = scalars.data.size == _length(matrix, axis)
        out = xp.full(1, if_full) if is_full else xp.zeros(1, dtype)
    else:
        out = xp.where(
            _count_stored(scalars, axis) == float(_length(matrix, axis)), if_full, if_not
        )
    values = scalars.with_data(structure.cast(scalars.data, dtype))
    backend(matrix.device).find_extremes(values, axis, is_largest, out)
    return out


def better(first: Array, second: Array, is_largest: bool) -> Array:
    """CuPy would flush tiny float32 values to zero, so those are compared in 64 bits."""
    xp, dtype = namespace_of(first), first.dtype
    wide = widened(dtype) if dtype.kind == "f" else dtype
    both = (structure.cast(values, wide) for values in (first, second))
    return structure.cast((xp.maximum if is_largest else xp.minimum)(*both), dtype)
