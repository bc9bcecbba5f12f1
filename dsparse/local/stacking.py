"""`vstack` and `hstack`, for eager and lazy matrices alike."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed
from dsparse.local.base import Matrix
from dsparse.local.elementwise import check_partner


def _side_by_side(*pieces: Compressed) -> Compressed:
    return structure.stack_columns(pieces)


def stack(
    blocks: Iterable[Any], axis: int, convert: Callable[..., Any], format: str | None, dtype: Any
) -> Any:
    """`convert` is an `asarray`, for those that are not yet of its kind."""
    if isinstance(blocks, Matrix) or not (given := list(blocks)):
        raise ValueError("stacking needs a sequence of at least one matrix")
    device = next((item.device for item in given if isinstance(item, Matrix)), None)
    matrices = [
        item if isinstance(item, Matrix) else convert(item, device=device) for item in given
    ]
    first = convert(matrices[0])
    for matrix in matrices:
        if matrix.ndim != 2 or matrix.shape[1 - axis] != first.shape[1 - axis]:
            shapes = [matrix.shape for matrix in matrices]
            raise ValueError(
                f"the shapes must be 2-D and agree on axis {1 - axis}, but are {shapes}"
            )
        check_partner(first, matrix)
    dtype = np.result_type(*(matrix.dtype for matrix in matrices)) if dtype is None else dtype
    return _stack([matrix.astype(dtype) for matrix in matrices], axis).asformat(format)


def _stack(matrices: list[Any], axis: int) -> Any:
    if all(matrix.is_transposed for matrix in matrices):
        return _stack([matrix.T for matrix in matrices], 1 - axis).T
    blocksize = matrices[0].blocksize
    fit = all(matrix.blocksize == blocksize for matrix in matrices) and not any(
        matrix.shape[axis] % blocksize[axis] for matrix in matrices[:-1]
    )
    first, *others = (matrix.tobsr(blocksize if fit else 1) for matrix in matrices)
    if axis == 0:
        return first.above(others)
    columns = sum(matrix.shape[1] for matrix in matrices)
    return first.map_storage(_side_by_side, *others, columns=columns)
