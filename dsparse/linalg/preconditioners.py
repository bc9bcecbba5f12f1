"""Jacobi, block Jacobi, or a sparse matrix that stands for the inverse."""

from dataclasses import dataclass
from typing import Any

from dsparse import local
from dsparse.collection.matrix import SparseArray
from dsparse.collection.parts import Parts
from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.devices import Array
from dsparse.linalg.calling import AnyMatrix, own_range
from dsparse.linalg.space import Space
from dsparse.local.checks import check_choice
from dsparse.partition import bounds as boundaries
from dsparse.resident.spmd import SplitArray


def _rows_of_diagonal_blocks(part: local.SparseArray, first_row: int) -> Array:
    """Each stored row's values in its block on the diagonal."""
    storage, side = part.storage, part.blocksize[0]
    block_rows = structure.block_rows(storage)
    found = storage.xp.flatnonzero(storage.indices - first_row // side == block_rows)
    blocks = storage.xp.zeros((storage.grid[0], side, side), storage.dtype)
    blocks[block_rows[found]] = storage.data[found]
    return blocks.reshape(-1, side)[: storage.shape[0]]


def _diagonal_blocks(A: AnyMatrix) -> Any:
    height, width = A.blocksize
    if height != width or height == 1:
        raise ValueError(
            f'M="block_jacobi" inverts the blocks of a BSR matrix, which must be square and larger '
            f"than (1, 1), not {A.blocksize}; use A.tobsr(side)"
        )
    if isinstance(A, local.SparseArray):
        return _rows_of_diagonal_blocks(A, 0)
    parts = Parts.run(_rows_of_diagonal_blocks, list(zip(A.parts.refs(), A.bounds, strict=False)))
    return parts.to_dense(boundaries.lengths(A.bounds), A.dtype, A.device, (width,))


def arguments(M: Any, A: AnyMatrix) -> tuple[Any, ...]:
    """What `on_rank` needs, as arguments of `spmd`. A is prepared."""
    if M is None:
        return ()
    if isinstance(M, str):
        is_scalar = check_choice(M, "M", ("jacobi", "block_jacobi")) == "jacobi"
        return SplitArray(A.diagonal() if is_scalar else _diagonal_blocks(A), 0), A.is_transposed
    if type(M) is not type(A):
        raise TypeError(f'M must be "jacobi", "block_jacobi" or a matrix like A, not {type(M)}')
    if (M.shape, M.device) != (A.shape, A.device):
        raise ValueError(f"M must have the shape and the device of A, {A}, but is {M}")
    if isinstance(A, SparseArray) and isinstance(M, SparseArray):
        rows, _ = A.operand_bounds()
        if M.is_transposed or M.bounds != rows:
            M = M.tocsr().with_bounds(rows)
    return (M.prepare(),)


@dataclass
class _Scaling:
    factors: Array

    def __matmul__(self, vector: Array) -> Array:
        return self.factors * vector


def _refuse(is_singular: Array, first_row: int, side: int) -> None:
    if is_singular.any():
        row = first_row + side * int(is_singular.argmax())
        what = "zero" if side == 1 else "a singular block"
        raise ValueError(f"the diagonal of A has {what} at row {row}, which M cannot invert")


def on_rank(space: Space, A: Any, given: Any = None, is_transposed: bool | None = None) -> Any:
    """What multiplies a rank's vector by the preconditioner, or None."""
    if is_transposed is None:
        return given
    xp, size, first_row = space.xp, len(given), own_range(A, 0).start
    given = structure.cast(given, space.dtype)
    if given.ndim == 1 or not size:
        _refuse(given == 0, first_row, 1)
        return _Scaling(1 / given.reshape(-1))
    side, count = given.shape[1], ceil_div(size, given.shape[1])
    # Past the shape's edge, the last block is the identity.
    blocks = xp.tile(xp.eye(side, dtype=space.dtype), (count, 1))
    blocks[:size] = given
    blocks = blocks.reshape(count, side, side)
    _refuse(xp.linalg.slogdet(blocks)[0] == 0, first_row, side)
    inverses = xp.linalg.inv(blocks.transpose(0, 2, 1) if is_transposed else blocks)
    inverses[-1, (size - 1) % side + 1 :] = 0
    places = xp.arange(count + 1)
    return local.SparseArray(Compressed(inverses, places[:-1], places, (size, size))).prepare()
