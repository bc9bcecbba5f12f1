"""Elementwise operations with another sparse or dense array."""

import cupy
import numpy as np

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import Kernel, ctas_with_rows, sides, step, sweeping_ctas
from dsparse.kernels.cuda.marks import empty_bits, from_bits
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.cuda.tiles import even_tiles, on_tiles, tile_size
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, index_dtype

_multiply_matches = Kernel("elementwise.cu", "multiply_matches")
_mark_lone = Kernel("elementwise.cu", "mark_lone")
_unite = Kernel("elementwise.cu", "unite")
_scale_blocks = Kernel("elementwise.cu", "scale_blocks")

# As elementwise.cu numbers them.
_KEEP_BOTH = 0
_OPERATIONS: dict[np.ufunc, int] = {np.add: 1, np.subtract: 2, np.maximum: 3, np.minimum: 4}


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

    def fill(
        self, operation: int, data: Array, other_data: Array | None
    ) -> tuple[Compressed, bool]:
        """The matrix with the values `data`, and whether a block of it may be zero."""
        first, second, tile = self._first, self._second, tile_size(self._first.block_values)
        tiles, leading = even_tiles(first.indptr, first.nblocks, tile)
        other_tiles, (_, _, other_cuts) = even_tiles(second.indptr, second.nblocks, tile)
        indices = cupy.empty(self._blocks, first.indices.dtype)
        indptr = cupy.empty(len(first.indptr), index_dtype(self._blocks))
        has_zero, *_ = ask(
            _unite,
            ctas_with_rows(tiles + other_tiles, len(indptr)),
            *(*leading, first.data, first.indices),
            *(second.indptr, other_cuts, second.data, second.indices),
            *(tiles, tiles + other_tiles, *self._lone.arguments),
            *(data, other_data, indices, indptr),
            BLOCK=first.block_values,
            OPERATION=operation,
            TILE=tile,
        )
        return Compressed(data, indices, indptr, first.shape), bool(has_zero)


def align(first: Compressed, second: Compressed) -> tuple[Compressed, Compressed]:
    """Synchronises."""
    if (union := _Union(first, second)).is_either:
        return first, second
    right = union.room_for(second.dtype)
    left, _ = union.fill(_KEEP_BOTH, union.room_for(first.dtype), right)
    return left, left.with_data(right)


def _multiply(first: Compressed, dtype: DType, second: Compressed) -> Compressed | None:
    """At the places of `first`; None if `second` is not finite, since 0 * inf is not zero."""
    block, size = first.block_values, second.data.size
    tiles, leading = even_tiles(first.indptr, first.nblocks, tile := tile_size(block))
    out, ctas = cupy.empty(first.data.shape, dtype), max(tiles, sweeping_ctas(size))
    arguments = *leading, tiles, first.data, first.indices, *second.buffers, size, out
    is_not_finite, *_ = ask(_multiply_matches, ctas, *arguments, BLOCK=block, TILE=tile)
    return None if is_not_finite else first.with_data(out)


def combine(
    first: Compressed, ufunc: np.ufunc, dtype: DType, second: Compressed
) -> tuple[Compressed, bool] | None:
    """Synchronises."""
    if dtype.char not in "fdFD" or not first.nblocks or first.shares_pattern(second):
        return None
    if ufunc is np.multiply:
        product = _multiply(first, dtype, second)
        return None if product is None else (product, True)
    is_defined = ufunc in (_OPERATIONS if dtype.kind == "f" else (np.add, np.subtract))
    if not (is_defined and first.dtype == second.dtype == dtype):
        return None
    union = _Union(first, second)
    return union.fill(_OPERATIONS[ufunc], union.room_for(dtype), None)


def scale(matrix: Compressed, dtype: DType, dense: Array) -> Compressed | None:
    if dtype.char not in "fdFD":
        return None
    out, block = cupy.empty(matrix.data.shape, dtype), matrix.block_values
    steps = (step(dense, axis) * (dense.shape[axis] > 1) for axis in (0, 1))
    arguments = matrix.data, matrix.indices, *matrix.shape, dense, *steps, out
    on_tiles(_scale_blocks, matrix.indptr, matrix.nblocks, *arguments, block=block, **sides(matrix))
    return matrix.with_data(out)
