"""Constructors of the lazy collections.

Each takes `dtype=`, `device=`, and `npartitions=` or `chunks=` (rows per partition). By default
there is a partition for each worker, on CUDA if the workers have it. Input that is in this
process is checked at once, and if it is large it is sent to the workers at once.
"""

from collections.abc import Callable, Iterable
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from dsparse import local
from dsparse.collection import exchange
from dsparse.collection.cluster import current_client, default_npartitions, resolve_device
from dsparse.collection.dense import as_dense, chunk_bounds, cut_at
from dsparse.collection.matrix import SparseArray
from dsparse.collection.partitioned import Partitioned, requested_partitions
from dsparse.collection.parts import Parts
from dsparse.collection.vector import SparseVector
from dsparse.kernels.compressed import Shape, ceil_div, diagonal_size
from dsparse.kernels.devices import Device, synchronize
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local import bands, checks
from dsparse.local.build import build_rows, check_ndim, check_triplets, check_vector_options
from dsparse.local.signatures import extends
from dsparse.local.stacking import stack
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces
from dsparse.partition.bounds import Bounds


def wanted_partitions(
    npartitions: Any, chunks: Any, size: int, block: int, axis: int = 0, nbytes: int = 0
) -> Bounds | int:
    requested = requested_partitions(npartitions, chunks, size, block, axis)
    return requested or default_npartitions(ceil_div(size, block), nbytes)


def even_bounds(npartitions: Any, chunks: Any, size: int, block: int) -> Bounds:
    target = wanted_partitions(npartitions, chunks, size, block)
    return boundaries.even(size, target, block) if isinstance(target, int) else target


def _distribute(whole: Any, npartitions: Any, chunks: Any, device: Device, axis: int = 0) -> Any:
    """Cut a `ds.local` array into partitions that are balanced by entries."""
    # The scheduler may have no GPU, and Dask sends buffers through the host in any case.
    whole = whole.to_device("cpu") if current_client() or device == "cpu" else whole
    result: Partitioned
    if isinstance(whole, local.SparseVector):
        target = wanted_partitions(npartitions, chunks, whole.shape[0], 1)
        if isinstance(target, int):
            sample = pieces.sample_vector(whole, 0, boundaries.sample_size(1, target))
            target = boundaries.balanced_by_samples([sample], whole.shape[0], target, 1)
        parts = _hold(whole, target, pieces.cut_vector)
        result = SparseVector(parts, target, whole.dtype, whole.device)
    elif whole.is_transposed:
        return _distribute(whole.T, npartitions, chunks, device, axis=1).T
    else:
        (rows, columns), height = whole.shape, whole.blocksize[0]
        target = wanted_partitions(npartitions, chunks, rows, height, axis)
        if isinstance(target, int):
            target = boundaries.balanced(whole.storage.indptr, rows, target, height)
        parts = _hold(whole, target, pieces.view_rows)
        result = SparseArray(parts, target, columns, whole.blocksize, whole.dtype, whole.device)
    result.known_nnz = whole.nnz
    return result.to_device(device)


def _hold(whole: Any, bounds: Bounds, cut: Callable[..., Any]) -> Parts:
    partitions = [cut(whole, start, stop) for start, stop in boundaries.ranges(bounds)]
    synchronize(whole.device)  # tasks run in other threads, on other streams
    return Parts.hold(partitions, tokenize(whole, bounds))


def distributed(constructor: Callable[..., Any]) -> Callable[..., Any]:
    """A constructor of `ds.local`, with the distribution keywords."""

    @extends(constructor)
    def build(
        *args: Any, npartitions: Any = None, chunks: Any = None, device: Any = None, **kwargs: Any
    ) -> Any:
        device = resolve_device(device)
        return _distribute(constructor(*args, **kwargs), npartitions, chunks, device)

    build.__doc__ = (
        f"As `ds.local.{constructor.__name__}`, but lazy, and with `npartitions=` or `chunks=`."
    )
    return build


from_csr = distributed(local.from_csr)
from_csc = distributed(local.from_csc)
from_bsr = distributed(local.from_bsr)
sparse_vector = distributed(local.sparse_vector)


def asarray(
    obj: Any,
    *,
    format: str | None = None,
    blocksize: int | Shape | None = None,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
    copy: bool = True,
) -> Any:
    """A `SparseArray` from a SciPy, CuPy, NumPy or Dask array; from a 1-D one, a `SparseVector`.

    A Dask array, of dense or sparse chunks, is converted lazily and keeps its row chunks.

    >>> ds.asarray(np.eye(4), blocksize=2, npartitions=2).chunks
    ((2, 2), (4,))
    """
    if isinstance(obj, da.Array):
        obj = _from_dask(obj, format == "csc", dtype, resolve_device(device))
    if not isinstance(obj, Partitioned):
        device = resolve_device(device)
        whole = local.asarray(obj, format=format, blocksize=blocksize, dtype=dtype, copy=copy)
        return _distribute(whole, npartitions, chunks, device)
    result: Any = obj.astype(obj.dtype if dtype is None else dtype).to_device(device or obj.device)
    if isinstance(result, SparseArray):
        result = result.asformat(format, blocksize)
    else:
        check_vector_options(format, blocksize)
    keeps_partitions = npartitions is None and chunks is None
    return result if keeps_partitions else result.repartition(npartitions, chunks=chunks)


def _from_dask(array: da.Array, by_columns: bool, dtype: Any, device: Device) -> Partitioned:
    check_ndim(array)
    dtype = value_dtype(array.dtype if dtype is None else dtype)
    if by_columns and array.ndim == 2:
        return _from_dask(array.T, False, dtype, device).T  # type: ignore[attr-defined]
    bounds = chunk_bounds(array, "obj")
    if array.ndim == 1:
        parts = Parts.of(array).map(local.asarray, dtype=dtype, device=device)
        return SparseVector(parts, bounds, dtype, device)
    columns, across = chunk_bounds(array, "obj", 1)[-1], array.numblocks[1]
    tiles = (
        Parts.of(array)
        .map(local.asarray, format="csr", dtype=dtype, device=device, copy=False)
        .refs()
    )
    rows = [(tiles[first : first + across],) for first in range(0, len(tiles), across)]
    parts = Parts.run(pieces.join_columns, rows)
    return SparseArray(parts, bounds, columns, (1, 1), dtype, device)


def from_coo(
    data: Any,
    row: Any,
    col: Any,
    shape: Shape,
    *,
    base: int = 0,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
    copy: bool = True,
) -> SparseArray:
    """A CSR matrix from triplets in any order. Duplicates are summed, across chunks too.

    Triplets in Dask arrays are shuffled between the workers. They are computed once now, to check
    them and to balance the partitions, so persist those that are costly.
    """
    shape, base, device = checks.check_shape(shape), checks.check_base(base), resolve_device(device)
    given = {"data": data, "row": row, "col": col}
    lazy = [
        chunk_bounds(array, name) for name, array in given.items() if isinstance(array, da.Array)
    ]
    if not lazy:
        whole = local.from_coo(data, row, col, shape, base=base, dtype=dtype)
        return _distribute(whole, npartitions, chunks, device)

    data, row, col = (a if isinstance(a, da.Array) else checks.as_array(a) for a in given.values())
    for name, places in (("row", row), ("col", col)):
        checks.check_integers(places, name, len(checks.check_flat(data)), "as long as data")
    dtype = value_dtype(data.dtype if dtype is None else dtype)
    target = wanted_partitions(npartitions, chunks, shape[0], 1)
    columns = (cut_at(array, lazy[0], device).refs() for array in (data, row, col))
    calls = [(*chunk, shape, base, first) for *chunk, first in zip(*columns, lazy[0], strict=False)]
    triplets = Parts.run(check_triplets, calls, dtype=dtype, device=device)
    parts, bounds = exchange.shuffle_triplets(triplets, shape, target, (1, 1), dtype, device)
    return SparseArray(parts, bounds, shape[1], (1, 1), dtype, device)


def from_map(
    fn: Callable[[int, int], Any],
    shape: Shape,
    *,
    blocksize: int | Shape = 1,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
) -> SparseArray:
    """A matrix whose rows from `start` to `stop` are ``fn(start, stop)``, called on the workers.

    `fn` returns anything that `asarray` takes, and the same each time. The partitions have even
    numbers of rows. Without `dtype`, the first is built now, to learn the type.

    >>> ds.from_map(lambda start, stop: np.eye(4)[start:stop], (4, 4), npartitions=2).nnz
    4
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function of (start, stop), not {fn!r}")
    (rows, columns), blocksize = checks.check_shape(shape), checks.check_blocksize(blocksize)
    device, bounds = resolve_device(device), even_bounds(npartitions, chunks, rows, blocksize[0])
    options = {"fn": fn, "columns": columns, "blocksize": blocksize, "device": device}
    ranges = boundaries.ranges(bounds)
    if dtype is None:
        first = Parts.run(build_rows, ranges[:1], **options).spread()
        (dtype,) = first.map(getattr, "dtype").gather()
        calls = [(*ranges[0], first.refs()[0]), *ranges[1:]]
        parts = Parts.run(_build_rows_as_first, calls, first_dtype=dtype, **options)
    else:
        dtype = value_dtype(dtype)
        parts = Parts.run(build_rows, ranges, dtype=dtype, **options)
    return SparseArray(parts, bounds, columns, blocksize, dtype, device)


def _build_rows_as_first(
    start: int, stop: int, built: Any = None, *, first_dtype: DType, **options: Any
) -> local.SparseArray:
    rows = build_rows(start, stop, **options) if built is None else built
    if rows.nnz and not np.can_cast(rows.dtype, first_dtype):
        raise TypeError(
            f"fn({start}, {stop}) returned {rows.dtype}, but the first partition is {first_dtype}; "
            "pass dtype="
        )
    return rows.astype(first_dtype)


def vstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> SparseArray:
    """Matrices one below the other, with their partitions. BSR stays BSR if the blocks line up."""
    return stack(blocks, 0, asarray, format, dtype)


def hstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> SparseArray:
    """Matrices side by side, in the partitions of the first."""
    return stack(blocks, 1, asarray, format, dtype)


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: Shape | None = None,
    *,
    dtype: Any = None,
    device: Device | None = None,
    npartitions: int | None = None,
    chunks: Any = None,
) -> SparseArray:
    """A CSR matrix with these diagonals: numbers, or NumPy, CuPy or Dask arrays. Lazy."""
    values, offsets, (rows, columns), dtype = bands.Bands.checked(diagonals, offsets, shape, dtype)
    device, bounds = resolve_device(device), even_bounds(npartitions, chunks, rows, 1)

    def shares(diagonal: Any, offset: int) -> list[Any]:
        diagonal = as_dense(diagonal.reshape(-1), "a diagonal", device)
        if len(diagonal) == 1:
            return cut_at(diagonal, (0, 1), device).refs() * (len(bounds) - 1)
        cuts = tuple(diagonal_size((edge, columns), offset) for edge in bounds)
        return cut_at(diagonal, cuts, device).refs()

    own = zip(*map(shares, values, offsets, strict=True), strict=True)
    calls = [
        (list(refs), tuple(offset + start for offset in offsets), (stop - start, columns))
        for refs, (start, stop) in zip(own, boundaries.ranges(bounds), strict=True)
    ]
    parts = Parts.run(bands.build_rows, calls, dtype=dtype, device=device)
    return SparseArray(parts, bounds, columns, (1, 1), dtype, device)


def eye(
    m: int, n: int | None = None, k: int = 0, *, dtype: Any = float, **options: Any
) -> SparseArray:
    """Ones on diagonal k, with the options of `diags`."""
    return diags(1, k, (m, m if n is None else n), dtype=dtype, **options)
