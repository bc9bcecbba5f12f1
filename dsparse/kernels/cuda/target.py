"""Where a product goes."""

from typing import Any, NamedTuple

from dsparse.kernels.cuda.launch import step
from dsparse.kernels.devices import Array


class Target(NamedTuple):
    """``out = alpha * product + beta * y``. Where beta is 0, y may be `out` before it is set."""

    y: Array
    alpha: Any
    beta: Any
    out: Array

    def arguments(self) -> tuple[Any, ...]:
        """As the kernels of products with a vector take them."""
        y, alpha, beta, out = self
        out_step = step(out)
        return y, out_step if y is out else step(y), alpha, beta, out, out_step

    def column(self, number: int) -> Target:
        return self._replace(y=self.y[:, number], out=self.out[:, number])

    def adding(self) -> Target:
        """For a further term, once `out` is set."""
        return self._replace(y=self.out, beta=self.out.dtype.type(1))
