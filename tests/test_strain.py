"""Clusters under strain. Each test starts its own."""

import concurrent.futures
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import WorkerPlugin, wait

import dsparse as ds
from dsparse.collection.cluster import local_cluster

from .helpers import assert_eq, host

GRID = 12, 11, 10
DENSE = ds.local.gallery.stencil(GRID).toarray()


@dataclass
class DyingOnce(WorkerPlugin):
    """The first worker to finish a task of this name dies, before it can say so."""

    task: str
    marker: Path

    def transition(self, key, start, finish, **details):
        if (start, finish) == ("executing", "memory") and key[0].startswith(self.task):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_product_leaves_the_partitions_where_they_are(device):
    def bytes_sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    # Dask weighs a move against the clock. On this network it costs as much as a real partition's.
    slow_network = dask.config.set({"distributed.scheduler.bandwidth": "100 kB"})
    with slow_network, local_cluster(device, 2) as client:
        A = ds.gallery.poisson((40, 40, 40), npartitions=4, device=device).prepare()
        x = A.place(np.ones(A.shape[1]))
        wait([x, A.plan.requests])
        before = bytes_sent()
        wait(y := (A @ x).persist())
        assert 0 < bytes_sent() - before < 3 * 40 * 40 * 8  # one plane each way
        assert host(y).sum() == 6 * 40 * 40


def test_a_prepared_matrix_is_built_again_when_a_worker_is_lost(device):
    expected = ds.local.gallery.poisson((10, 10)) @ np.arange(100.0)
    with local_cluster(device, 2) as client:
        A = ds.gallery.poisson((10, 10), npartitions=4, device=device).prepare()
        client.restart_workers([min(client.nthreads())])
        assert_eq(A @ np.arange(100.0), expected)


def test_conversions_and_writes_survive_a_killed_worker(device, tmp_path):
    pytest.importorskip("zarr")
    jobs = {
        "base_tobsr": lambda A: A.tobsr(5),
        "shuffle_route": lambda A: A.tocsc(),
        "writing_write": lambda A: (
            A.to_zarr(tmp_path / "a.zarr") or ds.read_zarr(tmp_path / "a.zarr")
        ),
        "tasks_visit": lambda A: A.to_mtx(tmp_path / "a.mtx") or ds.read_mtx(tmp_path / "a.mtx"),
    }
    with local_cluster(device, 3) as client:
        for task, job in jobs.items():
            client.wait_for_workers(2)
            A = ds.gallery.stencil(GRID, npartitions=6, device=device).persist()
            client.register_plugin(DyingOnce(task, tmp_path / task), name=task)
            np.testing.assert_array_equal(job(A).compute().toarray(), DENSE)
            assert (tmp_path / task).exists()
    assert {path.name for path in tmp_path.iterdir()} == {*jobs, "a.zarr", "a.mtx"}


def test_several_threads_share_a_client_and_a_matrix(device):
    x = np.cos(np.arange(len(DENSE)))

    def work(number):
        B = (A * number).tobsr(1 + number % 3)
        B = (B, B.prepare(), B.tocsc(), B.repartition(3))[number % 4]
        return host(B @ x), host(ds.spmd(lambda comm, B, x: comm.distributed(B @ x), B, B.place(x)))

    with local_cluster(device, 2), concurrent.futures.ThreadPoolExecutor(6) as pool:
        A = ds.gallery.stencil(GRID, npartitions=4, device=device).persist()
        for number, results in enumerate(pool.map(work, range(12))):
            np.testing.assert_allclose(results, [number * DENSE @ x] * 2, atol=1e-12)


@pytest.mark.gpu
def test_running_out_of_device_memory_is_an_error_that_loses_nothing():
    def limit(spare):
        pool = ds.kernels.devices.namespace("cuda").get_default_memory_pool()
        pool.free_all_blocks()
        pool.set_limit(spare and pool.total_bytes() + spare)

    grid, x = (60, 60, 60), np.ones(60**3)
    with local_cluster("cuda", 1) as client:
        wait(A := ds.gallery.poisson(grid, npartitions=2).persist())
        client.run(limit, 2**25)
        with pytest.raises(MemoryError, match="Out of memory allocating"):
            A.astype("c16").tobsr(16).sum().compute()
        client.run(limit, 0)
        assert host(A @ x).sum() == host(A.astype("c16").tobsr(16).sum()) == 6 * 60**2


@pytest.mark.gpu
def test_partitions_are_spilled_from_a_full_gpu_and_come_back():
    grid, x = (60, 60, 60), np.arange(60.0**3)
    with local_cluster("cuda", 1, device_memory_limit="4MB") as client:
        A = ds.gallery.poisson(grid, npartitions=8).prepare()
        wait(A)
        (spilled,) = client.run(lambda dask_worker: list(dask_worker.data.host)).values()
        assert set(spilled) & set(A.__dask_keys__())
        assert set(spilled) & set(A.plan.splits.__dask_keys__())
        (kinds,) = client.run(
            lambda dask_worker: {type(v).__name__ for v in dask_worker.data.host.values()}
        ).values()
        assert kinds.isdisjoint({"SparseArray", "Split"})
        expected = ds.local.gallery.poisson(grid) @ x
        assert_eq(A @ x, expected)
        assert_eq(A.tobsr(3).tocsc().compress() @ x, expected)
        np.testing.assert_allclose(host(ds.linalg.cg(A, expected, rtol=1e-12).x), x, atol=1e-2)
