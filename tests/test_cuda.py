"""What only a GPU has: streams, graphs, and the launcher's checks."""

import concurrent.futures

import numpy as np
import pytest

import dsparse as ds

from .helpers import Way, assert_eq, each_format, random_dense

pytestmark = pytest.mark.gpu

# The rows are long enough to be cut between tiles, so products use their scratch memory.
DENSE, X = random_dense((12, 6000), density=0.9), random_dense(6000, density=1)


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.mark.parametrize("npartitions", [None, 3])
def test_converting_and_fetching_on_a_non_blocking_stream(cupy, npartitions):
    way = Way("cuda", npartitions)
    with cupy.cuda.Stream(non_blocking=True):
        A = way.asarray(cupy.asarray(DENSE) + 0).tobsr(3).tocsr().compress()
        assert_eq(A, DENSE)
        assert_eq(ds.to_host(A.toarray()), DENSE)
        assert_eq(ds.to_host(A @ (cupy.asarray(X) + 0)), DENSE @ X)


@each_format
@pytest.mark.parametrize("warm", [False, True])
def test_a_product_with_device_scalars_replays_in_a_graph(cupy, form, warm):
    A = ds.local.asarray(DENSE, device="cuda", **form)
    x, y, alpha, beta = cupy.asarray(X), cupy.ones(12), cupy.array(1.0), cupy.array(0.0)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        if warm:
            A @ x
        # A synchronisation would end the capture with an error.
        stream.begin_capture()
        ds.local.spmv(A, x, y, alpha=alpha, beta=beta, out=y)
        graph = stream.end_capture()
        litter = [cupy.full(size, 7) for size in range(1, 200)]
        graph.launch(stream)
        alpha[...], beta[...] = 2, 3
        graph.launch(stream)
        assert_eq(y, 5 * DENSE @ X)
        assert all(int(array.min()) == int(array.max()) == 7 for array in litter)


@pytest.mark.parametrize("shape", [(-1,), (-1, 4)])
def test_a_large_prepared_product_replays_in_a_graph(cupy, shape):
    plain = ds.local.gallery.rmat(20, dtype="i1", device="cuda").astype("f8")
    A, x = plain.prepare(), cupy.ones(2**20 * len(shape) ** 2).reshape(shape)
    assert "popular columns" in repr(A)
    out = cupy.empty_like(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        ds.local.spmv(A, x, out=out)
        graph = stream.end_capture()
        litter = [cupy.full(2**power, 7) for power in range(22)]
        x *= 3
        graph.launch(stream)
        assert cupy.array_equal(out, plain @ x)
        assert all(int(array.min()) == int(array.max()) == 7 for array in litter)


def test_threads_and_streams_share_a_matrix(cupy):
    A, x = ds.local.asarray(DENSE, device="cuda"), cupy.asarray(X)
    cupy.cuda.Device().synchronize()

    def multiply(alpha):
        with cupy.cuda.Stream(non_blocking=True):
            return cupy.stack([ds.local.spmv(A, x, alpha=alpha) for _ in range(50)]).get()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for alpha, results in enumerate(pool.map(multiply, range(8))):
            assert_eq(results, np.tile(alpha * DENSE @ X, (50, 1)))


def test_cupy_gets_indices_past_32_bits(cupy):
    S = ds.local.from_csr([7.0], [2**33], [0, 1], (1, 2**33 + 1), device="cuda").to_cupy()
    assert S.indices.tolist() == ds.local.asarray(S).buffers()[1].tolist() == [2**33]


def test_the_cpu_is_never_a_quiet_fallback(cupy):
    for A in (ds.local.asarray(DENSE), ds.asarray(DENSE, device="cpu")):
        with pytest.raises(TypeError, match="x is on the GPU"):
            A @ cupy.asarray(X)


def test_an_out_on_the_other_device_is_refused(cupy):
    for device, out in (("cuda", np.ones(DENSE.shape)), ("cpu", cupy.ones(DENSE.shape))):
        with pytest.raises(TypeError, match=f"on device {device}"):
            ds.local.asarray(DENSE, device=device).toarray(out=out)
        assert_eq(out, np.ones(DENSE.shape))


def test_the_launcher_refuses_a_wrong_layout_type_or_device(cupy):
    from dsparse.kernels.cuda.launch import Kernel

    digest, words, sums = Kernel("values.cu", "digest"), cupy.ones(8, "u4"), cupy.zeros(2, "u8")
    with pytest.raises(ValueError, match="words is not contiguous"):
        digest(1, words[::2], 4, sums, ITEMS=1)
    with pytest.raises(TypeError, match=r"sums is u32\*, not u64\*"):
        digest(1, words, 8, words, ITEMS=1)
    with pytest.raises(TypeError, match="words is u32, not"):
        digest(1, words.get(), 8, sums, ITEMS=1)


def test_threads_can_be_the_first_to_launch_a_kernel_with_much_shared_memory(cupy):
    A = ds.local.gallery.counts((2**16, 20_000), 256, dtype="u2", device="cuda")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda _: A.sum(axis=0), range(8)))
    assert {int(each.sum()) for each in sums} == {int(A.storage.data.sum())}


def test_a_transposition_goes_in_bands_if_its_sort_finds_no_room(cupy):
    A, refusals = ds.local.asarray(DENSE, device="cuda"), [MemoryError()]

    def refuse_once(size):
        if refusals:
            raise refusals.pop()
        return cupy.get_default_memory_pool().malloc(size)

    with cupy.cuda.using_allocator(refuse_once):
        by_columns = A.tocsc()
    assert not refusals
    assert_eq(by_columns, DENSE)
