"""LSQR, of Paige and Saunders.

The device takes a batch of Golub-Kahan steps. The host then does their scalar recurrences, tests
after each, and updates x once, so it stops at the same iteration for any size of batch.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dsparse.kernels.devices import Array, move
from dsparse.linalg.calling import AnyMatrix, check_matrix, prepared, split_vector
from dsparse.linalg.run import Outcome, Run, solve
from dsparse.linalg.solution import Solution
from dsparse.linalg.space import Scalar
from dsparse.linalg.system import MOST_UNTESTED
from dsparse.local.checks import check_count, check_tol
from dsparse.resident.transport import Transport

# Each step of a batch keeps a vector.
_MOST_A_BATCH = 8


class _Settings(NamedTuple):
    damp: float
    atol: float
    btol: float
    conlim: float
    iter_lim: int


def lsqr(
    A: AnyMatrix,
    b: Any,
    damp: float = 0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    *,
    x0: Any = None,
    check: bool = True,
    transport: Transport = "auto",
) -> Solution:
    """Minimise ``norm(A @ x - b)**2 + damp**2 * norm(x - x0)**2``, for A of any shape.

    The stopping tests are SciPy's, and `reason` says which one was met. Reaching `conlim` or
    `iter_lim` (2 for each column) raises `ConvergenceError`, unless `check` is False.
    """
    check_matrix(A, "lsqr", square=False)
    limit = 2 * A.shape[1] if iter_lim is None else check_count(iter_lim, "iter_lim")
    numbers = map(check_tol, (damp, atol, btol, conlim), _Settings._fields[:-1], strict=True)
    settings = _Settings._make((*numbers, limit))
    b, x0 = split_vector(b, "b", A, 0), split_vector(x0, "x0", A, 1)
    A, centre = prepared(A, limit), x0 if damp else None
    return solve("lsqr", _iterate, A, b, x0, settings, centre, check=check, transport=transport)


@dataclass
class _Recurrence:
    """The QR factorisation of the bidiagonal matrix, and the norms that follow from it."""

    alpha: float
    residual: float
    b_norm: float
    eps: float

    def __post_init__(self) -> None:
        self._pivot, self.normal_residual = self.alpha, self.alpha * self.residual
        self._a_square = self._inverse_square = self._x_square = self._x_dot_w = 0.0
        self._w_square = 1.0

    def advance(self, beta: float, alpha: float) -> tuple[float, float]:
        """The factors in ``x += step * w``, and then in ``w = v + carry * w``."""
        self._a_square += self.alpha * self.alpha + beta * beta
        rho = math.hypot(self._pivot, beta)
        cosine, sine = self._pivot / rho, beta / rho
        step, carry = cosine * self.residual / rho, -sine * alpha / rho
        self.alpha, self._pivot, self.residual = alpha, -cosine * alpha, sine * self.residual
        self.normal_residual = abs(self._pivot) * self.residual

        self._inverse_square += self._w_square / rho / rho
        self._x_square += step * (2 * self._x_dot_w + step * self._w_square)
        self._x_dot_w = carry * (self._x_dot_w + step * self._w_square)
        self._w_square = 1 + carry * carry * self._w_square
        return step, carry

    def outcome(self, settings: _Settings) -> Outcome | None:
        atol, btol = max(settings.atol, self.eps / 2), max(settings.btol, self.eps / 2)
        a_norm, x_norm = math.sqrt(self._a_square), math.sqrt(abs(self._x_square))
        if not math.isfinite(self.normal_residual + a_norm):
            return Outcome(False, "NaN or inf came up; check A and x0 for them, and A's scale")
        if self.residual <= btol * self.b_norm + atol * a_norm * x_norm:
            return Outcome(True, "x solves A @ x = b, within atol and btol")
        if self.normal_residual <= atol * a_norm * self.residual:
            return Outcome(True, "x is a least-squares solution, within atol")
        condition = a_norm * math.sqrt(self._inverse_square)
        if condition >= min(settings.conlim or math.inf, 2**53):
            return Outcome(
                False, f"the condition of A is about {condition:.1e}; raise damp or conlim"
            )
        return None


def _iterate(run: Run, A: Any, settings: _Settings, centre: Array) -> Outcome:
    """With damping it solves ``[A; damp * I] @ x = [b; damp * x0]``, from whatever x it has."""
    space, xp, x, damp = run.space, run.space.xp, run.x, settings.damp
    adjoint, rows = A.conj().T, len(run.b)
    size = min(_MOST_A_BATCH, MOST_UNTESTED[space.comm.device])
    # w, and then each v of the batch. The last v and its alpha also start the next batch.
    basis, squares = space.zeros(size + 1, len(x)), space.table(size, 2)

    def forwards(v: Array) -> Array:
        return xp.concatenate([A @ v, damp * v]) if damp else A @ v

    def backwards(u: Array) -> Array:
        return adjoint @ u[:rows] + damp * u[rows:] if damp else adjoint @ u

    @space.comm.recorded
    def extend() -> None:
        for j in range(size):
            v, beta, alpha = basis[j or size], Scalar(squares[j], 0), Scalar(squares[j], 1)
            space.assign(u, forwards(v) - Scalar(squares[j - 1], 1).root() * u, square=beta)
            space.normalize(u, u, beta)
            direction = backwards(u)
            space.assign(direction, direction - beta.root() * v, square=alpha)
            space.normalize(basis[j + 1], direction, alpha)

    b_norm, u = space.norm(run.b), run.b - A @ x
    if damp:
        u = xp.concatenate(
            [u, damp * (-x if centre is None else space.vector(centre) / run.scale - x)]
        )
    run.restate(beta := space.norm(u))
    v = backwards(u := u / (beta or 1))
    alpha = space.norm(v)
    squares[-1, 1] = alpha**2
    basis[0] = basis[size] = v / (alpha or 1)
    recurrence = _Recurrence(alpha, beta, b_norm, space.eps)
    outcome = recurrence.outcome(settings)

    while not outcome and run.iterations < settings.iter_lim:
        extend()
        # x's change and w, as combinations of the basis.
        change, w = np.zeros(size + 1), np.eye(1, size + 1)[0]
        for j, pair in enumerate(np.sqrt(move(squares, "cpu").real).tolist()):
            step, carry = recurrence.advance(*pair)
            change, w = change + step * w, carry * w + np.eye(1, size + 1, j + 1)[0]
            run.residuals.append(recurrence.residual)
            if (outcome := recurrence.outcome(settings)) or run.iterations == settings.iter_lim:
                break
        space.add_rows(x, change[: j + 1], basis[: j + 1])
        basis[0] *= float(w[0])
        space.add_rows(basis[0], w[1:], basis[1:])
        run.pause()
    return outcome or Outcome(False, "iter_lim came first; raise it, or scale the columns of A")
