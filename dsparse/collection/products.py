"""Products of a lazy matrix and a dense operand."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import dask.array as da

from dsparse import local
from dsparse.collection import exchange
from dsparse.collection.dense import as_dense, cut_at, scalar_argument
from dsparse.collection.partitioned import Partitioned
from dsparse.collection.parts import Parts, Ref
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.local.operands import check_product
from dsparse.partition import bounds as boundaries

if TYPE_CHECKING:
    from dsparse.collection.matrix import SparseArray


def spmv(
    A: SparseArray, x: Any, y: Any = None, *, alpha: Any = 1, beta: Any = None, dtype: Any = None
) -> da.Array:
    """``alpha * A @ x + beta * y``, as a Dask array on A's device. Lazy; communicates.

    x and y are vectors or matrices of NumPy, CuPy or Dask, in any chunks. `alpha` and `beta` are
    numbers or 0-d arrays, and ``beta == 0`` never reads y. `dtype` sets the type of the sums and
    the result.
    """
    if not isinstance(A, Partitioned) or A.ndim != 2:
        raise TypeError(f"A must be a ds.SparseArray, not {type(A)}; use ds.asarray")
    x, y = as_dense(x, "x", A.device), None if y is None else as_dense(y, "y", A.device)
    dtype = check_product(A, x, y, alpha, beta, dtype)
    alpha = scalar_argument(alpha, "alpha", dtype, A.device)
    beta = None if y is None else scalar_argument(beta, "beta", dtype, A.device)
    if beta == 0:
        y = beta = None

    if not (isinstance(x, da.Array) and x.ndim == 2 and x.numblocks[1] > 1 and A.shape[0]):
        return _product(A, x, y, alpha, beta, dtype)
    # All the columns at once might not fit on a worker.
    panels = itertools.starmap(slice, boundaries.ranges(boundaries.from_lengths(x.chunks[1])))
    products = [
        _product(A, x[:, panel], None if y is None else y[:, panel], alpha, beta, dtype)
        for panel in panels
    ]
    return da.concatenate(products, axis=1)


def _product(A: SparseArray, x: Any, y: Any, alpha: Any, beta: Any, dtype: DType) -> da.Array:
    rows, columns = A.operand_bounds()
    xs = cut_at(x, columns, A.device).refs()
    ys: list[Ref | None] = [None] * (len(rows) - 1)
    if y is not None:
        ys = [*cut_at(y, rows, A.device).refs()]
    if A.plan:
        result = A.plan.multiply(xs, ys, alpha, beta, dtype)
    elif A.is_transposed and (backwards := A.T.plan):
        result = backwards.multiply_transposed(xs, ys, alpha, beta, dtype)
    elif A.is_transposed:
        # Each partition adds to the whole result, and the first brings beta * y.
        addends = [(ys[0], beta)] + [(None, None)] * (A.npartitions - 1)
        operands = zip(A.parts.refs(), xs, addends, strict=True)
        calls = [(part, own, addend, alpha, factor) for part, own, (addend, factor) in operands]
        result = exchange.add_up(Parts.run(_multiply, calls, dtype=dtype, transpose=True))
    else:
        calls = [(part, xs[0], ys[part.number], alpha, beta) for part in A.parts.refs()]
        result = Parts.run(_multiply, calls, dtype=dtype, transpose=False)
    return result.to_dense(boundaries.lengths(rows), dtype, A.device, x.shape[1:])


def _multiply(
    part: local.SparseArray,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    dtype: DType,
    transpose: bool,
) -> Array:
    return local.spmv(part.T if transpose else part, x, y, alpha=alpha, beta=beta, dtype=dtype)
