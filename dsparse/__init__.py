"""scipy.sparse for matrices that outgrow one GPU."""

from dsparse import gallery, linalg, local
from dsparse.collection.build import (
    asarray,
    from_bsr,
    from_coo,
    from_csc,
    from_csr,
    from_map,
    read_mtx,
    sparse_vector,
)
from dsparse.collection.dense import to_host
from dsparse.collection.matrix import SparseArray, spmv
from dsparse.collection.vector import SparseVector, spvv
from dsparse.resident.spmd import rows, spmd

__all__ = [
    "SparseArray",
    "SparseVector",
    "asarray",
    "from_bsr",
    "from_coo",
    "from_csc",
    "from_csr",
    "from_map",
    "gallery",
    "linalg",
    "local",
    "read_mtx",
    "rows",
    "sparse_vector",
    "spmd",
    "spmv",
    "spvv",
    "to_host",
]
