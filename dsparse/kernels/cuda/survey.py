"""What checks need to know of an array of indices. Each function synchronises."""

from typing import NamedTuple

import cupy

from dsparse.kernels.cuda.launch import Kernel, sweeping_ctas
from dsparse.kernels.cuda.tally import ask
from dsparse.kernels.devices import Array

_survey = Kernel("survey.cu", "survey")


class Survey(NamedTuple):
    least: int
    most: int
    never_falls: bool
    # Within each row, where there is an indptr, which must itself be right.
    always_rises: bool


def survey(indices: Array, indptr: Array | None = None, base: int = 0) -> Survey:
    rows, indptr = (
        (0, None) if indptr is None else (len(indptr) - 1, cupy.ascontiguousarray(indptr))
    )
    arguments = cupy.ascontiguousarray(indices), len(indices), indptr, rows, base
    numbers = ask(_survey, sweeping_ctas(max(len(indices), rows)), *arguments)
    least, most, falls, disorders, faults, _ = numbers
    zero = 2**63 * (indices.dtype.kind == "i")
    return Survey(~least % 2**64 - zero, most % 2**64 - zero, not falls, not (disorders or faults))


def span(integers: Array) -> tuple[int, int]:
    return survey(integers)[:2]


def is_canonical(indices: Array, indptr: Array, columns: int, base: int) -> bool:
    found = survey(indices, indptr, base)
    return found.always_rises and base <= found.least and found.most < columns + base
