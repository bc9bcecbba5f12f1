"""Stabilised biconjugate gradients, preconditioned on the right."""

from typing import Any

from dsparse.linalg.calling import AnyMatrix
from dsparse.linalg.solution import Solution
from dsparse.linalg.space import Scalar
from dsparse.linalg.system import Cycle, System, solve_system
from dsparse.resident.transport import Transport


def bicgstab(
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
    """Solve ``A @ x = b`` for any square A, with two products an iteration. The rest is as `cg`."""
    return solve_system("bicgstab", _method, A, b, x0, rtol, atol, maxiter, M, check, transport)


def _method(system: System) -> Cycle:
    space, A, x, r = system.space, system.A, system.x, system.r
    p, shadow = space.zeros(2, len(x))
    square, rho, sigma, t_square, overlap = space.scalars(5)
    alpha, stop, rho_over_omega = rho / sigma, system.stop(square), Scalar(space.table(1))

    def step() -> None:
        y = system.precondition(p)
        v = A @ y
        space.measure(v, dot=sigma, against=shadow)
        space.assign(r, r - alpha * v, stop=stop)
        z = system.precondition(r)
        t = A @ z
        space.measure(t, t_square, overlap, against=r)
        along = overlap.conj()
        omega = along / t_square
        updates = x, x + alpha * y + omega * z, r, r - omega * t
        space.assign(*updates, square=square, dot=rho, against=shadow, stop=stop)
        # alpha now has the new rho, so it is omega times the usual beta.
        space.assign(rho_over_omega.array, t_square / along * rho.array)
        space.assign(p, r + rho_over_omega / sigma * p - alpha * v, stop=stop)

    def inspect(rho: complex, sigma: complex, _: complex, overlap: complex) -> str | None:
        return None if rho and sigma and overlap else "a divisor is zero; try gmres"

    def cycle() -> str | None:
        before = system.run.residuals[-1]
        p[...] = shadow[...] = r
        space.measure(r, square, rho, against=shadow)
        cause = repeat()
        # A new shadow usually cures a breakdown, so one ends the solve only if nothing was gained.
        return None if system.run.residuals[-1] < before else cause

    repeat = system.repeater(step, square, inspect)
    return cycle
