"""Who may talk to a rank, and how the ranks of a launch come to talk."""

import concurrent.futures
import socket
import ssl
import subprocess
import sys

import dask
import numpy as np
import psutil
import pytest
from distributed import Nanny, Security

import dsparse as ds
from dsparse.collection.cluster import local_cluster
from dsparse.resident import placement
from dsparse.resident.communicator import Interrupted
from dsparse.resident.doors import Door, Tls
from dsparse.resident.transport import _Gpu, choose_nccl

from .helpers import DEPLOY, host


def connect(doors):
    addresses = [door.address for door in doors]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(lambda rank: doors[rank].connect([1 - rank], addresses, int), (0, 1)))


def tls_of(security):
    sides = security.get_listen_args, security.get_connection_args
    return Tls(*(side("worker")["ssl_context"] for side in sides))


def is_hung_up(connection):
    try:
        return connection.recv(64) == b""
    except ConnectionError, ssl.SSLError:
        return True


def test_only_a_holder_of_the_secret_is_admitted():
    doors = [Door("127.0.0.1", rank, b"secret", None) for rank in (0, 1)]
    outsider = Door("127.0.0.1", 1, b"guess", None)
    with socket.create_connection(doors[0].address, 20) as silent:
        with pytest.raises(Interrupted, match="cannot reach rank 0"):
            outsider.connect([0], [doors[0].address], int)
        first, second = connect(doors)
        second[0].sendall(b"!")
        assert first[1].recv(1) == b"!"
        assert is_hung_up(silent)
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert not {door.address for door in doors} & {*listening}
    for door in (*doors, outsider):
        door.close()


def test_with_tls_the_secret_alone_is_not_enough():
    tls = tls_of(Security.temporary())
    doors = [Door("127.0.0.1", rank, b"secret", tls) for rank in (0, 1)]
    for other in None, tls_of(Security.temporary()):
        outsider = Door("127.0.0.1", 1, b"secret", other)
        with pytest.raises(Interrupted, match="cannot reach rank 0"):
            outsider.connect([0], [doors[0].address], int)
        outsider.close()
    assert all(
        isinstance(peers[1 - rank], ssl.SSLSocket) for rank, peers in enumerate(connect(doors))
    )
    for door in doors:
        door.close()


def test_a_tls_cluster_solves_over_tls_on_its_own_interface():
    def describe(comm, A):
        total = comm.allreduce(np.ones(2_000_000)).sum()
        return total, {(type(c), c.getsockname()[0]) for c in comm._connections.values()}

    # Without the preload that docs/clusters.md asks for, a worker may drop out as it starts.
    script, roles = str(DEPLOY / "clear_tls_errors.py"), ("scheduler", "worker")
    with (
        dask.config.set({f"distributed.{role}.preload": [script] for role in roles}),
        local_cluster("cpu", 3, security=Security.temporary()),
    ):
        A = ds.gallery.poisson((9,), device="cpu")
        assert ds.spmd(describe, A) == (6e6, {(ssl.SSLSocket, "127.0.0.1")})
        np.testing.assert_allclose(host(ds.linalg.cg(A, A @ np.ones(9)).x), 1)


def test_a_worker_that_goes_by_a_host_name_takes_part():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with local_cluster("cpu", 1) as client:
        options = {"host": "127.0.0.1", "worker_port": port, "dashboard_address": "127.0.0.1:0"}
        options |= {"contact_address": f"tcp://localhost:{port}", "nthreads": 1}
        client.cluster.worker_spec["named"] = {"cls": Nanny, "options": options}
        client.cluster.scale(2)
        client.wait_for_workers(2, timeout=60)
        A = ds.gallery.poisson((9,), device="cpu")
        assert ds.spmd(lambda comm, A: int(comm.allreduce(1)), A) == 2


def test_a_client_that_is_not_the_default_one_launches():
    with local_cluster("cpu", 2) as client:
        script = f"""
import time, dask, dask.array as da, distributed, dsparse as ds
dask.config.set(scheduler=distributed.Client({client.scheduler.address!r}, set_as_default=False))
late = da.ones(9).map_blocks(lambda x: time.sleep(0.2) or x, dtype="f8")
A = ds.gallery.poisson((9,), device="cpu")
assert ds.spmd(lambda comm, A, x: float(comm.sum(x)), A, late) == 9"""
        subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("transport", "scheme", "cards", "is_one_host", "uses_nccl"),
    [
        ("auto", "tcp", "ab", False, True),
        ("auto", "tcp", "aa", True, False),
        ("auto", "tls", "ab", True, True),
        ("auto", "tls", "ab", False, False),
        ("nccl", "tls", "ab", False, True),
        ("nccl", "tcp", "aa", True, True),
    ],
)
def test_when_nccl_is_chosen(transport, scheme, cards, is_one_host, uses_nccl):
    gpus = [_Gpu(("host", card), True, None) for card in cards]
    workers = [f"{scheme}://127.0.0.1:{port}" for port in (1, 2)]
    assert bool(choose_nccl(transport, workers, gpus, is_one_host)) == uses_nccl


def test_an_nccl_group_is_used_again_only_by_the_same_ranks():
    for second, id in ((b"id", 1, 2), b"id"), ((b"id", 1, 3), None), ((b"no", 1, 2), None):
        gpus = [_Gpu(("host", "a"), True, (b"id", 0, 2)), _Gpu(("host", "b"), True, second)]
        assert choose_nccl("auto", ["tcp://a:1", "tcp://a:2"], gpus, True).id == id


def test_nccl_is_never_a_quiet_fallback():
    with pytest.raises(ValueError, match="needs a matrix on GPUs"):
        ds.spmd(print, ds.gallery.poisson((3,), device="cpu"), transport="nccl")
    with pytest.raises(RuntimeError, match="which tcp://a:1 lacks"):
        choose_nccl("nccl", ["tcp://a:1"], [_Gpu(("host", "a"), False, None)], True)


def test_a_rank_gets_neighbouring_partitions():
    assert placement.assign(["c", "c", "a"], "abc") == (["c", "a"], (0, 2, 3))
    assert placement.assign(["a", "b", "a", "b"], "ab") == (["a", "b"], (0, 2, 4))
