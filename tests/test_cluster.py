"""On worker processes, where serialisation and placement are real."""

import collections
import os
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.io
from dask.base import tokenize
from dask.sizeof import sizeof
from dask.utils import key_split
from distributed import futures_of, wait
from distributed.protocol import deserialize, serialize

import dsparse as ds
from dsparse.collection.parts import LARGEST_IN_GRAPH
from dsparse.local import product
from dsparse.partition import halo

from .helpers import assert_eq, each_dtype, each_format, host, random_dense

pytestmark = pytest.mark.usefixtures("client")

DENSE, X = random_dense((41, 41)), random_dense(41, density=1)


def holders(client, collection):
    futures = sorted(futures_of(collection), key=lambda future: future.key)
    wait(futures)
    who_has = client.who_has(futures)
    return [who_has[future.key][0] for future in futures]


def test_the_main_job(matrices, cluster_device):
    path = matrices / "real" / "bcsstk16.mtx.gz"
    S = scipy.io.mmread(path, spmatrix=False)
    x = np.cos(np.arange(S.shape[1]))
    A = ds.read_mtx(path, npartitions=4, device=cluster_device).tobsr((3, 3)).prepare()
    assert (abs(host((A @ x).compute()) - S @ x) <= 1e-13 * (abs(S) @ abs(x))).all()


def test_the_defaults_follow_the_workers(client):
    A = ds.asarray(DENSE)
    assert A.npartitions == 2
    assert A.device == ("cuda" if all(client.run(ds.kernels.devices.has_gpu).values()) else "cpu")


@each_format
def test_every_operation_crosses_processes(cluster_device, form):
    A = ds.asarray(DENSE, npartitions=3, device=cluster_device, **form)
    for matrix in (A, A.prepare()):
        assert_eq(ds.spmv(matrix, da.from_array(X, 9), X, alpha=2, beta=3), 2 * DENSE @ X + 3 * X)
        assert_eq(X @ matrix, X @ DENSE)
        assert_eq(DENSE[:3] @ matrix, DENSE[:3] @ DENSE)
        assert_eq(matrix @ DENSE, DENSE @ DENSE)
    assert_eq(A.tobsr(5).tocsc().repartition(4).compress(), DENSE)
    assert_eq(A.toarray(), DENSE)
    assert_eq(A.count_nonzero(0), np.count_nonzero(DENSE, 0))
    assert_eq(dask.compute(A)[0].toarray(), DENSE)


@each_dtype
def test_every_type_crosses_processes(cluster_device, dtype):
    dense, x = random_dense((9, 9), dtype, 0.8), np.ones(9, dtype)
    A = ds.asarray(dense, device=cluster_device).tocsc().tocsr().prepare()
    assert_eq(A, dense)
    assert (host(A @ x) == dense.astype("c16").sum(1)).all()
    assert_eq(A.toarray(), dense)


def test_triplets_are_shuffled_and_partial_dot_products_added(cluster_device):
    row, col = (da.from_array(places[::-1], 100) for places in np.nonzero(DENSE))
    assert_eq(
        ds.from_coo(DENSE[DENSE != 0][::-1], row, col, DENSE.shape, device=cluster_device), DENSE
    )
    assert_eq(ds.asarray(DENSE[0], npartitions=5, device=cluster_device) @ X, DENSE[0] @ X)


def test_one_row_partitions_are_summed(cluster_device):
    A = ds.asarray([[1, 0], [2, 3]], chunks=1, device=cluster_device)
    for axis, expected in (None, 6), (0, [3, 3]), (1, [1, 5]):
        assert_eq(A.sum(axis), expected)


def test_more_partitions_and_workers_than_rows(cluster_device):
    A = ds.asarray([[1], [2], [3]], npartitions=4, device=cluster_device)
    assert_eq(A.prepare() @ [2], [2, 4, 6])
    assert_eq(ds.asarray([[5]], device=cluster_device).prepare() @ [2], [10])


def test_partitions_are_spread_evenly_with_neighbours_together(client, cluster_device):
    first, second = sorted(client.nthreads())
    generated = ds.gallery.poisson((20, 20, 20), npartitions=6, device=cluster_device)
    for A in (
        generated.tobsr(2),
        ds.asarray(generated.compute(), npartitions=6, device=cluster_device),
    ):
        prepared = A.prepare()
        for collection in (prepared, prepared.plan.splits, prepared.place(np.ones(8000))):
            assert holders(client, collection) == [first] * 3 + [second] * 3


@pytest.mark.parametrize(("shape", "dtype"), [((9, 9), "i1"), ((9, 2), "f2"), ((0, 0), "c8")])
def test_a_rehearsal_asks_for_the_kernels_that_a_product_will(monkeypatch, device, shape, dtype):
    A = ds.local.asarray(np.ones(shape, dtype), device=device)
    split, asked, multiply = halo.split(A, 0, shape[1] // 2), [], product.multiply

    def spy(form, transpose, x, y, alpha, beta, dtype, out=None):
        asked.append((form.shape, x.dtype))
        return multiply(form, transpose, x, y, alpha, beta, dtype, out)

    monkeypatch.setattr(product, "multiply", spy)
    halo.rehearse(split)
    forms = [split.owned.form, split.ghost.form][: 1 + bool(A.nnz)]
    assert asked == [(form.shape, {"i1": "i4", "f2": "f4", "c8": "c8"}[dtype]) for form in forms]


def test_the_scheduler_expects_even_a_first_product_to_be_quick(client, cluster_device):
    def assumed():
        return dask.config.get("distributed.scheduler.default-task-durations")

    A = ds.asarray(DENSE, npartitions=4, device=cluster_device).prepare()
    y = A @ A.place(X)
    assert key_split(y.name) in client.run_on_scheduler(assumed)
    assert key_split(y.name) != key_split((A @ A).parts.name)


def test_large_inputs_do_not_travel_in_the_graph(cluster_device):
    S = ds.local.gallery.poisson((400, 400)).to_scipy()
    x = np.ones(S.shape[1])
    assert x.nbytes > LARGEST_IN_GRAPH
    A, copy = (ds.asarray(S, device=cluster_device) for _ in range(2))
    assert tokenize(A) == tokenize(copy)
    del copy
    for y in (A @ x, A.prepare() @ x):
        assert len(pickle.dumps(dict(y.__dask_graph__()))) < 20_000
        assert_eq(y, S @ x)


def test_from_map_runs_on_the_workers(client, cluster_device):
    A = ds.from_map(lambda a, b: np.full((b - a, 1), os.getpid()), (4, 1), device=cluster_device)
    counts = collections.Counter(A.persist().compute().data)
    assert counts == dict.fromkeys(client.run(os.getpid).values(), 2)


def test_a_partition_multiplies_the_same_after_it_moves(client, cluster_device):
    A = ds.asarray(DENSE, blocksize=3, npartitions=1, device=cluster_device).persist()
    for worker in client.nthreads():
        product = client.submit(lambda part: part @ X, *futures_of(A), workers=[worker], pure=False)
        assert_eq(product.result(), DENSE @ X)


@pytest.mark.parametrize("serializer", ["dask", "cuda", "pickle"])
def test_partitions_know_their_size_and_survive_each_serializer(cluster_device, serializer):
    part = ds.local.asarray(DENSE, blocksize=2, device=cluster_device)
    part @ X
    split = halo.split(part, 0, 20)
    assert sizeof(part) == sum(buffer.nbytes for buffer in part.buffers())
    assert sizeof(split) > sizeof(part)
    header, frames = serialize(split, serializers=(serializer, "dask"), on_error="raise")
    assert header["serializer"] == (
        "dask" if (serializer, cluster_device) == ("cuda", "cpu") else serializer
    )
    received = deserialize(header, frames)
    packs = [halo.pack(X, received.ghost_columns)]
    assert_eq(halo.multiply(received, X[:20], packs, None, 1, None, DENSE.dtype), DENSE @ X)


@pytest.mark.parametrize("values", ["random", "constant"])
def test_a_prepared_partition_multiplies_the_same_after_it_moves(client, cluster_device, values):
    A = ds.local.gallery.stencil((40, 40, 40), values=values, device=cluster_device).prepare()
    assert ("diagonals" if cluster_device == "cuda" else "plain") in repr(A)
    x = np.cos(np.arange(A.shape[1]))
    first, second = client.nthreads()
    there = client.scatter(A, workers=[first])
    moved = client.submit(lambda part: (repr(part), ds.to_host(part @ x)), there, workers=[second])
    description, product = moved.result()
    assert description == repr(A)
    assert_eq(product, host(A @ x))
