"""What differs by device. `cpu` and `cuda.backend` each provide these functions."""

import functools
from typing import Any, Literal, Protocol

import numpy as np

from dsparse.kernels import cpu
from dsparse.kernels.compressed import Compressed, Shape
from dsparse.kernels.devices import Array, Device
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form, Prepared
from dsparse.kernels.triplets import Triplets

type Order = Literal["C", "F"]


class Backend(Protocol):
    """Scalars are NumPy scalars of the product's type or, on CUDA, 0-d device arrays."""

    def multiply(
        self,
        matrix: Form,
        transpose: bool,
        x: Array,
        y: Array,
        alpha: Any,
        beta: Any,
        dtype: DType,
        out: Array,
    ) -> Array:
        """``alpha * matrix @ x + beta * y`` in `dtype`, or the same with ``matrix.T``.

        x has one or two dimensions. `y` and `out` may be None.
        """

    def prepare(self, matrix: Compressed) -> Prepared:
        """The form in which the matrix is multiplied fastest."""

    def spvv(self, row: Compressed, y: Array, conj: bool, dtype: DType) -> Array:
        """The dot product of a one-row CSR matrix and a dense vector, as a 0-d array."""

    def cast(self, values: Array, dtype: DType) -> Array:
        """A contiguous copy of `values` in another type."""

    def conjugate(self, values: Array) -> Array:
        """The conjugates of complex values."""

    def add(self, first: Array, second: Array) -> Array:
        """The sum of two arrays of one shape and one type of 32 bits or more."""

    def total(self, values: Array, dtype: DType, squared: bool) -> Array:
        """The sum of contiguous values, or of their squared magnitudes, as one element."""

    def take_blocks(self, blocks: Array, numbers: Array, transposed: bool) -> Array:
        """A copy of the blocks with these numbers, or of their transposes."""

    def add_at(self, terms: Array, places: Array, out: Array) -> None:
        """``out[places] += terms``, for distinct places."""

    def span(self, integers: Array) -> tuple[int, int]:
        """The least and the largest of a 1-D array that is not empty."""

    def is_canonical(self, indices: Array, indptr: Array, columns: int, base: int) -> bool:
        """Whether unchecked integers are valid, and each row's rise. There must be some."""

    def assemble(self, values: Array, rows: Array, columns: Array, shape: Shape) -> Compressed:
        """CSR from triplets in any order, with duplicates summed. Takes no halves."""

    def to_blocks(self, matrix: Compressed, blocksize: Shape) -> Compressed:
        """CSR to BSR."""

    def to_scalars(self, matrix: Compressed) -> Compressed:
        """BSR to CSR, with every entry that lies inside the shape."""

    def transpose(self, matrix: Compressed) -> Compressed:
        """The CSR form of a CSR matrix's transpose."""

    def block_rows(self, matrix: Compressed) -> Array:
        """The block row of each block."""

    def take_rows(self, matrix: Compressed, rows: Array) -> Compressed:
        """Single rows, in any order and any number of times, as CSR."""

    def take_columns(self, matrix: Compressed, columns: Array) -> Compressed:
        """The same for the columns of a CSR matrix."""

    def append_rows(
        self, piece: Compressed, shift: int, next_free: Array, data: Array, indices: Array
    ) -> None:
        """Copy each block row to its `next_free` place, and move that on. Columns gain `shift`."""

    def combine(
        self, first: Compressed, ufunc: np.ufunc, dtype: DType, second: Compressed
    ) -> tuple[Compressed, bool] | None:
        """`ufunc` of two matrices, and whether a block may be zero; None with no quick way."""

    def scale(self, matrix: Compressed, dtype: DType, dense: Array) -> Compressed | None:
        """The values times those of a 2-D array that broadcasts; None with no quick way."""

    def align(self, first: Compressed, second: Compressed) -> tuple[Compressed, Compressed]:
        """Two matrices of one shape and block size, with zeros stored where only the other is."""

    def spgemm(self, first: Compressed, second: Compressed) -> Compressed:
        """The product of two CSR matrices of one type, of 32 bits or more."""

    def find_extremes(
        self, matrix: Compressed, axis: int | None, is_largest: bool, out: Array
    ) -> None:
        """Raise or lower `out` to the stored values, of 32 or 64 bits. An axis needs CSR."""

    def count_by_column(self, matrix: Compressed) -> Array:
        """A zero, and then the number of entries in each column of a CSR matrix."""

    def select(self, matrix: Compressed, deciding: Array, tol: float) -> Compressed:
        """The entries of a CSR matrix, less those at which ``abs(deciding) <= tol``."""

    def find_large_blocks(self, matrix: Compressed, tol: float) -> Array:
        """For each block, whether one of its values does not have ``abs(v) <= tol``."""

    def count(self, matrix: Compressed, axis: int | None, tol: float) -> Array:
        """How many values do not have ``abs(v) <= tol``: in all, or along an axis."""

    def to_dense(self, matrix: Compressed, order: Order, out: Array | None) -> Array:
        """The dense form, in `out` if one is given."""

    def diagonal(self, matrix: Compressed, offset: int, size: int) -> Array:
        """The `size` elements at which the column is the row plus `offset`."""

    def from_dense(self, dense: Array) -> Compressed:
        """CSR of the nonzeros of a 2-D array with any strides."""

    def triplets_to_dense(self, triplets: Triplets, order: Order, out: Array | None) -> Array:
        """The dense sum, added up in the values' own type, which has 32 bits or more."""

    def digest(self, buffer: Array) -> bytes:
        """A hash of all the bytes of a contiguous array."""


@functools.cache
def backend(device: Device) -> Backend:
    if device == "cpu":
        return cpu
    from dsparse.kernels.cuda import backend as cuda

    return cuda
