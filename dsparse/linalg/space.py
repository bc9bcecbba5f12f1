"""Arithmetic on split vectors, such as ``space.assign(r, r - alpha * q, square=rho)``.

An assignment and its dot products are one pass over memory, and scalars stay on the device.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.kernels.devices import Array, move
from dsparse.kernels.dtypes import DType
from dsparse.kernels.vectors import Sums, Term, vector_backend
from dsparse.resident.communicator import Communicator


class Combination:
    """A sum of scaled vectors that is not computed until it is assigned."""

    __array_ufunc__ = None

    def __init__(self, *terms: Term) -> None:
        self.terms = terms

    def __add__(self, other: "Combination") -> "Combination":
        return Combination(*self.terms, *other.terms)

    def __sub__(self, other: "Combination") -> "Combination":
        return Combination(*self.terms, *(term._replace(sign=-term.sign) for term in other.terms))

    def __radd__(self, vector: Array) -> "Combination":
        return Combination(Term(vector)) + self

    def __rsub__(self, vector: Array) -> "Combination":
        return Combination(Term(vector)) - self


class Scalar:
    """One element of a table on the device."""

    def __init__(self, table: Array, place: int = 0) -> None:
        self.table, self.place, self.array = table, place, table[place : place + 1]

    def __mul__(self, vector: Array) -> Combination:
        return Combination(Term(vector, self.array))

    def times(self, other: "Scalar") -> "Scalar":
        return Scalar(self.array * other.array)

    def conj(self) -> "Scalar":
        return Scalar(self.array.conj()) if self.array.dtype.kind == "c" else self

    def copy(self) -> "Scalar":
        return Scalar(+self.array)  # in a CUDA graph, a kernel is quicker than a copy


@dataclass
class Space:
    comm: Communicator
    dtype: DType

    def __post_init__(self) -> None:
        self.xp, self.wide = self.comm.xp, np.result_type(self.dtype, np.float64)
        self.eps = float(np.finfo(self.dtype).eps)
        self._kernels = vector_backend(self.comm.device).Vectors()
        self._one = Scalar(self.xp.ones(1, self.wide))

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
    ) -> None:
        """Set a vector to a `Combination`, or two in turn, and `measure` the last."""
        statements = [
            (out, value.terms) for out, value in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        self._summing(lambda sums: self._kernels.assign(statements, sums), square, dot, against)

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
        """``A @ vector``, and in `dot` its product with the vector."""
        form = A.whole_form if self.comm.size == 1 else None
        product = form and self._kernels.multiply_and_dot(form, vector, dot.array)
        if product is None:
            self.measure(product := A @ vector, dot=dot, against=vector)
        return product

    def append_row(self, row: Array, ring: Array, count: Array) -> None:
        self._kernels.append_row(row, ring, count)

    def norm(self, vector: Array) -> float:
        """Synchronises."""
        (square,) = self.scalars(1)
        self.measure(vector, square)
        return float(np.sqrt(move(square.array, "cpu")[0].real))

    def divide(
        self, top: Scalar, bottom: Scalar, gauge: Scalar | None = None, least: float = 0
    ) -> Scalar:
        """Zero if `bottom` is, or if `gauge` is not above `least`."""
        return Scalar(self._kernels.divide(top.array, bottom.array, gauge and gauge.array, least))

    def normalize(self, out: Array, vector: Array, norm: Scalar) -> None:
        """`norm` holds the square of the vector's norm, and is left holding the norm."""
        self.xp.sqrt(norm.array, out=norm.array)
        self.assign(out, self.divide(self._one, norm) * vector)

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
