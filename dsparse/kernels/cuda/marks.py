"""A bit for each item, and each marked item's rank: the first pass of whatever drops items."""

from typing import Any

import cupy

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, ctas_with_rows, step
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, index_dtype, threshold

_mark_along_rows = Kernel("marks.cu", "mark_along_rows")
_mark_along_columns = Kernel("marks.cu", "mark_along_columns")
_count_marks = Kernel("marks.cu", "count_marks")
_mark_listed = Kernel("marks.cu", "mark_listed")
_mark_by_column = Kernel("marks.cu", "mark_by_column")
_rank_items = Kernel("marks.cu", "rank_items")

# Its bits, 16 bits for each of its words, and 64 for itself.
_WORDS_A_GROUP = THREADS + THREADS // 2 + 2


class Marks:
    """What a kernel that ends in `Marks::set` marks. Making them synchronises.

    From `arguments`, a later kernel makes the `Marks` of marks.cuh.
    """

    def __init__(self, words: int, kernel: Kernel, *arguments: Any) -> None:
        self._groups = ctas_for(words + 1)
        self.arguments = cupy.empty(self._groups * _WORDS_A_GROUP, "u4"), words
        self.total = ask(kernel, self._groups, *arguments, *self.arguments)[0]

    @property
    def bits(self) -> Array:
        memory, words = self.arguments
        return memory[:words]

    def ctas(self, rows: int = 0) -> int:
        """For a kernel that visits the marked items, and then shares out so many rows."""
        return ctas_with_rows(self._groups, rows)

    def empty_buffers(self, rows: int, value: DType, index: DType) -> tuple[Array, Array, Array]:
        """Of a CSR matrix with an entry for each mark."""
        data, indices = cupy.empty((self.total, 1, 1), value), cupy.empty(self.total, index)
        return data, indices, cupy.empty(rows + 1, index_dtype(self.total))

    def ranks(self, size: int, dtype: DType, every: int = 1, of: Array | None = None) -> Array:
        """The ranks of every `every`-th item, or of the items at every `every`-th place of `of`."""
        out, last = cupy.empty(size, dtype), 0 if of is None else len(of) - 1
        _rank_items(ctas_for(size), *self.arguments, of, last, every, out, size)
        return out


def empty_bits(items: int) -> Array:
    return cupy.empty(ceil_div(items, 32), "u4")


def from_bits(bits: Array) -> Marks:
    return Marks(len(bits), _count_marks, bits)


def mark_listed(items: Array, count: int) -> Marks:
    """Marks some of `count` items, from a list that always rises."""
    return Marks(ceil_div(count, 32), _mark_listed, cupy.ascontiguousarray(items), len(items))


def mark_by_column(indices: Array, columns: Marks) -> Marks:
    size = len(indices)
    return Marks(ceil_div(size, 32), _mark_by_column, indices, size, *columns.arguments)


def mark_large(values: Array, tol: float) -> Marks:
    """Marks the values of a 2-D array at which ``abs(v) <= tol`` is false."""
    rows, columns = values.shape
    words_a_row, steps = ceil_div(columns, 32), (step(values, 0), step(values, 1))
    arguments = values, rows, columns, *steps, threshold(tol, values.dtype)
    if rows < 32 or (columns >= 16 and abs(steps[0]) >= abs(steps[1])):
        return Marks(rows * words_a_row, _mark_along_rows, *arguments)
    bits = empty_bits(32 * rows * words_a_row)
    side_by_side = max(1, min(words_a_row, THREADS // 32))
    warps = ceil_div(rows, 32) * ceil_div(words_a_row, side_by_side) * side_by_side
    _mark_along_columns(ctas_for(32 * warps), *arguments, bits)
    return from_bits(bits)
