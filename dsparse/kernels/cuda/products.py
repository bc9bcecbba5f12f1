"""Chooses the kernels of a product. Nothing here synchronises."""

from typing import Any

import cupy

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda import diagonals, runs, spmm, spmv, transposed
from dsparse.kernels.cuda.launch import scratch, step
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form, Packed


def multiply(
    matrix: Form,
    transpose: bool,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
    out: Array,
) -> Array:
    if out is None:
        out = cupy.ndarray((matrix.shape[transpose], *x.shape[1:]), dtype)
    if out.size:
        _multiply(matrix, transpose, x, Target(out if y is None else y, alpha, beta, out))
    return out


def _multiply(matrix: Form, transpose: bool, x: Array, target: Target) -> None:
    if x.ndim == 2 and (x.shape[1] == 1 or isinstance(matrix, Packed)):
        if step(x) != 1:
            x = scratch(matrix, cupy.asfortranarray(x))
        for column in range(x.shape[1]):
            _multiply(matrix, transpose, x[:, column], target.column(column))
    elif isinstance(matrix, Compressed):
        kernels = transposed if transpose else spmm if x.ndim == 2 else spmv
        kernels.multiply(matrix, x, target)
    else:
        _multiply_packed(matrix, transpose, x, target)


def _multiply_packed(matrix: Packed, transpose: bool, x: Array, target: Target) -> None:
    if matrix.diagonals:
        diagonals.multiply(matrix, matrix.diagonals, transpose, x, target)
    elif transpose:
        transposed.scale(target)
    for number, band in enumerate(matrix.runs):
        if transpose:
            runs.add_transposed(matrix, band, x, target)
        else:
            runs.multiply(
                matrix, band, x, target.adding() if number or matrix.diagonals else target
            )
