"""The steps of a distributed product: pack, multiply the owned columns, add the ghost columns.

Each partition owns a range of x. The other entries of x that it reads are its ghosts, and their
owners pack exactly those for it. A product with the transpose takes the same links backwards.
x may be a matrix, whose rows are then its entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Compressed, ceil_div, empty
from dsparse.kernels.devices import Array, Device, device_of, namespace
from dsparse.kernels.dtypes import DType, index_dtype, product_dtype, without_halves
from dsparse.kernels.packed import Form, Prepared
from dsparse.local import SparseArray, product
from dsparse.local.operands import on_device
from dsparse.partition.bounds import Bounds


@dataclass(frozen=True, eq=False)
class Split:
    """A partition, as two matrices."""

    # The whole blocks inside the owned range of x, and where in that range their columns lie.
    owned: Prepared
    owned_columns: slice
    # The other blocks, without empty rows and columns, and which rows and columns are left.
    ghost: Prepared
    ghost_rows: Array
    ghost_columns: Array
    nnz: int

    @property
    def device(self) -> Device:
        return self.owned.form.device

    @property
    def nbytes(self) -> int:
        held = self.owned.form, self.ghost.form, self.ghost_rows, self.ghost_columns
        return sum(item.nbytes for item in held)


def _expand(blocks: Array, side: int, size: int) -> Array:
    """The rows or columns, inside `size`, of some ascending block rows or block columns."""
    xp = namespace(device_of(blocks))
    places = (blocks.astype(np.int64)[:, None] * side + xp.arange(side)).reshape(-1)
    return places[places < size].astype(index_dtype(size))


def split(part: SparseArray, start: int, stop: int) -> Split:
    """Split a partition that owns the entries of x from `start` to `stop`."""
    whole, xp = part.storage, part.storage.xp
    (rows, columns), (height, width) = whole.shape, whole.blocksize
    first = ceil_div(start, width)
    last = max(first, whole.grid[1] if stop == columns else stop // width)
    low, high = min(first * width, columns), min(last * width, columns)
    owned = structure.slice_columns(whole, low, high)

    rest = structure.select(whole, (whole.indices < first) | (whole.indices >= last))
    block_rows = xp.flatnonzero(rest.indptr[1:] > rest.indptr[:-1])
    block_columns = structure.columns_in_use(rest)
    ghost_rows = _expand(block_rows, height, rows)
    ghost_columns = _expand(block_columns, width, columns)
    ghost = Compressed(
        rest.data,
        structure.places_among(rest, block_columns),
        xp.concatenate([rest.indptr[block_rows], rest.indptr[-1:]]),
        (len(ghost_rows), len(ghost_columns)),
    )
    prepare, owned_columns = backend(part.device).prepare, slice(low - start, high - start)
    return Split(prepare(owned), owned_columns, prepare(ghost), ghost_rows, ghost_columns, part.nnz)


def conjugate(part: Split) -> Split:
    owned, ghost = (
        replace(matrix, form=matrix.form.map_values(backend(part.device).conjugate))
        for matrix in (part.owned, part.ghost)
    )
    return replace(part, owned=owned, ghost=ghost)


def describe(part: Split) -> tuple[str, int]:
    """The layout of the larger matrix, and the bytes that a product reads of both."""
    larger = max(part.owned, part.ghost, key=lambda matrix: matrix.bytes_read)
    return larger.layout, part.owned.bytes_read + part.ghost.bytes_read


def neighbours(part: Split, x_bounds: Bounds) -> dict[int, slice]:
    """The owners of the ghost columns, in order, each with its stretch of them."""
    xp, columns = namespace(part.device), part.ghost_columns
    edges = xp.searchsorted(columns, xp.asarray(x_bounds, columns.dtype)).tolist()
    return {
        owner: slice(edges[owner], edges[owner + 1])
        for owner in range(len(x_bounds) - 1)
        if edges[owner] < edges[owner + 1]
    }


def request(part: Split, stretch: slice, owner_start: int) -> Array:
    """Which entries of its range of x one owner must pack for this partition."""
    return part.ghost_columns[stretch] - owner_start


def pack(x: Array, wanted: Array) -> Array:
    packed = on_device(x, "x", device_of(wanted)).take(wanted, axis=0)
    # Transports know no bfloat16.
    return structure.cast(packed, without_halves(packed.dtype))


def multiply_owned(
    part: Split, x: Array, y: Array, alpha: Any, beta: Any, dtype: DType, out: Array = None
) -> Array:
    factors = x[part.owned_columns]
    return product.multiply(part.owned.form, False, factors, y, alpha, beta, dtype, out)


def multiply_ghosts(part: Split, ghosts: Array, alpha: Any, dtype: DType) -> Array:
    """What the ghost columns add to the ghost rows."""
    return product.multiply(part.ghost.form, False, ghosts, None, alpha, None, dtype)


def add_ghosts(part: Split, ghosts: Array, alpha: Any, out: Array) -> None:
    if len(ghosts):
        terms = multiply_ghosts(part, ghosts, alpha, out.dtype)
        backend(part.device).add_at(terms, part.ghost_rows, out)


def multiply(
    part: Split, x: Array, packs: Sequence[Array], y: Array, alpha: Any, beta: Any, dtype: DType
) -> Array:
    out = multiply_owned(part, x, y, alpha, beta, dtype)
    if packs:
        add_ghosts(part, namespace(part.device).concatenate(packs), alpha, out)
    return out


def rehearse(part: Split) -> None:
    """A product with zeros of the matrix's own type, which compiles its kernels."""
    xp, dtype = namespace(part.device), product_dtype((part.owned.form.dtype,), "", None)
    x = xp.zeros(max(1, part.owned_columns.stop), dtype)
    multiply(part, x, [pack(x, xp.zeros_like(part.ghost_columns))], None, 1, None, dtype)


def sum_ghosts(part: Split, x: Array, alpha: Any, dtype: DType) -> Array:
    """What the partition adds to its ghost columns, in a product with the transpose."""
    factors = pack(x, part.ghost_rows)
    return product.multiply(part.ghost.form, True, factors, None, alpha, None, dtype)


def multiply_owned_transposed(
    part: Split,
    size: int,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
    out: Array = None,
) -> Array:
    """The `size` entries that the partition owns, before its neighbours' sums are added."""
    owned = part.owned_columns
    if out is None:
        out = namespace(part.device).empty((size, *x.shape[1:]), dtype)

    def set_columns(columns: slice, form: Form, factors: Array) -> None:
        addend = None if y is None else y[columns]
        product.multiply(form, True, factors, addend, alpha, beta, dtype, out[columns])

    set_columns(owned, part.owned.form, x)
    # Where the range ends inside a block, those columns are ghosts.
    for edge in slice(owned.start), slice(owned.stop, None):
        if count := len(out[edge]):
            set_columns(edge, empty((0, count), (1, 1), dtype, part.device), x[:0])
    return out


def multiply_transposed(
    part: Split,
    size: int,
    x: Array,
    sums: Sequence[Array],
    requests: Sequence[Array],
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
) -> Array:
    out = multiply_owned_transposed(part, size, x, y, alpha, beta, dtype)
    for terms, places in zip(sums, requests, strict=True):
        backend(part.device).add_at(terms, places, out)
    return out
