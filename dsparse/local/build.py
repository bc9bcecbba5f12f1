"""Constructors. They check their input once, and synchronise to do so.

Each takes `dtype=`, applied before duplicates are summed, and `device=`, by default the device
that the data came from. Those with `copy=` may keep the given buffers if it is False.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.sparse

from dsparse.kernels import structure
from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Compressed, Shape, block_grid
from dsparse.kernels.devices import Array, Device, device_of, move
from dsparse.kernels.dtypes import value_dtype
from dsparse.kernels.triplets import Triplets
from dsparse.local import checks
from dsparse.local.dense import room_for
from dsparse.local.matrix import SparseArray
from dsparse.local.sparse import Sparse
from dsparse.local.stacking import stack
from dsparse.local.vector import SparseVector


def _gather(data: Any, *indices: Any, dtype: Any, device: Device | None) -> list[Array]:
    """The buffers on one device, with the values in their final type."""
    arrays = [checks.as_array(array) for array in (data, *indices)]
    device = checks.device_among(arrays) if device is None else device
    own_dtype = value_dtype(arrays[0].dtype)
    arrays[0] = structure.cast(arrays[0], own_dtype if dtype is None else value_dtype(dtype))
    return [move(array, checks.check_device(device)) for array in arrays]


def _detach(storage: Compressed, *given: Any) -> Compressed:
    """The same matrix, sharing no memory with what the user gave."""
    buffers = []
    for own, source in zip(storage.buffers, map(checks.as_array, given), strict=True):
        shared = device_of(source) == storage.device and storage.xp.may_share_memory(own, source)
        buffers.append(own.copy() if shared else own)
    return Compressed(buffers[0], buffers[1], buffers[2], storage.shape)


def _check_overhang(storage: Compressed) -> None:
    extra_rows, extra_columns = storage.overhang
    height, width = storage.blocksize
    outside = []
    if extra_rows:
        outside.append(storage.data[int(storage.indptr[-2]) :, height - extra_rows :])
    if extra_columns:
        at_edge = storage.indices == storage.grid[1] - 1
        outside.append(storage.data[:, :, width - extra_columns :][at_edge])
    if any(structure.cast(values, np.dtype(bool)).any() for values in outside):
        raise ValueError(
            f"a block of size {storage.blocksize} holds a nonzero outside the shape "
            f"{storage.shape}; zero it, or pass a larger shape"
        )


def _from_blocks(
    blocks: Array, indices: Array, indptr: Array, shape: Shape, base: int
) -> Compressed:
    base = checks.check_base(base)
    grid = block_grid(shape, checks.check_blocksize(blocks.shape[1:]))
    checks.check_integers(indices, "indices", len(blocks), "as long as data")
    checks.check_integers(indptr, "indptr", grid[0] + 1, "one more than the compressed side")
    is_sound = len(blocks) and backend(device_of(blocks)).is_canonical(
        indices, indptr, grid[1], base
    )
    if not is_sound:
        checks.check_indptr(indptr, len(blocks), base)
        checks.check_indices(indices, "indices", grid[1], base)
    indices, indptr = (
        checks.from_zero(indices, grid[1], base),
        checks.from_zero(indptr, len(blocks), base),
    )
    storage = Compressed(blocks, indices, indptr, shape)
    _check_overhang(storage)
    return storage if is_sound else structure.canonicalize(storage)


def from_csr(
    data: Any,
    indices: Any,
    indptr: Any,
    shape: Shape,
    *,
    base: int = 0,
    dtype: Any = None,
    device: Device | None = None,
    copy: bool = True,
) -> SparseArray:
    """A matrix from CSR buffers. Rows may be unsorted, and duplicates are summed.

    >>> ds.local.from_csr([1, 4, 5], [2, 0, 2], [0, 3], (1, 3)).toarray()
    array([[4, 0, 6]])
    """
    values, *places = _gather(data, indices, indptr, dtype=dtype, device=device)
    blocks = checks.check_flat(values).reshape(-1, 1, 1)
    storage = _from_blocks(blocks, places[0], places[1], checks.check_shape(shape), base)
    return SparseArray(_detach(storage, data, indices, indptr) if copy else storage)


def from_csc(data: Any, indices: Any, indptr: Any, shape: Shape, **options: Any) -> SparseArray:
    """A matrix from CSC buffers, with the options of `from_csr`."""
    return from_csr(data, indices, indptr, checks.check_shape(shape)[::-1], **options).T


def from_bsr(
    data: Any,
    indices: Any,
    indptr: Any,
    shape: Shape,
    *,
    base: int = 0,
    block_order: Order = "C",
    dtype: Any = None,
    device: Device | None = None,
    copy: bool = True,
) -> SparseArray:
    """A matrix from BSR buffers. The blocks need not divide the shape.

    `data` has the shape (nnzb, r, c). With ``block_order="F"``, ``data[k].ravel()`` lists block k
    column by column.
    """
    blocks, *places = _gather(data, indices, indptr, dtype=dtype, device=device)
    if blocks.ndim != 3:
        raise ValueError(f"data must have the shape (blocks, r, c), not {blocks.shape}")
    if checks.check_order(block_order, "block_order") == "F":
        count, height, width = blocks.shape
        blocks = blocks.reshape(count, width, height).transpose(0, 2, 1)
    storage = _from_blocks(blocks, places[0], places[1], checks.check_shape(shape), base)
    return SparseArray(_detach(storage, data, indices, indptr) if copy else storage)


def check_triplets(
    data: Any, row: Any, col: Any, shape: Shape, base: int, first: int = 0, **options: Any
) -> Triplets:
    """Triplets on one device, counted from 0. `first` is the position of the first one given."""
    data, row, col = _gather(data, row, col, **options)
    base, count = checks.check_base(base), len(checks.check_flat(data))
    row, col = (
        checks.check_indices(
            checks.check_integers(places, name, count, "as long as data"), name, size, base, first
        )
        for places, name, size in ((row, "row", shape[0]), (col, "col", shape[1]))
    )
    return Triplets(data, row, col, shape)


def from_coo(
    data: Any,
    row: Any,
    col: Any,
    shape: Shape,
    *,
    base: int = 0,
    dtype: Any = None,
    device: Device | None = None,
    copy: bool = True,
) -> SparseArray:
    """A CSR matrix from triplets in any order. Duplicates are summed, always into new buffers.

    >>> ds.local.from_coo([2, 7, 3], [1, 0, 1], [0, 1, 0], (2, 2)).toarray()
    array([[0, 7],
           [5, 0]])
    """
    shape = checks.check_shape(shape)
    triplets = check_triplets(data, row, col, shape, base, dtype=dtype, device=device)
    return SparseArray(structure.assemble(triplets))


def coo_to_dense(
    data: Any,
    row: Any,
    col: Any,
    shape: Shape,
    *,
    base: int = 0,
    order: Order = "C",
    out: Array | None = None,
) -> Array:
    """Triplets in any order, summed straight into a dense array on their device.

    Only values under 32 bits, and integers whose sums could overflow, are sorted first.
    """
    shape, order = checks.check_shape(shape), checks.check_order(order)
    triplets = check_triplets(data, row, col, shape, base, dtype=None, device=None)
    result = shape, triplets.values.dtype, triplets.device
    if out is not None:
        checks.check_out(out, *result)
    with room_for(*result):
        return structure.triplets_to_dense(triplets, order, out)


def sparse_vector(
    data: Any, indices: Any, size: int, *, base: int = 0, **options: Any
) -> SparseVector:
    """A sparse vector from entries in any order, with the options of `from_csr`."""
    data, base = checks.as_array(data), checks.check_base(base)
    shape = 1, checks.check_count(size, "size")
    return SparseVector(
        from_csr(data, indices, [base, base + data.size], shape, base=base, **options)
    )


def from_map(fn: Callable[[int, int], Any], shape: Shape, **options: Any) -> SparseArray:
    """The matrix that ``fn(0, shape[0])`` returns, with the options of `asarray`."""
    shape = checks.check_shape(shape)
    return build_rows(0, shape[0], fn, shape[1], **options)


def build_rows(
    start: int, stop: int, fn: Callable[[int, int], Any], columns: int, **options: Any
) -> SparseArray:
    rows = asarray(fn(start, stop), **options)
    if not isinstance(rows, SparseArray) or rows.shape != (stop - start, columns):
        raise ValueError(
            f"fn({start}, {stop}) must return the shape {(stop - start, columns)}, not {rows.shape}"
        )
    return rows


def vstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> SparseArray:
    """Matrices one below the other. BSR stays BSR if the blocks agree and line up."""
    return stack(blocks, 0, asarray, format, dtype)


def hstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> SparseArray:
    """Matrices side by side, as `vstack`."""
    return stack(blocks, 1, asarray, format, dtype)


def _is_foreign_sparse(obj: Any) -> bool:
    return scipy.sparse.issparse(obj) or type(obj).__module__.startswith("cupyx.scipy.sparse")


def asarray(
    obj: Any,
    *,
    format: str | None = None,
    blocksize: int | Shape | None = None,
    dtype: Any = None,
    device: Device | None = None,
    copy: bool = True,
) -> Any:
    """A `SparseArray` from a SciPy, CuPy or dense array, or from a 1-D one a `SparseVector`.

    CSR, CSC and BSR keep their format, and the rest becomes CSR, unless `format` or `blocksize`
    is given.

    >>> A = ds.local.asarray(np.eye(4), blocksize=2)
    >>> A.format, A.nnz
    ('bsr', 8)
    """
    if isinstance(obj, SparseArray | SparseVector):
        result = obj if dtype is None else obj.astype(dtype)
        result = result if device is None else result.to_device(device)
    elif isinstance(obj, Sparse):
        raise TypeError("this array is lazy; to gather it in one place, pass obj.compute()")
    elif _is_foreign_sparse(obj):
        result = _from_foreign(obj, dtype=dtype, device=device, copy=copy)
    else:
        result = _from_dense(obj, format == "csc", dtype=dtype, device=device)
    if isinstance(result, SparseArray):
        return result.asformat(format, blocksize)
    check_vector_options(format, blocksize)
    return result


def check_vector_options(format: str | None, blocksize: Any) -> None:
    if format is not None or blocksize is not None:
        raise ValueError("format= and blocksize= apply to matrices, but this array is 1-D")


def check_ndim(array: Any) -> None:
    if array.ndim not in (1, 2):
        raise ValueError(f"a sparse array is 1-D or 2-D, but this one has the shape {array.shape}")


def _from_foreign(obj: Any, **options: Any) -> SparseArray | SparseVector:
    check_ndim(obj)
    constructors: dict[str, Any] = {"csr": from_csr, "csc": from_csc, "bsr": from_bsr}
    if obj.ndim == 2 and obj.format in constructors:
        used = slice(int(obj.indptr[-1]))
        buffers = obj.data[used], obj.indices[used], obj.indptr
        return constructors[obj.format](*buffers, obj.shape, **options)
    triplets = obj.tocoo(copy=False)
    if obj.ndim == 1:
        return sparse_vector(triplets.data, triplets.col, obj.shape[0], **options)
    return from_coo(triplets.data, triplets.row, triplets.col, obj.shape, **options)


def _from_dense(obj: Any, by_columns: bool, **options: Any) -> SparseArray | SparseVector:
    dense = checks.as_array(obj)
    check_ndim(dense)
    (dense,) = _gather(dense, **options)
    from_dense = backend(device_of(dense)).from_dense
    if dense.ndim == 1:
        return SparseVector(SparseArray(from_dense(dense[None])))
    return SparseArray(from_dense(dense.T if by_columns else dense), by_columns)
