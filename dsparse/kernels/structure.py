"""Changes of structure, for any block size, written once on top of the backends."""

from collections.abc import Callable, Sequence

import numpy as np

from dsparse.kernels import cpu
from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Compressed, Shape, block_grid, ceil_div, empty
from dsparse.kernels.devices import Array, device_of, namespace, namespace_of
from dsparse.kernels.dtypes import DType, index_dtype, without_halves
from dsparse.kernels.triplets import Triplets

_COLUMNS_A_BLOCK = 8


def cast(values: Array, dtype: DType) -> Array:
    return values if values.dtype == dtype else backend(device_of(values)).cast(values, dtype)


def block_rows(matrix: Compressed) -> Array:
    """The block row of each block."""
    return backend(matrix.device).block_rows(matrix)


def picks(entries: int, size: int, salt: int) -> Array:
    """One entry from each of `size` equal stretches, so that no period of the data shows."""
    size = min(size, entries)
    jitter = np.random.default_rng(salt).random(size) if size < entries else 0.5
    places = (np.arange(size) + jitter) * (entries / max(1, size))
    return np.minimum(places, entries - 1).astype("i8")


def count_stored(matrix: Compressed) -> int:
    """The stored values that lie inside the shape. Synchronises if blocks overhang it."""
    height, width = matrix.blocksize
    extra_rows, extra_columns = matrix.overhang

    def stored_columns(indices: Array) -> int:
        at_edge = int((indices == matrix.grid[1] - 1).sum()) if extra_columns else 0
        return len(indices) * width - at_edge * extra_columns

    stored = height * stored_columns(matrix.indices)
    if extra_rows:
        stored -= extra_rows * stored_columns(matrix.indices[int(matrix.indptr[-2]) :])
    return stored


def reblock(matrix: Compressed, blocksize: Shape) -> Compressed:
    if matrix.blocksize == blocksize:
        return matrix
    kernels = backend(matrix.device)
    scalars = matrix if matrix.is_scalar else kernels.to_scalars(matrix)
    return scalars if blocksize == (1, 1) else kernels.to_blocks(scalars, blocksize)


def _move_blocks(
    matrix: Compressed,
    move: Callable[[Compressed], Compressed],
    shape: Shape,
    transposed: bool = False,
) -> Compressed:
    """Apply a CSR operation to whole blocks, by running it on their numbers."""
    if matrix.is_scalar:
        return move(matrix)
    numbers = matrix.xp.arange(matrix.nblocks, dtype=matrix.indptr.dtype).reshape(-1, 1, 1)
    moved = move(scalars := Compressed(numbers, matrix.indices, matrix.indptr, matrix.grid))
    if moved is scalars:
        return matrix
    blocks = backend(matrix.device).take_blocks(matrix.data, moved.data, transposed)
    return Compressed(blocks, moved.indices, moved.indptr, shape)


def transpose(matrix: Compressed) -> Compressed:
    return _move_blocks(matrix, backend(matrix.device).transpose, matrix.shape[::-1], True)


def select(matrix: Compressed, deciding: Array, tol: float = 0) -> Compressed:
    """The blocks, less those at which ``abs(deciding) <= tol``. Synchronises."""
    pick = backend(matrix.device).select
    return _move_blocks(matrix, lambda scalars: pick(scalars, deciding, tol), matrix.shape)


def take_rows(matrix: Compressed, places: Array, size: int, blocksize: Shape) -> Compressed:
    """`size` rows, in any order: the matrix's block rows or, for blocks of (1, 1), single ones."""
    pick, shape = backend(matrix.device).take_rows, (size, matrix.shape[1])
    if not (len(places) and matrix.nblocks):
        return empty(shape, blocksize, matrix.dtype, matrix.device)
    if blocksize == (1, 1):
        return pick(matrix, places)
    return _move_blocks(matrix, lambda scalars: pick(scalars, places), shape)


def take_columns(matrix: Compressed, places: Array, size: int) -> Compressed:
    """Block columns, in any order, which make `size` columns."""
    pick, shape = backend(matrix.device).take_columns, (matrix.shape[0], size)
    if not (len(places) and matrix.nblocks):
        return empty(shape, matrix.blocksize, matrix.dtype, matrix.device)
    return _move_blocks(matrix, lambda scalars: pick(scalars, places), shape)


def compress(matrix: Compressed, tol: float) -> Compressed:
    if matrix.is_scalar:
        return select(matrix, matrix.data.reshape(-1), tol)
    return select(matrix, backend(matrix.device).find_large_blocks(matrix, tol))


def slice_columns(matrix: Compressed, start: int, stop: int) -> Compressed:
    """Columns that begin and end at a block's edge or the shape's. Synchronises."""
    if (start, stop) == (0, matrix.shape[1]):
        return matrix
    if matrix.device == "cpu" and matrix.is_scalar:
        return cpu.take_columns(matrix, slice(start, stop))
    first, last = (ceil_div(edge, matrix.blocksize[1]) for edge in (start, stop))
    kept = select(matrix, (matrix.indices >= first) & (matrix.indices < last))
    return Compressed(kept.data, kept.indices - first, kept.indptr, (kept.shape[0], stop - start))


def _is_narrow(matrix: Compressed) -> bool:
    """Whether a table with a place for each block column costs less than a sort or a search."""
    return matrix.grid[1] <= _COLUMNS_A_BLOCK * matrix.nblocks


def columns_in_use(matrix: Compressed) -> Array:
    """The block columns that hold a block, ascending. NumPy's `unique` takes 20 times as long."""
    xp, indices = matrix.xp, matrix.indices
    if _is_narrow(matrix):
        is_used = xp.zeros(matrix.grid[1], bool)
        is_used[indices] = True
        return xp.flatnonzero(is_used).astype(indices.dtype)
    in_order = xp.sort(indices)
    return xp.concatenate([in_order[:1], in_order[1:][in_order[1:] != in_order[:-1]]])


def places_among(matrix: Compressed, columns: Array) -> Array:
    """Each block's place in `columns_in_use`."""
    xp = matrix.xp
    if not _is_narrow(matrix):
        return xp.searchsorted(columns, matrix.indices)
    places = xp.empty(matrix.grid[1], columns.dtype)
    places[columns] = xp.arange(len(columns), dtype=columns.dtype)
    return places.take(matrix.indices)


def stack_columns(pieces: Sequence[Compressed]) -> Compressed:
    """The pieces, left to right. Only the last may end inside a block."""
    if len(pieces) == 1:
        return pieces[0]
    if pieces[0].device == "cpu" and pieces[0].is_scalar:
        return cpu.stack_columns(pieces)
    xp = pieces[0].xp
    blocks = sum(piece.nblocks for piece in pieces)
    indptr = sum(piece.indptr.astype(np.int64) for piece in pieces)
    data = xp.empty((blocks, *pieces[0].blocksize), pieces[0].dtype)
    indices = xp.empty(blocks, index_dtype(sum(piece.grid[1] for piece in pieces)))
    next_free, columns_before = xp.array(indptr)[:-1], 0
    for piece in pieces:
        backend(piece.device).append_rows(piece, columns_before, next_free, data, indices)
        columns_before += piece.grid[1]
    shape = pieces[0].shape[0], sum(piece.shape[1] for piece in pieces)
    return Compressed(data, indices, indptr, shape)


def assemble(triplets: Triplets) -> Compressed:
    """The sum of triplets, in new buffers. Synchronises."""
    kernels, values = backend(triplets.device), triplets.values
    if values.ndim == 3:
        order = _sort_blocks(triplets)
        blocks = values[order.data.reshape(-1)]
        return Compressed(blocks, order.indices, order.indptr, triplets.shape)
    places = triplets.rows, triplets.columns, triplets.shape
    summed = kernels.assemble(cast(values, without_halves(values.dtype)), *places)
    if values.dtype.kind in "iu" and summed.nblocks < len(values):
        # A sum that wrapped round is off by 2**bits, far more than float64's rounding.
        wide = kernels.assemble(values.astype(np.float64), *places).data.reshape(-1)
        wrapped = abs(wide - summed.data.reshape(-1)) > 2.0 ** (8 * values.itemsize - 1)
        if wrapped.any():
            raise OverflowError(
                f"duplicate entries sum to {float(wide[wrapped][0]):.0f}, which {values.dtype} "
                "cannot hold; use a wider dtype"
            )
    return summed.with_data(cast(summed.data, values.dtype))


def _sort_blocks(blocks: Triplets) -> Compressed:
    """The blocks' numbers, as CSR. It has fewer entries than there are blocks if some repeat."""
    count, grid = len(blocks.values), block_grid(blocks.shape, blocks.values.shape[1:])
    numbers = namespace(blocks.device).arange(count, dtype=index_dtype(count))
    return backend(blocks.device).assemble(numbers, blocks.rows, blocks.columns, grid)


def to_triplets(matrix: Compressed) -> Triplets:
    values = matrix.data.reshape(-1) if matrix.is_scalar else matrix.data
    return Triplets(values, block_rows(matrix), matrix.indices, matrix.shape)


def canonicalize(matrix: Compressed) -> Compressed:
    """Sort the rows of buffers that may break `Compressed`'s rule, and sum their duplicates."""
    xp = matrix.xp
    if not matrix.nblocks:
        return matrix
    triplets = to_triplets(matrix)
    if matrix.is_scalar or _sort_blocks(triplets).nblocks == matrix.nblocks:
        return assemble(triplets)
    places = coordinates(triplets.rows, triplets.columns, *matrix.blocksize)
    rows, columns = xp.broadcast_arrays(*places)
    inside = (rows < matrix.shape[0]) & (columns < matrix.shape[1])
    scalars = Triplets(matrix.data, rows, columns, matrix.shape).take(inside)
    return reblock(assemble(scalars), matrix.blocksize)


def coordinates(
    rows_of_blocks: Array, block_columns: Array, height: int, width: int
) -> tuple[Array, Array]:
    """The row and the column of each value of some blocks; they broadcast to (blocks, r, c)."""
    xp = namespace_of(rows_of_blocks)
    rows = rows_of_blocks.astype(np.int64)[:, None, None] * height + xp.arange(height)[:, None]
    return rows, block_columns.astype(np.int64)[:, None, None] * width + xp.arange(width)


def triplets_to_dense(triplets: Triplets, order: Order, out: Array | None) -> Array:
    """The dense sum of triplets. `out` is untouched if a sum overflows."""
    kernels = backend(triplets.device)
    if _can_add_in_place(triplets.values):
        return kernels.triplets_to_dense(triplets, order, out)
    return kernels.to_dense(assemble(triplets), order, out)


def _can_add_in_place(values: Array) -> bool:
    """Whether adding one value at a time, in their own type, gives the right sums."""
    if values.itemsize < 4:
        return False
    if values.dtype.kind not in "iu":
        return True
    return abs(values.astype(np.float64)).sum() < np.iinfo(values.dtype).max / 2
