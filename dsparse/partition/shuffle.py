"""Sending entries to the partitions that own their rows, for transposing and for COO input."""

import itertools
from collections.abc import Sequence

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Shape, empty
from dsparse.kernels.devices import Array, Device, move, namespace, namespace_of
from dsparse.kernels.dtypes import DType, index_dtype
from dsparse.kernels.triplets import Triplets
from dsparse.local import SparseArray
from dsparse.partition.bounds import Bounds, Sample


def transposed_triplets(part: SparseArray, first_row: int, shape: Shape) -> Triplets:
    """A partition's share of the transpose, which has the `shape`."""
    own = structure.to_triplets(part.storage)
    values = own.values if own.values.ndim == 1 else own.values.transpose(0, 2, 1)
    columns = own.rows.astype(index_dtype(shape[1]), copy=False) + first_row // part.blocksize[0]
    return Triplets(values, own.columns, columns, shape)


def sample_triplets(triplets: Triplets, salt: int, size: int) -> Sample:
    rows = triplets.rows
    if not len(rows):
        return Sample(np.zeros(0, np.int64), 0)
    chosen = move(structure.picks(len(rows), size, salt), triplets.device)
    return Sample(move(rows[chosen], "cpu"), len(rows), int(rows.min()), int(rows.max()))


def sort_by_owner(rows: Array, bounds: Bounds) -> tuple[list[int], Array]:
    """Where each partition's rows start, and the stable order that puts them so."""
    xp = namespace_of(rows)
    owners = xp.searchsorted(xp.asarray(bounds[1:-1], rows.dtype), rows, side="right")
    owners = owners.astype(np.min_scalar_type(len(bounds)))  # narrow keys sort in linear time
    order = xp.argsort(owners, kind="stable")
    starts = xp.searchsorted(owners[order], xp.arange(len(bounds), dtype=owners.dtype))
    return starts.tolist(), order


def route(triplets: Triplets, block_bounds: Bounds) -> list[Triplets]:
    """The triplets that each partition owns, in their given order."""
    if len(block_bounds) == 2:
        return [triplets]
    edges, order = sort_by_owner(triplets.rows, block_bounds)
    in_order = triplets.take(order)
    return [in_order.take(slice(*stretch)) for stretch in itertools.pairwise(edges)]


def collect(
    parcels: Sequence[Triplets],
    first_row: int,
    shape: Shape,
    blocksize: Shape,
    dtype: DType,
    device: Device,
) -> SparseArray:
    """The partition made of the parcels that were sent to it. Duplicates are summed."""
    if not any(len(parcel.rows) for parcel in parcels):
        return SparseArray(empty(shape, blocksize, dtype, device))
    concatenate = namespace(device).concatenate
    triplets = Triplets(
        concatenate([parcel.values for parcel in parcels]),
        concatenate([parcel.rows for parcel in parcels]) - first_row // blocksize[0],
        concatenate([parcel.columns for parcel in parcels]),
        shape,
    )
    return SparseArray(structure.assemble(triplets))
