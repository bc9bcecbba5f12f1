"""Norms of a sparse matrix, or of its rows or columns."""

from typing import Any

import numpy as np

from dsparse.kernels.dtypes import product_dtype
from dsparse.linalg.calling import AnyMatrix, check_matrix
from dsparse.linalg.svds import svds
from dsparse.local import reductions
from dsparse.local.checks import check_axis, check_choice


def norm(A: AnyMatrix, ord: Any = None, axis: int | None = None) -> Any:
    """As SciPy's. Lazy, but for the matrix's 2-norm, which `svds` finds at once.

    >>> float(ds.linalg.norm(ds.local.asarray([[3, 0], [0, -4]])))
    5.0
    """
    check_matrix(A, "norm", square=False)
    axis = check_axis(axis)
    if axis is None:
        check_choice(ord, "ord", (None, "fro", 1, -1, 2, np.inf, -np.inf))
    elif isinstance(ord, str) or (ord is not None and -np.inf < ord < 0):
        raise ValueError(f"ord along an axis must be None, -inf or a number from 0 up, not {ord!r}")
    if ord in (None, "fro") or (ord == 2 and axis is not None):
        return reductions.euclidean_norm(A, axis)
    if ord == 0:
        return A.count_nonzero(axis)
    if ord == 2:
        return svds(A, 1, return_singular_vectors=False)[0]
    sizes = abs(A.astype(product_dtype((A.dtype,), "f", None)))
    if axis is None:
        sums = sizes.sum(0 if abs(ord) == 1 else 1)
        return sums.max() if ord > 0 else sums.min()
    if abs(ord) == np.inf:
        return sizes.max(axis) if ord > 0 else sizes.min(axis)
    return sizes.sum(axis) if ord == 1 else (sizes**ord).sum(axis) ** (1 / ord)
