"""What a solver gives back."""

from dataclasses import dataclass, field
from typing import Any

from dsparse.kernels.devices import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """x is a Dask array or, for a `ds.local` matrix, an array on its device."""

    x: Any = field(repr=False)
    converged: bool
    iterations: int
    # The residual's norm at the start, and after each iteration.
    residuals: Array = field(repr=False)
    reason: str


class ConvergenceError(RuntimeError):
    """`solution` is what the solver would have returned, had its last iterate been good enough."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution
