"""The array API on one device, beside CuPy's or SciPy's sparse matrices."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import scipy.io

import dsparse as ds
from benchmarks import single_cell, workloads
from benchmarks.expressions import ARRAY_API, Case, Names, assert_agree, operands
from benchmarks.measure import Bench
from dsparse.local import SparseArray


def _compare(bench: Bench, group: str, name: str, case: Case, own: Names, other: Names) -> None:
    A, ours, theirs = own["A"], case.our_call(own), case.their_call(other)
    assert_agree(bench, result := ours(), theirs())
    moved = A.nbytes * (1 + ("B" in case.ours)) + result.nbytes
    peers = {"CuPy" if bench.on_gpu else "SciPy": [theirs]}
    bench.report.add(bench.measure(group, f"{name}: {case.ours}", A.dtype, ours, peers, moved))


def _matrices(bench: Bench) -> Iterator[tuple[str, SparseArray]]:
    for name, A in workloads.csr(bench, "cells", "7-point"):
        yield name, A.astype("f4" if name == "cells" else "f8")


def _read_mtx(bench: Bench, group: str) -> None:
    for name, A in _matrices(bench):
        with tempfile.TemporaryDirectory() as folder:
            A.to_mtx(path := Path(folder, "a.mtx"))
            names = {"A": A, "ds": ds, "scipy": scipy, "path": path}
            case = Case("ds.local.read_mtx(path)", "scipy.io.mmread(path, spmatrix=False)")
            _compare(bench, group, name, case, names, names)


def run(bench: Bench) -> None:
    for group in filter(bench.wants, ARRAY_API):
        for name, A in _matrices(bench):
            names = operands(bench, A)
            for case in ARRAY_API[group]:
                _compare(bench, group, name, case, *names)
    if bench.wants(group := "sparse products"):
        for points, side in (7, 128), (27, 64):
            A = ds.local.gallery.stencil(workloads.cube(side, bench), points, device=bench.device)
            for case in map(Case, ("A @ B", "A.T @ A")):
                _compare(bench, group, f"{points}-point", case, *operands(bench, A))
    if not bench.on_gpu and bench.wants(group := "Matrix Market"):
        _read_mtx(bench, group)
    if bench.wants(group := "single cell"):
        single_cell.run(bench, group)
