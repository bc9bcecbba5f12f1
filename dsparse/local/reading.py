"""Matrices from files. Each reader takes a path or an fsspec URL, and its `storage_options`."""

from typing import Any

from dsparse.io import limits, matrix_market, npz
from dsparse.io.groups import Stored
from dsparse.io.h5ad import StoredInH5ad
from dsparse.io.locations import Location, Options, PathLike
from dsparse.io.zarr_reading import StoredInZarr
from dsparse.kernels.devices import Device
from dsparse.local.build import asarray, from_bsr, from_coo
from dsparse.local.matrix import SparseArray


def read_mtx(
    path: PathLike,
    *,
    dtype: Any = None,
    device: Device | None = None,
    storage_options: Options = None,
) -> SparseArray:
    """A CSR matrix from a Matrix Market file, plain, .gz or .bz2."""
    read, _ = matrix_market.File.open(Location.of(path, storage_options)).read()
    return from_coo(read.values, read.rows, read.columns, read.shape, dtype=dtype, device=device)


def read_npz(
    path: PathLike,
    *,
    dtype: Any = None,
    device: Device | None = None,
    storage_options: Options = None,
) -> SparseArray:
    """A matrix from a file of `scipy.sparse.save_npz`."""
    location = Location.of(path, storage_options)
    matrix = npz.read(location)
    with limits.reading(location, "a matrix"):
        checked = asarray(matrix, copy=False)
    return asarray(checked, dtype=dtype, device=device)


def read_rows(stored: Stored, start: int, stop: int, **options: Any) -> SparseArray:
    buffers, shape = stored.read(start, stop), (stop - start, stored.layout.shape[1])
    with limits.reading(stored.location / stored.key, f"a matrix, in rows {start}:{stop}"):
        return from_bsr(*buffers, shape, copy=False, **options)


def _read_whole(stored: Stored, **options: Any) -> SparseArray:
    rows = read_rows(stored, 0, stored.layout.shape[0], **options)
    return rows.T if stored.layout.format == "csc" else rows


def read_zarr(
    path: PathLike, key: str | None = None, *, storage_options: Options = None, **options: Any
) -> SparseArray:
    """The matrix at `key` in a Zarr store, with `dtype=` and `device=`.

    Without a key, it is the store itself or an AnnData's X.
    """
    return _read_whole(StoredInZarr.open(Location.of(path, storage_options), key), **options)


def read_h5ad(
    path: PathLike, key: str = "X", *, storage_options: Options = None, **options: Any
) -> SparseArray:
    """The matrix at `key` in an h5ad file, with `dtype=` and `device=`."""
    return _read_whole(StoredInH5ad.open(Location.of(path, storage_options), key), **options)
