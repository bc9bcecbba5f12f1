"""`vectors.VectorBackend` on the CPU: BLAS calls that work in place.

All are SciPy's. NumPy has a BLAS of its own, and when the two take turns their threads fight.
"""

import contextlib
import functools
from typing import Any

import numpy as np
import scipy.linalg

from dsparse.kernels import cpu
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType
from dsparse.kernels.packed import Form
from dsparse.kernels.vectors import NEVER, Statements, Step, Stop, Sums, Term


@functools.cache
def _blas(name: str, dtype: DType) -> Any:
    return scipy.linalg.get_blas_funcs(name, dtype=dtype)


def _vdot(first: Array, second: Array) -> Any:
    return _blas("dotc", first.dtype)(first, second) if len(first) else 0


def _number(term: Term, stop: Stop) -> Any:
    top, bottom, is_rooted = term.factor
    above = term.sign * (1 if top is None else top[0])
    if bottom is None:
        return above
    below = np.sqrt(bottom[0].real) if is_rooted else bottom[0]
    is_stopped = stop.gauge is not None and stop.gauge[0].real <= stop.least
    return 0 if is_stopped or below == 0 else above / below


class Vectors:
    def assign(self, statements: Statements, sums: Sums, stop: Stop = NEVER) -> None:
        for out, terms in statements if len(statements[0][0]) else ():
            first, *others = sorted(terms, key=lambda term: term.vector is not out)
            if (factor := _number(first, stop)) != 1 or first.vector is not out:
                np.multiply(first.vector, out.dtype.type(factor), out=out)
            for term in others:
                _blas("axpy", out.dtype)(term.vector, out, a=_number(term, stop))
        self.measure(statements[-1][0], sums)

    def measure(self, vector: Array, sums: Sums) -> None:
        if sums.square is not None:
            sums.square[0] = _vdot(vector, vector).real
        if sums.dot is not None:
            sums.dot[0] = _vdot(sums.against, vector)

    def multiply_and_dot(self, matrix: Form, vector: Array, dot: Array) -> Array:
        product = cpu.multiply(matrix, False, vector, None, 1, 0, vector.dtype, None)
        dot[0] = _vdot(vector, product)
        return product

    def add_at(self, terms: Array, places: Array, out: Array, against: Array, dot: Array) -> None:
        cpu.add_at(terms, places, out)
        dot[0] += _vdot(against[places], terms)

    def append_row(self, row: Array, ring: Array, count: Array, copy: Array | None) -> None:
        ring[count[0] % len(ring)] = row
        if copy is not None:
            copy[:] = row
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


class Recorder:
    def record(self, step: Step) -> Step:
        return step

    def clear(self) -> None:
        pass


def own_stream() -> contextlib.AbstractContextManager[Any]:
    """There are no streams. As on a GPU, arithmetic gives NaN and inf without a warning."""
    return np.errstate(all="ignore")
