"""A worker's side of a launch. The client reserves a seat, a task takes it, the client frees it."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import Reschedule, Worker, get_client, get_worker
from distributed.comm import get_address_host, resolve_address

from dsparse.kernels.devices import Array
from dsparse.resident.communicator import Board, Communicator, Interrupted
from dsparse.resident.doors import Door, Tls
from dsparse.resident.host import HostCommunicator
from dsparse.resident.job import Job, Summary
from dsparse.resident.transport import NcclSettings, uses_tls

_POLL_S = 0.2
# How many polls a stopped rank gets to notice that by itself.
_POLLS_OF_GRACE = 5

_thread = threading.local()


class Ticket(NamedTuple):
    """What every rank of a launch is told. It is never in a graph, which would be kept."""

    launch: str
    workers: tuple[str, ...]
    secret: bytes
    nccl: NcclSettings | None
    job: Job


@dataclass
class Seat:
    ticket: Ticket
    rank: int
    door: Door | None = None
    board: Board = field(default_factory=Board)
    is_taken: bool = False
    comm: Communicator | None = None
    progress: Any = None
    summary: Summary | None = None

    def connect(self, places: Sequence[Any]) -> Communicator:
        job, size = self.ticket.job, len(places)
        if self.door:
            peers = job.neighbours(self.rank, size)
            return HostCommunicator(job.device, self.board, self.rank, self.door, places, peers)
        if self.ticket.nccl:
            from dsparse.resident.nccl import NcclCommunicator

            return NcclCommunicator(self.board, self.rank, size, places[0])
        return Communicator(job.device, self.board)


# By launch and worker, since workers may share a process.
_seats: dict[tuple[str, str], Seat] = {}


def is_inside_a_rank() -> bool:
    return getattr(_thread, "is_rank", False)


def find(launch: str, worker: Worker) -> Seat | None:
    return _seats.get((launch, worker.address))


def _known_as(worker: Worker) -> str:
    """A worker's own address may hold a host name, which the scheduler replaces with a number."""
    return resolve_address(worker.address)


def reserve(ticket: Ticket, dask_worker: Worker) -> Any:
    """Returns how to reach this rank: its host and port, or from rank 0 NCCL's id."""
    address = _known_as(dask_worker)
    # Launches take turns, so an earlier one is here only if its client has died.
    for launch, _ in list(_seats):
        if launch != ticket.launch:
            free(launch, dask_worker)
    seat = _seats[ticket.launch, dask_worker.address] = Seat(ticket, ticket.workers.index(address))
    seat.board.report = lambda progress: setattr(seat, "progress", progress)
    if ticket.nccl:
        from dsparse.resident import nccl

        nccl.configure(ticket.nccl.is_one_host, ticket.nccl.shares_a_gpu)
        return ticket.nccl.id or (nccl.new_id() if seat.rank == 0 else None)
    if len(ticket.workers) == 1:
        return None
    tls = None
    if uses_tls(address):
        sides = dask_worker.security.get_listen_args, dask_worker.security.get_connection_args
        tls = Tls(*(arguments("worker")["ssl_context"] for arguments in sides))
    host = "127.0.0.1" if address.startswith("inproc") else get_address_host(address)
    seat.door = Door(host, seat.rank, ticket.secret, tls)
    return seat.door.address


def read_progress(launch: str, dask_worker: Worker) -> Any:
    seat = find(launch, dask_worker)
    return seat and seat.progress


def stop(launch: str, dask_worker: Worker) -> None:
    if seat := find(launch, dask_worker):
        seat.board.stopped.set()


def free(launch: str, dask_worker: Worker) -> Summary | None:
    """Stops the rank if it is still running."""
    stop(launch, dask_worker)
    seat = _seats.pop((launch, dask_worker.address), None)
    if seat and seat.door and not seat.is_taken:
        seat.door.close()
    return seat.summary if seat else None


def require_worker(address: str, lost: str) -> Worker:
    """Tasks are pinned loosely, because a strict pin to a dead worker would wait for ever."""
    worker = get_worker()
    if _known_as(worker) != address:
        raise Reschedule if address in get_client().nthreads() else Interrupted(lost)
    return worker


def run_rank(
    launch: str, address: str, places: Sequence[Any], inputs: Sequence[Any]
) -> list[Array]:
    """The task. It returns the rank's distributed arrays."""
    lost = (
        f"a result of spmd or of a solver was lost from the worker {address}; one rank cannot "
        "compute it alone, so make that call again"
    )
    worker = require_worker(address, lost)
    seat = find(launch, worker)
    if seat is None or seat.is_taken:
        raise Interrupted(lost)
    seat.is_taken = _thread.is_rank = True
    try:
        with _watched(seat, worker):
            seat.comm = seat.connect(places)
            seat.summary, arrays = seat.ticket.job.run(seat.comm, inputs)
        return arrays
    finally:
        _thread.is_rank = False
        if seat.door:
            seat.door.close()
        if seat.comm:
            seat.comm.close()


@contextlib.contextmanager
def _watched(seat: Seat, worker: Worker) -> Iterator[None]:
    """Ends the rank once it is stopped, unwanted or cut off, whatever it is doing."""
    key, rank_thread = worker.get_current_task(), threading.get_ident()
    ended, ending = threading.Event(), threading.Lock()
    failure: str | None = None

    def watch() -> None:
        nonlocal failure
        while not seat.board.stopped.is_set():
            if ended.wait(_POLL_S):
                break
            if getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
                free(seat.ticket.launch, worker)
            if failure := seat.comm.failure() if seat.comm else None:
                seat.board.stopped.set()
        if seat.board.stopped.is_set() and seat.comm:
            seat.comm.abort()
        if not any(ended.wait(_POLL_S) for _ in range(_POLLS_OF_GRACE)):
            with ending:
                if not ended.is_set():
                    _raise_in(rank_thread, Interrupted)

    watcher = threading.Thread(target=watch, name="dsparse-watch", daemon=True)
    watcher.start()
    try:
        yield
    except BaseException:
        seat.board.stopped.set()
        if failure:  # whatever the rank raised came of that
            raise Interrupted(failure) from None
        raise
    finally:
        with ending:
            ended.set()
        watcher.join()


def _raise_in(thread: int, error: type[BaseException]) -> None:
    """As Ctrl-C does for the main thread. It reaches a loop that never communicates."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))
