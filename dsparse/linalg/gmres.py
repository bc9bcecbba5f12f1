"""Restarted GMRES, preconditioned on the right, so that it minimises the true residual."""

import functools
import math
from typing import Any

import numpy as np
import scipy.linalg

from dsparse.kernels.devices import Array, move
from dsparse.kernels.vectors import Step
from dsparse.linalg.calling import AnyMatrix, check_matrix
from dsparse.linalg.solution import Solution
from dsparse.linalg.space import Scalar
from dsparse.linalg.system import MOST_UNTESTED, Cycle, System, solve_system
from dsparse.local.checks import check_count
from dsparse.resident.transport import Transport

_MOST_A_BATCH = 10


def gmres(
    A: AnyMatrix,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    check: bool = True,
    transport: Transport = "auto",
) -> Solution:
    """Solve ``A @ x = b`` for any square A, keeping `restart` vectors (20). The rest is as `cg`.

    As in SciPy, `maxiter` counts cycles of `restart` steps. The result counts steps.
    """
    check_matrix(A, "gmres", square=True)
    steps = max(1, min(A.shape[0], 20 if restart is None else check_count(restart, "restart", 1)))
    method = functools.partial(_method, steps)
    return solve_system("gmres", method, A, b, x0, rtol, atol, maxiter, M, check, transport, steps)


class _LeastSquares:
    """The small problem ``min |norm * e1 - H @ y|``, made triangular as H gains columns."""

    def __init__(self, steps: int, norm: float, dtype: Any, eps: float) -> None:
        self._triangle, self._rotations = np.zeros((steps, steps), dtype), list[Any]()
        self._right, self._eps = [complex(norm) if np.dtype(dtype).kind == "c" else norm], eps

    @property
    def residual(self) -> float:
        return abs(self._right[-1])

    def add(self, column: list[Any]) -> bool:
        """False if the column depends on the others."""
        for k, (cosine, sine) in enumerate(self._rotations):
            upper, lower = column[k : k + 2]
            column[k : k + 2] = (
                cosine.conjugate() * upper + sine * lower,
                cosine * lower - sine * upper,
            )
        *above, upper, lower = column
        length = math.hypot(abs(upper), lower.real)
        if length <= self._eps * max(map(abs, column)):
            return False
        cosine, sine = upper / length, lower.real / length
        self._rotations.append((cosine, sine))
        self._triangle[: len(above) + 1, len(above)] = *above, length
        self._right[-1:] = cosine.conjugate() * self._right[-1], -sine * self._right[-1]
        return True

    def solve(self) -> Array:
        count = len(self._rotations)
        triangle, right = self._triangle[:count, :count], self._right[:count]
        return scipy.linalg.solve_triangular(triangle, right, check_finite=False)


def _method(steps: int, system: System) -> Cycle:
    space, A, run = system.space, system.A, system.run
    basis, columns = space.zeros(steps + 1, len(system.x)), space.table(steps, steps + 1)

    def extend(batch: range) -> None:
        for j in batch:
            w, square = A @ system.precondition(basis[j]), Scalar(columns[j], j + 1)
            space.orthogonalize(w, basis[: j + 1], columns[j, : j + 1], square)
            space.normalize(basis[j + 1], w, square)

    size = min(_MOST_A_BATCH, MOST_UNTESTED[space.comm.device])
    batches = [range(steps)[first : first + size] for first in range(0, steps, size)]
    extenders: list[Step] = [functools.partial(extend, batch) for batch in batches]
    if system.iterations_left > steps:  # a single cycle would replay nothing
        extenders = list(map(space.comm.recorded, extenders))

    def minimize(small: _LeastSquares) -> str | None:
        for batch, extend_batch in zip(batches, extenders, strict=True):
            extend_batch()
            found = move(columns[batch.start : batch.stop], "cpu").tolist()
            for j, column in zip(batch, found, strict=True):
                column[j + 1] = math.sqrt(column[j + 1].real)
                if not small.add(column[: j + 2]):
                    return None if j else "A or M is singular; try lsqr"
                run.residuals.append(small.residual)
                # With no new direction left, the answer is exact but for rounding.
                is_exact = column[j + 1].real <= space.eps * max(map(abs, column[: j + 2]))
                if is_exact or not small.residual > system.target or not system.iterations_left:
                    return None
        return None

    def cycle() -> str | None:
        small = _LeastSquares(steps, run.residuals[-1], space.wide, space.eps)
        space.xp.divide(system.r, run.residuals[-1], out=basis[0])
        cause, factors = minimize(small), space.comm.agree(small.solve())
        system.r[...] = 0
        space.add_rows(system.r, factors, basis[: len(factors)])
        system.x += system.precondition(system.r)
        return cause

    return cycle
