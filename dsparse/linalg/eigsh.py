"""A few eigenvalues of a Hermitian matrix."""

import functools
from typing import Any

import numpy as np

from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.linalg.calling import (
    AnyMatrix,
    call,
    check_matrix,
    own_range,
    prepared,
    split_vector,
    working_dtype,
)
from dsparse.linalg.lanczos import Lanczos, Settings, multiply, scale_of
from dsparse.linalg.solution import ConvergenceError
from dsparse.linalg.space import Space
from dsparse.resident.communicator import Communicator
from dsparse.resident.transport import Transport


def eigsh(
    A: AnyMatrix,
    k: int = 6,
    *,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    rng: Any = None,
    transport: Transport = "auto",
) -> Any:
    """``w, V``: k eigenvalues in ascending order, in NumPy, and their vectors as columns.

    `which` is "LM", "SM", "LA" or "SA": the largest or smallest, in magnitude or algebraically. A
    repeated eigenvalue comes as often as it is repeated. `ncv` vectors are kept, `maxiter` counts
    restarts, and ``tol=0`` means to rounding. Waits for the answer.

    >>> w, V = ds.linalg.eigsh(ds.gallery.poisson((5, 5)), 3, which="SA")
    >>> w.round(4), V.shape
    (array([0.5359, 1.2679, 1.2679]), (25, 3))
    """
    check_matrix(A, "eigsh", square=True)
    settings = Settings.checked(A.shape[0], k, which, ncv, maxiter, tol, rng)
    v0 = split_vector(v0, "v0", A, 1)
    arguments = v0, settings, working_dtype(A, v0)
    values, vectors, failure = call("eigsh", _job, prepared(A), *arguments, transport=transport)
    result = (values, vectors) if return_eigenvectors else values
    if failure:
        raise ConvergenceError(f"eigsh stopped when {failure}", result)
    return result


def _job(comm: Communicator, A: Any, v0: Array, settings: Settings, dtype: DType) -> Any:
    space, length = Space(comm, dtype), len(own_range(A, 0))
    scale = scale_of(space, A)
    operator = functools.partial(multiply, A, scale)
    values, vectors, failure = Lanczos(space, operator, length, settings).solve(v0)
    return (values * scale).astype(np.finfo(dtype).dtype), comm.distributed(vectors.T), failure
