"""A matrix that is larger than all the workers' memory."""

import os

import numpy as np
import pytest
import scipy.sparse

import dsparse as ds
from dsparse.collection.cluster import local_cluster

ROWS, COLUMNS, WIDTH, MEMORY = 2**18, 2**12, 2**10, 2**29


def band(start, stop):
    indices = np.tile(np.arange(0, COLUMNS, COLUMNS // WIDTH, dtype="i4"), stop - start)
    data = np.repeat(1.0 + np.arange(start, stop) // 2**12, WIDTH)
    indptr = np.arange(0, len(data) + 1, WIDTH, dtype="i4")
    return scipy.sparse.csr_array((data, indices, indptr), (stop - start, COLUMNS))


def test_it_streams_from_zarr_through_a_reduction_and_a_product(tmp_path):
    pytest.importorskip("zarr")
    values = 1.0 + np.arange(ROWS) // 2**12
    with local_cluster("cpu", 2, memory_limit=MEMORY) as client:
        processes = client.run(os.getpid)
        source = ds.from_map(band, (ROWS, COLUMNS), dtype="f8", chunks=2**11, device="cpu")
        source.to_zarr(tmp_path / "a.zarr")
        A = ds.read_zarr(tmp_path / "a.zarr", device="cpu")
        assert 12 * ROWS * WIDTH >= 3 * 2 * MEMORY
        assert (A.sum(axis=0)[:: COLUMNS // WIDTH].compute() == values.sum()).all()
        assert ((A @ np.ones(COLUMNS)).compute() == WIDTH * values).all()
        assert client.run(os.getpid) == processes
