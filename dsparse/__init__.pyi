from . import gallery, linalg, local
from .collection.build import (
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
from .collection.dense import to_host
from .collection.matrix import SparseArray
from .collection.products import spmv
from .collection.reading import read_h5ad, read_mtx, read_npz, read_zarr
from .collection.vector import SparseVector, spvv
from .resident.spmd import rows, spmd

__version__: str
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
