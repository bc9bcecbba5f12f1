"""Replays a step of a loop as a CUDA graph, which spares the host its launches."""

import contextlib
from collections.abc import Iterator
from typing import Any

import cupy

from dsparse.kernels.cuda.launch import recording_stream
from dsparse.kernels.vectors import Step


@contextlib.contextmanager
def own_stream() -> Iterator[None]:
    """The default stream cannot be captured."""
    outer, stream = cupy.cuda.get_current_stream(), recording_stream()
    outer.synchronize()
    try:
        with stream:
            yield
    except BaseException:
        # The pool may hand out the caller's arrays again while kernels still read them. The host
        # must not wait here, as those kernels may be waiting for a rank that has left.
        outer.wait_event(stream.record())
        raise
    stream.synchronize()


def _capture(step: Step) -> tuple[Any, list[Any]]:
    """The graph, and the memory that `step` allocated, which the graph goes on using."""
    stream, allocate, held = cupy.cuda.get_current_stream(), cupy.cuda.get_allocator(), []

    def allocate_and_hold(size: int) -> Any:
        held.append(allocate(size))
        return held[-1]

    stream.begin_capture()
    try:
        with cupy.cuda.using_allocator(allocate_and_hold):
            step()
    except BaseException:
        with contextlib.suppress(RuntimeError):
            stream.end_capture()
        raise
    return stream.end_capture(), held


class Recorder:
    def __init__(self) -> None:
        self._graphs: dict[Step, tuple[Any, list[Any]]] = {}

    def record(self, step: Step) -> Step:
        def run() -> None:
            if step not in self._graphs:
                self._graphs[step] = _capture(step)
            self._graphs[step][0].launch()

        return run

    def clear(self) -> None:
        self._graphs.clear()
