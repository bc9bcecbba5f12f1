"""Conjugate gradients."""

from typing import Any

from dsparse.linalg.calling import AnyMatrix
from dsparse.linalg.solution import Solution
from dsparse.linalg.system import Cycle, System, solve_system
from dsparse.resident.transport import Transport


def cg(
    A: AnyMatrix,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0,
    maxiter: int | None = None,
    M: Any = None,
    check: bool = True,
    transport: Transport = "auto",
) -> Solution:
    """Solve ``A @ x = b`` for a Hermitian, definite A. Waits for the answer.

    It has converged once ``norm(b - A @ x) <= max(rtol * norm(b), atol)``. If it does not, within
    `maxiter` iterations (10 for each row), it raises `ConvergenceError` unless `check` is False.
    M is "jacobi", "block_jacobi", or a sparse matrix near the inverse of A.

    >>> s = ds.linalg.cg(ds.gallery.poisson((3,)), [2.0, 0.0, 2.0])
    >>> s.converged, s.x.compute()
    (True, array([2., 2., 2.]))
    """
    return solve_system("cg", method, A, b, x0, rtol, atol, maxiter, M, check, transport)


def method(system: System) -> Cycle:
    """A step reads or writes 10 or 12 vectors, and reduces twice."""
    space, A, M, x, r = system.space, system.A, system.M, system.x, system.r
    p, (square, rho, curvature) = space.zeros(len(x)), space.scalars(3)
    old_square, old_rho, _ = space.scalars(3)
    rho, old_rho = (square, old_square) if M is None else (rho, old_rho)
    alpha, beta, stop = old_rho / curvature, rho / old_rho, system.stop(old_square)
    signs: dict[str, bool] = {}

    def precondition() -> Any:
        z = M @ r
        space.measure(r, square, rho, against=z)
        return z

    def step() -> None:
        q = space.multiply(A, p, dot=curvature)
        space.assign(r, r - alpha * q, square=square if M is None else None, stop=stop)
        z = r if M is None else precondition()
        space.assign(x, x + alpha * p, p, z + beta * p, stop=stop)

    def inspect(rho: complex, curvature: complex) -> str | None:
        forms = {"A": curvature.real} if M is None else {"A": curvature.real, "M": rho.real}
        for name, value in forms.items():
            if value == 0 or signs.setdefault(name, value > 0) != (value > 0):
                return f"{name} is singular, indefinite or not Hermitian; try gmres or lsqr"
        return None

    def cycle() -> str | None:
        space.measure(r, square)
        p[...] = r if M is None else precondition()
        old_square.table[...] = square.table
        return repeat()

    repeat = system.repeater(step, square, inspect, old_square.table)
    return cycle
