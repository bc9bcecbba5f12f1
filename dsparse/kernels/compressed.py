"""The one storage format: compressed block rows. CSR is block size (1, 1)."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from dsparse.kernels.devices import (
    Array,
    Device,
    concatenate,
    device_of,
    move,
    namespace,
    namespace_of,
)
from dsparse.kernels.dtypes import DType, index_dtype

type Shape = tuple[int, int]


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def log2_ceil(number: int) -> int:
    return max(0, number - 1).bit_length()


def block_grid(shape: Shape, blocksize: Shape) -> Shape:
    """The numbers of block rows and block columns that cover `shape`."""
    return ceil_div(shape[0], blocksize[0]), ceil_div(shape[1], blocksize[1])


def diagonal_size(shape: Shape, offset: int) -> int:
    return max(0, min(shape[0] + min(offset, 0), shape[1] - max(offset, 0)))


class Compressed:
    """Immutable, canonical buffers: each block row is sorted and has no duplicates.

    `data` has the shape (blocks, r, c), and is zero wherever a block overhangs `shape`.
    `indices` and `indptr` are each 32-bit whenever they fit.
    """

    def __init__(self, data: Array, indices: Array, indptr: Array, shape: Shape) -> None:
        self.shape = shape
        self.blocksize: Shape = data.shape[1:]
        self.grid = block_grid(shape, self.blocksize)
        self.dtype: DType = data.dtype
        self.device: Device = device_of(data)
        self.xp = namespace(self.device)
        self.data = self._own(data, data.dtype)
        self.indices = self._own(indices, index_dtype(self.grid[1]))
        self.indptr = self._own(indptr, index_dtype(len(indices)))
        # What kernels derive from the buffers and keep. It never leaves the process.
        self.cache: dict[Any, Any] = {}

    def _own(self, array: Array, dtype: DType) -> Array:
        array = self.xp.ascontiguousarray(array, dtype)
        if self.device == "cpu":
            array = array.view()
            array.flags.writeable = False
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return Compressed, (*self.buffers, self.shape)

    @property
    def buffers(self) -> tuple[Array, Array, Array]:
        return self.data, self.indices, self.indptr

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def nblocks(self) -> int:
        return len(self.indices)

    @property
    def block_values(self) -> int:
        return self.blocksize[0] * self.blocksize[1]

    @property
    def is_scalar(self) -> bool:
        return self.blocksize == (1, 1)

    @property
    def overhang(self) -> Shape:
        """How many rows and columns of the last blocks lie outside the shape."""
        return -self.shape[0] % self.blocksize[0], -self.shape[1] % self.blocksize[1]

    def shares_pattern(self, other: Compressed) -> bool:
        """Whether the two hold the very same indices."""
        return self.indices is other.indices and self.indptr is other.indptr

    def with_data(self, data: Array) -> Compressed:
        return (
            self if data is self.data else Compressed(data, self.indices, self.indptr, self.shape)
        )

    def map_values(self, change: Callable[[Array], Array]) -> Compressed:
        return self.with_data(change(self.data))

    def to_device(self, device: Device) -> Compressed:
        if device == self.device:
            return self
        data, indices, indptr = (move(buffer, device) for buffer in self.buffers)
        return Compressed(data, indices, indptr, self.shape)

    def slice_rows(self, start: int, stop: int) -> Compressed:
        """A view of rows that begin and end at a block's edge or the shape's. Synchronises."""
        if (start, stop) == (0, self.shape[0]):
            return self
        height = self.blocksize[0]
        indptr = self.indptr[ceil_div(start, height) : ceil_div(stop, height) + 1]
        begin, end = int(indptr[0]), int(indptr[-1])
        shape = stop - start, self.shape[1]
        return Compressed(self.data[begin:end], self.indices[begin:end], indptr - begin, shape)


def row_bands(indptr: Array, step: int) -> list[Shape]:
    """Ranges that cover the rows, each with about `step` of what `indptr` counts. Synchronises."""
    xp = namespace_of(indptr)
    starts = xp.searchsorted(indptr, xp.arange(0, int(indptr[-1]), step, dtype=indptr.dtype))
    return list(itertools.pairwise(sorted({0, *starts.tolist(), len(indptr) - 1})))


def empty(shape: Shape, blocksize: Shape, dtype: DType, device: Device) -> Compressed:
    xp = namespace(device)
    indptr = xp.zeros(block_grid(shape, blocksize)[0] + 1, "i4")
    return Compressed(xp.empty((0, *blocksize), dtype), xp.empty(0, "i4"), indptr, shape)


def stack_rows(pieces: Sequence[Compressed]) -> Compressed:
    """The pieces, top to bottom, in new buffers. Only the last may end inside a block."""
    xp = pieces[0].xp
    dtype = index_dtype(sum(piece.nblocks for piece in pieces))
    indptr, row, before = xp.empty(sum(piece.grid[0] for piece in pieces) + 1, dtype), 0, 0
    for piece in pieces:
        xp.add(piece.indptr, dtype.type(before), out=indptr[row : row + len(piece.indptr)])
        row, before = row + piece.grid[0], before + piece.nblocks
    return Compressed(
        concatenate([piece.data for piece in pieces]),
        concatenate([piece.indices for piece in pieces]),
        indptr,
        (sum(piece.shape[0] for piece in pieces), pieces[0].shape[1]),
    )
