"""A few singular values, from the eigenvectors of the smaller of ``A.H @ A`` and ``A @ A.H``."""

import functools
from typing import Any

import numpy as np

from dsparse.kernels.devices import Array, move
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
from dsparse.linalg.lanczos import Basis, Lanczos, Settings, multiply, scale_of
from dsparse.linalg.solution import ConvergenceError
from dsparse.linalg.space import Space
from dsparse.local.checks import check_choice, check_tol
from dsparse.resident.communicator import Communicator
from dsparse.resident.transport import Transport


def svds(
    A: AnyMatrix,
    k: int = 6,
    *,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    rng: Any = None,
    transport: Transport = "auto",
) -> Any:
    """``U, s, Vt`` for the k largest ("LM") or smallest ("SM") singular values, ascending.

    s is in NumPy, and v0 has ``min(A.shape)`` entries. The rest is as `eigsh`.
    """
    check_matrix(A, "svds", square=False)
    wanted = check_choice(
        return_singular_vectors, "return_singular_vectors", (True, False, "u", "vh")
    )
    end = {"LM": "LA", "SM": "SA"}[check_choice(which, "which", ("LM", "SM"))]
    settings = Settings.checked(min(A.shape), k, end, ncv, maxiter, check_tol(tol) ** 2, rng)
    v0 = split_vector(v0, "v0", A, int(A.shape[0] >= A.shape[1]))
    arguments = v0, settings, working_dtype(A, v0)
    U, s, conj_V, failure = call("svds", _job, prepared(A), *arguments, transport=transport)
    result = (
        (None if wanted == "vh" else U, s, None if wanted == "u" else conj_V.T) if wanted else s
    )
    if failure:
        raise ConvergenceError(f"svds stopped when {failure}", result)
    return result


def _job(comm: Communicator, A: Any, v0: Array, settings: Settings, dtype: DType) -> Any:
    space, is_tall = Space(comm, dtype), A.shape[0] >= A.shape[1]
    tall, wide = (A, A.conj().T)[:: 1 if is_tall else -1]
    long_side, short_side = (len(own_range(tall, axis)) for axis in (0, 1))
    scale = scale_of(space, A)
    forwards, backwards = (functools.partial(multiply, matrix, scale) for matrix in (tall, wide))
    lanczos = Lanczos(space, lambda v: backwards(forwards(v)), short_side, settings)
    _, short, failure = lanczos.solve(v0)
    del lanczos

    # The SVD of tall @ short.T. Dividing by the singular values would fail where one is zero.
    long = Basis(space, settings.k, long_side, settings.seed)
    triangle = space.zeros(*[settings.k] * 2)
    short = short[::-1].copy()
    for row, vector in enumerate(short):
        long.put(row, image := forwards(vector))
        triangle[: row + 1, row] = (long.rows[: row + 1] @ image.conj()).conj()
    left, s, right = map(comm.agree, np.linalg.svd(move(comm.allreduce(triangle), "cpu")))
    vectors = long.mix(left[:, ::-1]), space.mix(right[::-1].conj(), short)
    U, V = vectors[:: 1 if is_tall else -1]
    return comm.distributed(U.T), s[::-1] * scale, comm.distributed(V.conj().T), failure
