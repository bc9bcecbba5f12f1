"""scipy.sparse for matrices that outgrow one GPU."""

from dsparse import gallery, linalg, local
from dsparse.collection.build import (
    asarray,
    diags,
    eye,
    from_bsr,
    from_coo,
    from_csc,
    from_csr,
    from_map,
    hstack,
    sparse_vector,
    vstack,
)
from dsparse.collection.dense import to_host
from dsparse.collection.matrix import SparseArray
from dsparse.collection.products import spmv
from dsparse.collection.reading import read_h5ad, read_mtx, read_npz, read_zarr
from dsparse.collection.vector import SparseVector, spvv
from dsparse.resident.spmd import rows, spmd

__version__ = "0.1.0"
__all__ = [
    "SparseArray",
    "SparseVector",
    "asarray",
    "diags",
    "eye",
    "from_bsr",
    "from_coo",
    "from_csc",
    "from_csr",
    "from_map",
    "gallery",
    "hstack",
    "linalg",
    "local",
    "read_h5ad",
    "read_mtx",
    "read_npz",
    "read_zarr",
    "rows",
    "sparse_vector",
    "spmd",
    "spmv",
    "spvv",
    "to_host",
    "vstack",
]
