"""More than 2**31 entries in one matrix, with nothing lowered. It takes a large GPU."""

import runpy

import dask
import pytest

import dsparse as ds

from .helpers import EXAMPLES

pytestmark = pytest.mark.gpu

ROWS, COLUMNS = 2**16, 2**15 + 64


@pytest.fixture(autouse=True)
def cupy():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 60 * 2**30:
        pytest.skip("needs 60 GiB of free GPU memory")
    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def test_every_operation_counts_past_32_bits(cupy):
    dense = cupy.ones((ROWS, COLUMNS), "i1")
    dense[-1], dense[:, -1] = 2, 3
    sums = dense.sum(axis=1, dtype="i4")

    def check(matrix):
        assert matrix.nnz == ROWS * COLUMNS > 2**31
        assert cupy.array_equal(matrix.toarray(), dense)
        cupy.get_default_memory_pool().free_all_blocks()

    A = ds.local.asarray(dense)
    check(A)
    assert (A.buffers()[1].dtype, A.buffers()[2].dtype) == ("i4", "i8")
    assert cupy.array_equal(A @ cupy.ones(COLUMNS, "i1"), sums)
    assert A.count_nonzero(tol=1) == A.compress(1).nnz == ROWS + COLUMNS - 1
    for blocksize in (2, (3, 5)):
        blocked = A.tobsr(blocksize)
        assert cupy.array_equal(blocked @ cupy.ones(COLUMNS, "i1"), sums)
        check(blocked)
        check(blocked.tocsr())
    del blocked
    check(A.tocsc())
    del A
    dense[0, 0] = 0
    v = ds.local.asarray(dense.reshape(-1))
    assert int(v @ cupy.broadcast_to(cupy.ones(1, "i8"), v.shape)) == int(sums.sum()) - 1


@pytest.mark.timeout(900)
def test_the_single_cell_program_runs_past_32_bits(tmp_path):
    pytest.importorskip("zarr")
    counts = ds.gallery.counts((3_700_000, 30_000), 600, dtype="f4", npartitions=16, device="cuda")
    with dask.config.set(num_workers=8):
        assert counts.nnz > 2**31
        counts.to_zarr(tmp_path / "cells.zarr")
        main = runpy.run_path(EXAMPLES / "single_cell.py")["main"]
        sizes = main(tmp_path / "cells.zarr", tmp_path / "out.zarr", components=1)
    picked = ds.local.read_zarr(tmp_path / "out.zarr", device="cuda")
    assert picked.shape == (3_700_000, 2000)
    assert sizes[0] == pytest.approx(float(ds.linalg.norm(picked, 2)), rel=1e-4)


def test_four_billion_entries_are_built_in_partitions_and_multiplied(cupy):
    side = 832
    with dask.config.set(num_workers=2):
        A = ds.gallery.poisson((side,) * 3, dtype="i1", npartitions=8, device="cuda").persist()
        y = (A @ cupy.ones(side**3, "i1")).compute().reshape((side,) * 3)
    assert A.nnz == 7 * side**3 - 6 * side**2 > 4 * 10**9
    # A point's row sums to the number of faces that it lies on.
    edge = (cupy.arange(side) % (side - 1) == 0).astype("i1")
    assert cupy.array_equal(y, edge[:, None, None] + edge[:, None] + edge)
