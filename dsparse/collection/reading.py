"""Lazy matrices from files, which the workers read.

Each reader takes a path or an fsspec URL that all the workers can reach, its `storage_options`,
and the keywords of the other constructors. By default no partition is too large for its worker.
"""

import operator
from typing import Any

import numpy as np

from dsparse.collection import exchange
from dsparse.collection.build import distributed, wanted_partitions
from dsparse.collection.cluster import default_npartitions, resolve_device
from dsparse.collection.matrix import SparseArray
from dsparse.collection.parts import Parts
from dsparse.io import matrix_market
from dsparse.io.groups import Stored
from dsparse.io.h5ad import StoredInH5ad
from dsparse.io.locations import Location, Options, PathLike
from dsparse.io.zarr_reading import StoredInZarr
from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import value_dtype
from dsparse.local import reading
from dsparse.local.build import check_triplets
from dsparse.partition import bounds as boundaries
from dsparse.partition.bounds import Bounds

# The least text that is worth a task.
LEAST_BYTES_A_RANGE = 2**23
# So many places of indptr are read, to balance the partitions.
MOST_SAMPLED = 2**20

read_npz = distributed(reading.read_npz)


def _balanced(stored: Stored, count: int) -> Bounds:
    layout = stored.layout
    step = max(1, ceil_div(layout.block_rows, MOST_SAMPLED))
    sample = np.append(stored.offsets(slice(0, layout.block_rows, step)), layout.blocks)
    # Damage is reported when its partition is read.
    sample = np.maximum.accumulate(sample.clip(0, layout.blocks))
    return boundaries.balanced(sample, layout.shape[0], count, step * layout.blocksize[0])


def _from_stored(
    stored: Stored,
    *,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
) -> SparseArray:
    layout, device = stored.layout, resolve_device(device)
    (rows, columns), height, by_columns = layout.shape, layout.blocksize[0], layout.format == "csc"
    dtype = value_dtype(layout.dtype if dtype is None else dtype)
    nbytes = layout.values * dtype.itemsize + 4 * (layout.blocks + layout.block_rows)
    target = wanted_partitions(npartitions, chunks, rows, height, int(by_columns), nbytes)
    bounds = _balanced(stored, target) if isinstance(target, int) else target

    edges = tuple(ceil_div(edge, height) for edge in bounds)
    distinct = sorted(set(edges))
    offsets = dict(zip(distinct, stored.offsets(distinct).tolist(), strict=True))
    calls = [
        (stored.narrowed(range(first, last + 1), range(offsets[first], offsets[last])), *own)
        for (first, last), own in zip(
            boundaries.ranges(edges), boundaries.ranges(bounds), strict=True
        )
    ]
    parts = Parts.run(reading.read_rows, calls, dtype=dtype, device=device)
    matrix = SparseArray(parts, bounds, columns, layout.blocksize, dtype, device)
    return matrix.T if by_columns else matrix


def read_zarr(
    path: PathLike, key: str | None = None, *, storage_options: Options = None, **options: Any
) -> SparseArray:
    """The matrix at `key` in a Zarr store. Lazy: each worker reads its own rows.

    Without a key, it is the store itself or an AnnData's X.
    """
    return _from_stored(StoredInZarr.open(Location.of(path, storage_options), key), **options)


def read_h5ad(
    path: PathLike, key: str = "X", *, storage_options: Options = None, **options: Any
) -> SparseArray:
    """The matrix at `key` in an h5ad file. Lazy: each worker reads its own rows."""
    return _from_stored(StoredInH5ad.open(Location.of(path, storage_options), key), **options)


def _parse(file: matrix_market.File, start: int, stop: int | None, **options: Any) -> Any:
    read, tally = file.read(start, stop)
    return check_triplets(read.values, read.rows, read.columns, read.shape, 0, **options), tally


def _parse_in_ranges(file: matrix_market.File, count: int, **options: Any) -> Parts:
    """Persisted triplets."""
    ranges = boundaries.ranges(boundaries.even(file.splittable_bytes, count))
    calls = [(file, *range_) for range_ in ranges] if count > 1 else [(file, 0, None)]
    parsed = Parts.run(_parse, calls, **options).spread()
    entries, below, above = np.sum(parsed.map(operator.getitem, 1).gather(), axis=0)
    if count > 1:
        file.check_count(int(entries))
        if below and above:  # only one task can tell whether an entry is given on both sides
            return _parse_in_ranges(file, 1, **options)
    return parsed.map(operator.getitem, 0)


def read_mtx(
    path: PathLike,
    *,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
    storage_options: Options = None,
) -> SparseArray:
    """A CSR matrix from a Matrix Market file, plain, .gz or .bz2. It is read now, and persisted.

    The workers parse a plain file in ranges of bytes. One of them parses a compressed one.
    """
    file = matrix_market.File.open(Location.of(path, storage_options))
    device = resolve_device(device)
    (rows, columns), size = file.shape, file.splittable_bytes
    dtype = value_dtype(file.dtype if dtype is None else dtype)
    nbytes = file.entries * (dtype.itemsize + 4)
    target = wanted_partitions(npartitions, chunks, rows, 1, nbytes=nbytes)
    count = default_npartitions(ceil_div(size, LEAST_BYTES_A_RANGE), size)
    triplets = _parse_in_ranges(file, count, dtype=dtype, device=device)
    parts, bounds = exchange.shuffle_triplets(triplets, file.shape, target, (1, 1), dtype, device)
    matrix = SparseArray(parts, bounds, columns, (1, 1), dtype, device).persist()
    matrix.known_nnz = matrix.nnz
    return matrix
