"""What CG, BiCGStab and GMRES share. Each runs in cycles, which the true residual judges."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dsparse.kernels.devices import Array, move
from dsparse.kernels.vectors import Step, Stop
from dsparse.linalg import preconditioners
from dsparse.linalg.calling import AnyMatrix, check_matrix, prepared, split_vector
from dsparse.linalg.run import Outcome, Run, solve
from dsparse.linalg.solution import Solution
from dsparse.linalg.space import Scalar
from dsparse.local.checks import check_count, check_tol
from dsparse.resident.transport import Transport

# It improves x, starting from the true residual. It returns the cause of a breakdown, or None.
type Cycle = Callable[[], str | None]

# A GPU runs up to this many iterations between two tests, since each makes the host wait for it.
MOST_UNTESTED = {"cpu": 1, "cuda": 32}
# A test takes about as long as steps on this many rows.
_ROWS_WORTH_A_TEST = 2**20
_MOST_IDLE_CYCLES = 5


class Settings(NamedTuple):
    method: Callable[[System], Cycle]
    rtol: float
    atol: float
    maxiter: int


class System:
    """One rank's share of ``A @ x = b``. r holds ``b - A @ x`` whenever a cycle begins."""

    def __init__(self, run: Run, A: Any, M: Any, settings: Settings) -> None:
        self.run, self.space, self.A, self.M = run, run.space, A, M
        self.x, self.r = run.x, self.space.zeros(len(run.x))
        self.b_norm, self._maxiter = self.space.norm(run.b), settings.maxiter
        self.tolerance = max(settings.rtol * self.b_norm, settings.atol / run.scale)
        # Far below rounding, a cycle's own residual means nothing, and would go on to underflow.
        self.target = max(self.tolerance, 1e-3 * self.space.eps * self.b_norm)
        self._target_square = float(self.target) * self.target  # ** raises if it overflows

    @property
    def iterations_left(self) -> int:
        return self._maxiter - self.run.iterations

    def precondition(self, vector: Any) -> Any:
        return vector if self.M is None else self.M @ vector

    def stop(self, square: Scalar) -> Stop:
        """Once the residual's `square` meets the target, later steps leave x alone."""
        return Stop(square.array, self._target_square)

    def repeater(
        self, step: Step, square: Scalar, inspect: Callable[..., str | None], before: Array = None
    ) -> Cycle:
        """What takes steps until the residual's `square` meets the target, or there is a cause.

        `inspect` gets the other scalars of square's table as each step left them, and may give one.
        After each step, that table is copied to `before`.
        """
        run, space, most = self.run, self.space, MOST_UNTESTED[self.space.comm.device]
        ring, taken = space.table(most, len(square.table)), space.xp.zeros(1, "i8")
        places = itertools.cycle(range(most))
        least = _ROWS_WORTH_A_TEST * space.comm.size // max(1, self.A.shape[0])

        @space.comm.recorded
        def logged_step() -> None:
            step()
            space.append_row(square.table, ring, taken, before)

        def repeat() -> str | None:
            while self.iterations_left > 0:
                count = min(most, max(least, 4 + run.iterations // 2), self.iterations_left)
                for _ in range(count):
                    logged_step()
                log = move(ring, "cpu")[list(itertools.islice(places, count))]
                for value, *others in log.tolist():
                    run.residuals.append(math.sqrt(value.real))
                    if not self._target_square < value.real < math.inf:
                        return None
                    if cause := inspect(*others):
                        return cause
                run.pause()
            return None

        return repeat


def iterate(run: Run, A: Any, settings: Settings, *preconditioner: Any) -> Outcome:
    system = System(run, A, preconditioners.on_rank(run.space, A, *preconditioner), settings)
    if system.b_norm == 0:
        run.x[...] = 0
    cycle, cause, best, idle = settings.method(system), None, math.inf, 0
    while True:
        run.space.xp.subtract(run.b, A @ run.x, out=system.r)
        run.restate(residual := run.space.norm(system.r))
        best, idle = (residual, 0) if residual < best else (best, idle + 1)
        wanted = f"{system.tolerance * run.scale:.3g}"
        if residual <= system.tolerance:
            return Outcome(True, f"the residual is within {wanted}")
        if not math.isfinite(residual):
            return Outcome(False, "NaN or inf came up; check A, x0 and M for them, and A's scale")
        if cause:
            return Outcome(False, f"it broke down, as {cause}")
        if system.iterations_left <= 0:
            return Outcome(
                False, f"maxiter came before {wanted}; raise it, or try a preconditioner M"
            )
        if idle == _MOST_IDLE_CYCLES:
            advice = "raise rtol, use a wider dtype or a longer restart, or try a preconditioner M"
            return Outcome(False, f"it no longer falls towards {wanted}; {advice}")
        run.pause()
        cause = cycle()


def solve_system(
    solver: str,
    method: Callable[[System], Cycle],
    A: AnyMatrix,
    b: Any,
    x0: Any,
    rtol: float,
    atol: float,
    maxiter: int | None,
    M: Any,
    check: bool,
    transport: Transport,
    steps_an_iteration: int = 1,
) -> Solution:
    check_matrix(A, solver, square=True)
    limit = 10 * A.shape[0] if maxiter is None else check_count(maxiter, "maxiter")
    tolerances = check_tol(rtol, "rtol"), check_tol(atol, "atol")
    settings = Settings(method, *tolerances, limit * steps_an_iteration)
    vectors = split_vector(b, "b", A, 0), split_vector(x0, "x0", A, 1)
    A = prepared(A, settings.maxiter)
    arguments = settings, *preconditioners.arguments(M, A)
    return solve(solver, iterate, A, *vectors, *arguments, check=check, transport=transport)
