"""The largest or the least of stored values."""

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import Kernel, sweeping_ctas
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array

_find_extremes = Kernel("extremes.cu", "find_extremes")
_find_extreme = Kernel("extremes.cu", "find_extreme")


def find_extremes(matrix: Compressed, axis: int | None, is_largest: bool, out: Array) -> None:
    if axis is None:
        size = matrix.data.size
        _find_extreme(size and sweeping_ctas(size), matrix.data, size, out, LARGEST=is_largest)
    else:
        arguments = matrix.indptr, matrix.nblocks, matrix.data, matrix.indices, out
        on_tiles(_find_extremes, *arguments, BY_ROW=axis == 1, LARGEST=is_largest)
