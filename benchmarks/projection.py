"""A projection, not a measurement, of CG's weak scaling on the stencil.

A middle rank's real share is built and timed here, with its messages left out. A model then adds
two sums an iteration, and the halo, less the product on owned columns that it overlaps.
"""

import contextlib
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import wall_seconds
from benchmarks.workloads import cube_holding
from dsparse import local
from dsparse.kernels.devices import Array, Device
from dsparse.kernels.vectors import vector_backend
from dsparse.linalg.cg import method
from dsparse.linalg.run import Run
from dsparse.linalg.space import Space
from dsparse.linalg.system import Settings, iterate
from dsparse.local import recipes
from dsparse.partition import bounds as boundaries
from dsparse.partition import halo
from dsparse.resident.communicator import Board, Communicator, Messages
from dsparse.resident.rows import Route, Rows

_GPUS, _GPUS_A_HOST, _STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512), 8, 100
_LINE = "{:<7}{:<10}{:>6}{:>12}{:>13}{:>12}{:>12}"


class Link(NamedTuple):
    """Assumed: seconds for a message or for a round of a sum, and bytes a second each way."""

    latency: float
    bandwidth: float


# Within a host, and between hosts.
LINKS = {
    "NCCL": (Link(5e-6, 200e9), Link(10e-6, 40e9)),  # NVLink, and 400 Gb/s InfiniBand for each GPU
    "host": (Link(100e-6, 2e9), Link(150e-6, 1e9)),  # TCP, with copies to and from the device
}


class _Unconnected(Communicator):
    """Every ghost is zero, which leaves a definite system."""

    def _allreduce(self, array: Array) -> None:
        pass

    @contextlib.contextmanager
    def _exchanging(self, sends: Messages, receives: Messages) -> Iterator[None]:
        with self._beside_the_product():
            for _, array in receives:
                array.fill(0)
        yield
        if self.device == "cuda":
            self.xp.cuda.get_current_stream().wait_event(self._side.record())

    @functools.cached_property
    def _side(self) -> Any:
        return self.xp.cuda.Stream(non_blocking=True, priority=-1)

    def _beside_the_product(self) -> contextlib.AbstractContextManager[Any]:
        """On a stream of its own, as NCCL's messages are."""
        if self.device == "cpu":
            return contextlib.nullcontext()
        self._side.wait_event(self.xp.cuda.get_current_stream().record())
        return self._side


def _grid(domain: str, entries: int, count: int) -> tuple[int, ...]:
    """Ranks hold slabs. So a cube's halos grow with it, and a bar's do not."""
    if domain == "cube":
        return cube_holding(entries * count, 7)
    first, *others = cube_holding(entries, 7)
    return first * count, *others


def _middle_rows(comm: Communicator, grid: tuple[int, ...]) -> Rows:
    recipe = recipes.poisson(grid)
    bounds = boundaries.even(recipe.shape[0], comm.size)
    own = start, stop = bounds[comm.rank : comm.rank + 2]
    part = local.SparseArray(recipe.build(start, stop, np.dtype("f8"), comm.device))
    split = halo.split(part, start, stop)
    routes = [Route(peer, 0, at) for peer, at in halo.neighbours(split, bounds).items()]
    # The stencil is symmetric, so it serves as many entries as it reads.
    requests = [
        comm.xp.arange(at.stop - at.start, dtype="i4") % (stop - start) for *_, at in routes
    ]
    return Rows(comm, [split], requests, routes, routes, own, own, recipe.shape)


def timed_cg(comm: Communicator, A: Rows, b: Array, steps: int) -> tuple[float, float, Any]:
    """What a rank of `ds.linalg.cg` runs: the seconds of an iteration, the residual and x."""
    with vector_backend(comm.device).own_stream():
        run, start = Run(Space(comm, b.dtype), b, 0 * b, [], period=3600), time.perf_counter()
        iterate(run, A, Settings(method, 1e-30, 0, steps))
        seconds = (time.perf_counter() - start) / run.iterations
        return seconds, run.history()[-1], comm.distributed(run.x * run.scale)


def _time_share(device: Device, grid: tuple[int, ...], count: int) -> tuple[int, float, float, int]:
    """A rank's rows, the seconds of its iteration and of its owned product, and its halo bytes."""
    with contextlib.closing(_Unconnected(device, Board(), count // 2, count)) as comm:
        A = _middle_rows(comm, grid)
        b = comm.xp.random.default_rng(0).random(A.rows.stop - A.rows.start)
        owned = functools.partial(halo.multiply_owned, A.splits[0], b, None, 1, None, b.dtype)
        step = min(timed_cg(comm, A, b, _STEPS)[0] for _ in range(3))
        product = min(wall_seconds(owned, device) for _ in range(3))
        return len(b), step, product, 8 * len(A.splits[0].ghost_columns)


def modelled(step: float, owned: float, halo_bytes: int, count: int, transport: str) -> float:
    """The seconds of an iteration. The slowest rank has a neighbour on another host."""
    if count == 1:
        return step
    near, far = LINKS[transport]
    rounds = math.ceil(math.log2(count))
    far_rounds = math.ceil(math.log2(max(1, count / _GPUS_A_HOST)))
    sums = 2 * ((rounds - far_rounds) * near.latency + far_rounds * far.latency)
    link = far if far_rounds else near
    exchange = link.latency + halo_bytes / min(2, count - 1) / link.bandwidth
    # The host transport's copies and sockets keep the rank itself busy.
    return step + sums + max(0, exchange - owned * (transport == "NCCL"))


def run(device: Device, entries: int, measured_counts: Sequence[int]) -> list[dict[str, Any]]:
    """On the CPU it covers only the measured counts, as a check of the model."""
    counts, transports = (_GPUS, LINKS) if device == "cuda" else (measured_counts, ["host"])
    print("\nPROJECTION of CG's weak scaling on the stencil; only the shares are measured")
    titles = "domain", "transport", "ranks", "share, us", "halo bytes", "time, us", "efficiency"
    print(_LINE.format(*titles))
    rows: list[dict[str, Any]] = []
    for domain in "cube", "bar":
        shares = [_time_share(device, _grid(domain, entries, count), count) for count in counts]
        for transport in transports:
            rows += _project(domain, transport, dict(zip(counts, shares, strict=True)))
    return rows


def _project(domain: str, transport: str, shares: dict[int, Any]) -> Iterator[dict[str, Any]]:
    rates = []
    for count, (size, step, owned, halo_bytes) in shares.items():
        seconds = modelled(step, owned, halo_bytes, count, transport)
        rates.append(size / seconds)
        efficiency = rates[-1] / rates[0]
        figures = f"{step * 1e6:,.0f}", f"{halo_bytes:,}", f"{seconds * 1e6:,.0f}"
        print(_LINE.format(domain, transport, count, *figures, f"{efficiency:.0%}"))
        yield {
            "setting": f"{domain}, {transport}",
            "workers": count,
            "share_seconds": step,
            "halo_bytes": halo_bytes,
            "projected_seconds": seconds,
            "projected_efficiency": efficiency,
        }
