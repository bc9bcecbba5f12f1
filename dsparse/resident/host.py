"""The communicator over TCP, for CPU workers and for workers that share a GPU.

A message is its kind and its length, and then raw bytes. Nothing is unpickled.
"""

import collections
import contextlib
import selectors
import socket
import ssl
import struct
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from dsparse.kernels.devices import Array, Device, move
from dsparse.kernels.vectors import Step
from dsparse.resident.communicator import Board, Communicator, Interrupted, Messages
from dsparse.resident.doors import Door

_HEADER = struct.Struct("!8s4sQ")
# Up to this size, copying a message behind its header is cheaper than a second packet.
_JOINED_BYTES = 2**14
_POLL_S = 0.1


def _partners(rank: int, size: int) -> tuple[int | None, list[int]]:
    """For recursive doubling: the twin across a power of two, and each round's partner."""
    core = 1 << (size.bit_length() - 1)
    rounds = [rank ^ 1 << bit for bit in range(core.bit_length() - 1)]
    return rank ^ core if rank ^ core < size else None, rounds if rank < core else []


def _header(kind: bytes, array: Array) -> bytes:
    return _HEADER.pack(kind, array.dtype.str.encode(), array.nbytes)


def _describe(header: bytes) -> str:
    kind, dtype, size = _HEADER.unpack(header)
    return f"a {kind.decode('latin1')} of {size} bytes of {dtype.decode('latin1')}".replace(
        "\0", ""
    )


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class _Stream:
    """The bytes that have yet to pass one way through one connection."""

    def __init__(self, peer: int, connection: socket.socket, is_sending: bool) -> None:
        self.peer, self.connection = peer, connection
        self.event = selectors.EVENT_WRITE if is_sending else selectors.EVENT_READ
        self._move = connection.send if is_sending else connection.recv_into
        # Each part, and for a header that is being received, what it must turn out to be.
        self.parts: collections.deque[tuple[memoryview, bytes | None]] = collections.deque()

    def advance(self) -> bool:
        """Move what can be moved without waiting. Whether any bytes are left."""
        while self.parts:
            view, expected = self.parts[0]
            try:
                if not (count := self._move(view)):
                    raise ConnectionResetError
            except BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
                return True
            except OSError as error:
                raise Interrupted(
                    f"rank {self.peer} left while another still needed it; every rank must make "
                    "the same calls"
                ) from error
            if count < len(view):
                self.parts[0] = view[count:], expected
                continue
            self.parts.popleft()
            if expected and (received := bytes(view.obj)) != expected:
                raise RuntimeError(
                    f"the ranks made different calls: rank {self.peer} sent {_describe(received)}, "
                    f"where {_describe(expected)} was due"
                )
        return False


class HostCommunicator(Communicator):
    transport = "host"

    def __init__(
        self,
        device: Device,
        board: Board,
        rank: int,
        door: Door,
        addresses: Sequence[tuple[str, int]],
        neighbours: Collection[int],
    ) -> None:
        super().__init__(device, board, rank, len(addresses))
        self._twin, self._rounds = _partners(rank, self.size)
        peers = {*neighbours, *self._rounds, rank if self._twin is None else self._twin} - {rank}
        self._connections = door.connect(peers, addresses, self.check)
        for connection in self._connections.values():
            connection.setblocking(False)

    def recorded(self, step: Step) -> Step:
        return step

    def _start(self, kind: bytes, sends: Messages, receives: Messages) -> list[_Stream]:
        streams: dict[tuple[int, bool], _Stream] = {}
        for is_sending, messages in (True, sends), (False, receives):
            for peer, array in messages:
                if (peer, is_sending) not in streams:
                    streams[peer, is_sending] = _Stream(peer, self._connections[peer], is_sending)
                header, parts = _header(kind, array), streams[peer, is_sending].parts
                if not is_sending:
                    parts += (memoryview(bytearray(len(header))), header), (_bytes(array), None)
                elif array.nbytes <= _JOINED_BYTES:
                    parts.append((memoryview(header + array.tobytes()), None))
                else:
                    parts += (memoryview(header), None), (_bytes(array), None)
        return [stream for stream in streams.values() if stream.advance()]

    def _finish(self, streams: list[_Stream]) -> None:
        while streams := [stream for stream in streams if stream.advance()]:
            self.check()
            events: dict[socket.socket, int] = collections.defaultdict(int)
            for stream in streams:
                events[stream.connection] |= stream.event
            with selectors.PollSelector() as selector:
                for connection, wanted in events.items():
                    selector.register(connection, wanted)
                selector.select(_POLL_S)

    def _allreduce(self, array: Array) -> None:
        """Both ranks of a pair add the same two numbers, so all end with the same bits."""
        total = move(array, "cpu")
        theirs, twin = np.empty_like(total), [] if self._twin is None else [self._twin]

        def swap(send_to: list[int], receive_from: list[int], into: Array) -> None:
            sends, receives = [(to, total) for to in send_to], [(at, into) for at in receive_from]
            self._finish(self._start(b"sum", sends, receives))

        if self._rounds:
            for partner in twin + self._rounds:
                swap([] if partner == self._twin else [partner], [partner], theirs)
                with np.errstate(all="ignore"):
                    total += theirs
            swap(twin, [], total)
        else:
            swap(twin, [], total)
            swap([], twin, total)
        if total is not array:
            array.set(total)

    @contextlib.contextmanager
    def _exchanging(self, sends: Messages, receives: Messages) -> Iterator[None]:
        on_gpu = self.device == "cuda"
        landing = [(peer, np.empty(a.shape, a.dtype) if on_gpu else a) for peer, a in receives]
        streams = self._start(b"halo", [(peer, move(a, "cpu")) for peer, a in sends], landing)
        yield
        self._finish(streams)
        for (_, array), (_, landed) in zip(receives, landing, strict=True) if on_gpu else ():
            array.set(landed)
