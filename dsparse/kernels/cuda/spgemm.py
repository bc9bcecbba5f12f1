"""Sparse times sparse: each term is written out, and then each row's are sorted and summed."""

from dsparse.kernels.compressed import Compressed, row_bands, stack_rows
from dsparse.kernels.cuda.rows import gather_rows, picked_indptr
from dsparse.kernels.cuda.sorting import SHORT_ROW, sort_rows, sum_duplicates
from dsparse.kernels.devices import Array

# The terms of a band of rows, which bounds the scratch memory.
BAND_TERMS = 2**27


def spgemm(first: Compressed, second: Compressed) -> Compressed:
    """Synchronises."""
    (before, terms), rows = picked_indptr(second, first.indices), first.shape[0]
    if terms > SHORT_ROW * rows and first.dtype.kind in "fc":
        return _with_cupy(first, second)
    if terms <= BAND_TERMS:
        return _multiply_band(first, before, terms, second)
    bands = []
    for start, stop in row_bands(before.take(first.indptr), BAND_TERMS):
        own = before[int(first.indptr[start]) : int(first.indptr[stop]) + 1]
        own = own - own[0]
        bands.append(_multiply_band(first.slice_rows(start, stop), own, int(own[-1]), second))
    return stack_rows(bands)


def _multiply_band(first: Compressed, before: Array, terms: int, second: Compressed) -> Compressed:
    """`before` counts the terms of the entries of `first` that come before each."""
    indptr = before.take(first.indptr)
    data, indices = gather_rows(second, first.indices, before, terms, first.data)
    sort_rows(data, indices, indptr)
    return sum_duplicates(data, indices, indptr, (first.shape[0], second.shape[1]))


def _with_cupy(first: Compressed, second: Compressed) -> Compressed:
    """cuSPARSE is quicker where the rows are too long to sort in shared memory."""
    import cupyx.scipy.sparse

    left, right = (
        cupyx.scipy.sparse.csr_matrix((own.data.reshape(-1), own.indices, own.indptr), own.shape)
        for own in (first, second)
    )
    left.has_canonical_format = right.has_canonical_format = True
    product = left @ right
    product.sum_duplicates()
    data = product.data.reshape(-1, 1, 1)
    return Compressed(data, product.indices, product.indptr, product.shape)
