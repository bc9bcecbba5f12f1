"""Solvers, through their public calls, beside CuPy's or SciPy's and beside hand-written Dask.

A linear solver's time is that of a whole call, on a prepared matrix, over its iterations. Both
sides take the same number, and must reach the same x.
"""

import functools
import statistics
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse.linalg

import dsparse as ds
from benchmarks import dask_spmv, workloads
from benchmarks.measure import Bench, Call, assert_close, wall_seconds
from benchmarks.report import Row
from dsparse.collection.cluster import local_cluster
from dsparse.kernels import structure
from dsparse.kernels.devices import Array, move
from dsparse.local import SparseArray

_ITERATIONS = 100
_RESTART = 20
_BY_HAND_ITERATIONS = 5
# The vectors that an iteration of CG must read or write, beside the matrix.
_CG_VECTORS = 10


def _median(call: Call, bench: Bench) -> tuple[float, Any]:
    result = call()
    first = wall_seconds(call, bench.device)
    repeats = int(np.clip(0.5 / first, 0, 8))
    others = (wall_seconds(call, bench.device) for _ in range(repeats))
    return statistics.median([first, *others]), result


def _peer(bench: Bench) -> tuple[str, Any]:
    library = workloads.peer_modules(bench)[1]
    return "CuPy" if bench.on_gpu else "SciPy", library


def _iterations(A: Any) -> int:
    """Few enough that no solver converges, which would end it early."""
    return min(_ITERATIONS, _RESTART * max(1, round(A.shape[0] ** (1 / 3)) // 8))


def _varying(A: SparseArray, bench: Bench) -> SparseArray:
    """D A D, for a random diagonal D: still definite, but with no two values alike."""
    (data, indices, indptr), scale = A.buffers(), 1 + bench.random(A.shape[0], "f8") / 10
    varied = data * scale[indices] * scale[structure.block_rows(A.storage)]
    return ds.local.from_csr(varied, indices, indptr, A.shape)


def _compare(bench: Bench, group: str, case: str, name: str, A: SparseArray) -> None:
    (peer, library), count = _peer(bench), _iterations(A)
    prepared, theirs, b = A.prepare(), workloads.peer_matrix(A), bench.random(A.shape[0], "f8")
    ours = options = {"rtol": 1e-30, "maxiter": count}
    if name == "gmres":
        ours = {"rtol": 1e-30, "restart": _RESTART, "maxiter": count // _RESTART}
        options = ours | {"maxiter": count} if bench.on_gpu else ours  # CuPy counts steps
    if name == "bicgstab":  # rounding soon makes two runs of it differ
        count = 10
        ours = options = {"rtol": 1e-30, "maxiter": count}
    solve = functools.partial(getattr(ds.linalg, name), prepared, b, check=False, **ours)
    seconds, solution = _median(solve, bench)
    their_seconds, (x, _) = _median(lambda: getattr(library, name)(theirs, b, **options), bench)
    assert solution.iterations == count
    assert_close(solution.x, x)
    moved = prepared.bytes_read + _CG_VECTORS * b.nbytes if name == "cg" else 0
    bench.report.add(
        Row(group, case, "float64", seconds / count, {peer: their_seconds / count}, moved)
    )


def _compare_spectra(bench: Bench, group: str, name: str, A: SparseArray) -> None:
    """The whole call, to the same values."""
    (peer, library), prepared, theirs = _peer(bench), A.prepare(), workloads.peer_matrix(A)
    seconds, ours = _median(lambda: getattr(ds.linalg, name)(prepared, 6), bench)
    their_seconds, result = _median(lambda: getattr(library, name)(theirs, 6), bench)
    place = int(name == "svds")
    assert_close(ours[place], np.sort(move(result[place], "cpu")))
    case = f"{name}, {A.nnz:,} entries"
    bench.report.add(Row(group, case, "float64", seconds, {peer: their_seconds}, 0))


def _cg_by_hand(blocks: Any, b: da.Array, count: int) -> da.Array:
    x, r, p, rho = 0 * b, b, b, float((b * b).sum())
    for _ in range(count):
        q = dask_spmv.by_hand(blocks, p)
        alpha = rho / (p * q).sum()
        x, r = dask.persist(x + alpha * p, r - alpha * q)
        rho, old_rho = float((r * r).sum()), rho
        p = (r + rho / old_rho * p).persist()
    return x


def _on_workers(bench: Bench, group: str) -> None:
    """On a GPU, one worker beside hand-written Dask; on the CPU, two beside SciPy."""
    grid = dask_spmv.grid_for(bench)
    with local_cluster(bench.device, 1 if bench.on_gpu else 2) as client:
        A = ds.gallery.poisson(grid, device=bench.device).prepare()
        host_b, count = np.random.default_rng(0).random(A.shape[0]), _iterations(A)
        b = A.place(host_b)

        def solve(iterations: int) -> Any:
            return ds.linalg.cg(A, b, rtol=1e-30, maxiter=iterations, check=False).x

        seconds, x = _median(lambda: solve(count), bench)
        expected: Array
        if bench.on_gpu:
            blocks, few = dask_spmv.peer_blocks(client, A), _BY_HAND_ITERATIONS
            _cg_by_hand(blocks, 2 * b, 1)
            start = time.perf_counter()
            expected = _cg_by_hand(blocks, b, few)
            peers = {"by hand": (time.perf_counter() - start) / few}
            expected, x = ds.to_host(expected).compute(), solve(few)
        else:
            theirs = functools.partial(
                scipy.sparse.linalg.cg, A.compute(), host_b, rtol=1e-30, maxiter=count
            )
            their_seconds, (expected, _) = _median(theirs, bench)
            peers = {"SciPy": their_seconds / count}
        assert_close(ds.to_host(x).compute(), expected)
        moved = A.nbytes + _CG_VECTORS * host_b.nbytes
        row = Row(group, f"Poisson {grid[0]}^3", "float64", seconds / count, peers, moved)
        launch, _ = _median(lambda: ds.spmd(lambda comm, A, b: comm.distributed(b), A, b), bench)
        row.details["launch_ms"] = round(1e3 * launch, 1)
        bench.report.add(row)


def run(bench: Bench) -> None:
    def poisson(side: int) -> tuple[str, SparseArray]:
        grid = workloads.cube(side, bench) if side > 32 else (side,) * 3
        return f"Poisson {grid[0]}^3", ds.local.gallery.poisson(grid, device=bench.device)

    if bench.wants(group := "CG"):
        for case, A in map(poisson, (32, 128, 256)):
            _compare(bench, group, case, "cg", A)
        _compare(bench, group, f"{case}, varying", "cg", _varying(A, bench))
    if bench.wants(group := "other solvers"):
        for case, A in map(poisson, (32, 128)):
            for name in ("gmres", "bicgstab"):
                if hasattr(_peer(bench)[1], name):
                    _compare(bench, group, f"{name}, {case}", name, A)
        _compare_spectra(bench, group, "eigsh", _varying(poisson(64)[1], bench))
        _compare_spectra(bench, group, "svds", next(workloads.csr(bench, "cells, counts"))[1])
    if bench.wants(group := "CG on workers"):
        _on_workers(bench, group)
