"""What linear solves share: the history, checkpoints, and going on after a lost worker."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.linalg.calling import AnyMatrix, call, own_range, working_dtype
from dsparse.linalg.solution import ConvergenceError, Solution
from dsparse.linalg.space import Space
from dsparse.resident import checkpoints
from dsparse.resident.checkpoints import CheckpointLost
from dsparse.resident.communicator import Communicator
from dsparse.resident.launch import WorkerLost
from dsparse.resident.spmd import SplitArray
from dsparse.resident.transport import Transport

CHECKPOINT_S = 5.0
# A checkpoint takes at most about this share of the time.
_CHECKPOINT_SHARE = 0.05
# Past this, something about the solve itself, such as its memory, is likely to be the killer.
_MOST_LOSSES = 5


class Outcome(NamedTuple):
    converged: bool
    reason: str


class Run:
    """One rank's solve. b and x are divided by `scale`, so that no square overflows or vanishes."""

    def __init__(
        self, space: Space, b: Array, x: Array, history: list[float], period: float
    ) -> None:
        self.space, self.comm, self._period = space, space.comm, period
        b = space.vector(b)
        self.scale = space.magnitude(b)
        if math.isnan(self.scale):
            raise ValueError("b holds NaN or inf")
        self.b, self.x = b / self.scale, space.vector(x) / self.scale
        self.residuals = [residual / self.scale for residual in history]
        self._saved_at = self._looked_at = time.monotonic()
        self._looked_after = self.iterations
        self._next_look = self.iterations + 4

    @property
    def iterations(self) -> int:
        return max(0, len(self.residuals) - 1)

    def history(self) -> list[float]:
        return [residual * self.scale for residual in self.residuals]

    def restate(self, residual: float) -> None:
        """Replace the last residual, which may have been an estimate."""
        self.residuals[-1:] = [residual]

    def pause(self) -> None:
        """Call when x goes with the last residual. It reports that, and may save a checkpoint."""
        self.comm.board.report((self.iterations, self.residuals[-1] * self.scale))
        if self.comm.size == 1 or self.iterations < self._next_look:
            return
        # The ranks must save together, so rank 0's clock sets the iteration of the next look.
        now, done = time.monotonic(), self.iterations - self._looked_after
        left = self._saved_at + self._period - now
        rate = done / max(now - self._looked_at, 1e-9)
        is_due, count = self.comm.agree([left <= 0, int(max(0, left) * rate / 2)])
        if is_due:
            checkpoints.save(self.comm, self.iterations, self.x * self.scale, self.history())
            self._saved_at = time.monotonic()
            self._period = max(self._period, (self._saved_at - now) / _CHECKPOINT_SHARE)
        self._looked_at, self._looked_after = time.monotonic(), self.iterations
        self._next_look = self.iterations + max(1, int(count))


def _job(
    comm: Communicator,
    A: Any,
    method: Callable[..., Outcome],
    dtype: DType,
    history: list[float],
    period: float,
    b: Array,
    x: Array,
    *arguments: Any,
) -> tuple[Any, ...]:
    space = Space(comm, dtype)
    x = space.zeros(len(own_range(A, 1))) if x is None else x
    run = Run(space, b, x, history, period)
    outcome = method(run, A, *arguments)
    return comm.distributed(run.x * run.scale), outcome, run.iterations, np.array(run.history())


def solve(
    solver: str,
    method: Callable[..., Outcome],
    A: AnyMatrix,
    b: SplitArray | None,
    x0: SplitArray | None,
    *arguments: Any,
    check: bool,
    transport: Transport,
) -> Solution:
    """``method(run, A, *arguments)`` on every rank, which leaves the answer in ``run.x``."""
    if b is None:
        raise TypeError("b must be a vector, not None")
    dtype, losses = working_dtype(A, b, x0, *arguments), 0
    start, history = x0, list[float]()
    while True:
        try:
            settings = method, dtype, history, CHECKPOINT_S
            result = call(solver, _job, A, *settings, b, start, *arguments, transport=transport)
            break
        except CheckpointLost:
            start, history = x0, []
        except WorkerLost as error:
            if (losses := losses + 1) > _MOST_LOSSES:
                raise
            if error.checkpoint:
                start, history = SplitArray(error.checkpoint.x, 1), error.checkpoint.note
            message = f"{error}; {solver} goes on from iteration {max(0, len(history) - 1)}"
            warnings.warn(message, stacklevel=3)
    x, (converged, reason), iterations, residuals = result
    solution = Solution(x, converged, iterations, residuals, reason)
    if check and not converged:
        raise ConvergenceError(
            f"{solver} stopped after {iterations} iterations, at a residual of "
            f"{residuals[-1]:.3g}: {reason}. The last iterate is this error's solution.x; "
            "check=False returns it",
            solution,
        )
    return solution
