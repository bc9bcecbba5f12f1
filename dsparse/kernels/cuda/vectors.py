"""`vectors.VectorBackend` on CUDA."""

from typing import Any

import cupy
import numpy as np

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda import diagonals, products
from dsparse.kernels.cuda.graphs import Recorder, own_stream
from dsparse.kernels.cuda.launch import Kernel, ctas_for, gpu_attribute
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.devices import Array
from dsparse.kernels.packed import Form, Packed
from dsparse.kernels.vectors import NEVER, Statements, Stop, Sums, Term

__all__ = ["Recorder", "Vectors", "own_stream"]

_combine = Kernel("vectors.cu", "combine")
_project = Kernel("vectors.cu", "project")
_add_rows = Kernel("vectors.cu", "add_rows")
_add_at_and_dot = Kernel("vectors.cu", "add_at_and_dot")
_append_row = Kernel("vectors.cu", "append_row")

_CTAS_PER_MULTIPROCESSOR = 4
_BYTES_IN_FLIGHT = 128


def _rows_in_flight(basis: Array) -> int:
    return 4 if basis.dtype.kind == "c" else 8


class Vectors:
    def __init__(self) -> None:
        self._most_ctas = _CTAS_PER_MULTIPROCESSOR * gpu_attribute("MultiProcessorCount")
        # None is ever replaced, as a graph may still use it.
        self._scratch: dict[Any, tuple[Array, Array]] = {}

    def _ctas(self, size: int, groups: int = 1) -> int:
        return max(1, min(ctas_for(size), self._most_ctas // groups))

    def _partials(self, vector: Array, groups: int = 1) -> tuple[Array, Array]:
        key = np.result_type(vector.dtype, np.float64), groups
        if key not in self._scratch:
            size = 8 * max(self._most_ctas, groups)
            self._scratch[key] = cupy.empty(size, key[0]), cupy.zeros(groups, "u4")
        return self._scratch[key]

    def assign(self, statements: Statements, sums: Sums, stop: Stop = NEVER) -> None:
        arguments: list[Any] = []
        used = negated = rooted = 0
        for number, (out, terms) in enumerate([(None, ()), *statements][-2:]):
            arguments.append(out)
            for place, (vector, (top, bottom, is_rooted), sign) in enumerate(terms, 3 * number):
                arguments += top, bottom, vector
                used, negated = used | 1 << place, negated | (sign < 0) << place
                rooted |= is_rooted << place
            arguments += [None] * 3 * (3 - len(terms))
        element_bytes = vector.itemsize * (used.bit_count() + (sums.dot is not None))
        _combine(
            self._ctas(len(vector)),
            *(*arguments, *stop, sums.against, len(vector), sums.square, sums.dot),
            *self._partials(vector),
            USED=used,
            NEGATED=negated,
            ROOTED=rooted,
            IN_FLIGHT=max(1, min(8, _BYTES_IN_FLIGHT // element_bytes)),
            SQUARE=sums.square is not None,
            DOT=sums.dot is not None,
        )

    def measure(self, vector: Array, sums: Sums) -> None:
        self.assign([(None, [Term(vector)])], sums)

    def multiply_and_dot(self, matrix: Form, vector: Array, dot: Array) -> Array:
        out, one, zero = cupy.empty_like(vector), vector.dtype.type(1), vector.dtype.type(0)
        if isinstance(matrix, Packed) and matrix.diagonals and not matrix.runs:
            shares = cupy.empty(len(matrix.diagonals.values), dot.dtype)
            target = Target(out, one, zero, out)
            diagonals.multiply(matrix, matrix.diagonals, False, vector, target, shares)
            self.measure(shares, Sums(dot=dot))
        else:
            products.multiply(matrix, False, vector, None, one, zero, out.dtype, out)
            self.measure(out, Sums(dot=dot, against=vector))
        return out

    def add_at(self, terms: Array, places: Array, out: Array, against: Array, dot: Array) -> None:
        arguments = terms, places, len(terms), out, against, dot
        _add_at_and_dot(self._ctas(len(terms)), *arguments, *self._partials(out))

    def append_row(self, row: Array, ring: Array, count: Array, copy: Array | None) -> None:
        _append_row(1, row, len(row), ring, len(ring), count, copy)

    def project(self, basis: Array, vector: Array, out: Array) -> None:
        rows = _rows_in_flight(basis)
        groups = ceil_div(len(basis), rows)
        _project(
            self._ctas(len(vector), groups) * groups,
            *(basis, len(basis), vector, len(vector), groups, out, *self._partials(vector, groups)),
            ROWS=rows,
        )

    def add_rows(self, basis: Array, factors: Array, sign: int, out: Array, sums: Sums) -> None:
        _add_rows(
            self._ctas(len(out)),
            *(basis, len(basis), factors, out, len(out), sums.square, *self._partials(out)),
            ROWS=_rows_in_flight(basis),
            NEGATED=sign < 0,
        )

    def mix(self, factors: Array, basis: Array) -> Array:
        return factors @ basis
