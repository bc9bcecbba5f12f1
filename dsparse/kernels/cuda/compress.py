"""Counting the values that are not small, and dropping the others."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.blocks import to_scalars
from dsparse.kernels.cuda.launch import Kernel
from dsparse.kernels.cuda.marks import mark_large
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_copy_marked = Kernel("compress.cu", "copy_marked")
_count_columns = Kernel("compress.cu", "count_columns")


def select(matrix: Compressed, deciding: Array, tol: float) -> Compressed:
    """Synchronises."""
    marks = mark_large(deciding.reshape(1, -1), tol)
    indptr = marks.ranks(len(matrix.indptr), matrix.indptr.dtype, of=matrix.indptr)
    if marks.total == matrix.nblocks:
        return matrix
    data = cupy.empty((marks.total, 1, 1), matrix.dtype)
    indices = cupy.empty(marks.total, matrix.indices.dtype)
    _copy_marked(
        marks.groups, *marks.arrays, marks.words, matrix.data, matrix.indices, data, indices
    )
    return Compressed(data, indices, indptr, matrix.shape)


def count_by_block(matrix: Compressed, tol: float) -> Array:
    height, width = matrix.blocksize
    marks = mark_large(matrix.data.reshape(1, -1), tol)
    ranks = marks.ranks(matrix.nblocks + 1, index_dtype(matrix.data.size), every=height * width)
    return ranks[1:] - ranks[:-1]


def count(matrix: Compressed, axis: int | None, tol: float) -> Array:
    if axis == 1 and not matrix.is_scalar:
        matrix = to_scalars(matrix)
    marks = mark_large(matrix.data.reshape(1, -1), tol)
    if axis is None:
        return marks.total_on_device
    if axis == 1:
        ranks = marks.ranks(len(matrix.indptr), np.dtype("i8"), of=matrix.indptr)
        return ranks[1:] - ranks[:-1]
    counts, (height, width) = cupy.zeros(matrix.shape[1], "i8"), matrix.blocksize
    _count_columns(
        marks.groups, *marks.arrays, marks.words, matrix.indices, counts, R=height, C=width
    )
    return counts
