"""Counting the values that are not small, and dropping the others. It synchronises."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed, log2_ceil
from dsparse.kernels.cuda.blocks import to_scalars
from dsparse.kernels.cuda.launch import Kernel, ctas_for, sides
from dsparse.kernels.cuda.marks import Marks, mark_large
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import threshold

_find_large_blocks = Kernel("compress.cu", "find_large_blocks")
_copy_marked = Kernel("compress.cu", "copy_marked")
_count_columns = Kernel("compress.cu", "count_columns")


def keep(matrix: Compressed, entries: Marks, columns: Marks | None = None) -> Compressed:
    """The marked entries of a CSR matrix. Given their `columns`, it has no others."""
    rows, labels = matrix.shape[0], columns.arguments if columns else (None, 0)
    out = entries.empty_buffers(rows, matrix.dtype, matrix.indices.dtype)
    arguments = *entries.arguments, *labels, *matrix.buffers, rows, *out
    _copy_marked(entries.ctas(rows), *arguments, RELABELS=columns is not None)
    return Compressed(*out, (rows, columns.total) if columns else matrix.shape)


def select(matrix: Compressed, deciding: Array, tol: float) -> Compressed:
    marks = mark_large(deciding.reshape(1, -1), tol)
    return matrix if marks.total == matrix.nblocks else keep(matrix, marks)


def find_large_blocks(matrix: Compressed, tol: float) -> Array:
    blocks, block = matrix.nblocks, matrix.block_values
    out, team = cupy.empty(blocks, bool), 1 << min(5, log2_ceil(block // 4))
    arguments = matrix.data, blocks, threshold(tol, matrix.dtype), out
    _find_large_blocks(ctas_for(blocks * team), *arguments, BLOCK=block, TEAM=team)
    return out


def count(matrix: Compressed, axis: int | None, tol: float) -> Array:
    if axis == 1 and not matrix.is_scalar:
        matrix = to_scalars(matrix)
    marks = mark_large(matrix.data.reshape(1, -1), tol)
    if axis is None:
        return marks.total
    if axis == 1:
        ranks = marks.ranks(len(matrix.indptr), np.dtype("i8"), of=matrix.indptr)
        return ranks[1:] - ranks[:-1]
    counts = cupy.zeros(matrix.shape[1], "i8")
    _count_columns(marks.ctas(), *marks.arguments, matrix.indices, counts, **sides(matrix))
    return counts
