"""Eager sparse arrays on one device, with no Dask. Every partition is one of these."""

from dsparse.local import gallery
from dsparse.local.bands import diags, eye
from dsparse.local.build import (
    asarray,
    coo_to_dense,
    from_bsr,
    from_coo,
    from_csc,
    from_csr,
    from_map,
    hstack,
    sparse_vector,
    vstack,
)
from dsparse.local.matrix import SparseArray, spmv
from dsparse.local.reading import read_h5ad, read_mtx, read_npz, read_zarr
from dsparse.local.vector import SparseVector, spvv

__all__ = [
    "SparseArray",
    "SparseVector",
    "asarray",
    "coo_to_dense",
    "diags",
    "eye",
    "from_bsr",
    "from_coo",
    "from_csc",
    "from_csr",
    "from_map",
    "gallery",
    "hstack",
    "read_h5ad",
    "read_mtx",
    "read_npz",
    "read_zarr",
    "sparse_vector",
    "spmv",
    "spvv",
    "vstack",
]
