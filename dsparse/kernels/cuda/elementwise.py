"""Elementwise operations with another sparse or dense array."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step
from dsparse.kernels.cuda.marks import empty_bits, from_bits
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.cuda.tiles import even_tiles, on_tiles, tile_size
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, index_dtype

_gather_matches = Kernel("elementwise.cu", "gather_matches")
_mark_lone = Kernel("elementwise.cu", "mark_lone")
_unite = Kernel("elementwise.cu", "unite")
_scale_blocks = Kernel("elementwise.cu", "scale_blocks")

# A warp takes 32 blocks, so larger ones would leave much of the GPU idle.
_LARGEST_SCALED = 256
_SIGNS: dict[np.ufunc, int] = {np.add: 1, np.subtract: -1}


def matches(first: Compressed, second: Compressed) -> Compressed:
    out = cupy.empty(first.data.shape, second.dtype)
    arguments = first.indptr, first.nblocks, first.indices, *second.buffers, out
    on_tiles(_gather_matches, *arguments, BLOCK=first.block_values)
    return first.with_data(out)


class _Union:
    """Of the patterns of two matrices. Making it synchronises."""

    def __init__(self, first: Compressed, second: Compressed) -> None:
        self._first, self._second, bits = first, second, empty_bits(second.nblocks)
        on_tiles(
            _mark_lone, second.indptr, second.nblocks, second.indices, *first.buffers[1:], bits
        )
        self._lone = from_bits(bits)
        self._blocks = first.nblocks + self._lone.total
        self.is_either = self._blocks == first.nblocks == second.nblocks

    def room_for(self, dtype: DType) -> Array:
        return cupy.empty((self._blocks, *self._first.blocksize), dtype)

    def fill(self, sign: int, data: Array, other_data: Array | None) -> tuple[Compressed, bool]:
        """The matrix with the values `data` and, given a sign, whether a block of it is zero."""
        first, second, tile = self._first, self._second, tile_size(self._first.block_values)
        tiles, leading = even_tiles(first.indptr, first.nblocks, tile)
        other_tiles, (_, _, other_cuts) = even_tiles(second.indptr, second.nblocks, tile)
        indices = cupy.empty(self._blocks, first.indices.dtype)
        indptr = cupy.empty(len(first.indptr), index_dtype(self._blocks))
        has_zero, *_ = ask(
            _unite,
            max(tiles + other_tiles, ctas_for(len(indptr) // 8)),
            *(*leading, first.data, first.indices),
            *(second.indptr, other_cuts, second.data, second.indices),
            *(tiles, tiles + other_tiles, *self._lone.arguments),
            *(data, other_data, indices, indptr),
            BLOCK=first.block_values,
            SIGN=sign,
            TILE=tile,
        )
        return Compressed(data, indices, indptr, first.shape), bool(has_zero)


def align(first: Compressed, second: Compressed) -> tuple[Compressed, Compressed]:
    """Synchronises."""
    if (union := _Union(first, second)).is_either:
        return first, second
    left, _ = union.fill(0, union.room_for(first.dtype), right := union.room_for(second.dtype))
    return left, left.with_data(right)


def combine(
    first: Compressed, ufunc: np.ufunc, dtype: DType, second: Compressed
) -> tuple[Compressed, bool] | None:
    """Synchronises."""
    is_plain = dtype.char in "fdFD" and first.dtype == second.dtype == dtype
    if not (ufunc in _SIGNS and is_plain and first.nblocks) or first.shares_pattern(second):
        return None
    union = _Union(first, second)
    return union.fill(_SIGNS[ufunc], union.room_for(dtype), None)


def scale(matrix: Compressed, dtype: DType, dense: Array) -> Compressed | None:
    if dtype.char not in "fdFD" or matrix.block_values > _LARGEST_SCALED:
        return None
    out, (height, width) = cupy.empty(matrix.data.shape, dtype), matrix.blocksize
    steps = (step(dense, axis) * (dense.shape[axis] > 1) for axis in (0, 1))
    arguments = matrix.data, matrix.indices, *matrix.shape, dense, *steps, out
    on_tiles(_scale_blocks, matrix.indptr, matrix.nblocks, *arguments, R=height, C=width)
    return matrix.with_data(out)
