"""The CPU backend: public SciPy and NumPy calls. `backend.Backend` documents each function."""

import functools
import hashlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import scipy.sparse

from dsparse.kernels.compressed import Compressed, Shape, block_grid, row_bands
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, index_dtype, is_half, threshold, without_halves
from dsparse.kernels.packed import Form, Prepared
from dsparse.kernels.triplets import Triplets

# A product converts this many of a matrix's values at a time, which stay in the cache.
BAND_VALUES = 2**18
# A binary search takes as long as a running sum over this many.
_ENTRIES_A_SEARCH = 8
_SCIPY_OPERATIONS: dict[np.ufunc, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.not_equal: operator.ne,
    np.maximum: lambda first, second: first.maximum(second),
    np.minimum: lambda first, second: first.minimum(second),
}


def wrap_in_scipy(buffers: Sequence[Array], shape: Shape) -> Any:
    """A SciPy array of canonical buffers, in whole blocks."""
    data, indices, indptr = buffers
    if data.shape[1:] == (1, 1):
        result, data = scipy.sparse.csr_array(shape, dtype=data.dtype), data.reshape(-1)
    else:
        result = scipy.sparse.bsr_array(shape, dtype=data.dtype, blocksize=data.shape[1:])
    # The constructor would copy any buffer that is a small part of a larger array.
    dtype = np.result_type(indices, indptr, result.indptr)
    result.indices, result.indptr = np.asarray(indices, dtype), np.asarray(indptr, dtype)
    result.data = data
    result.has_canonical_format = True
    return result


def as_scipy(matrix: Compressed) -> Any:
    """A SciPy view with whole blocks, so of a shape rounded up. Halves are viewed as their bits."""
    if "scipy" not in matrix.cache:
        rows, columns = map(operator.add, matrix.shape, matrix.overhang, strict=True)
        buffers = _bits_of_halves(matrix.data), matrix.indices, matrix.indptr
        matrix.cache["scipy"] = wrap_in_scipy(buffers, (rows, columns))
    return matrix.cache["scipy"]


def _bits_of_halves(values: Array) -> Array:
    """SciPy cannot hold halves, but can move them as integers."""
    return values.view(np.uint16) if is_half(values.dtype) else values


def _from_scipy(result: Any, dtype: DType, shape: Shape) -> Compressed:
    data = result.data.view(dtype).reshape(-1, *getattr(result, "blocksize", (1, 1)))
    return Compressed(data, result.indices, result.indptr, shape)


def _bands(matrix: Compressed, dtype: DType, values: int) -> Iterator[tuple[slice, Any]]:
    """Ranges of rows, each with its SciPy array of `dtype`, converted `values` at a time."""
    if matrix.dtype == dtype:
        yield slice(0, matrix.shape[0]), as_scipy(matrix)
        return
    for block_rows in row_bands(matrix.indptr, max(1, values // matrix.block_values)):
        start, stop = (min(edge * matrix.blocksize[0], matrix.shape[0]) for edge in block_rows)
        band = matrix.slice_rows(start, stop)
        yield slice(start, stop), as_scipy(band.with_data(band.data.astype(dtype)))


def _padded(x: Array, size: int, dtype: DType) -> Array:
    x = np.ascontiguousarray(x, dtype)
    return x if len(x) == size else np.pad(x, [(0, size - len(x)), (0, 0)][: x.ndim])


def _finish(product: Array, y: Array | None, alpha: Any, beta: Any, out: Array | None) -> Array:
    if alpha != 1 or y is not None:
        with np.errstate(all="ignore"):
            if alpha != 1:
                product *= alpha
            if y is not None:
                addend = y.astype(product.dtype, copy=False)
                product += addend if beta == 1 else beta * addend
    if out is None:
        return product
    out[...] = product
    return out


def _product(matrix: Compressed, x: Array, dtype: DType) -> Array:
    x = _padded(x, matrix.shape[1] + matrix.overhang[1], dtype)
    products = [band @ x for _, band in _bands(matrix, dtype, BAND_VALUES)] or [x[:0].copy()]
    return (products[0] if len(products) == 1 else np.concatenate(products))[: matrix.shape[0]]


def _transposed_product(matrix: Compressed, x: Array, dtype: DType) -> Array:
    columns = matrix.shape[1]
    # Each band gives a whole vector, so a band is never much smaller than one.
    terms = (
        (band.T @ _padded(x[rows], band.shape[0], dtype))[:columns]
        for rows, band in _bands(matrix, dtype, max(BAND_VALUES, columns))
    )
    return functools.reduce(add, terms) if len(x) else np.zeros((columns, *x.shape[1:]), dtype)


def multiply(
    matrix: Form,
    transpose: bool,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
    out: Array,
) -> Array:
    assert isinstance(matrix, Compressed)
    product = (_transposed_product if transpose else _product)(matrix, x, dtype)
    return _finish(product, y, alpha, beta, out)


def prepare(matrix: Compressed) -> Prepared:
    return Prepared(matrix, "plain")


def spvv(row: Compressed, y: Array, conj: bool, dtype: DType) -> Array:
    row = row.with_data(row.data.conj()) if conj else row
    if y.dtype != dtype or not y.flags.c_contiguous:
        # SciPy would copy the whole of y, however few entries it reads.
        y, entries = y[row.indices], row.nblocks
        row = Compressed(row.data, np.arange(entries), row.indptr, (1, entries))
    return _product(row, y, dtype).reshape(())


def cast(values: Array, dtype: DType) -> Array:
    return values.astype(dtype, order="C")


def conjugate(values: Array) -> Array:
    return values.conj()


def add(first: Array, second: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(first + second)


def total(values: Array, dtype: DType, squared: bool) -> Array:
    if not squared:
        return values.astype(without_halves(values.dtype), copy=False).sum(dtype=dtype).reshape(1)
    starts, flat = range(0, values.size, BAND_VALUES), values.reshape(-1)
    bands = (flat[start : start + BAND_VALUES].astype(dtype, copy=False) for start in starts)
    return sum((np.vdot(band, band) for band in bands), np.zeros(1, dtype))


def take_blocks(blocks: Array, numbers: Array, transposed: bool) -> Array:
    return (blocks.mT if transposed else blocks).take(numbers.reshape(-1), 0)


def add_at(terms: Array, places: Array, out: Array) -> None:
    with np.errstate(all="ignore"):
        out[places] += terms


def span(integers: Array) -> tuple[int, int]:
    return int(integers.min()), int(integers.max())


def is_canonical(indices: Array, indptr: Array, columns: int, base: int) -> bool:
    has_ends = indptr[0] == base and indptr[-1] == len(indices) + base
    if not has_ends or (indptr[1:] < indptr[:-1]).any():
        return False
    in_order = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=in_order[1:-1])
    in_order[indptr - base if base else indptr] = True
    return bool(in_order.all() and indices.min() >= base and indices.max() < columns + base)


def assemble(values: Array, rows: Array, columns: Array, shape: Shape) -> Compressed:
    result = scipy.sparse.coo_array((values, (rows, columns)), shape).tocsr()
    return _from_scipy(result, values.dtype, shape)


def to_blocks(matrix: Compressed, blocksize: Shape) -> Compressed:
    rows, columns = map(int, np.multiply(block_grid(matrix.shape, blocksize), blocksize))
    indptr = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    whole = Compressed(matrix.data, matrix.indices, indptr, (rows, columns))
    result = as_scipy(whole).tobsr(blocksize)
    result.sort_indices()
    return _from_scipy(result, matrix.dtype, matrix.shape)


def to_scalars(matrix: Compressed) -> Compressed:
    result = as_scipy(matrix).tocsr()
    if any(matrix.overhang):
        result = result[: matrix.shape[0], : matrix.shape[1]]
    return _from_scipy(result, matrix.dtype, matrix.shape)


def transpose(matrix: Compressed) -> Compressed:
    return _from_scipy(as_scipy(matrix).tocsc(), matrix.dtype, matrix.shape[::-1])


def block_rows(matrix: Compressed) -> Array:
    return np.repeat(
        np.arange(matrix.grid[0], dtype=index_dtype(matrix.grid[0])), np.diff(matrix.indptr)
    )


def take_rows(matrix: Compressed, rows: Array) -> Compressed:
    shape = len(rows), matrix.shape[1]
    if matrix.is_scalar:
        return _from_scipy(as_scipy(matrix)[rows], matrix.dtype, shape)
    block_rows, within = np.divmod(rows, matrix.blocksize[0], dtype=np.int64)
    starts = matrix.indptr[block_rows]
    lengths = matrix.indptr[block_rows + 1] - starts
    indptr = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
    blocks = (starts - indptr[:-1]).repeat(lengths) + np.arange(indptr[-1])
    lines = matrix.data.reshape(-1, 1, matrix.blocksize[1])
    picked = lines.take(blocks * matrix.blocksize[0] + within.repeat(lengths), 0)
    return to_scalars(Compressed(picked, matrix.indices.take(blocks), indptr, shape))


def take_columns(matrix: Compressed, columns: Array) -> Compressed:
    result = as_scipy(matrix)[:, columns]
    if not isinstance(columns, slice) and (columns[1:] < columns[:-1]).any():
        result.sort_indices()
    return _from_scipy(result, matrix.dtype, result.shape)


def stack_columns(pieces: Sequence[Compressed]) -> Compressed:
    result = scipy.sparse.hstack([*map(as_scipy, pieces)], "csr")
    return _from_scipy(result, pieces[0].dtype, result.shape)


def append_rows(
    piece: Compressed, shift: int, next_free: Array, data: Array, indices: Array
) -> None:
    places = (next_free - piece.indptr[:-1])[block_rows(piece)] + np.arange(piece.nblocks)
    data[places] = piece.data
    indices[places] = piece.indices.astype(indices.dtype, copy=False) + shift
    next_free += np.diff(piece.indptr)


def row_totals(matrix: Compressed) -> Array:
    """Of a CSR matrix, added pairwise."""
    out, rows = np.zeros(matrix.shape[0], matrix.dtype), np.flatnonzero(np.diff(matrix.indptr))
    out[rows] = np.add.reduceat(matrix.data.reshape(-1), matrix.indptr[rows])
    return out


def align(first: Compressed, second: Compressed) -> tuple[Compressed, Compressed]:
    """SciPy adds the blocks' numbers, counted from 1: the first's real, the second's imaginary."""
    left, right = (
        scipy.sparse.csr_array((unit * np.arange(1, own.nblocks + 1), *own.buffers[1:]), own.grid)
        for own, unit in ((first, 1 + 0j), (second, 1j))
    )
    union, aligned = left + right, []
    for own, numbers in (first, union.data.real), (second, union.data.imag):
        data = np.zeros((len(numbers), *own.blocksize), own.dtype)
        data[numbers > 0] = own.data
        aligned.append(Compressed(data, union.indices, union.indptr, own.shape))
    return aligned[0], aligned[1]


def combine(
    first: Compressed, ufunc: np.ufunc, dtype: DType, second: Compressed
) -> tuple[Compressed, bool] | None:
    """SciPy's own elementwise operation, if it has one that agrees with NumPy's."""
    if ufunc not in _SCIPY_OPERATIONS or any(is_half(own.dtype) for own in (first, second)):
        return None
    if ufunc in (np.maximum, np.minimum) and (
        not first.is_scalar or any(np.isnan(own.data).any() for own in (first, second))
    ):
        return None
    result = _SCIPY_OPERATIONS[ufunc](as_scipy(first), as_scipy(second))
    if getattr(result, "blocksize", (1, 1)) != first.blocksize or result.dtype != dtype:
        return None
    return _from_scipy(result, dtype, first.shape), False


def scale(matrix: Compressed, dtype: DType, dense: Array) -> Compressed | None:
    """By rows, the factors are repeated straight into the result."""
    if not (matrix.is_scalar and dense.shape == (matrix.shape[0], 1) and dtype.char in "fdFD"):
        return None
    out = dense.astype(dtype)[:, :, None].repeat(np.diff(matrix.indptr), axis=0)
    with np.errstate(all="ignore"):
        return matrix.with_data(np.multiply(matrix.data, out, out, dtype=dtype))


def spgemm(first: Compressed, second: Compressed) -> Compressed:
    product = as_scipy(first) @ as_scipy(second)
    product.sort_indices()
    return _from_scipy(product, first.dtype, product.shape)


def find_extremes(matrix: Compressed, axis: int | None, is_largest: bool, out: Array) -> None:
    better, values = np.maximum if is_largest else np.minimum, matrix.data.reshape(-1)
    if axis is None:
        out[0] = better.reduce(values, initial=out[0])
    elif axis == 0:
        better.at(out, matrix.indices, values)
    elif len(rows := np.flatnonzero(np.diff(matrix.indptr))):
        out[rows] = better(out[rows], better.reduceat(values, matrix.indptr[rows]))


def count_by_column(matrix: Compressed) -> Array:
    return np.append(0, np.bincount(matrix.indices, minlength=matrix.shape[1]))


def _is_large(values: Array, tol: float) -> Array:
    if values.dtype == bool and tol < 1:
        return values
    if tol == 0 and not is_half(values.dtype):
        return values != 0
    limit = threshold(tol, values.dtype)
    if values.dtype.kind in "biu":
        # The most negative integer has no absolute value in its own type.
        values = values.view(np.uint8) if values.dtype == bool else values
        return (values > int(limit)) | (values < -int(limit))
    with np.errstate(all="ignore"):
        return ~(abs(values.astype(without_halves(values.dtype), copy=False)) <= limit)


def select(matrix: Compressed, deciding: Array, tol: float) -> Compressed:
    if (is_kept := _is_large(deciding, tol)).all():
        return matrix
    kept = np.flatnonzero(is_kept)
    if _ENTRIES_A_SEARCH * len(matrix.indptr) < matrix.nblocks:
        indptr = np.searchsorted(kept, matrix.indptr)
    else:
        ranks = np.zeros(matrix.nblocks + 1, matrix.indptr.dtype)
        is_kept.cumsum(dtype=ranks.dtype, out=ranks[1:])
        indptr = ranks.take(matrix.indptr)
    return Compressed(matrix.data.take(kept, 0), matrix.indices.take(kept), indptr, matrix.shape)


def find_large_blocks(matrix: Compressed, tol: float) -> Array:
    return _is_large(matrix.data, tol).any(axis=(1, 2))


def count(matrix: Compressed, axis: int | None, tol: float) -> Array:
    large = _is_large(matrix.data, tol)
    if axis is None:
        return np.asarray(np.count_nonzero(large))
    flags = matrix.with_data(large) if matrix.is_scalar else to_scalars(matrix.with_data(large))
    kept = flags if flags.data.all() else select(flags, flags.data.reshape(-1), 0)
    if axis == 0:
        return np.bincount(kept.indices, minlength=matrix.shape[1])
    return np.diff(kept.indptr).astype(np.int64)


def to_dense(matrix: Compressed, order: Literal["C", "F"], out: Array | None) -> Array:
    scalars = matrix if matrix.is_scalar else to_scalars(matrix)
    if out is None:
        return as_scipy(scalars).toarray(order).view(matrix.dtype)
    if out.flags.forc:
        as_scipy(scalars).toarray(out=_bits_of_halves(out))
    else:
        out[...] = 0
        out[block_rows(scalars), scalars.indices] = scalars.data.reshape(-1)
    return out


def diagonal(matrix: Compressed, offset: int, size: int) -> Array:
    return as_scipy(matrix).diagonal(offset)[:size].view(matrix.dtype)


def from_dense(dense: Array) -> Compressed:
    flat = np.flatnonzero(_is_large(dense, 0))
    rows, columns = np.divmod(flat, max(1, dense.shape[1]))
    indptr = np.searchsorted(rows, np.arange(len(dense) + 1))
    return Compressed(dense[rows, columns].reshape(-1, 1, 1), columns, indptr, dense.shape)


def triplets_to_dense(triplets: Triplets, order: Literal["C", "F"], out: Array | None) -> Array:
    # The constructor would check every index a second time.
    coo = scipy.sparse.coo_array(triplets.shape, dtype=triplets.values.dtype)
    dtype = np.result_type(triplets.rows, triplets.columns)
    coo.data = triplets.values
    coo.coords = triplets.rows.astype(dtype, copy=False), triplets.columns.astype(dtype, copy=False)
    if out is None or out.flags.forc:
        return coo.toarray(order if out is None else None, out)
    out[...] = 0
    with np.errstate(all="ignore"):
        np.add.at(out, coo.coords, coo.data)
    return out


def digest(buffer: Array) -> bytes:
    return hashlib.sha256(buffer.reshape(-1).view(np.uint8)).digest()
