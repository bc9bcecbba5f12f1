"""A matrix as an operator for SciPy's and CuPy's own solvers."""

import importlib
from typing import Any

import dask.array as da

from dsparse import local
from dsparse.collection.dense import to_host
from dsparse.kernels.devices import Array, Device, move
from dsparse.linalg.calling import AnyMatrix, check_matrix, working_dtype
from dsparse.local.checks import check_device


def aslinearoperator(A: AnyMatrix, device: Device | None = None) -> Any:
    """SciPy's `LinearOperator` for ``device="cpu"``, and CuPy's for "cuda". It prepares A.

    The default is the device of a `ds.local` matrix, and otherwise the CPU. On a cluster each
    product takes a round trip through the scheduler, so `ds.linalg`'s solvers are far faster.
    """
    check_matrix(A, "aslinearoperator", square=False)
    where = check_device(device or (A.device if isinstance(A, local.SparseArray) else "cpu"))
    prepared = A.prepare()

    def multiply(matrix: AnyMatrix, x: Array) -> Array:
        y = matrix @ move(x, "cpu" if matrix.device == "cpu" else where)
        return move(to_host(y).compute() if isinstance(y, da.Array) else y, where)

    def forwards(x: Array) -> Array:
        return multiply(prepared, x)

    def backwards(x: Array) -> Array:
        return multiply(prepared.T, x.conj()).conj()

    library = importlib.import_module(("cupyx." if where == "cuda" else "") + "scipy.sparse.linalg")
    return library.LinearOperator(
        A.shape, forwards, backwards, matmat=forwards, rmatmat=backwards, dtype=working_dtype(A)
    )
