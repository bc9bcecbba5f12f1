"""What a rank can ask of its group. This base class is the group of one."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dsparse.kernels.devices import Array, Device, move, namespace
from dsparse.kernels.dtypes import product_dtype
from dsparse.kernels.vectors import Step, vector_backend
from dsparse.local.operands import on_device

# The other rank, and a contiguous array. Between two ranks, messages pair up in order.
type Messages = Sequence[tuple[int, Array]]


class Interrupted(RuntimeError):
    """A rank ends through no fault of its own: the launch was stopped, or a link broke."""


@dataclass
class Board:
    """What a rank shares with its worker, and so with the client."""

    stopped: threading.Event = field(default_factory=threading.Event)
    # Called with whatever the rank reports of its progress.
    report: Callable[[Any], None] = lambda progress: None
    checkpoints: dict[Any, Any] = field(default_factory=dict)


class Distributed(NamedTuple):
    rows: Array


class Communicator:
    """The first argument of a function that `spmd` runs.

    Every rank must make the same calls, in the same order. Results are on the rank's device, have
    the same bits on every rank, and cause no synchronisation with NCCL.
    """

    transport = "none"

    def __init__(self, device: Device, board: Board, rank: int = 0, size: int = 1) -> None:
        self.device, self.board, self.rank, self.size = device, board, rank, size
        self.xp = namespace(device)
        self._recorder = vector_backend(device).Recorder()

    def allreduce(self, value: Any) -> Array:
        """The elementwise sum of every rank's number or array."""
        array = on_device(value, "value", self.device)
        total = array.astype(product_dtype((array.dtype,), "", None), order="C")
        self.allreduce_in_place(total)
        return total

    def sum(self, x: Any, axis: int | None = None) -> Array:
        """The sum of all the ranks' elements or, with ``axis=0``, of all their rows."""
        if axis not in (None, 0):
            raise ValueError(f"axis must be None or 0, the one that is split, not {axis}")
        return self.allreduce(on_device(x, "x", self.device).sum(axis))

    def dot(self, x: Array, y: Array) -> Array:
        """The inner product of two split vectors, with x conjugated as in `numpy.vdot`."""
        dtype = product_dtype((x.dtype, y.dtype), "", None)
        return self.allreduce(self.xp.vdot(*(v.astype(dtype, copy=False) for v in (x, y))))

    def norm(self, x: Array) -> Array:
        """The Euclidean norm of a split vector."""
        return self.xp.sqrt(self.dot(x, x).real)

    def distributed(self, x: Any) -> Distributed:
        """Return this, to get a Dask array of the ranks' rows in order."""
        rows = on_device(x, "x", self.device)
        if rows.ndim == 0:
            raise ValueError("distributed() joins rows, which a number lacks; return it as it is")
        return Distributed(rows)

    def agree(self, value: Any) -> Array:
        """Rank 0's host array. Another host's libraries or clock could give another."""
        array = np.asarray(value)
        if self.size == 1:
            return array
        mine = array if self.rank == 0 else np.zeros_like(array)
        return move(self.allreduce(mine), "cpu").astype(array.dtype)

    def allreduce_in_place(self, array: Array) -> None:
        self.check()
        if self.size > 1 and array.size:
            self._allreduce(array)

    @contextlib.contextmanager
    def exchanging(self, sends: Messages, receives: Messages) -> Iterator[None]:
        """The messages travel while the block runs, and have arrived when it ends."""
        self.check()
        (own_sends, sends), (own_receives, receives) = map(self._sort, (sends, receives))
        for source, target in zip(own_sends, own_receives, strict=True):
            target[...] = source
        with self._exchanging(sends, receives) if sends or receives else contextlib.nullcontext():
            yield

    def _sort(self, messages: Messages) -> tuple[list[Array], Messages]:
        """This rank's own arrays, and the messages of other ranks that hold anything."""
        own = [array for rank, array in messages if rank == self.rank]
        return own, [(rank, array) for rank, array in messages if rank != self.rank and array.size]

    def recorded(self, step: Step) -> Step:
        """`step`, as a CUDA graph where it can be one. See `kernels.vectors.Recorder`."""
        replay = self._recorder.record(step)

        def run() -> None:
            self.check()
            replay()

        return run

    def check(self) -> None:
        if self.board.stopped.is_set():
            raise Interrupted("the launch was stopped")

    def failure(self) -> str | None:
        """From another thread: what broke, if the rank's own calls would not notice."""
        return None

    def abort(self) -> None:
        """From another thread, once the board says stop: frees a rank that is waiting."""

    def close(self) -> None:
        self._recorder.clear()

    def _allreduce(self, array: Array) -> None:
        raise NotImplementedError

    def _exchanging(
        self, sends: Messages, receives: Messages
    ) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError
