"""Boundaries, halo plans and the shape of the graphs, with no cluster."""

import dask
import dask.array
import numpy as np
import pytest
import scipy.sparse
from dask.utils import key_split

import dsparse as ds

from .helpers import assert_eq, each_format, host, partitions, random_dense

DENSE = random_dense((30, 20))


def imbalance(A):
    entries = [part.nnz for part in partitions(A)]
    return max(entries) / np.mean(entries)


def tasks(collection):
    return [key_split(key) for key in collection.__dask_graph__()]


def test_partitions_are_balanced_by_entries(device):
    triangle = scipy.sparse.csr_array(np.tri(600))
    lopsided = ds.asarray(triangle, chunks=100, device=device)
    assert imbalance(lopsided) > 1.8
    row, col = (dask.array.from_array(places, 50_000) for places in triangle.tocoo().coords)
    for A in (
        ds.asarray(triangle, npartitions=6, device=device),
        ds.asarray(triangle, blocksize=2, npartitions=6, device=device),
        ds.from_coo(triangle.data, row, col, triangle.shape, npartitions=6, device=device),
        lopsided.repartition(7),
        lopsided.tocsc(),
    ):
        assert imbalance(A) < 1.03


@each_format
@pytest.mark.parametrize("npartitions", [1, 2, 7, 50])
def test_repartition_keeps_the_matrix(device, form, npartitions):
    A = ds.asarray(DENSE, npartitions=3, device=device, **form).repartition(npartitions)
    assert A.npartitions == npartitions
    assert_eq(A, DENSE)
    assert_eq(A.tobsr(4).prepare() @ np.ones(20), DENSE.sum(1))


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [(8, (8, 8, 8, 6)), (7, (8, 8, 8, 6)), ((4, 0, 26), (4, 0, 26)), (((10, 20), (20,)), (10, 20))],
)
def test_chunks_are_rows_per_partition_in_whole_blocks(chunks, expected):
    assert ds.asarray(DENSE, blocksize=2, chunks=chunks).chunks == (expected, (20,))


def test_tobsr_moves_boundaries_to_the_edges_of_blocks(device):
    A = ds.asarray(DENSE, chunks=10, device=device).tobsr(7)
    assert A.chunks[0] == (7, 14, 9)
    assert_eq(A, DENSE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"npartitions": 0}, "at least 1"),
        ({"npartitions": 10**9}, "at most"),
        ({"chunks": 0}, "at least 1"),
        ({"chunks": (10, 10)}, "add up to 30"),
        ({"chunks": ((30,), (10, 10))}, "only along axis 0"),
        ({"chunks": ((15, 15), (20,)), "format": "csc"}, "only along axis 1"),
        ({"chunks": 5, "npartitions": 2}, "not both"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_bad_distribution_keywords_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ds.asarray(DENSE, **options)


def test_a_partition_receives_only_the_entries_of_x_that_it_reads(device):
    dense = random_dense((40, 40), density=0.05)
    plan = ds.asarray(dense, chunks=10, device=device).prepare().plan
    received = [[] for _ in range(4)]
    for (reader, owner, _), request in zip(plan.links, plan.requests.gather(), strict=True):
        received[reader] += (host(request) + 10 * owner).tolist()
    for reader, columns in enumerate(received):
        read = np.flatnonzero(dense[10 * reader : 10 * reader + 10].any(axis=0))
        assert columns == [column for column in read if column // 10 != reader]


def test_the_tasks_of_a_product_grow_with_the_neighbours():
    A = ds.gallery.poisson((64, 8), npartitions=32, device="cpu").prepare()
    names = tasks(A @ np.ones(512))
    assert (names.count("halo_multiply"), names.count("halo_pack")) == (32, 2 * 31)


def test_transposing_a_band_links_only_neighbours():
    A = ds.gallery.poisson((64, 8), npartitions=32, device="cpu")
    assert 0 < tasks(A.tocsc()).count("operator_getitem") <= 4 * 32


def test_nothing_is_computed_until_it_is_asked_for():
    def fail(start, stop):
        raise AssertionError("computed")

    A = ds.from_map(fail, (9, 9), dtype="f8", npartitions=2, device="cpu")
    results = A.tobsr(3).compress().T.astype("f4"), A @ np.ones(9), A.toarray(), A.count_nonzero()
    assert "format=bsc" in repr(results[0])
    for result in results:
        with pytest.raises(AssertionError, match="computed"):
            result.compute()


def test_dask_s_own_functions_take_the_collections(device):
    A = ds.asarray(DENSE, npartitions=3, device=device).prepare()
    v = ds.asarray(DENSE[0], npartitions=2, device=device)
    for arrays in (dask.persist(A, A.T, v), dask.optimize(A, A.T, v)):
        assert_eq(arrays[0] @ np.ones(20), DENSE.sum(1))
        for result, expected in zip(dask.compute(*arrays), (DENSE, DENSE.T, DENSE[0]), strict=True):
            assert_eq(result.toarray(), expected)
    assert dask.delayed(lambda S: S.sum())(A).compute() == DENSE.sum()


def test_results_come_in_the_order_asked_for_among_dask_arrays(device):
    A = ds.asarray(DENSE, npartitions=3, device=device)
    asked = A, A.sum(0), A * 2, A.sum(1)
    for arrays in asked, dask.persist(*asked):
        first, columns, second, rows = dask.compute(*arrays)
        assert_eq(first.toarray(), DENSE)
        assert_eq(columns, DENSE.sum(0))
        assert_eq(second.toarray(), 2 * DENSE)
        assert_eq(rows, DENSE.sum(1))


@pytest.mark.parametrize(("shape", "columns"), [((4, 0), (0, 0)), ((0, 4), (1, 2))])
def test_an_empty_product_takes_any_chunks(device, shape, columns):
    A = ds.asarray(np.zeros(shape), npartitions=2, device=device).prepare()
    X = dask.array.ones((shape[1], sum(columns)), chunks=(-1, columns))
    assert_eq(A @ X, np.zeros((shape[0], sum(columns))))


def test_a_dask_array_of_sparse_chunks_is_no_dense_operand(device):
    A = ds.asarray(DENSE, npartitions=2, device=device)
    for operation in A.T.dot, A.multiply:
        with pytest.raises(TypeError, match=r"each chunk .* must be dense"):
            operation(A.to_dask_array())


def test_nnz_counts_past_32_bits(monkeypatch):
    A = ds.from_map(lambda a, b: [[1]], (2, 1), npartitions=2, dtype="i1", device="cpu")
    monkeypatch.setattr(ds.local.SparseArray, "nnz", 1_500_000_000)
    assert A.nnz == 3_000_000_000


def test_chunks_side_by_side_can_pass_32_bit_columns(device):
    row = scipy.sparse.csr_array(([1.0], [2**30 - 1], [0, 1]), (1, 2**30))
    chunk = dask.array.from_delayed(dask.delayed(row), row.shape, meta=np.empty((0, 0)))
    A = ds.asarray(dask.array.concatenate([chunk] * 3, axis=1), device=device)
    assert A.compute().indices.tolist() == [2**30 - 1, 2**31 - 1, 3221225471]
