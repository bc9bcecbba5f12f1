"""The array API on one device, beside CuPy's or SciPy's sparse matrices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import dsparse as ds
from benchmarks import single_cell, workloads
from benchmarks.measure import Bench, assert_close
from dsparse.kernels.devices import Array
from dsparse.local import SparseArray


class Case(NamedTuple):
    """Expressions in the names of `_operands`. Without one of its own, the peer runs ours."""

    ours: str
    theirs: str | None = None


_GROUPS = {
    "elementwise": [
        *map(Case, ("A + B", "A - B", "A.multiply(B)", "A.maximum(B)", "A * 2.5", "A > 0.5")),
        *map(Case, ("A.multiply(by_row)", "A.multiply(by_column)", "A.power(2)", "abs(A)")),
        Case("A.log1p()"),
    ],
    "reductions": [
        *(Case(f"A.{name}(axis={axis})") for name in ("sum", "max") for axis in (None, 0, 1)),
        *map(Case, ("A.mean(axis=0)", "A.diagonal()", "linalg.norm(A)")),
        Case("A.var(axis=0)", "A.power(2).mean(axis=0) - A.mean(axis=0) ** 2"),
    ],
    "indexing": [
        *map(Case, ("A[10:-10]", "A[row_mask]", "A[rows]", "A[:, 10:-10]", "A[:, columns]")),
        *map(Case, ("sparse.vstack([A, B])", "sparse.hstack([A, B])")),
    ],
}


def _operands(bench: Bench, A: SparseArray) -> tuple[dict[str, Any], dict[str, Any]]:
    """Ours, and the peer's. B has half of its entries where A has one, and half elsewhere."""
    (rows, columns), xp = A.shape, bench.xp
    data, indices, indptr = A.buffers()
    shifted = xp.minimum(indices | 1, columns - 1)
    B = ds.local.from_csr(data[::-1], shifted, indptr, A.shape)
    shared = {
        "by_row": 1 + bench.random((rows, 1), A.dtype),
        "by_column": 1 + bench.random((1, columns), A.dtype),
        "row_mask": bench.random(rows, "f4") < 0.8,
        "rows": xp.argsort(bench.random(rows, "f8"))[: rows // 2],
        "columns": xp.flatnonzero(bench.random(columns, "f4") < 0.1),
    }
    theirs = {"A": workloads.peer_matrix(A), "B": workloads.peer_matrix(B)}
    theirs["sparse"], theirs["linalg"] = workloads.peer_modules(bench)
    return shared | {"A": A, "B": B, "sparse": ds.local, "linalg": ds.linalg}, shared | theirs


def _fingerprint(bench: Bench, result: Any) -> Array:
    """A dense vector that depends on every value of a result, and on its place."""
    if isinstance(result, SparseArray) or hasattr(result, "tocsr"):
        return result.astype("f8") @ bench.random(result.shape[1], "f8")
    return bench.xp.asarray(result).ravel()


def _compare(bench: Bench, group: str, name: str, case: Case, *operands: dict[str, Any]) -> None:
    codes = [compile(text, "<case>", "eval") for text in (case.ours, case.theirs or case.ours)]

    def ours() -> Any:
        return eval(codes[0], operands[0])

    def theirs() -> Any:
        result = eval(codes[1], operands[1])
        if hasattr(result, "toarray") and 1 in (*result.shape, result.ndim):
            return result.toarray()  # of max, which dsparse gives dense
        return result.tocsr() if hasattr(result, "tocsr") else result

    A, result = operands[0]["A"], ours()
    assert_close(_fingerprint(bench, result), _fingerprint(bench, theirs()))
    moved = A.nbytes * (1 + ("B" in case.ours)) + result.nbytes
    peers = {"CuPy" if bench.on_gpu else "SciPy": [theirs]}
    bench.report.add(bench.measure(group, f"{name}: {case.ours}", A.dtype, ours, peers, moved))


def _matrices(bench: Bench) -> Iterator[tuple[str, SparseArray]]:
    for (name, A), dtype in zip(
        workloads.csr(bench, "cells", "7-point"), ("f4", "f8"), strict=True
    ):
        yield name, A.astype(np.dtype(dtype))


def run(bench: Bench) -> None:
    for group in filter(bench.wants, _GROUPS):
        for name, A in _matrices(bench):
            operands = _operands(bench, A)
            for case in _GROUPS[group]:
                _compare(bench, group, name, case, *operands)
    if bench.wants(group := "sparse products"):
        stencil = ds.local.gallery.stencil(workloads.cube(128, bench), 7, device=bench.device)
        for case in map(Case, ("A @ B", "A.T @ A")):
            _compare(bench, group, "7-point", case, *_operands(bench, stencil))
    if bench.wants(group := "single cell"):
        single_cell.run(bench, group)
