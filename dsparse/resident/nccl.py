"""The communicator between GPUs. Its calls go to CUDA streams, and never wait on the host."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import cupy
from cupy.cuda import nccl

from dsparse.kernels.devices import Array
from dsparse.resident.communicator import Board, Communicator, Interrupted, Messages

_POLL_S = 0.1


class _Group(NamedTuple):
    id: bytes
    rank: int
    handle: Any
    stream: Any


# Setting up takes seconds, so the last group that ended well is kept for the next launch.
_idle: list[_Group] = []


def idle_group() -> tuple[bytes, int, int] | None:
    """The id, this rank and the size."""
    return next(((group.id, group.rank, group.handle.size()) for group in _idle), None)


def configure(is_one_host: bool, shares_a_gpu: bool) -> None:
    """NCCL reads these once, on a process's first call. The user's own settings stand."""
    if is_one_host:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")
    if shares_a_gpu:  # which NCCL refuses, unless it takes the ranks for different hosts
        os.environ.setdefault("NCCL_HOSTID", f"dsparse-{os.uname().nodename}-{os.getpid()}")


def new_id() -> bytes:
    return nccl.get_unique_id()


@contextlib.contextmanager
def _blaming_the_link() -> Iterator[None]:
    """NCCL has the same errors for a dead peer, whose death is then the cause to report."""
    try:
        yield
    except nccl.NcclError as error:
        raise Interrupted(f"NCCL failed: {error}") from None


def _join(id: bytes, rank: int, size: int, check: Callable[[], None]) -> _Group:
    """In a thread of its own, since a set-up that lacks a rank can be left but not stopped."""
    device, handle = cupy.cuda.Device(), Future[Any]()

    def set_up() -> None:
        try:
            with device, _blaming_the_link():
                handle.set_result(nccl.NcclCommunicator(size, id, rank))
        except Exception as error:
            handle.set_exception(error)

    threading.Thread(target=set_up, name="dsparse-nccl", daemon=True).start()
    while not wait([handle], _POLL_S).done:
        check()
    return _Group(id, rank, handle.result(), cupy.cuda.Stream(non_blocking=True, priority=-1))


class NcclCommunicator(Communicator):
    transport = "nccl"

    def __init__(self, board: Board, rank: int, size: int, id: bytes) -> None:
        super().__init__("cuda", board, rank, size)
        self._calling = threading.Lock()
        kept = _idle.pop() if _idle else None
        if kept and kept.id != id:
            kept.handle.abort()
        self._group = kept if kept and kept.id == id else _join(id, rank, size, self.check)

    @contextlib.contextmanager
    def _handle(self) -> Iterator[Any]:
        """An abort frees the handle, which must not happen in the middle of a call."""
        with self._calling, _blaming_the_link():
            self.check()
            yield self._group.handle

    def _allreduce(self, array: Array) -> None:
        real = array.real.dtype
        count, kind = array.nbytes // real.itemsize, getattr(nccl, f"NCCL_{real.name.upper()}")
        pointer, stream = array.data.ptr, cupy.cuda.get_current_stream().ptr
        with self._handle() as handle:
            handle.allReduce(pointer, pointer, count, kind, nccl.NCCL_SUM, stream)

    @contextlib.contextmanager
    def _exchanging(self, sends: Messages, receives: Messages) -> Iterator[None]:
        main, side = cupy.cuda.get_current_stream(), self._group.stream
        side.wait_event(main.record())
        with self._handle() as handle:
            nccl.groupStart()
            try:
                for call, messages in (handle.send, sends), (handle.recv, receives):
                    for peer, array in messages:
                        call(array.data.ptr, array.nbytes, nccl.NCCL_UINT8, peer, side.ptr)
            finally:
                nccl.groupEnd()
        try:
            yield
        finally:
            main.wait_event(side.record())

    def failure(self) -> str | None:
        """After a network error, NCCL's kernels wait for ever, and only this call tells."""
        try:
            self._group.handle.check_async_error()
        except (nccl.NcclError, KeyError) as error:  # CuPy has no names for the newest codes
            return f"NCCL failed: {error}"
        return None

    def abort(self) -> None:
        # A call that holds the lock for this long is waiting for a rank that will not come.
        is_between_calls = self._calling.acquire(timeout=1)
        try:
            self._recorder.clear()  # NCCL would wait for the graphs that use it
            self._group.handle.abort()
        finally:
            if is_between_calls:
                self._calling.release()

    def close(self) -> None:
        if self.board.stopped.is_set():
            self.abort()  # or CuPy would destroy the handle, which can wait for the other ranks
        else:
            _idle.append(self._group)
        super().close()
