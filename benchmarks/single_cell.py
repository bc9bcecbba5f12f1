"""The single-cell program of docs/examples, beside the same steps written with `map_blocks`.

Both start from counts that are persisted in this process. Reading and writing Zarr, which is one
library's work for both, is not timed.
"""

import runpy
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np

import dsparse as ds
from benchmarks import workloads
from benchmarks.measure import Bench, assert_close, wall_seconds
from benchmarks.report import Row
from dsparse.kernels.devices import Array, move

_PROGRAM = Path(__file__).parents[1] / "docs" / "examples" / "single_cell.py"
_PARTITIONS, _LEAST_COUNTS, _GENES, _COMPONENTS = 4, 200, 2000, 20


def _by_hand(bench: Bench, counts: da.Array, components: int) -> Array:
    xp, (sparse, linalg) = bench.xp, workloads.peer_modules(bench)

    def normalise(block: Any) -> Any:
        totals = block.sum(axis=1).ravel()
        kept = xp.flatnonzero(totals >= _LEAST_COUNTS)
        return block[kept].multiply((1e4 / totals[kept])[:, None]).tocsr().log1p()

    def moments(block: Any) -> Array:
        sums = (matrix.sum(axis=0).ravel() for matrix in (block, block.power(2)))
        return xp.stack([*sums, xp.full(block.shape[1], block.shape[0])]).astype("f8")[None]

    meta = da.utils.meta_from_array(counts)
    logged = counts.map_blocks(normalise, meta=meta).persist()
    shape = 1, 3, counts.shape[1]
    partial = logged.map_blocks(moments, new_axis=1, chunks=shape, meta=xp.empty((0, 0, 0)))
    total, squares, cells = move(partial.sum(axis=0).compute(), "cpu")
    mean = total / cells
    dispersion = (squares / cells - mean**2) / np.maximum(mean, 1e-12)
    genes = xp.asarray(np.sort(np.argsort(dispersion, kind="stable")[-_GENES:]))
    picked = logged.map_blocks(lambda block: block[:, genes], meta=meta)
    whole = sparse.vstack(dask.compute(*picked.to_delayed().ravel()), "csr")
    return np.sort(move(linalg.svds(whole, components)[1], "cpu"))


def run(bench: Bench, group: str) -> None:
    ((case, whole),) = workloads.csr(bench, "cells, counts")
    counts = ds.asarray(whole, dtype="f4", npartitions=_PARTITIONS, device=bench.device).persist()
    blocks, analyse = counts.to_dask_array().persist(), runpy.run_path(str(_PROGRAM))["analyse"]

    components = min(_COMPONENTS, counts.shape[0] // 4)

    def ours() -> Array:
        return analyse(counts, _LEAST_COUNTS, _GENES, components)[1][1]

    calls = ours, lambda: _by_hand(bench, blocks, components)
    assert_close(*(call() for call in calls))
    seconds, theirs = (min(wall_seconds(call, bench.device) for _ in range(2)) for call in calls)
    bench.report.add(Row(group, case, "float32", seconds, {"by hand": theirs}, counts.nbytes))
