"""``A[rows, columns]``, for eager and lazy matrices alike."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.backend import backend
from dsparse.kernels.compressed import Compressed
from dsparse.kernels.devices import Array, device_of, move, namespace_of
from dsparse.local.operands import Whole
from dsparse.local.sparse import Sparse

if TYPE_CHECKING:
    from dsparse.local.base import Matrix

# Neighbouring places, or an array of any, all inside the shape and counted from 0.
type Places = range | Array

_NEARLY_ALL = 0.9


def _two_keys(key: Any) -> list[Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(keys) if item is Ellipsis]
    if ellipses:
        keys[ellipses[0] : ellipses[0] + 1] = [slice(None)] * max(0, 3 - len(keys))
    if len(keys) > 2 or any(item is None or item is Ellipsis for item in keys):
        raise IndexError(f"a matrix takes one index or two, and no None, but got {key!r}")
    return keys + [slice(None)] * (2 - len(keys))


def _check_range(least: int, most: int, size: int, axis: int) -> None:
    if least < -size or most >= size:
        index = least if least < -size else most
        raise IndexError(f"index {index} is out of range for axis {axis} of size {size}")


def _places(matrix: Matrix, key: Any, axis: int) -> Places:
    size = matrix.shape[axis]
    if isinstance(key, slice):
        chosen = range(size)[key]
        if chosen.step == 1 or not chosen:
            return chosen or range(0)
        return matrix.index_array(np.arange(chosen.start, chosen.stop, chosen.step))
    if key.ndim == 0 and key.dtype.kind in "iu":
        _check_range(index := operator.index(key.item()), index, size, axis)
        return range(index % size, index % size + 1)
    if key.ndim != 1 or (key.size and key.dtype.kind not in "biu"):
        raise IndexError(
            "an index must be an integer, a slice, or a 1-D array of integers or booleans, not "
            f"{key.dtype} of shape {key.shape}"
        )
    if key.dtype == bool:
        if len(key) != size:
            raise IndexError(f"a mask for axis {axis} needs {size} elements, not {len(key)}")
        key = namespace_of(key).flatnonzero(key)
        return key if len(key) else range(0)
    if not len(key):
        return range(0)
    least, most = backend(device_of(key)).span(key)
    _check_range(least, most, size, axis)
    return key.astype(np.int64) % size if least < 0 else key.astype(np.int64)


def _as_blocks(places: Places, side: int, size: int) -> Places | None:
    """The blocks that the places cover, if they are whole and each is in its own order."""
    if isinstance(places, range):
        is_whole = places.start % side == 0 and (places.stop % side == 0 or places.stop == size)
        return places if is_whole else None
    if side == 1:
        return places
    # The first few, on the host, usually settle it.
    if not _are_in_blocks(move(places[: 32 * side], "cpu"), side):
        return None
    ends_well = len(places) % side == 0 or int(places[-1]) == size - 1
    return places[::side] // side if ends_well and _are_in_blocks(places, side) else None


def _are_in_blocks(places: Array, side: int) -> bool:
    whole = (places[::side] // side * side)[:, None] + namespace_of(places).arange(side)
    return bool((whole.reshape(-1)[: len(places)] == places).all())


def getitem(matrix: Matrix, key: Any) -> Any:
    keys = _two_keys(key)
    if any(isinstance(item, Sparse) for item in keys):
        raise IndexError("a sparse index is not supported; to mask values, multiply by it")
    keys = [item if isinstance(item, slice) else matrix.index_array(item) for item in keys]
    ndims = [getattr(item, "ndim", None) for item in keys]
    if ndims[0] and ndims[1]:
        if keys[0].shape[1:] != (1,) or keys[1].shape[:-1] not in ((), (1,)):
            raise IndexError(
                "picking single elements by two arrays is not supported; for those rows and "
                "columns, use A[rows][:, columns] or A[np.ix_(rows, columns)]"
            )
        keys = [item.reshape(-1) for item in keys]
    places = [_places(matrix, item, axis) for axis, item in enumerate(keys)]
    result = _take(matrix.T, *places[::-1]).T if matrix.is_transposed else _take(matrix, *places)
    if ndims == [0, 0]:
        return result.diagonal()[0]
    return result.as_vector(ndims.index(0)) if 0 in ndims else result


def _take(matrix: Matrix, rows: Places, columns: Places) -> Matrix:
    """Of a matrix that is stored by rows. It keeps its blocks if whole ones are taken."""
    sides = zip((rows, columns), matrix.blocksize, matrix.shape, strict=True)
    block_rows, block_columns = (_as_blocks(*side) for side in sides)
    if block_rows is None or block_columns is None:
        return _take(_single_rows(matrix, rows), range(len(rows)), columns)
    if not isinstance(block_rows, range):
        matrix = matrix.take_rows(block_rows, len(rows), matrix.blocksize)
    elif not _is_all(rows, matrix.shape[0]):
        matrix = matrix.slice_rows(rows)
    if _is_all(columns, matrix.shape[1]):
        return matrix
    wanted = block_columns if isinstance(block_columns, range) else Whole(block_columns)
    return matrix.map_storage(_take_columns, wanted, len(columns), columns=len(columns))


def _single_rows(matrix: Matrix, rows: Places) -> Matrix:
    """As CSR. Of BSR, it converts little more than those rows."""
    if not isinstance(rows, range):
        return matrix.take_rows(rows, len(rows), (1, 1))
    height, size = matrix.blocksize[0], matrix.shape[0]
    blocks = range(rows.start - rows.start % height, min(size, rows.stop + -rows.stop % height))
    if len(blocks) > _NEARLY_ALL * size:
        return matrix.tocsr()[rows.start : rows.stop]
    return matrix.slice_rows(blocks).tocsr()[rows.start - blocks.start : rows.stop - blocks.start]


def _is_all(places: Places, size: int) -> bool:
    return isinstance(places, range) and len(places) == size


def _take_columns(storage: Compressed, blocks: Places, count: int) -> Compressed:
    if isinstance(blocks, range):
        return structure.slice_columns(storage, blocks.start, blocks.stop)
    return structure.take_columns(storage, blocks, count)
