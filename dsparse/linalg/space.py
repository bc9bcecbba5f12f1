"""Arithmetic on split vectors, such as ``space.assign(r, r - alpha * q, square=rho)``.

An assignment and its dot products are one pass over memory, and scalars stay on the device.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.kernels.devices import Array, move
from dsparse.kernels.dtypes import DType
from dsparse.kernels.vectors import NEVER, Factor, Stop, Sums, Term, vector_backend
from dsparse.resident.communicator import Communicator
from dsparse.resident.rows import Rows


class Combination:
    """A sum of scaled vectors that is not computed until it is assigned."""

    __array_ufunc__ = None

    def __init__(self, *terms: Term) -> None:
        self.terms = terms

    def __add__(self, other: Combination) -> Combination:
        return Combination(*self.terms, *other.terms)

    def __sub__(self, other: Combination) -> Combination:
        return Combination(*self.terms, *(term._replace(sign=-term.sign) for term in other.terms))

    def __radd__(self, vector: Array) -> Combination:
        return Combination(Term(vector)) + self

    def __rsub__(self, vector: Array) -> Combination:
        return Combination(Term(vector)) - self


class Quotient(Factor):
    """It is not computed until its product with a vector is assigned."""

    def __mul__(self, vector: Array) -> Combination:  # type: ignore[override]
        return Combination(Term(vector, self))


class Scalar:
    """One element of a table on the device."""

    def __init__(self, table: Array, place: int = 0) -> None:
        self.table, self.place, self.array = table, place, table[place : place + 1]

    def __truediv__(self, bottom: Scalar) -> Quotient:
        return Quotient(self.array, bottom.array)

    def root(self) -> Quotient:
        return Quotient(self.array, self.array, is_rooted=True)

    def conj(self) -> Scalar:
        return Scalar(self.array.conj()) if self.array.dtype.kind == "c" else self


@dataclass
class Space:
    comm: Communicator
    dtype: DType

    def __post_init__(self) -> None:
        self.xp, self.wide = self.comm.xp, np.result_type(self.dtype, np.float64)
        self.eps = float(np.finfo(self.dtype).eps)
        self._kernels = vector_backend(self.comm.device).Vectors()

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, self.dtype)

    def vector(self, values: Array) -> Array:
        return self.xp.ascontiguousarray(values, self.dtype)

    def table(self, *shape: int) -> Array:
        return self.xp.zeros(shape, self.wide)

    def scalars(self, count: int) -> list[Scalar]:
        table = self.table(count)
        return [Scalar(table, place) for place in range(count)]

    def _summing(
        self, call: Any, square: Scalar | None, dot: Scalar | None, against: Array
    ) -> None:
        call(Sums(square and square.array, dot and dot.array, against))
        if wanted := [scalar for scalar in (square, dot) if scalar]:
            table, first = wanted[0].table, wanted[0].place
            assert (id(wanted[-1].table), wanted[-1].place) == (id(table), first + len(wanted) - 1)
            self.comm.allreduce_in_place(table[first : first + len(wanted)])

    def assign(
        self,
        *pairs: Any,
        square: Scalar | None = None,
        dot: Scalar | None = None,
        against: Array = None,
        stop: Stop = NEVER,
    ) -> None:
        """Set a vector to a `Combination`, or two in turn, and `measure` the last."""
        statements = [
            (out, value.terms) for out, value in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        assign = self._kernels.assign
        self._summing(lambda sums: assign(statements, sums, stop), square, dot, against)

    def measure(
        self,
        vector: Array,
        square: Scalar | None = None,
        dot: Scalar | None = None,
        against: Array = None,
    ) -> None:
        """``vdot(vector, vector)`` and ``vdot(against, vector)``, which must be neighbours."""
        self._summing(lambda sums: self._kernels.measure(vector, sums), square, dot, against)

    def multiply(self, A: Any, vector: Array, dot: Scalar) -> Array:
        """``A @ vector`` for a prepared, square A, and in `dot` its product with the vector."""
        if isinstance(A, Rows):
            product = A.multiply_and_dot(self._kernels, vector, dot.array)
        else:
            product = self._kernels.multiply_and_dot(A.whole_form, vector, dot.array)
        self.comm.allreduce_in_place(dot.array)
        return product

    def append_row(self, row: Array, ring: Array, count: Array, copy: Array | None) -> None:
        self._kernels.append_row(row, ring, count, copy)

    def norm(self, vector: Array) -> float:
        """Synchronises."""
        square = Scalar(self.xp.empty(1, self.wide))
        self.measure(vector, square)
        return float(np.sqrt(move(square.array, "cpu")[0].real))

    def magnitude(self, vector: Array) -> float:
        """A power of two near the largest element; NaN if one is not finite. Synchronises."""
        largest = float(self.comm.allreduce(abs(vector).max().astype("f8") if len(vector) else 0.0))
        if not math.isfinite(largest):
            return math.nan
        limits = np.finfo(self.dtype)
        return 2.0 ** int(np.clip(math.frexp(largest)[1], limits.minexp + 2, limits.maxexp - 2))

    def normalize(self, out: Array, vector: Array, square: Scalar) -> None:
        """`square` is that of the vector's norm."""
        self.assign(out, Quotient(None, square.array, is_rooted=True) * vector)

    def orthogonalize(
        self, vector: Array, basis: Array, overlaps: Array, square: Scalar | None
    ) -> None:
        """Take from `vector` its `overlaps` with the rows of `basis`, by classical Gram-Schmidt."""
        self._kernels.project(basis, vector, overlaps)
        self.comm.allreduce_in_place(overlaps)
        add_rows = self._kernels.add_rows
        self._summing(lambda sums: add_rows(basis, overlaps, -1, vector, sums), square, None, None)

    def add_rows(self, out: Array, factors: Any, basis: Array) -> None:
        """``out += factors @ basis``, for factors on the host."""
        self._kernels.add_rows(basis, self.xp.asarray(factors, self.wide), 1, out, Sums())

    def mix(self, factors: Array, basis: Array) -> Array:
        """``factors @ basis``, for a matrix of factors on the host."""
        return self._kernels.mix(self.xp.asarray(factors, self.dtype), basis)
