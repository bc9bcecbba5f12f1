"""The largest or the least of stored values."""

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array

_find_extremes = Kernel("extremes.cu", "find_extremes")
_find_extreme = Kernel("extremes.cu", "find_extreme")

_BYTES_A_THREAD = 128


def find_extremes(matrix: Compressed, axis: int | None, is_largest: bool, out: Array) -> None:
    if axis is None:
        items = _BYTES_A_THREAD // matrix.dtype.itemsize
        ctas = ctas_for(ceil_div(matrix.data.size, items))
        _find_extreme(ctas, matrix.data, matrix.data.size, out, ITEMS=items, LARGEST=is_largest)
    else:
        arguments = matrix.indptr, matrix.nblocks, matrix.data, matrix.indices, out
        on_tiles(_find_extremes, *arguments, BY_ROW=axis == 1, LARGEST=is_largest)
