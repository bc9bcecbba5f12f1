"""`vectors.VectorBackend` on the CPU: BLAS calls that work in place.

All are SciPy's. NumPy has a BLAS of its own, and when the two take turns their threads fight.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form
from dsparse.kernels.vectors import Step, Sums, Term


@functools.cache
def _blas(name: str, dtype: DType) -> Any:
    return scipy.linalg.get_blas_funcs(name, dtype=dtype)


def _vdot(first: Array, second: Array) -> Any:
    return _blas("dotc", first.dtype)(first, second) if len(first) else 0


def _number(term: Term) -> Any:
    return term.sign if term.factor is None else term.sign * term.factor.item()


class Vectors:
    def assign(self, statements: Sequence[tuple[Array, Sequence[Term]]], sums: Sums) -> None:
        for out, terms in statements if len(statements[0][0]) else ():
            first, *others = sorted(terms, key=lambda term: term.vector is not out)
            if first.vector is not out or _number(first) != 1:
                np.multiply(first.vector, _number(first), out=out)
            for term in others:
                _blas("axpy", out.dtype)(term.vector, out, a=_number(term))
        self.measure(statements[-1][0], sums)

    def measure(self, vector: Array, sums: Sums) -> None:
        if sums.square is not None:
            sums.square[0] = _vdot(vector, vector).real
        if sums.dot is not None:
            sums.dot[0] = _vdot(sums.against, vector)

    def multiply_and_dot(self, matrix: Form, vector: Array, dot: Array) -> None:
        return None

    def append_row(self, row: Array, ring: Array, count: Array) -> None:
        ring[count[0] % len(ring)] = row
        count += 1

    def project(self, basis: Array, vector: Array, out: Array) -> None:
        out[:] = _blas("gemv", vector.dtype)(1, basis.T, vector, trans=2) if len(vector) else 0

    def add_rows(self, basis: Array, factors: Array, sign: int, out: Array, sums: Sums) -> None:
        if basis.size:
            _blas("gemv", out.dtype)(sign, basis.T, factors, 1, out, overwrite_y=True)
        self.measure(out, sums)

    def mix(self, factors: Array, basis: Array) -> Array:
        if not basis.size:
            return factors @ basis
        return _blas("gemm", basis.dtype)(1, basis.T, factors.T).T

    def divide(self, top: Array, bottom: Array, gauge: Array | None, least: float) -> Array:
        if bottom[0] == 0 or (gauge is not None and gauge[0].real <= least):
            return np.zeros_like(top)
        return top / bottom


class Recorder:
    def record(self, step: Step) -> Step:
        return step

    def clear(self) -> None:
        pass


def own_stream() -> contextlib.AbstractContextManager[Any]:
    """There are no streams. As on a GPU, arithmetic gives NaN and inf without a warning."""
    return np.errstate(all="ignore")
