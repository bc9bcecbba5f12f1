"""A prepared product through Dask, beside what people write by hand.

By hand there is a task for each block of rows, and the whole of x goes to each. For both, the
matrix and x are persisted beforehand, and y stays on the workers.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, futures_of, wait

import dsparse as ds
from benchmarks import workloads
from benchmarks.measure import Bench, assert_close
from benchmarks.report import Row
from dsparse.collection.cluster import local_cluster
from dsparse.kernels.devices import Device, move, synchronize

_RUNS = 9


def by_hand(blocks: Sequence[Any], x: da.Array) -> da.Array:
    whole = dask.delayed(np.concatenate)(list(x.to_delayed()))
    products = [
        da.from_delayed(dask.delayed(block) @ whole, (rows,), meta=da.utils.meta_from_array(x))
        for block, rows in blocks
    ]
    return da.concatenate(products)


def _do_nothing(x: da.Array) -> da.Array:
    """What any lazy operation costs."""
    return x.map_blocks(lambda chunk: chunk, meta=da.utils.meta_from_array(x))


def _seconds(
    client: Client, device: Device, multiply: Callable[..., da.Array], xs: list[Any]
) -> float:
    """Each run has another x, so that Dask can reuse neither a result nor a transfer."""
    times = []
    for x in xs:
        start = time.perf_counter()
        wait(_y := multiply(x).persist())
        if device == "cuda":
            client.run(synchronize, device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def grid_for(bench: Bench) -> tuple[int, ...]:
    grid = workloads.cube(256, bench)
    return (128,) * 3 if not bench.on_gpu and grid[0] > 64 else grid


def peer_blocks(client: Client, A: ds.SparseArray) -> list[Any]:
    """Each partition as the future of a SciPy or CuPy matrix, with its number of rows."""
    partitions = sorted(futures_of(A), key=lambda future: future.key)
    return list(zip(client.map(workloads.peer_matrix, partitions), A.chunks[0], strict=True))


def run(bench: Bench, group: str) -> None:
    device, grid = bench.device, grid_for(bench)
    with local_cluster(device, 2) as client:
        A = ds.gallery.poisson(grid, device=device).prepare()
        blocks = peer_blocks(client, A)
        size, nnz, nbytes = A.shape[0], A.nnz, A.nbytes

        def vectors(seed: int, place: Callable[[da.Array], da.Array], chunks: Any) -> list[Any]:
            hosts = (
                da.random.default_rng([seed, k]).random(size, chunks=chunks) for k in range(_RUNS)
            )
            meta = bench.xp.empty(0)
            xs = [place(x.map_blocks(move, device, meta=meta)) for x in hosts]
            wait(xs)
            return xs

        layouts: dict[str, Any] = {
            "x placed": (A.place, A.chunks[:1]),
            "x in one chunk": (da.Array.persist, -1),
        }
        for layout, arguments in layouts.items():
            xs = vectors(0, *arguments)
            ours = _seconds(client, device, A.__matmul__, xs)
            assert_close(*dask.compute(ds.to_host(A @ xs[0]), ds.to_host(by_hand(blocks, xs[0]))))
            xs = vectors(1, *arguments)
            theirs = {"by hand": _seconds(client, device, lambda x: by_hand(blocks, x), xs)}
            case = f"Poisson {grid[0]}^3, {layout}"
            row = Row(group, case, "float64", ours, theirs, nbytes + 16 * size, 2 * nnz)
            idle = _seconds(client, device, _do_nothing, vectors(2, *arguments))
            row.details["empty_graph_ms"] = round(1e3 * idle, 1)
            bench.report.add(row)
