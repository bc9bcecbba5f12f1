"""`spmd` and the solvers on worker processes: one contract for every communicator."""

import concurrent.futures
import gc
import threading

import dask.array as da
import numpy as np
import psutil
import pytest

import dsparse as ds
from dsparse.collection.cluster import local_cluster
from dsparse.kernels.devices import has_gpu
from dsparse.resident import placement, seats

from .helpers import assert_eq, each_format, host, random_dense

DENSE, X, Y = random_dense((23, 17)), random_dense(17, density=1), random_dense(23, density=1)
ON_GPU = {"marks": pytest.mark.gpu}


@pytest.fixture(
    scope="module",
    params=["cpu-host", pytest.param("cuda-host", **ON_GPU), pytest.param("cuda-nccl", **ON_GPU)],
)
def setting(request):
    device, transport = request.param.split("-")
    if device == "cuda" and not has_gpu():
        pytest.skip("needs a GPU")
    with local_cluster(device, 5 if device == "cpu" else 3) as client:
        yield client, device, transport


class Group:
    """Builds matrices that have a given number of partitions, and launches on them."""

    def __init__(self, setting, npartitions):
        (self.client, self.device, self.transport), self.npartitions = setting, npartitions
        self.size = min(npartitions, len(self.client.nthreads()))

    def matrix(self, dense=DENSE, **form):
        return ds.asarray(dense, npartitions=self.npartitions, device=self.device, **form)

    def spmd(self, fn, *args):
        return ds.spmd(fn, *(args or [self.matrix()]), transport=self.transport)


@pytest.fixture(params=[1, 2, 3, 5, 8])
def group(request, setting):
    return Group(setting, request.param)


@pytest.fixture
def trio(setting):
    return Group(setting, 3)


def test_reductions_give_every_rank_the_same_bits(group):
    def job(comm, A, x):
        totals = [
            comm.allreduce(comm.rank + 1),
            comm.allreduce(np.array([True, comm.rank == 0])),
            comm.allreduce(np.full(300_000, 1j, "c8")).sum(),
            comm.dot(x, x + 1),
            comm.norm(x),
            comm.sum(x),
            comm.sum(comm.xp.stack([x, x], axis=1), axis=0),
            comm.agree([comm.rank + 7]),
        ]
        inexact = comm.allreduce(np.random.default_rng(comm.rank).normal(size=(1, 50)))
        return (comm.rank, comm.size, comm.transport), totals, comm.distributed(inexact)

    x, size = X + 2j * X[::-1], group.size
    first, totals, inexact = group.spmd(job, group.matrix(), da.from_array(x, 4))
    assert first == (0, size, group.transport if size > 1 else "none")
    expected = [size * (size + 1) // 2, [size, 1], 300_000j * size, np.vdot(x, x + 1)]
    expected += [np.linalg.norm(x), x.sum(), [x.sum()] * 2, [7]]
    for total, wanted in zip(totals, expected, strict=True):
        np.testing.assert_allclose(total, wanted)
    assert len({row.tobytes() for row in host(inexact)}) == 1
    assert len(inexact) == size


@each_format
def test_products_exchange_halos_both_ways(group, form):
    def job(comm, A, x, y, X):
        results = {"A": A @ x, "T": y @ A, "H": A.conj().T @ y, "X": A @ X, "TX": A.T @ (A @ X)}
        return {name: comm.distributed(result) for name, result in results.items()}

    dense, table = random_dense((23, 17), "c16"), random_dense((17, 3), density=1)
    operands = da.from_array(X, 5), ds.rows(Y), da.from_array(table, 2)
    results = group.spmd(job, group.matrix(dense, **form), *operands)
    expected = dense @ X, Y @ dense, dense.conj().T @ Y, dense @ table, dense.T @ dense @ table
    for result, wanted in zip(results.values(), expected, strict=True):
        assert_eq(result, wanted)


def test_halos_larger_than_any_socket_buffer(trio):
    size = 3_000_000
    A = ds.from_csr(
        np.ones(size),
        np.arange(size)[::-1],
        np.arange(size + 1),
        (size, size),
        npartitions=2,
        device=trio.device,
    )
    y = trio.spmd(lambda comm, A, x: comm.distributed(A @ x), A, da.arange(size, dtype="f8"))
    assert_eq(y, np.arange(size)[::-1], "f8")


def test_ranks_with_no_rows_take_part(group):
    def job(comm, A, x):
        return comm.distributed(A.T @ (A @ x)), float(comm.norm(A @ x))

    y, norm = group.spmd(job, group.matrix([[3.0], [4.0]]), da.ones(1))
    assert_eq(y, [25.0])
    assert norm == 5


def test_each_rank_gets_a_copy_and_other_arguments_whole(trio):
    def job(comm, label, A, x, whole):
        x += whole[A.columns]
        return label, comm.distributed(x)

    x = da.from_array(X).persist()
    label, doubled = trio.spmd(job, "text", trio.matrix(), x, trio.matrix().place(X).compute())
    assert label == "text"
    assert_eq(doubled, 2 * X)
    assert_eq(x, X)


def test_several_matrices_and_a_plan_taken_backwards(trio):
    def job(comm, transposed, A, y):
        return comm.distributed(A @ (transposed @ y))

    A = trio.matrix().prepare()
    assert_eq(trio.spmd(job, A.T, A, da.from_array(Y)), DENSE @ DENSE.T @ Y)
    with pytest.raises(ValueError, match="partitions of the first"):
        trio.spmd(job, A.T, A.repartition(2), da.from_array(Y))


def test_results_stay_on_the_workers_that_made_them(trio):
    A = trio.matrix(DENSE[:17]).prepare()
    y = trio.spmd(lambda comm, A, x: comm.distributed(A @ x), A, da.from_array(X))
    assert y.chunks == A.chunks[:1]
    (holders, homes) = (
        placement.finish(trio.client, placement.futures_for(parts))
        for parts in (ds.collection.parts.Parts.of(y), A.plan.splits)
    )
    assert all(set(held) <= set(home) for held, home in zip(holders, homes, strict=True))


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "lsqr"])
def test_linear_solvers(group, name):
    A = ds.gallery.poisson((9, 8), npartitions=group.npartitions, device=group.device).tobsr(4)
    A = A.prepare() if name in ("cg", "lsqr") else A  # the others join each worker's partitions
    x, options = np.cos(np.arange(72.0)), {"atol": 1e-12, "btol": 1e-12}
    options = options if name == "lsqr" else {"rtol": 1e-12, "M": "block_jacobi"}
    s = getattr(ds.linalg, name)(A, A @ x, transport=group.transport, **options)
    np.testing.assert_allclose(host(s.x), x, atol=1e-8)


def test_cg_on_packed_diagonals_takes_its_dot_product_over_the_ghosts_too(trio):
    grid, b = (30, 30, 30), np.cos(np.arange(27_000.0))
    A = ds.gallery.poisson(grid, npartitions=3, device=trio.device)
    options = {"maxiter": 5, "check": False}
    s = ds.linalg.cg(A, b, transport=trio.transport, **options)
    expected = ds.linalg.cg(ds.local.gallery.poisson(grid), b, **options)
    np.testing.assert_allclose(s.residuals, expected.residuals)


def test_spectra(group):
    w, V = ds.linalg.eigsh(group.matrix(DENSE @ DENSE.T), 3, transport=group.transport)
    U, s, Vt = ds.linalg.svds(group.matrix(), 3, transport=group.transport)
    np.testing.assert_allclose([w, s**2], [np.linalg.eigvalsh(DENSE @ DENSE.T)[-3:]] * 2)
    np.testing.assert_allclose(abs(host(U).T @ host(V)), np.eye(3), atol=1e-10)
    np.testing.assert_allclose(DENSE @ host(Vt).T, host(U) * s, atol=1e-10)


def test_an_error_on_one_rank_stops_all_and_leaves_the_cluster_usable(group):
    def job(comm, A):
        if comm.rank == comm.size - 1:
            raise KeyError("the cause")
        while True:
            float(comm.allreduce(1.0))

    with pytest.raises(KeyError, match="the cause") as caught:
        group.spmd(job)
    assert f"on rank {group.size - 1}" in caught.value.__notes__[-1]
    assert group.spmd(lambda comm, A: int(comm.allreduce(1))) == group.size


def test_a_rank_that_never_communicates_is_stopped_too(trio):
    def job(comm, A):
        while comm.rank:
            pass
        raise KeyError

    with pytest.raises(KeyError):
        trio.spmd(job)
    assert trio.spmd(lambda comm, A: int(comm.allreduce(1))) == 3


def test_a_link_that_breaks_in_silence_stops_every_rank(trio):
    def job(comm, A):
        if comm.rank == 0:
            comm.failure = lambda: "the link is down"
        while True:
            float(comm.allreduce(1.0))

    with pytest.raises(RuntimeError, match="the link is down"):
        trio.spmd(job)
    assert trio.spmd(lambda comm, A: int(comm.allreduce(1))) == 3


def test_ranks_that_disagree_get_an_error(trio):
    if trio.transport == "nccl":
        pytest.skip("NCCL does not check its calls")
    with pytest.raises(RuntimeError, match="different calls"):
        trio.spmd(lambda comm, A: comm.allreduce(np.ones(1 + comm.rank)))
    with pytest.raises(RuntimeError, match="must make the same calls") as caught:
        trio.spmd(lambda comm, A: comm.rank and comm.allreduce(1))
    assert len(caught.value.__notes__) == 1
    with pytest.raises(ValueError, match="same distributed arrays"):
        trio.spmd(lambda comm, A: comm.rank and comm.distributed(np.ones(1)))


def test_bad_arguments_are_named(trio):
    with pytest.raises(TypeError, match=r"needs a ds\.SparseArray"):
        trio.spmd(print, X)
    with pytest.raises(ValueError, match=r"not \(23,\).*ds\.rows"):
        trio.spmd(print, trio.matrix(), da.from_array(Y))
    with pytest.raises(ValueError, match=r"pass x to spmd as a dask\.array"):
        trio.spmd(lambda comm, A, x: A @ x, trio.matrix(), X)
    with pytest.raises(RuntimeError, match="cannot launch"):
        trio.spmd(lambda comm, A: ds.spmd(print, A))


def test_solves_started_at_once_all_finish(trio):
    matrices = [ds.gallery.poisson((40,), npartitions=n, device=trio.device) for n in (2, 3, 5, 3)]

    def solve(A):
        return host(ds.linalg.cg(A, np.ones(40), transport=trio.transport).x)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x in pool.map(solve, matrices):
            np.testing.assert_allclose(x, np.arange(1, 41) * np.arange(40, 0, -1) / 2)


def test_many_solves_leave_nothing_behind(trio, no_cycle_collector):
    def holdings(dask_worker):
        gc.collect()
        pool = ds.kernels.devices.namespace("cuda").get_default_memory_pool() if on_gpu else None
        counts = len(seats._seats), len(dask_worker.data), threading.active_count()
        return *counts, psutil.Process().num_fds(), pool.used_bytes() if pool else 0

    def after_solves(count):
        for _ in range(count):
            ds.linalg.cg(A, b, transport=trio.transport)
        trio.client.submit(int, pure=False).result()  # by now the results have been released
        return np.array([*trio.client.run(holdings).values()])

    A = ds.gallery.poisson((30,), npartitions=3, device=trio.device).prepare()
    on_gpu = trio.device == "cuda"
    b = A.place(np.ones(30))
    before, after = after_solves(3), after_solves(40)
    assert (after - before <= [0, 2, 0, 3, 4096]).all(), after - before
