"""Sparse times sparse, by CuPy's call to cuSPARSE."""

import cupyx.scipy.sparse

from dsparse.kernels import cpu
from dsparse.kernels.compressed import Compressed


def spgemm(first: Compressed, second: Compressed) -> Compressed:
    """Synchronises. Integers and 64-bit indices, which CuPy lacks, go through the host."""
    buffers = first.indices, first.indptr, second.indices, second.indptr
    if first.dtype.kind in "iu" or any(buffer.dtype != "i4" for buffer in buffers):
        return cpu.spgemm(first.to_device("cpu"), second.to_device("cpu")).to_device("cuda")
    left, right = (
        cupyx.scipy.sparse.csr_matrix((own.data.reshape(-1), own.indices, own.indptr), own.shape)
        for own in (first, second)
    )
    left.has_canonical_format = right.has_canonical_format = True
    product = left @ right
    product.sum_duplicates()
    data = product.data.reshape(-1, 1, 1)
    return Compressed(data, product.indices, product.indptr, product.shape)
