"""Products after `prepare()`, beside cuSPARSE on the plain buffers and on its other layouts."""

import math
from collections.abc import Callable, Iterator

import dsparse as ds
from benchmarks import spmv, workloads
from benchmarks.measure import Bench, wall_seconds
from benchmarks.workloads import Workloads, in_both_precisions
from dsparse.local import SparseArray

_FOUR = "7-point", "mesh-like", "cells", "R-MAT"


def _compare(bench: Bench, group: str, case: str, A: SparseArray, index_type: str) -> None:
    prepared, x = A.prepare(), bench.random(A.shape[1], A.dtype) - 0.5
    y, preparing = prepared @ x, wall_seconds(A.prepare, bench.device)
    peers = spmv.checked_peers(bench, A, x, y, index_type)
    row = bench.measure(
        *(group, case, A.dtype, lambda: prepared @ x, peers),
        moved=prepared.bytes_read + x.nbytes + y.nbytes,
        flops=2 * A.nnz,
    )
    if bench.on_gpu and not A.is_transposed:
        from benchmarks import cusparse

        for name, (calls, (result,)) in cusparse.spmv_other_layouts(A, x).items():
            spmv.check(calls, result, y)
            row.other_layouts[name] = min(map(bench.seconds, calls))
    theirs = min(row.peers.values())
    row.details.update(
        layout=repr(prepared).partition("prepared=")[2].strip("()>"),
        added_memory=round(prepared.nbytes / A.nbytes - 1, 2),
        cost_in_peer_products=round(preparing / theirs, 1),
        break_even=math.ceil(preparing / (theirs - row.seconds)) if row.ratio > 1 else None,
    )
    bench.report.add(row)


def _complex(matrices: Workloads) -> Workloads:
    for name, A in matrices:
        data, indices, indptr = A.buffers()
        both = ds.local.from_csr(data + 1j * data[::-1], indices, indptr, A.shape)
        yield name, both
        yield name, both.astype("c8")


def run(bench: Bench) -> None:
    groups: dict[str, Callable[[], Iterator[tuple[str, SparseArray]]]] = {
        "CSR": lambda: in_both_precisions(workloads.csr(bench)),
        "real structures": lambda: in_both_precisions(workloads.real(bench)),
        "BSR": lambda: in_both_precisions(workloads.bsr(bench)),
        "transposed": lambda: ((name, A.T) for name, A in workloads.csr(bench, *_FOUR)),
        "complex": lambda: _complex(workloads.csr(bench, *_FOUR)),
        "64-bit indices": lambda: workloads.csr(bench, *_FOUR),
    }
    for group in filter(bench.wants, groups):
        for case, A in groups[group]():
            _compare(bench, group, case, A, "i8" if group == "64-bit indices" else "i4")
