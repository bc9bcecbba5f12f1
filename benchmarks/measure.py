"""Clocks, the machine's bandwidth, and the check that results agree."""

import itertools
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from benchmarks.report import Report, Row
from dsparse.kernels.devices import Array, Device, namespace, synchronize

type Call = Callable[[], Any]
# A peer's time is that of the fastest of its calls.
type Peers = Mapping[str, Sequence[Call]]

_SECONDS_A_CASE = 0.2


def wall_seconds(call: Call, device: Device) -> float:
    start = time.perf_counter()
    call()
    synchronize(device)
    return time.perf_counter() - start


def assert_close(actual: Array, expected: Array) -> None:
    error, scale = abs(actual - expected).max(), abs(expected).max()
    if not error <= np.finfo(actual.dtype).eps ** 0.5 * scale:
        raise AssertionError(f"the results differ by {error}, on values of up to {scale}")


def assert_equal(actual: Sequence[Array], expected: Sequence[Array]) -> None:
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if ours.size != theirs.size or not (ours == theirs.reshape(ours.shape)).all():
            raise AssertionError(f"buffer {number} of the result differs from the peer's")


class Bench:
    def __init__(self, device: Device, entries: int, only: re.Pattern[str], matrices: Path | None):
        self.device, self.xp, self.on_gpu = device, namespace(device), device == "cuda"
        self.entries, self.wants, self.matrices = entries, only.search, matrices
        self.report = Report(self._machine(), self._bandwidth())

    def _machine(self) -> dict[str, Any]:
        if not self.on_gpu:
            return {"CPU": platform.machine(), "NumPy": np.__version__, "SciPy": scipy.__version__}
        from benchmarks import cusparse

        name = self.xp.cuda.runtime.getDeviceProperties(self.xp.cuda.Device().id)["name"].decode()
        return {"GPU": name, "CuPy": self.xp.__version__, "cuSPARSE": cusparse.version()}

    def _bandwidth(self) -> float:
        """The bytes a second that a large copy reads and writes; on the CPU, by one core."""
        source = self.random(2**28 if self.on_gpu else 2**24, "f8")
        target = self.xp.empty_like(source)
        return 2 * source.nbytes / self.seconds(lambda: self.xp.copyto(target, source))

    def random(self, shape: Any, dtype: Any) -> Array:
        return self.xp.random.default_rng(0).random(shape).astype(dtype, copy=False)

    def seconds(self, call: Call) -> float:
        """The median over repeated calls, after two that warm up. On a GPU, by CUDA events."""
        call()
        synchronize(self.device)
        budget = min(_SECONDS_A_CASE, self.entries * 1e-7)
        repeats = int(np.clip(budget / wall_seconds(call, self.device), 3, 25))
        if not self.on_gpu:
            return statistics.median(wall_seconds(call, "cpu") for _ in range(repeats))
        events = [self.xp.cuda.Event() for _ in range(repeats + 1)]
        for event in events:
            call()
            event.record()
        events[-1].synchronize()
        spans = itertools.starmap(self.xp.cuda.get_elapsed_time, itertools.pairwise(events))
        return statistics.median(spans) / 1e3

    def wall(self, call: Call) -> float:
        """The median time of a call and a synchronisation, by the host's clock."""
        repeats = int(np.clip(_SECONDS_A_CASE / wall_seconds(call, self.device), 15, 500))
        return statistics.median(wall_seconds(call, self.device) for _ in range(repeats))

    def scratch_bytes(self, call: Call) -> int | None:
        """The most that a call allocates on the GPU, beyond what its result keeps."""
        if not self.on_gpu:
            return None
        pool, peaks = self.xp.get_default_memory_pool(), []

        class Watcher(self.xp.cuda.MemoryHook):  # type: ignore[misc,name-defined]
            def malloc_postprocess(self, **_: Any) -> None:
                peaks.append(pool.used_bytes())

        with Watcher():
            _result = call()
        return max(peaks, default=pool.used_bytes()) - pool.used_bytes()

    def measure(
        self,
        group: str,
        case: str,
        dtype: Any,
        ours: Call,
        peers: Peers,
        moved: int,
        flops: int = 0,
        by_wall: bool = False,
    ) -> Row:
        clock = self.wall if by_wall else self.seconds
        seconds, scratch = clock(ours), self.scratch_bytes(ours)
        theirs = {name: min(map(clock, calls)) for name, calls in peers.items()}
        share = None if scratch is None else scratch / moved
        return Row(group, case, np.dtype(dtype).name, seconds, theirs, moved, flops, share)
