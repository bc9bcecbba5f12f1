"""The client's side of a launch: all the ranks start, and all end, however one of them fails."""

import contextlib
import secrets
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from distributed import Client, Future, Lock

from dsparse.collection.cluster import preferring
from dsparse.resident import checkpoints, seats
from dsparse.resident.communicator import Interrupted
from dsparse.resident.job import Job, Summary
from dsparse.resident.transport import Transport, nccl_settings

_POLL_S = 0.25
# How long a rank's own error, or word of a death, may trail the errors that it caused.
_WAIT_FOR_CAUSE_S = 3

_locks: weakref.WeakKeyDictionary[Client, Lock] = weakref.WeakKeyDictionary()
_making_a_lock = threading.Lock()


class WorkerLost(RuntimeError):
    def __init__(self, addresses: Collection[str]) -> None:
        super().__init__(f"a worker was lost, so every rank was stopped: {', '.join(addresses)}")
        self.checkpoint: checkpoints.Checkpoint | None = None


@contextlib.contextmanager
def taking_turns(client: Client) -> Iterator[None]:
    """One launch at a time, or two could each hold half of the workers.

    Dask frees a `Lock` whose client has died, but not a `MultiLock`.
    """
    with _making_a_lock:
        if client not in _locks:
            _locks[client] = Lock("dsparse-launch", client.scheduler, client.loop)
    lock = _locks[client]
    while not lock.acquire(timeout=_POLL_S):
        pass
    try:
        yield
    finally:
        lock.release()


class Launch:
    """`needed` are the ranks' workers, and any others that hold their inputs."""

    def __init__(self, client: Client, workers: Sequence[str], needed: Collection[str]) -> None:
        self._client, self._workers, self._needed = client, tuple(workers), {*workers, *needed}
        self._id = uuid.uuid4().hex
        self._futures: list[Future[Any]] = []

    def run(
        self,
        job: Job,
        inputs: Sequence[Sequence[Any]],
        transport: Transport,
        report: Callable[[Any], None],
    ) -> tuple[list[Summary], list[Future[Any]]]:
        """Each rank's summary, and the future of its distributed arrays."""
        try:
            self._start(job, inputs, transport)
            self._wait(report)
        except BaseException as error:
            self._abandon(error)
            raise
        summaries = self._on_survivors(seats.free)
        if lost := [worker for worker in self._workers if summaries.get(worker) is None]:
            raise WorkerLost(lost)
        return [summaries[worker] for worker in self._workers], self._futures

    def _lost(self) -> set[str]:
        return self._needed - self._client.nthreads().keys()

    def _survivors(self) -> list[str]:
        lost = self._lost()
        return [worker for worker in self._workers if worker not in lost]

    def _on_survivors(self, function: Callable[..., Any]) -> dict[str, Any]:
        """A worker may die during the call. Any other error is raised."""
        survivors = self._survivors()
        if not survivors:
            return {}
        answers = self._client.run(function, self._id, workers=survivors, on_error="return")
        for answer in answers.values():
            if isinstance(answer, BaseException) and not isinstance(answer, OSError):
                raise answer
        return {at: answer for at, answer in answers.items() if not isinstance(answer, OSError)}

    def _start(self, job: Job, inputs: Sequence[Sequence[Any]], transport: Transport) -> None:
        client = self._client
        try:
            nccl = nccl_settings(client, transport, job.device, self._workers)
            ticket = seats.Ticket(self._id, self._workers, secrets.token_bytes(32), nccl, job)
            answers = client.run(seats.reserve, ticket, workers=list(self._workers))
        except OSError as error:
            unreachable = Interrupted(f"a worker did not answer: {error}")
            raise self._cause(lambda: [unreachable]) from error
        places, cluster = [answers[worker] for worker in self._workers], client.nthreads()
        for rank, worker in enumerate(self._workers):
            where: dict[str, Any] = preferring(worker, cluster) | {"retries": 0}
            call = seats.run_rank, self._id, worker, places, inputs[rank]
            self._futures.append(client.submit(*call, key=(f"rank-{self._id}", rank), **where))

    def _errors(self) -> list[BaseException]:
        errors: list[BaseException] = []
        for rank, future in enumerate(self._futures):
            if future.cancelled():
                errors.append(Interrupted(f"the task of rank {rank} was cancelled"))
            elif future.status == "error":
                errors.append(error := future.exception().with_traceback(future.traceback()))
                note = f"It was raised on rank {rank}, at {self._workers[rank]}."
                if note not in getattr(error, "__notes__", ()):  # each look gets the same object
                    error.add_note(note)
        return errors

    def _wait(self, report: Callable[[Any], None]) -> None:
        changed = threading.Event()
        for future in self._futures:
            future.add_done_callback(lambda _: changed.set())
        while not all(future.status == "finished" for future in self._futures):
            if changed.wait(_POLL_S):
                changed.clear()
            elif self._lost():
                raise self._cause(self._errors)
            else:
                first = list(self._workers[:1])
                read = self._client.run(
                    seats.read_progress, self._id, workers=first, on_error="ignore"
                )
                for progress in filter(None, read.values()):
                    report(progress)
            if any(future.status in ("error", "cancelled") for future in self._futures):
                raise self._cause(self._errors)

    def _cause(self, list_errors: Callable[[], list[BaseException]]) -> BaseException:
        """A death, or else a rank's own error, or else any error."""
        deadline = time.monotonic() + _WAIT_FOR_CAUSE_S
        while True:
            if lost := self._lost():
                return WorkerLost(lost)
            errors = list_errors()
            own = [error for error in errors if not isinstance(error, Interrupted)]
            if own or time.monotonic() > deadline:
                return (own or errors)[0]
            time.sleep(_POLL_S / 10)

    def _abandon(self, error: BaseException) -> None:
        try:
            if isinstance(error, WorkerLost) and self._on_survivors(seats.stop):
                arguments = self._id, self._survivors(), len(self._workers)
                error.checkpoint = checkpoints.salvage(self._client, *arguments)
        finally:
            self._on_survivors(seats.free)
            self._client.cancel(self._futures)
            self._futures.clear()
