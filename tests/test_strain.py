"""Clusters under strain. Each test starts its own."""

import numpy as np
import pytest
from distributed import wait

import dsparse as ds
from dsparse.collection.cluster import local_cluster

from .helpers import assert_eq


def test_a_prepared_matrix_is_built_again_when_a_worker_is_lost(device):
    expected = ds.local.gallery.poisson((10, 10)) @ np.arange(100.0)
    with local_cluster(device, 2) as client:
        A = ds.gallery.poisson((10, 10), npartitions=4, device=device).prepare()
        client.restart_workers([min(client.nthreads())])
        assert_eq(A @ np.arange(100.0), expected)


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
        assert_eq(A @ x, ds.local.gallery.poisson(grid) @ x)
