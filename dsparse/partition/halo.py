"""The steps of a distributed product: pack, multiply the owned columns, add the ghost columns.

Each partition owns a range of x. The other entries of x that it reads are its ghosts, and their
owners pack exactly those for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.devices import Array, Device, device_of, namespace
from dsparse.kernels.dtypes import DType, index_dtype, without_halves
from dsparse.local import SparseArray, spmv
from dsparse.local.operands import on_device
from dsparse.partition.bounds import Bounds


@dataclass(frozen=True, eq=False)
class Split:
    """A partition, as two matrices."""

    # The whole blocks inside the owned range of x, and where in that range their columns lie.
    owned: SparseArray
    owned_columns: slice
    # The other blocks, without empty rows and columns, and which rows and columns are left.
    ghost: SparseArray
    ghost_rows: Array
    ghost_columns: Array

    @property
    def device(self) -> Device:
        return self.owned.device

    @property
    def nbytes(self) -> int:
        return sum(
            field.nbytes for field in (self.owned, self.ghost, self.ghost_rows, self.ghost_columns)
        )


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
    block_columns = xp.unique(rest.indices)
    ghost_rows = _expand(block_rows, height, rows)
    ghost_columns = _expand(block_columns, width, columns)
    ghost = Compressed(
        rest.data,
        xp.searchsorted(block_columns, rest.indices),
        xp.concatenate([rest.indptr[block_rows], rest.indptr[-1:]]),
        (len(ghost_rows), len(ghost_columns)),
    )
    return Split(
        SparseArray(owned).prepare(),
        slice(low - start, high - start),
        SparseArray(ghost),
        ghost_rows,
        ghost_columns,
    )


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
    packed = on_device(x, "x", device_of(wanted)).take(wanted)
    # distributed cannot send a CuPy array of bfloat16.
    return structure.cast(packed, without_halves(packed.dtype))


def multiply_owned(part: Split, x: Array, y: Array, alpha: Any, beta: Any, dtype: DType) -> Array:
    return spmv(part.owned, x[part.owned_columns], y, alpha=alpha, beta=beta, dtype=dtype)


def add_ghosts(part: Split, packs: Sequence[Array], alpha: Any, out: Array) -> Array:
    if packs:
        ghosts, so_far = namespace(part.device).concatenate(packs), out[part.ghost_rows]
        out[part.ghost_rows] = spmv(
            part.ghost, ghosts, so_far, alpha=alpha, beta=1, dtype=out.dtype
        )
    return out


def multiply(
    part: Split, x: Array, packs: Sequence[Array], y: Array, alpha: Any, beta: Any, dtype: DType
) -> Array:
    return add_ghosts(part, packs, alpha, multiply_owned(part, x, y, alpha, beta, dtype))
