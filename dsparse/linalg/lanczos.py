"""Thick-restart Lanczos, with full reorthogonalisation: what `eigsh` and `svds` share."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from dsparse.kernels.devices import Array, move
from dsparse.kernels.vectors import Step
from dsparse.linalg.calling import own_range
from dsparse.linalg.space import Scalar, Space
from dsparse.local.checks import check_choice, check_count, check_tol

# How much each `which` wants an eigenvalue.
SCORES: dict[str, Callable[[Array], Array]] = {
    "LM": np.abs,
    "SM": lambda values: -abs(values),
    "LA": np.positive,
    "SA": np.negative,
}
# The search for missed eigenvalues ends once the next is known to this share of its gap.
_SETTLED = 1e-2
_NOT_HERMITIAN = 1e-3
# With fewer vectors beside the wanted ones, restarts take longer than the steps between them.
_SPARE = 32


class Settings(NamedTuple):
    size: int
    k: int
    which: str
    ncv: int
    maxiter: int
    tol: float
    seed: int

    @staticmethod
    def checked(
        size: int, k: Any, which: Any, ncv: Any, maxiter: Any, tol: Any, rng: Any
    ) -> Settings:
        if (k := check_count(k, "k", 1)) > size:
            raise ValueError(f"k must be at most {size} for this matrix, not {k}")
        ncv = (
            max(2 * k + 1, k + _SPARE) if ncv is None else check_count(ncv, "ncv", min(k + 1, size))
        )
        return Settings(
            *(size, k, check_choice(which, "which", tuple(SCORES)), min(size, max(ncv, k + 3))),
            maxiter=10 * size if maxiter is None else check_count(maxiter, "maxiter", 1),
            tol=check_tol(tol),
            seed=int(np.random.default_rng(0 if rng is None else rng).integers(2**32)),
        )


class Eigenpairs(NamedTuple):
    """In ascending order. `vectors` are the rank's part of each, as rows."""

    values: Array
    vectors: Array
    failure: str | None


def scale_of(space: Space, A: Any) -> float:
    """What to divide products with A by, lest their fourth powers overflow or vanish. Mostly 1."""
    random = space.xp.random.default_rng(space.comm.rank).random(len(own_range(A, 1)))
    scale = space.magnitude(A @ space.vector(random - 0.5))
    return scale if abs(math.log2(scale)) > np.finfo(space.dtype).maxexp // 8 else 1


def multiply(A: Any, scale: float, vector: Array) -> Array:
    return A @ vector if scale == 1 else (A @ vector) * (1 / scale)


class Basis:
    """Orthonormal vectors, as rows."""

    def __init__(self, space: Space, count: int, length: int, seed: int) -> None:
        self.space, self.rows = space, space.zeros(count, length)
        self._random = space.xp.random.default_rng(seed * space.comm.size + space.comm.rank)

    def put(self, row: int, vector: Array | None = None) -> None:
        """Set a row from `vector`; or at random, if that is None or within the earlier rows."""
        space = self.space
        while True:
            if vector is None:
                vector = self._random.random(self.rows.shape[1]) - 0.5
            self.rows[row], norms = vector, []
            for _ in range(2):
                if row:
                    space.orthogonalize(self.rows[row], self.rows[:row], space.table(row), None)
                norms.append(space.norm(self.rows[row]))
                self.rows[row] /= norms[-1] or 1
            if not norms[-1] < 0.5:
                return
            vector = None

    def mix(self, factors: Array) -> Array:
        """A row for each column of the host matrix `factors`."""
        return self.space.mix(factors.T, self.rows[: len(factors)])


class Lanczos:
    def __init__(
        self, space: Space, operator: Callable[[Array], Array], length: int, settings: Settings
    ) -> None:
        self._space, self._operator, self._settings = space, operator, settings
        ncv = settings.ncv
        self._basis = Basis(space, ncv + 1, length, settings.seed)
        # For each step, what its two passes took away; after the second's comes the square left.
        self._passes = space.table(2, ncv, ncv + 1)
        self._projected = np.zeros((ncv + 1, ncv + 1))
        self._steps = 0

    def _take_steps(self, first: int) -> None:
        space, rows, (near, far) = self._space, self._basis.rows, self._passes
        for j in range(first, self._settings.ncv):
            # But for rounding, only a restart couples a vector to more than two others.
            low = 0 if j == first else j - 1
            w, square = self._operator(rows[j]), Scalar(far[j], j + 1)
            space.orthogonalize(w, rows[low : j + 1], near[j, low : j + 1], None)
            space.orthogonalize(w, rows[: j + 1], far[j, : j + 1], square)
            space.normalize(rows[j + 1], w, square)

    def _extend(self, first: int, recorded: dict[int, Step]) -> None:
        """Steps that come a second time are likely to come often, and are recorded."""
        if first in recorded:
            return recorded[first]()
        steps = functools.partial(self._take_steps, first)
        recorded[first] = self._space.comm.recorded(steps)
        return steps()

    def _fill(self, first: int, recorded: dict[int, Step]) -> None:
        """Extend the basis from row `first` to its end, and the projected matrix with it."""
        T, ncv = self._projected, self._settings.ncv
        while first < ncv:
            self._extend(first, recorded)
            near, far = move(self._passes, "cpu")
            for j in range(first, ncv):
                alpha, beta = near[j, j] + far[j, j], np.sqrt(far[j, j + 1].real)
                T[j, j] = alpha.real
                scale, self._steps = max(abs(T).max(), beta), self._steps + 1
                if not np.isfinite(alpha + beta):
                    raise ValueError("NaN or inf came up; check A and v0 for them")
                skew = abs(alpha.imag) + (j > first and abs(near[j, j - 1] - T[j, j - 1]))
                if skew > _NOT_HERMITIAN * scale:
                    raise ValueError("A is not symmetric or Hermitian")
                if beta <= 4 * self._space.eps * scale:  # the rows span an invariant subspace
                    if j + 1 < self._settings.size:
                        self._basis.put(j + 1)
                    break
                T[j + 1, j] = beta
            first = j + 1

    def _restart(self, values: Array, mixtures: Array, couplings: Array | None) -> None:
        """Keep some Ritz pairs, and go on from the last row or, with no couplings, at random."""
        count, rows, T = len(values), self._basis.rows, self._projected
        rows[:count] = self._basis.mix(mixtures)
        T[...] = 0
        T[range(count), range(count)] = values
        if couplings is None:
            self._basis.put(count)
        else:
            rows[count], T[count, :count] = rows[-1], couplings

    def solve(self, start: Array | None) -> Eigenpairs:
        """One Krylov space holds one vector of a repeated eigenvalue. So once k have converged,
        it searches again from a random vector, until that finds nothing better."""
        size, k, which, ncv, maxiter, tol, _ = self._settings
        comm, T, first, found = self._space.comm, self._projected, 0, None
        # As an attribute this would make a cycle, which would keep the basis in memory.
        recorded: dict[int, Step] = {}
        self._basis.put(0, start)
        for cycle in range(1, maxiter + 1):
            self._fill(first, recorded)
            values, mixtures = map(comm.agree, scipy.linalg.eigh(T[:-1, :-1], driver="evd"))
            order = np.argsort(-SCORES[which](values), kind="stable")
            values, mixtures = values[order], mixtures[:, order]
            scores, couplings = SCORES[which](values), T[-1, -2] * mixtures[-1]
            rounding = 4 * self._space.eps * abs(values).max()
            errors, bounds = abs(couplings), np.maximum(tol * abs(values), rounding)
            comm.board.report((self._steps, float(errors[:k].max())))

            have_converged = ncv == size or (errors <= bounds)[:k].all()
            are_new = found is None or (scores[:k] > found + bounds[:k] + ncv * rounding).any()
            is_done = ncv == size or (
                have_converged
                and not are_new
                and errors[k] <= max(bounds[k], _SETTLED * (scores[k - 1] - scores[k]))
            )
            if is_done or cycle == maxiter:
                break
            if have_converged and are_new:
                first, found = k, scores[:k]
                self._restart(values[:k], mixtures[:, :k], None)
            else:
                first = (k + ncv + 1) // 2
                self._restart(values[:first], mixtures[:, :first], couplings[:first])

        ascending = np.argsort(values[:k])
        failure = f"{(errors <= bounds)[:k].sum()} of {k} had converged"
        failure += ", but some may be repeated," * bool(have_converged)
        failure += f" at maxiter={maxiter}; raise maxiter, ncv or tol"
        vectors = self._basis.mix(mixtures[:, ascending])
        return Eigenpairs(values[ascending], vectors, None if is_done else failure)
