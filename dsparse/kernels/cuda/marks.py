"""A bit for each item, and each marked item's rank: the first pass of whatever drops items."""

import functools

import cupy

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, threshold

_mark_along_rows = Kernel("marks.cu", "mark_along_rows")
_mark_along_columns = Kernel("marks.cu", "mark_along_columns")
_count_marks = Kernel("marks.cu", "count_marks")
_accumulate_totals = Kernel("marks.cu", "accumulate_totals", threads=1024)
_rank_items = Kernel("marks.cu", "rank_items")


class Marks:
    """`arrays` are the three arguments from which a kernel makes the `Marks` of marks.cuh."""

    def __init__(self, bits: Array) -> None:
        self.words = bits.size
        # One word more, so that the place just past the last item has a rank too.
        self.groups = ctas_for(self.words + 1)
        before_word = cupy.empty(self.groups * THREADS, "u2")
        before_group = cupy.empty(self.groups + 1, "i8")
        _count_marks(self.groups, bits, self.words, before_word, before_group)
        if self.groups > 1:
            _accumulate_totals(1, before_group, len(before_group))
        self.arrays = bits, before_word, before_group
        self.total_on_device = before_group[-1]

    @functools.cached_property
    def total(self) -> int:
        """Synchronises."""
        return int(self.total_on_device)

    def ranks(self, size: int, dtype: DType, every: int = 1, of: Array | None = None) -> Array:
        """The ranks of every `every`-th item, or of the items at every `every`-th place of `of`."""
        out, last = cupy.empty(size, dtype), 0 if of is None else len(of) - 1
        _rank_items(ctas_for(size), *self.arrays, of, last, every, out, size)
        return out


def mark_large(values: Array, tol: float) -> Marks:
    """Marks the values of a 2-D array at which ``abs(v) <= tol`` is false."""
    rows, columns = values.shape
    words_a_row, steps = ceil_div(columns, 32), (step(values, 0), step(values, 1))
    bits = cupy.empty(rows * words_a_row, "u4")
    if rows >= 32 and (columns < 16 or abs(steps[0]) < abs(steps[1])):
        side_by_side = max(1, min(words_a_row, THREADS // 32))
        warps = ceil_div(rows, 32) * ceil_div(words_a_row, side_by_side) * side_by_side
        kernel, ctas = _mark_along_columns, ctas_for(32 * warps)
    else:
        kernel, ctas = _mark_along_rows, ctas_for(len(bits))
    kernel(ctas, values, rows, columns, *steps, threshold(tol, values.dtype), bits)
    return Marks(bits)
