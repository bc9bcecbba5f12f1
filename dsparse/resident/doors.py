"""Connections between the ranks of one launch. Only a holder of its secret gets one."""

import contextlib
import hmac
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from dsparse.resident.communicator import Interrupted

_RANK = struct.Struct("!I")
_PROOF_BYTES = 32
_HANDSHAKE_S = 30
_POLL_S = 0.1


class Tls(NamedTuple):
    listening: ssl.SSLContext
    connecting: ssl.SSLContext


def _read(connection: socket.socket, size: int) -> bytes:
    with connection.makefile("rb", buffering=0) as file:
        data = b""
        while len(data) < size and (more := file.read(size - len(data))):
            data += more
    return data.ljust(size, b"\0")


def _hang_up(connection: socket.socket) -> None:
    """Closing alone would not wake a thread that is waiting on the socket."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
    connection.close()


class Door:
    """One rank's listener, on one interface. Higher ranks call lower ones.

    Each side proves that it holds the secret, which itself never crosses the connection.
    """

    def __init__(self, host: str, rank: int, secret: bytes, tls: Tls | None) -> None:
        self._rank, self._secret, self._tls = rank, secret, tls
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        self._listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
        self.address: tuple[str, int] = self._listener.getsockname()[:2]
        self._changed, self._is_open = threading.Condition(), True
        self._callers: set[socket.socket] = set()
        self._peers: dict[int, socket.socket] = {}
        threading.Thread(target=self._listen, name="dsparse-door", daemon=True).start()

    def _proof(self, speaker: int, hearer: int) -> bytes:
        return hmac.digest(self._secret, _RANK.pack(speaker) + _RANK.pack(hearer), "sha256")

    def _hears_proof(self, connection: socket.socket, peer: int) -> bool:
        return hmac.compare_digest(_read(connection, _PROOF_BYTES), self._proof(peer, self._rank))

    def _listen(self) -> None:
        # Each caller gets a thread, so that a silent one holds up no rank.
        with contextlib.suppress(OSError):
            while self._is_open:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._admit, args=(connection,), daemon=True).start()

    def _admit(self, connection: socket.socket) -> None:
        admitted = False
        with contextlib.suppress(OSError):
            connection.settimeout(_HANDSHAKE_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.listening.wrap_socket(
                    connection, server_side=True, do_handshake_on_connect=False
                )
            with self._changed:
                if not self._is_open:
                    raise ConnectionAbortedError
                self._callers.add(connection)
            (peer,) = _RANK.unpack(_read(connection, _RANK.size))
            if peer > self._rank and self._hears_proof(connection, peer):
                with self._changed:
                    if self._is_open and peer not in self._peers:
                        connection.sendall(self._proof(self._rank, peer))
                        self._peers[peer], admitted = connection, True
                        self._changed.notify_all()
        with self._changed:
            self._callers.discard(connection)
        if not admitted:
            connection.close()

    def _call(self, peer: int, address: tuple[str, int]) -> None:
        connection = socket.create_connection(address, _HANDSHAKE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            connection = self._tls.connecting.wrap_socket(connection, server_hostname=address[0])
        with self._changed:
            self._peers[peer] = connection
        connection.sendall(_RANK.pack(self._rank) + self._proof(self._rank, peer))
        if not self._hears_proof(connection, peer):
            raise ConnectionRefusedError("it did not prove that it belongs to this launch")

    def connect(
        self,
        peers: Collection[int],
        addresses: Sequence[tuple[str, int]],
        check: Callable[[], None],
    ) -> dict[int, socket.socket]:
        """A connection to each peer, after which it stops listening. `check` may end the wait."""
        for peer in sorted(peer for peer in peers if peer < self._rank):
            try:
                self._call(peer, addresses[peer])
            except OSError as error:
                where = "rank {} at {}:{}".format(peer, *addresses[peer])
                raise Interrupted(f"rank {self._rank} cannot reach {where}: {error}") from error
        with self._changed:
            while not self._changed.wait_for(lambda: self._peers.keys() >= {*peers}, _POLL_S):
                check()
            self._stop_listening()
            return dict(self._peers)

    def _stop_listening(self) -> None:
        self._is_open = False
        for connection in {self._listener, *self._callers} - {*self._peers.values()}:
            _hang_up(connection)

    def close(self) -> None:
        with self._changed:
            self._stop_listening()
            for connection in self._peers.values():
                connection.close()
