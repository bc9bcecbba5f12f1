"""Strong and weak scaling. A run with n partitions uses n of the cluster's workers.

Strong scaling cuts one worker's matrix ever finer. Weak scaling grows it on every side.
"""

import argparse
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, wait

import dsparse as ds
from benchmarks import projection
from benchmarks.measure import assert_close
from benchmarks.workloads import cube_holding
from dsparse.collection.cluster import local_cluster, resolve_device
from dsparse.kernels.devices import Array, Device, has_gpu
from dsparse.resident.transport import Transport

# For each size: a worker's entries, the timed runs, and the steps of a resident loop.
_SIZES = {"tiny": (20_000, 1, 3), "small": (200_000, 1, 10), "large": (117_000_000, 5, 100)}
_LARGE_ON_A_CPU = 14_700_000
_LINE = "{:<8}{:<15}{:<16}{:>8}{:>15}{:>12}{:>12}{:>13}{:>11}"


def _entries(size: str, device: Device) -> int:
    return _LARGE_ON_A_CPU if (size, device) == ("large", "cpu") else _SIZES[size][0]


_MATRICES: dict[str, Callable[..., ds.SparseArray]] = {
    "stencil": lambda entries, **on: ds.gallery.poisson(cube_holding(entries, 7), **on),
    "block stencil": lambda entries, **on: ds.gallery.stencil(
        cube_holding(entries, 243), 27, blocksize=3, **on
    ),
    "R-MAT": lambda entries, **on: ds.gallery.rmat(round(math.log2(entries / 16)), **on),
}


@dataclass(frozen=True)
class Row:
    mode: str
    matrix: str
    operation: str
    workers: int
    entries: int
    seconds: float
    # Entries a second and a worker, as a share of that with the fewest workers.
    efficiency: float
    halo_bytes: int
    # The fullest partition's entries over the mean, less 1.
    imbalance: float


def _fetch(array: Any) -> Array:
    return ds.to_host(array).compute()


def _resident_products(comm: Any, A: Any, x: Array, steps: int) -> tuple[float, Any]:
    y = A @ x
    float(comm.sum(y))
    start = time.perf_counter()
    for _ in range(steps):
        y = A @ x
    float(comm.sum(y))
    return (time.perf_counter() - start) / steps, comm.distributed(y)


def _resident_copies(comm: Any, A: Any, nbytes: int, steps: int) -> float:
    """It moves as many bytes as a product, so its efficiency is what the memory allows."""
    source, target = comm.xp.ones((2, nbytes // comm.size // 16))
    float(comm.allreduce(target[0]))
    start = time.perf_counter()
    for _ in range(steps):
        comm.xp.negative(source, out=target)
    float(comm.allreduce(target[0]))
    return (time.perf_counter() - start) / steps


def _unchanged(part: Any, salt: int) -> Any:
    return part


class _Run:
    """The operations on one matrix. Each yields its name and time, and checks its result."""

    def __init__(self, A: ds.SparseArray, size: str, transport: Transport) -> None:
        self._transport = transport
        _, self._runs, self._steps = _SIZES[size]
        self.A, self._salts = A.prepare(), itertools.count()
        self._x = self.A.place(da.random.default_rng(0).random(A.shape[1], chunks=A.chunks[:1]))
        # By the plain kernel, with no halo plan.
        self._expected = _fetch(A @ self._x)

    def _lazy(self, operation: Callable[[Any], Any], operand: Any) -> tuple[float, Any]:
        """Each run has the operand under a new name, so that Dask cannot reuse a result."""
        times = []
        for salt in itertools.islice(self._salts, 1 + self._runs):
            if operand is self.A:
                wait(fresh := self.A.map_partitions(_unchanged, salt).persist())
            else:
                wait(fresh := self.A.place(operand.map_blocks(_unchanged, salt)))
            start = time.perf_counter()
            wait(result := operation(fresh).persist())
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:]), result

    def products(self) -> Iterator[tuple[str, float]]:
        seconds, y = self._lazy(self.A.__matmul__, self._x)
        assert_close(_fetch(y), self._expected)
        yield "SpMV, graph", seconds
        seconds, y = ds.spmd(
            _resident_products, self.A, self._x, self._steps, transport=self._transport
        )
        assert_close(_fetch(y), self._expected)
        yield "SpMV, resident", seconds
        arguments = self.A, self.A.nbytes + 2 * self._x.nbytes, self._steps
        yield "memory copy", ds.spmd(_resident_copies, *arguments, transport=self._transport)

    def solve(self) -> Iterator[tuple[str, float]]:
        arguments = projection.timed_cg, self.A, self._x, self._steps
        runs = [ds.spmd(*arguments, transport=self._transport) for _ in range(1 + self._runs)]
        times, (_, residual, x) = [seconds for seconds, *_ in runs[1:]], runs[-1]
        true_residual = np.linalg.norm(_fetch(self._x - self.A @ x))
        assert_close(np.array(true_residual), np.array(residual))
        yield "CG", statistics.median(times)

    def others(self) -> Iterator[tuple[str, float]]:
        A, x = self.A, self._x
        v = ds.asarray(x * (x < 0.25), device=A.device).persist()
        seconds, dot = self._lazy(v.__matmul__, x)
        assert_close(_fetch(dot)[None], _fetch((x * x * (x < 0.25)).sum())[None])
        yield "SpVV", seconds
        seconds, converted = self._lazy(lambda A: A.tobsr(1 if A.format == "bsr" else (1, 2)), A)
        assert_close(_fetch(converted @ x), self._expected)
        yield "conversion", seconds
        seconds, kept = self._lazy(lambda A: A.compress(0.5), A)
        assert _fetch(kept.count_nonzero(tol=0.5)) == _fetch(A.count_nonzero(tol=0.5))
        yield "compression", seconds
        # As many columns as make the dense result about as large as the matrix.
        width = A.blocksize[1] * max(1, A.nnz // A.shape[0] // A.blocksize[1])
        seconds, dense = self._lazy(lambda A: A[:, :width].toarray(), A)
        assert_close(_fetch(dense.sum(axis=1)), _fetch(A[:, :width].sum(axis=1)))
        yield "to dense", seconds


def _measure(device: Device, size: str, options: argparse.Namespace) -> Iterator[Row]:
    entries, counts = _entries(size, device), sorted(set(options.workers))
    for name in filter(options.only.search, _MATRICES):
        rates: dict[str, float] = {}
        for mode, count in [
            ("both", counts[0]),
            *itertools.product(("strong", "weak"), counts[1:]),
        ]:
            total = entries * (count if mode == "weak" else counts[0])
            A = _MATRICES[name](total, npartitions=count, device=device).persist()
            A = A.repartition(count).persist() if name == "R-MAT" else A
            run = _Run(A, size, options.transport)
            assert run.A.plan
            halo = 8 * sum(link.stretch.stop - link.stretch.start for link in run.A.plan.links)
            shares = A.parts.map(getattr, "nnz").gather()
            solves = run.solve() if name == "stencil" else ()
            for operation, seconds in itertools.chain(run.products(), solves, run.others()):
                rate = sum(shares) / seconds / count
                efficiency = rate / rates.setdefault(operation, rate)
                figures = (
                    sum(shares),
                    seconds,
                    efficiency,
                    halo,
                    max(shares) * count / sum(shares) - 1,
                )
                yield Row(mode, name, operation, count, *figures)


def run(options: argparse.Namespace) -> dict[str, Any]:
    most = max(options.workers)
    if options.scheduler:
        connection: Any = Client(options.scheduler)
    else:
        connection = local_cluster(options.device or ("cuda" if has_gpu() else "cpu"), most)
    with connection as client:
        client.wait_for_workers(most, timeout=60)
        device = resolve_device(options.device)
        size, rows = options.size or ("large" if device == "cuda" else "small"), []
        print(f"measured on {device}; times are for one product or iteration, in us")
        print(_LINE.format(*(field.name.replace("seconds", "time") for field in fields(Row))))
        for row in _measure(device, size, options):
            rows.append(row)
            numbers = f"{row.entries:,}", f"{row.seconds * 1e6:,.0f}", f"{row.efficiency:.0%}"
            loads = f"{row.halo_bytes:,}", f"{row.imbalance:.1%}"
            print(
                _LINE.format(row.mode, row.matrix, row.operation, row.workers, *numbers, *loads),
                flush=True,
            )
        results = {"device": device, "size": size, "rows": [*map(asdict, rows)]}
    if options.project:
        counts = sorted(set(options.workers))
        results["projection"] = projection.run(device, _entries(size, device), counts)
    return results
