"""The steps by which a partition takes rows from others, and multiplies by them."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dsparse.kernels import arithmetic, structure
from dsparse.kernels.compressed import Compressed, Shape, stack_rows
from dsparse.kernels.devices import Array, move, namespace_of
from dsparse.kernels.dtypes import DType
from dsparse.local import SparseArray
from dsparse.partition.bounds import Bounds


def take_rows(
    part: SparseArray, places: Array, size: int | None = None, blocksize: Shape = (1, 1)
) -> SparseArray:
    """By default each block row counts as whole, even one that overhangs the shape."""
    return part.take_rows(places, len(places) * blocksize[0] if size is None else size, blocksize)


def join_in_order(parcels: Sequence[SparseArray], order: Array, size: int) -> SparseArray:
    joined = SparseArray(stack_rows([parcel.storage for parcel in parcels]))
    return joined.take_rows(order, size, joined.blocksize)


def columns_in_use(part: SparseArray) -> Array:
    return structure.columns_in_use(part.storage)


def owners(columns: Array, bounds: Bounds) -> list[int]:
    xp = namespace_of(columns)
    edges = move(xp.searchsorted(columns, xp.asarray(bounds, columns.dtype)), "cpu")
    return np.flatnonzero(np.diff(edges)).tolist()


def request(columns: Array, start: int, stop: int) -> Array:
    return columns[(columns >= start) & (columns < stop)] - start


def multiply(left: SparseArray, right: SparseArray, dtype: DType, blocksize: Shape) -> SparseArray:
    return SparseArray(arithmetic.multiply(left.storage, right.storage, dtype, blocksize))


def multiply_fetched(
    left: SparseArray,
    columns: Array,
    parcels: Sequence[SparseArray],
    dtype: DType,
    blocksize: Shape,
) -> SparseArray:
    """`parcels` hold the rows of the other factor that go with the `columns` in use."""
    own, right = left.storage, stack_rows([parcel.storage for parcel in parcels])
    indices, shape = structure.places_among(own, columns), (own.shape[0], len(columns))
    narrow = Compressed(own.data, indices, own.indptr, shape)
    return SparseArray(arithmetic.multiply(narrow, right, dtype, blocksize))


def multiply_transposed(
    left: SparseArray, right: SparseArray, dtype: DType, blocksize: Shape
) -> SparseArray:
    return multiply(left.T.tocsr(), right, dtype, blocksize)


def add(terms: Sequence[SparseArray]) -> SparseArray:
    return functools.reduce(operator.add, terms)
