"""Conversion, compression, dense materialization and SpVV, beside cuSPARSE, CuPy or SciPy.

dsparse is timed through its public calls, with their allocations.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

import dsparse as ds
from benchmarks import workloads
from benchmarks.measure import Bench, Call, assert_close, assert_equal
from dsparse.kernels import structure
from dsparse.kernels.devices import Array
from dsparse.local import SparseArray

_DENSITIES = (0.001, 0.02, 0.2)


@dataclass
class Case:
    name: str
    input_bytes: int
    ours: Call
    # From the cusparse module to its calls and results.
    cusparse: Callable[[Any], tuple[Sequence[Call], Sequence[Array]]] | None = None
    # From nothing to a call of CuPy, or of SciPy, that gives the same canonical result.
    cupy: Callable[[], Call] | None = None
    scipy: Callable[[], Call] | None = None
    check: Callable[[Sequence[Array], Sequence[Array]], None] = field(default=assert_equal)


def _on_peer(A: SparseArray, operation: Callable[[Any], Any]) -> Callable[[], Call]:
    def prepare() -> Call:
        matrix = workloads.peer_matrix(A)
        return lambda: operation(matrix)

    return prepare


def _sorted(matrix: Any) -> Any:
    matrix.sort_indices()
    return matrix


def _bsr_to_csr(name: str, A: SparseArray) -> Case:
    peer = _on_peer(A, lambda S: S.tocsr())
    return Case(name, A.nbytes, A.tocsr, lambda cusparse: cusparse.bsr_to_csr(A), scipy=peer)


def _csr_to_bsr(name: str, A: SparseArray, side: int) -> Case:
    peer = _on_peer(A, lambda S: _sorted(S.tobsr((side, side))))
    return Case(name, A.nbytes, lambda: A.tobsr(side), lambda c: c.csr_to_bsr(A, side), scipy=peer)


def _csr_to_csc(name: str, A: SparseArray) -> Case:
    peer = _on_peer(A, lambda S: S.tocsc())
    return Case(name, A.nbytes, A.tocsc, lambda cusparse: cusparse.csr_to_csc(A), peer, peer)


def _compress(name: str, A: SparseArray) -> Case:
    def with_scipy(matrix: Any) -> Any:
        matrix = matrix.copy()
        matrix.data *= abs(matrix.data) > 0.5
        matrix.eliminate_zeros()
        return matrix

    peer = _on_peer(A, with_scipy)
    return Case(name, A.nbytes, lambda: A.compress(0.5), lambda c: c.compress(A, 0.5), scipy=peer)


def _to_dense(name: str, A: SparseArray, order: Any) -> Case:
    peer = _on_peer(A, lambda S: S.toarray(order))
    name = f"{A.format}, {name}, {order} order"
    return Case(
        name, A.nbytes, lambda: A.toarray(order), lambda c: c.to_dense(A, order), peer, peer
    )


def _coo_to_dense(name: str, A: SparseArray) -> Case:
    xp, (data, columns, _) = A.storage.xp, A.buffers()
    order = xp.random.permutation(A.nnz)
    data, row, col = data[order], structure.block_rows(A.storage)[order], columns[order]

    def with_cupy() -> Array:
        import cupyx.scipy.sparse

        return cupyx.scipy.sparse.coo_matrix((data, (row, col)), A.shape).toarray()

    return Case(
        name,
        data.nbytes + row.nbytes + col.nbytes,
        lambda: ds.local.coo_to_dense(data, row, col, A.shape),
        cupy=lambda: with_cupy,
        scipy=lambda: lambda: scipy.sparse.coo_array((data, (row, col)), A.shape).toarray(),
    )


def _from_dense(name: str, dense: Array, format: str) -> Case:
    def check(ours: Sequence[Array], theirs: Sequence[Array]) -> None:
        """cuSPARSE may leave its indices unsorted, which our constructors repair."""
        build = getattr(ds.local, f"from_{format}")
        assert_equal(ours, build(*theirs, dense.shape).buffers())

    return Case(
        f"{format}, {name}, {'C' if dense.flags.c_contiguous else 'F'} order",
        dense.nbytes,
        lambda: ds.local.asarray(dense, format=format),
        lambda cusparse: cusparse.from_dense(dense, format),
        scipy=lambda: lambda: getattr(scipy.sparse, f"{format}_array")(dense),
        check=check,
    )


def _squares(bench: Bench) -> workloads.Workloads:
    side = round(16384 * math.sqrt(bench.entries / 105e6))
    for density in _DENSITIES:
        values = bench.random((side, side), "f8")
        yield f"density {density}", ds.local.asarray(values * (values < density))


def _partly_full(bench: Bench) -> Iterator[Case]:
    """Blocks that lack a tenth of their entries, as those of real matrices do."""
    for name, A in workloads.bsr(bench):
        yield _csr_to_bsr(name, A.tocsr().compress(0.1), A.blocksize[0])


def _groups(bench: Bench) -> dict[str, Iterator[Case]]:
    def blocks() -> workloads.Workloads:
        return workloads.in_both_precisions(workloads.bsr(bench))

    def four() -> workloads.Workloads:
        return workloads.csr(bench, "7-point", "27-point", "R-MAT", "cells")

    return {
        "BSR to CSR": (_bsr_to_csr(name, A) for name, A in blocks()),
        "CSR to BSR": (_csr_to_bsr(name, A.tocsr(), A.blocksize[0]) for name, A in blocks()),
        "CSR to BSR, partly full": _partly_full(bench),
        "compress": (_compress(name, A) for name, A in four()),
        "CSR to CSC": (_csr_to_csc(name, A) for name, A in four()),
        "CSR and CSC to dense": (
            _to_dense(name, form, order)
            for name, A in _squares(bench)
            for form in (A, A.T)
            for order in "CF"
        ),
        "COO to dense": (_coo_to_dense(name, A) for name, A in _squares(bench)),
        "dense to CSR and CSC": (
            _from_dense(name, dense, format)
            for name, A in _squares(bench)
            for dense in (A.toarray("C"), A.toarray("F"))
            for format in ("csr", "csc")
        ),
    }


def _arrays(result: Any) -> Sequence[Array]:
    if isinstance(result, SparseArray):
        return result.buffers()
    return (result.data, result.indices, result.indptr) if hasattr(result, "indptr") else (result,)


def _compare(bench: Bench, group: str, case: Case) -> None:
    result = _arrays(case.ours())
    peers: dict[str, Sequence[Call]] = {}
    if bench.on_gpu and case.cusparse:
        from benchmarks import cusparse

        peers["cuSPARSE"], theirs = case.cusparse(cusparse)
        for call in peers["cuSPARSE"]:
            call()
            case.check(result, theirs)
    if prepare := case.cupy if bench.on_gpu else case.scipy:
        peers["CuPy" if bench.on_gpu else "SciPy"] = [call := prepare()]
        case.check(result, _arrays(call()))
    moved = case.input_bytes + sum(array.nbytes for array in result)
    bench.report.add(bench.measure(group, case.name, result[0].dtype, case.ours, peers, moved))


def _compare_spvv(bench: Bench, group: str, entries: int) -> None:
    """To a host scalar. The entries are a quarter of the vector."""
    dense = bench.random(4 * entries, "f8")
    v, y = ds.local.asarray(dense * (dense < 0.25)), dense[::-1].copy()
    data, indices = v.buffers()
    peers: dict[str, Sequence[Call]] = {"gather and dot": [lambda: float(data.dot(y[indices]))]}
    assert_close(v @ y, data.dot(y[indices]))
    if bench.on_gpu:
        from benchmarks import cusparse

        peers["cuSPARSE"], (result,) = cusparse.spvv(v, y)
        peers["cuSPARSE"][0]()
        assert_close(np.array([float(v @ y)]), result)
    else:
        vector = v.to_scipy()
        peers["SciPy"] = [lambda: vector @ y]
    moved = v.nbytes + data.nbytes
    case = f"{entries:,} entries"
    row = bench.measure(group, case, v.dtype, lambda: float(v @ y), peers, moved, 2 * v.nnz, True)
    bench.report.add(row)


def run(bench: Bench) -> None:
    for group, cases in _groups(bench).items():
        for case in cases if bench.wants(group) else ():
            _compare(bench, group, case)
    for entries in (10**4, 10**6, 5 * 10**7):
        if bench.wants("SpVV") and entries <= bench.entries:
            _compare_spvv(bench, "SpVV", entries)
