"""Products on one device, beside cuSPARSE and CuPy or beside SciPy, and then through Dask."""

import itertools
from collections.abc import Sequence

import dsparse as ds
from benchmarks import dask_spmv, workloads
from benchmarks.measure import Bench, Call, Peers, assert_close
from dsparse.kernels.devices import Array
from dsparse.local import SparseArray


def check(calls: Sequence[Call], result: Array, expected: Array) -> None:
    for call in calls:
        result.fill(0)
        call()
        assert_close(expected, result)


def checked_peers(
    bench: Bench, A: SparseArray, x: Array, y: Array, index_type: str = "i4"
) -> Peers:
    """The peers' calls for ``A @ x``, each of which has given y."""
    peers: dict[str, Sequence[Call]] = {}
    if bench.on_gpu:
        from benchmarks import cusparse

        peers["cuSPARSE"], (result,) = cusparse.multiply(A, x, index_type)
        check(peers["cuSPARSE"], result, y)
    if not bench.on_gpu or (A.format != "bsr" and index_type == "i4"):
        matrix = workloads.peer_matrix(A)
        peers["CuPy" if bench.on_gpu else "SciPy"] = [lambda: matrix @ x]
        assert_close(y, matrix @ x)
    return peers


def _compare(
    bench: Bench, group: str, case: str, A: SparseArray, x: Array = None, by_wall: bool = False
) -> None:
    x = bench.random(A.shape[1], A.dtype) - 0.5 if x is None else x
    y = A @ x
    peers = checked_peers(bench, A, x, y)
    moved, flops = A.nbytes + x.nbytes + y.nbytes, 2 * A.nnz * x.size // len(x)
    bench.report.add(
        bench.measure(group, case, A.dtype, lambda: A @ x, peers, moved, flops, by_wall)
    )


def _compare_on_matrices(
    bench: Bench, group: str, matrices: workloads.Workloads, orders: str
) -> None:
    for name, A in workloads.in_both_precisions(matrices):
        for width, order in itertools.product((8, 32), orders):
            x = (bench.random((A.shape[1], width), A.dtype) - 0.5).copy(order)
            _compare(bench, group, f"{name}, {width} columns, {order}", A, x)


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
    if bench.wants(group := "times a matrix"):
        _compare_on_matrices(bench, group, workloads.csr(bench, "27-point", "mesh-like"), "CF")
    if bench.wants(group := "times a matrix, others"):
        others = workloads.csr(bench, "7-point", "cells", "R-MAT", "uniform")
        _compare_on_matrices(bench, group, others, "C")
    if bench.wants(group := "small, wall time"):
        small = ds.local.gallery.poisson((10, 10, 10), device=bench.device)
        _compare(bench, group, "Poisson 10^3", small, by_wall=True)
    if bench.wants(group := "Dask, two workers"):
        dask_spmv.run(bench, group)
