"""Launches that lose a worker or their client. Each test starts its own cluster."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest

import dsparse as ds
from dsparse.collection.cluster import local_cluster
from dsparse.linalg import run
from dsparse.resident import placement, seats

from .helpers import host

SETTINGS = [
    *(("cpu", "host", ranks) for ranks in (1, 2, 3, 5)),
    *(pytest.param("cuda", transport, 3, marks=pytest.mark.gpu) for transport in ("host", "nccl")),
]


def count_ranks(A, transport="auto"):
    return ds.spmd(lambda comm, A: int(comm.allreduce(1)), A, transport=transport)


def reduce_for_ever(comm, A):
    while True:
        float(comm.allreduce(1.0))


def in_background(client, is_time, action):
    """Calls `action` once ``is_time(seat)`` holds on the last rank's worker."""
    worker = max(client.nthreads())

    def watch():
        while not client.run(lambda: any(map(is_time, seats._seats.values())), workers=[worker])[
            worker
        ]:
            time.sleep(0.01)
        action()

    threading.Thread(target=watch, daemon=True).start()


def kill_last_worker(client):
    pid = client.run(os.getpid)[max(client.nthreads())]
    return lambda: os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(("device", "transport", "ranks"), SETTINGS)
def test_ctrl_c_or_a_dead_worker_stops_every_rank(device, transport, ranks):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with local_cluster(device, ranks) as client:
        A = ds.gallery.poisson((50,), device=device).prepare()
        in_background(client, lambda seat: seat.comm, _thread.interrupt_main)
        with pytest.raises(KeyboardInterrupt):
            ds.spmd(reduce_for_ever, A, transport=transport)
        assert count_ranks(A, transport) == ranks

        victim = max(client.nthreads())
        in_background(client, lambda seat: seat.comm, kill_last_worker(client))
        with pytest.raises(RuntimeError, match=f"a worker was lost.*{victim}"):
            ds.spmd(reduce_for_ever, A, transport=transport)
        assert count_ranks(A, transport) >= 1


def slowly(monkeypatch):
    """The solve waits at its second checkpoint, for the kill, and only that once."""
    monkeypatch.setattr(run, "CHECKPOINT_S", 0)
    call = run.call

    def call_and_wait_once(solver, job, *arguments, **options):
        def waiting_job(comm, *arguments):
            def wait(progress):
                while len(comm.board.checkpoints) == 2:
                    comm.check()
                    time.sleep(0.01)

            comm.board.report = wait
            return job(comm, *arguments)

        monkeypatch.setattr(run, "call", call)
        return call(solver, waiting_job, *arguments, **options)

    monkeypatch.setattr(run, "call", call_and_wait_once)


@pytest.mark.parametrize(
    ("name", "device", "transport", "ranks"),
    [
        ("cg", "cpu", "host", 2),
        ("gmres", "cpu", "host", 3),
        ("lsqr", "cpu", "host", 5),
        pytest.param("cg", "cuda", "nccl", 3, marks=pytest.mark.gpu),
    ],
)
def test_a_solve_goes_on_from_a_checkpoint(name, device, transport, ranks, monkeypatch):
    slowly(monkeypatch)
    # NCCL ranks that share a card take milliseconds for each exchange.
    side = 30 if transport == "nccl" else {"lsqr": 30, "cg": 300, "gmres": 60}[name]
    grid = side, side
    local = ds.local.gallery.poisson(grid)
    b = np.cos(np.arange(local.shape[0]) ** 2.0)
    options = {"damp": 0.01, "atol": 1e-12, "btol": 1e-12, "iter_lim": 10**5}
    options = options if name == "lsqr" else {"rtol": 1e-11}
    with local_cluster(device, ranks) as client:
        A, solve = ds.gallery.poisson(grid, device=device), getattr(ds.linalg, name)
        in_background(
            client, lambda seat: len(seat.board.checkpoints) == 2, kill_last_worker(client)
        )
        with pytest.warns(
            UserWarning, match=f"worker was lost.*{name} goes on from iteration [1-9]"
        ):
            s = solve(A, b, transport=transport, **options)
        np.testing.assert_allclose(host(s.x), solve(local, b, **options).x, atol=1e-5)
        assert s.residuals[0] == pytest.approx(np.linalg.norm(b))


def test_what_cannot_be_built_again_is_an_error(monkeypatch):
    slowly(monkeypatch)
    S = ds.local.gallery.poisson((300, 300)).to_scipy()
    with local_cluster("cpu", 2) as client:
        generated = ds.gallery.poisson((8,), device="cpu")
        y = ds.spmd(lambda comm, A, x: comm.distributed(A @ x), generated, da.ones(8))
        in_background(
            client, lambda seat: len(seat.board.checkpoints) == 2, kill_last_worker(client)
        )
        with (
            pytest.warns(UserWarning, match="worker was lost"),
            pytest.raises(RuntimeError, match="cannot be built again"),
        ):
            ds.linalg.cg(ds.asarray(S, device="cpu"), np.ones(90_000), rtol=1e-11)
        with pytest.raises(RuntimeError, match="make that call again"):
            y.compute()


def test_losing_every_worker_at_once_is_an_error_or_is_survived(monkeypatch):
    monkeypatch.setattr(placement, "_POLL_S", 0.2)
    with local_cluster("cpu", 2) as client:
        A, before = ds.gallery.poisson((8,), device="cpu").prepare(), client.run(os.getpid)
        for pid in before.values():
            os.kill(pid, signal.SIGKILL)
        while before.keys() & client.nthreads().keys():
            time.sleep(0.01)
        try:
            outcome = str(count_ranks(A))
        except RuntimeError as error:
            outcome = str(error)
        assert outcome in "12" or "every worker is lost at once" in outcome


def test_ranks_end_when_their_client_has_gone():
    with (
        dask.config.set({"distributed.scheduler.locks.lease-validation-interval": "0.2s"}),
        local_cluster("cpu", 2) as client,
    ):
        script = f"""
import dask, distributed, dsparse as ds
dask.config.set({{"distributed.scheduler.locks.lease-timeout": "2s"}})
def job(comm, A):
    while True:
        comm.allreduce(1)
with distributed.Client({client.scheduler.address!r}):
    ds.spmd(job, ds.gallery.poisson((8,), device="cpu"))"""
        with subprocess.Popen([sys.executable, "-c", script]) as other:
            in_background(client, lambda seat: seat.comm, other.kill)
        assert count_ranks(ds.gallery.poisson((9,), device="cpu")) == 2
        assert not any(client.run(lambda: len(seats._seats)).values())
