"""Products with a dense matrix, and with the transpose of a prepared matrix."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels.devices import move, namespace

from .helpers import assert_eq, dense_matrices, each_dtype, each_format, host, random_dense, widened

DENSE = random_dense((23, 17))
X, Y = (random_dense((size, 6), density=1) for size in (17, 23))


@each_format
@given(dense=dense_matrices(), width=st.sampled_from([0, 1, 3, 8]), order=st.sampled_from("CF"))
def test_a_product_equals_the_dense_one(way, form, dense, width, order):
    x, y = (random_dense((size, width), density=1).copy(order) for size in dense.shape[::-1])
    plain = way.asarray(dense, **form)
    for A in plain, plain.prepare():
        assert_eq(way.api.spmv(A, x, y, alpha=2, beta=-3), 2 * dense @ x - 3 * y)
        assert_eq(way.api.spmv(A.T, y, x, alpha=2, beta=-3), 2 * dense.T @ y - 3 * x)
        assert_eq(y.T @ A, y.T @ dense)


@pytest.mark.parametrize("width", [2, 5, 12, 16, 32, 33, 100])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_any_number_of_columns(device, index_width, width, dtype):
    dense, x = random_dense((700, 90), dtype), random_dense((90, width), dtype, 1)
    A = ds.local.asarray(dense, device=device)
    assert_eq(A @ x, dense @ x)
    assert_eq(ds.local.asarray(dense.T, device=device).T @ x, dense @ x)


@each_dtype
def test_every_type_gives_what_its_columns_give(device, dtype):
    A = ds.local.asarray(random_dense((23, 17), dtype), device=device)
    for x in random_dense((17, 8), dtype, 1), widened(random_dense((17, 8), "f2", 1)):
        assert_eq(A @ x, np.column_stack([host(A @ column) for column in x.T]))


@pytest.mark.parametrize("blocksize", [1, 3])
@given(st.lists(st.sampled_from([0, 1, 7, 130, 1023, 1024, 1025, 5000]), min_size=1, max_size=20))
def test_rows_of_very_different_lengths(device, blocksize, lengths):
    dense = random_dense((len(lengths), 5000), density=1) + 5
    dense[np.arange(5000) >= np.array(lengths)[:, None]] = 0
    x = random_dense((5000, 6), density=1)
    assert_eq(ds.local.asarray(dense, blocksize=blocksize, device=device) @ x, dense @ x)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i1", "f4", "f8", "c16"])
@pytest.mark.parametrize(("columns", "blocksize"), [(3, 1), (300, 1), (301, (2, 3)), (15_000, 1)])
def test_few_columns_are_summed_in_shared_memory(monkeypatch, dtype, columns, blocksize):
    from dsparse.kernels.cuda import packing, sums

    monkeypatch.setattr(packing, "LEAST_FOR_RUNS", 1)
    monkeypatch.setattr(
        sums, "gpu_attribute", {"MultiProcessorCount": 2, "MaxSharedMemoryPerBlockOptin": 2**17}.get
    )
    dense = random_dense((400_000 // columns, columns), dtype, 0.5)
    A = ds.local.asarray(dense, blocksize=blocksize, device="cuda")
    x, y = (random_dense(size, dtype, 1) for size in dense.shape)
    expected = x @ dense.astype(np.result_type(dtype, "i4" if dtype == "i1" else dtype))
    for matrix in A, A.prepare():
        assert_eq(ds.local.spmv(matrix.T, x, y, alpha=2, beta=3), 2 * expected + 3 * y)
    assert_eq(A.tocsc(), dense)


def test_more_rows_than_a_grid_is_high(device):
    A = ds.local.asarray(np.diag([2.0, 3.0]), device=device)
    assert_eq(np.ones((1_100_000, 2)) @ A, np.tile([2.0, 3.0], (1_100_000, 1)))


@each_format
def test_views_may_be_strided_or_unaligned_and_out_may_be_y(device, form):
    A, table = ds.local.asarray(DENSE, device=device, **form), random_dense((40, 13), density=1)
    placed = move(table, device)
    for view in (lambda t: t[:17, 1:7], lambda t: t[16::-1, :12:2], lambda t: t[:34:2, 5::-1]):
        assert_eq(A @ view(placed), DENSE @ view(table))
    padded = namespace(device).full((23, 8), np.nan)
    ds.local.spmv(A, X, out=padded[:, :6])
    ds.local.spmv(A, X, padded[:, :6], beta=2, out=padded[:, :6])
    assert_eq(padded, np.hstack([3 * DENSE @ X, np.full((23, 2), np.nan)]))
    with pytest.raises(ValueError, match="share memory with x"):
        ds.local.spmv(A, placed[:17, :6], out=placed[16:39, 5:11])


def test_a_stored_zero_times_inf_is_nan_and_padding_is_not(way):
    A, x = way.asarray(np.eye(3), blocksize=2), np.array([[np.inf, 1], [1, 1], [1, np.inf]])
    assert_eq(A @ x, [[np.inf, 1], [np.nan, 1], [1, np.inf]])


def test_the_same_bits_on_every_run(way):
    rng = np.random.default_rng(0)
    dense, x = rng.normal(size=(3, 10_000)), rng.normal(size=(10_000, 4))
    for A in way.asarray(dense), way.asarray(dense.T).T.prepare():
        assert len({host(A @ x).tobytes() for _ in range(10)}) == 1


@pytest.mark.parametrize("chunks", [(5, 6), (17, 4), (3, 1)])
@each_format
def test_operands_may_be_chunked_any_way(device, form, chunks):
    x, y = da.from_array(X, chunks), da.from_array(Y, (4, 5))
    plain = ds.asarray(DENSE, npartitions=3, device=device, **form)
    for A in plain, plain.prepare():
        assert_eq(ds.spmv(A, x, y, beta=1), DENSE @ X + Y)
        assert_eq(A @ A.place(x), DENSE @ X)
        assert_eq(y.T @ A, Y.T @ DENSE)
        assert (A @ x).chunks[1] == x.chunks[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[1:]}, r"shape \(17, 6\).*not \(16, 6\)"),
        ({"x": X[..., None]}, r"not \(17, 6, 1\)"),
        ({"x": X, "y": Y[:, 0], "beta": 1}, r"y must have the shape \(23, 6\)"),
    ],
)
def test_bad_shapes_are_named(way, arguments, message):
    with pytest.raises(ValueError, match=message):
        way.api.spmv(way.asarray(DENSE), **arguments)


@pytest.mark.parametrize("blocksize", [1, (2, 3), (5, 2)])
def test_the_adjoint_of_a_prepared_matrix(way, blocksize):
    dense, x = random_dense((23, 23), "c16"), random_dense(23, "c16", 1)
    A = way.asarray(dense, blocksize=blocksize).prepare()
    assert_eq(way.api.spmv(A.T, x, x, beta=2j), dense.T @ x + 2j * x)
    for adjoint in A.conj().T, A.T.conj(), A.conj().prepare().T, A.T.prepare().conj():
        assert_eq(adjoint @ (A @ x), dense.conj().T @ dense @ x)


def test_partial_results_go_back_only_to_neighbours():
    S = scipy.sparse.diags_array([1j, 2, 3], offsets=[-1, 0, 1], shape=(320, 320))
    A = ds.asarray(S, chunks=10, device="cpu").prepare()
    y = A.conj().T @ np.ones(320)
    assert y.chunks == A.chunks[:1]
    assert_eq(y, S.conj().T @ np.ones(320))
    assert len(y.dask.cull({(y.name, 0)})) < 20


@pytest.mark.parametrize("gap", [1, 3, 5000])
def test_a_transposed_product_over_runs_of_empty_rows(device, gap):
    dense = random_dense((70, 90), density=0.7) * random_dense((70, 1), density=0.7)
    (row, col), x = np.nonzero(dense), random_dense(70 * gap, density=1)
    A = ds.local.from_coo(dense[row, col], row * gap, col, (70 * gap, 90), device=device)
    assert_eq(x @ A, x[::gap] @ dense)
