"""Sparse vectors and their dot product."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels.devices import device_of, move

from .helpers import assert_eq, each_dtype, host, random_dense, widened


@given(size=st.sampled_from([0, 1, 50, 9000]), density=st.sampled_from([0, 0.1, 1]))
def test_a_dot_product_equals_the_dense_one(way, index_width, size, density):
    dense, y = random_dense(size, "c16", density), random_dense(size, "c16", 1, seed=1)
    v = way.asarray(dense)
    assert_eq(v, dense)
    assert_eq(v.toarray(), dense)
    assert_eq(v @ y, dense @ y)
    assert_eq(y @ v, dense @ y)
    assert_eq(way.api.spvv(v, move(y, way.device)[::-1], conj=True), np.vdot(dense, y[::-1]))


@each_dtype
def test_every_type_multiplies_itself_and_floats(way, dtype):
    dense = random_dense(300, dtype)
    v, y = way.asarray(dense), random_dense(300, "f4", 1)
    assert host(v @ dense) == dense.astype("c16") @ dense.astype("c16")
    assert (v @ dense).dtype.itemsize >= 4
    assert_eq(v @ y, widened(dense) @ y)
    assert_eq(way.api.spvv(v, y, dtype="c16"), widened(dense) @ y, "c16")


def test_entries_may_come_in_any_order_and_repeat(way):
    v = way.sparse_vector([1.0, 2, 0, 4], [5, 1, 2, 5], 6, base=1)
    assert_eq(v, [2.0, 0, 0, 0, 5, 0])
    assert (v.nnz, int(v.count_nonzero()), v.compress(2).nnz) == (3, 2, 1)
    assert_eq(v.astype("c8").conj(), [2, 0, 0, 0, 5, 0], "c8")


def test_one_dimensional_scipy_and_dask_arrays_become_vectors(device):
    dense = random_dense(40)
    for source in (
        scipy.sparse.coo_array(dense),
        scipy.sparse.csr_array(dense),
        da.from_array(dense, 7),
    ):
        v = ds.asarray(source, device=device)
        assert isinstance(v, ds.SparseVector)
        assert_eq(v.repartition(3), dense)


def test_the_result_stays_on_the_device(way):
    result = way.asarray(np.ones(3)) @ np.ones(3)
    assert device_of(result.compute() if way.npartitions else result) == way.device


def test_many_partial_sums_give_the_same_bits_on_every_run(device):
    dense, y = np.random.default_rng(0).normal(size=(2, 20_000)).astype("f4")
    v = ds.asarray(dense, npartitions=20, device=device)
    results = {host(v @ da.from_array(y, 777)).item() for _ in range(5)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(dense.astype("f8") @ y, rel=1e-4)


def test_a_lazy_dense_form_has_chunks_that_fit(device):
    dense = random_dense(1000)
    with dask.config.set({"array.chunk-size": "1KiB"}):
        result = ds.asarray(dense, npartitions=2, device=device).toarray()
    assert result.chunksize[0] <= 128
    assert_eq(result, dense)


def test_bad_arguments_are_named(way):
    with pytest.raises(ValueError, match="size must be at least 0"):
        way.sparse_vector([], [], -1)
    with pytest.raises(ValueError, match=r"indices\[1\] is 3"):
        way.sparse_vector([1, 2], [0, 3], 3)
    with pytest.raises(ValueError, match="as long as data"):
        way.sparse_vector([1, 2], [0], 3)
    with pytest.raises(ValueError, match="apply to matrices"):
        way.asarray([1, 2], blocksize=2)
    with pytest.raises(ValueError, match=r"y must have the shape \(3,\)"):
        way.asarray([1, 2, 3]) @ np.ones(4)
    with pytest.raises(TypeError, match="SparseVector"):
        way.api.spvv(np.ones(3), np.ones(3))
