"""Elementwise operations and products of `Compressed` matrices, written once for both devices."""

from typing import Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Compressed, Shape, empty
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, is_half

_LOGICAL = np.logical_and, np.logical_or, np.logical_xor


def _is_array(operand: Any) -> bool:
    return getattr(operand, "ndim", 0) > 0


def _truth(operand: Any) -> Any:
    return structure.cast(operand, np.dtype(bool)) if _is_array(operand) else bool(operand)


@np.errstate(all="ignore")
def _call(ufunc: np.ufunc, dtype: DType, matrix: Compressed, *operands: Any) -> Compressed:
    """`matrix` with the values that `ufunc` gives. Halves are computed in float32."""
    widened = [
        structure.cast(item, np.dtype("f4")) if _is_array(item) and is_half(item.dtype) else item
        for item in operands
    ]
    if ufunc in _LOGICAL:  # CuPy's take no complex values
        widened = [_truth(item) for item in widened]
    function = ufunc if matrix.device == "cpu" else getattr(matrix.xp, ufunc.__name__)
    return matrix.with_data(structure.cast(function(*widened), dtype))


def _with_clean_edges(matrix: Compressed) -> Compressed:
    """Zeros again where the new blocks overhang the shape, since 0 * inf is not."""
    (extra_rows, extra_columns), (height, width) = matrix.overhang, matrix.blocksize
    if not (extra_rows or extra_columns):
        return matrix
    data = matrix.xp.array(matrix.data)
    data[int(matrix.indptr[-2]) :, height - extra_rows :] = 0
    data[
        matrix.xp.flatnonzero(matrix.indices == matrix.grid[1] - 1), :, width - extra_columns :
    ] = 0
    return matrix.with_data(data)


def with_scalars(
    matrix: Compressed, ufunc: np.ufunc, dtype: DType, scalars: tuple[Any, ...]
) -> Compressed:
    """`scalars` are the operands, with None in the matrix's place. False is never stored."""
    operands = (matrix.data if scalar is None else scalar for scalar in scalars)
    is_square = ufunc is np.power and scalars[1] == 2 and matrix.dtype == dtype
    if is_square and dtype.kind in "fc":  # far quicker
        return _call(np.square, dtype, matrix, matrix.data)
    result = _call(ufunc, dtype, matrix, *operands)
    result = _with_clean_edges(result) if len(scalars) > 1 and matrix.nblocks else result
    return structure.compress(result, 0) if dtype.kind == "b" else result


def at_entries(matrix: Compressed, dense: Array) -> Array:
    """The elements of a 2-D array that broadcasts to the shape, at each stored value."""
    by_row, by_column = (size != 1 for size in dense.shape)
    if not (by_row or by_column):
        return dense[None]
    if by_row != by_column:
        places = structure.block_rows(matrix) if by_row else matrix.indices
        line, extra = dense.reshape(-1), matrix.overhang[by_column]
        line = matrix.xp.concatenate([line, matrix.xp.ones(extra, line.dtype)]) if extra else line
        sides = (matrix.blocksize[0], 1) if by_row else (1, matrix.blocksize[1])
        return line.reshape(-1, *sides).take(places, axis=0)
    rows, columns = structure.coordinates(
        structure.block_rows(matrix), matrix.indices, *matrix.blocksize
    )
    return dense[rows.clip(0, dense.shape[0] - 1), columns.clip(0, dense.shape[1] - 1)]


def with_dense(matrix: Compressed, ufunc: np.ufunc, dtype: DType, dense: Array) -> Compressed:
    """Only the stored values meet `dense`."""
    if not matrix.nblocks:
        return empty(matrix.shape, matrix.blocksize, dtype, matrix.device)
    if ufunc is np.multiply and (scaled := backend(matrix.device).scale(matrix, dtype, dense)):
        return scaled
    return _with_clean_edges(_call(ufunc, dtype, matrix, matrix.data, at_entries(matrix, dense)))


def with_sparse(first: Compressed, ufunc: np.ufunc, dtype: DType, second: Compressed) -> Compressed:
    """For two matrices of one shape and block size. Zeros in the result are not stored."""
    kernels = backend(first.device)
    if combined := kernels.combine(first, ufunc, dtype, second):
        result, may_have_zeros = combined
        return structure.compress(result, 0) if may_have_zeros else result
    if not first.shares_pattern(second):
        first, second = kernels.align(first, second)
    return structure.compress(_call(ufunc, dtype, first, first.data, second.data), 0)


def part_of(matrix: Compressed, name: str) -> Compressed:
    """The "real" or the "imag" part."""
    if matrix.dtype.kind == "c":
        return matrix.with_data(getattr(matrix.data, name))
    return matrix if name == "real" else matrix.with_data(matrix.xp.zeros_like(matrix.data))


def multiply(first: Compressed, second: Compressed, dtype: DType, blocksize: Shape) -> Compressed:
    """``first @ second``, in blocks of `blocksize`. Zeros in the result are not stored."""
    if not (first.nblocks and second.nblocks):
        return empty((first.shape[0], second.shape[1]), blocksize, dtype, first.device)
    scalars = (structure.reblock(factor, (1, 1)) for factor in (first, second))
    left, right = (factor.with_data(structure.cast(factor.data, dtype)) for factor in scalars)
    product = structure.compress(backend(first.device).spgemm(left, right), 0)
    return structure.reblock(product, blocksize)
