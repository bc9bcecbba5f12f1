"""Products on one device, beside cuSPARSE and CuPy or beside SciPy, and then through Dask."""

from collections.abc import Sequence

import dsparse as ds
from benchmarks import dask_spmv, workloads
from benchmarks.measure import Bench, Call, assert_close
from dsparse.local import SparseArray


def _compare(bench: Bench, group: str, case: str, A: SparseArray, by_wall: bool = False) -> None:
    x = bench.random(A.shape[1], A.dtype) - 0.5
    y = A @ x
    peers: dict[str, Sequence[Call]] = {}
    if bench.on_gpu:
        from benchmarks import cusparse

        peers["cuSPARSE"], (result,) = cusparse.spmv(
            A.T if A.is_transposed else A, x, A.is_transposed
        )
        for call in peers["cuSPARSE"]:
            result.fill(0)
            call()
            assert_close(y, result)
    if not bench.on_gpu or A.format != "bsr":
        matrix = workloads.peer_matrix(A)
        peers["CuPy" if bench.on_gpu else "SciPy"] = [lambda: matrix @ x]
        assert_close(y, matrix @ x)
    moved = A.nbytes + x.nbytes + y.nbytes
    bench.compare(group, case, A.dtype, lambda: A @ x, peers, moved, 2 * A.nnz, by_wall)


def run(bench: Bench) -> None:
    transposed = workloads.csr(bench, "7-point", "R-MAT", "cells")
    groups = {
        "CSR": workloads.csr(bench),
        "BSR": workloads.bsr(bench),
        "real structures": workloads.real(bench),
        "transposed": ((name, A.T) for name, A in transposed),
    }
    for group in filter(bench.wants, groups):
        for case, A in workloads.in_both_precisions(groups[group]):
            _compare(bench, group, case, A)
    if bench.wants(group := "small, wall time"):
        small = ds.local.gallery.poisson((10, 10, 10), device=bench.device)
        _compare(bench, group, "Poisson 10^3", small, by_wall=True)
    if bench.wants(group := "Dask, two workers"):
        dask_spmv.run(bench, group)
