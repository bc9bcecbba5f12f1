"""The forms that `prepare()` chooses on a GPU. Its least sizes are lowered, so tests are small."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels.devices import move

from .helpers import assert_eq, dense_matrices, each_dtype, host, random_dense, widened

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _pack_small_matrices(monkeypatch):
    from dsparse.kernels.cuda import locality, packing, runs

    monkeypatch.setattr(packing, "LEAST_FOR_DIAGONALS", 1)
    monkeypatch.setattr(packing, "LEAST_FOR_RUNS", 1)
    monkeypatch.setattr(packing, "MOST_MEMORY", np.inf)
    monkeypatch.setattr(locality, "LEAST_ENTRIES", 1)
    monkeypatch.setattr(runs, "LEAST_STRIPS", 3)


@pytest.fixture(params=["coded", "raw"])
def values(request, monkeypatch):
    from dsparse.kernels.cuda import codes

    if request.param == "raw":
        monkeypatch.setattr(codes, "encode", lambda values: (values, None))


def check(S, *layout, **form):
    """Every product of the prepared matrix is exact, and its repr has each phrase of `layout`."""
    S = scipy.sparse.csr_array(S)
    A = ds.local.asarray(S, device="cuda", **form).prepare()
    assert all(phrase in repr(A) for phrase in layout), repr(A)
    x, y = (random_dense(size, S.dtype, 1) for size in S.shape[::-1])
    assert_eq(A @ x, S @ x)
    assert_eq(ds.local.spmv(A, x, y, alpha=2, beta=-3), 2 * (S @ x) - 3 * y)
    assert_eq(ds.local.spmv(A.T, y, x, alpha=2, beta=-3), 2 * (y @ S) - 3 * x)
    return A


def banded(shape, offsets, dtype="f8"):
    bands = abs(random_dense((len(offsets), shape[1]), density=1)) + 1
    return scipy.sparse.dia_array((bands.astype(dtype), offsets), shape).tolil()


def with_lengths(lengths, width=9000):
    indices = np.concatenate([np.arange(length) for length in lengths])
    buffers = random_dense(len(indices), density=1), indices, np.cumsum([0, *lengths])
    return scipy.sparse.csr_array(buffers, (len(lengths), width))


@pytest.mark.parametrize("blocksize", [1, 2, (3, 4)])
@given(dense=dense_matrices())
def test_any_matrix_multiplies_as_before(values, index_width, blocksize, dense):
    check(dense, blocksize=blocksize)


@each_dtype
@pytest.mark.parametrize("kind", ["diagonals", "runs"])
def test_every_type_is_packed(values, dtype, kind):
    regular = banded((300, 300), [-9, 0, 1]).toarray().astype(dtype)
    dense = regular if kind == "diagonals" else random_dense((150, 300), dtype, 0.1)
    x = random_dense(300, dtype, 1)
    plain = ds.local.asarray(dense, device="cuda")
    assert kind in repr(plain.prepare())
    assert_eq(plain.prepare() @ x, host(plain @ x))
    assert_eq(plain.prepare() @ (1j * np.ones(300)), 1j * widened(dense).astype("c16").sum(1))


@pytest.mark.parametrize("shape", [(700, 700), (900, 650), (650, 900)])
@pytest.mark.parametrize("count", [1, 7, 45])
def test_full_diagonals_need_no_indices(values, index_width, shape, count):
    shape = shape[0] * 3, shape[1] * 3
    A = check(banded(shape, 3 * np.arange(count) - count))
    if shape[0] <= shape[1]:
        assert f"({count} diagonals" in repr(A)
        assert "runs" not in repr(A)


def test_a_few_odd_rows_leave_the_diagonals_packed(values):
    S = banded((9000, 9000), [-90, -1, 0, 1, 90])
    S[77, ::20], S[8000], S[5:9000:800, 3] = 3, 0, -2
    check(S, "5 diagonals + runs")


@pytest.mark.parametrize("kind", ["diagonals", "runs"])
def test_padding_never_meets_inf_but_a_stored_zero_does(values, kind):
    S = banded((1001, 1001), [-1, 0, 1]) if kind == "diagonals" else random_dense((90, 1001))
    S[50, 49:52] = 9
    S = scipy.sparse.csr_array(S)
    S.data[S.indptr[50] + 1], S.data[S.indptr[60]] = 0.0, -0.0
    S = scipy.sparse.vstack([S[:70], scipy.sparse.csr_array((1, 1001)), S[71:]])
    A = ds.local.asarray(S, device="cuda").prepare()
    assert kind in repr(A)
    for place in (0, 50, 59, 70, 1000):
        x, y = np.ones(1001), np.ones(S.shape[0])
        x[place] = y[place % len(y)] = np.inf
        assert_eq(A @ x, S @ x)
        assert_eq(y @ A, y @ S)


@pytest.mark.parametrize("blocksize", [1, 3])
@given(
    lengths=st.lists(st.sampled_from([0, 1, 7, 255, 256, 512, 9000]), min_size=1, max_size=12),
    repeated=st.sampled_from([[], [0] * 3000, [1] * 1500, [0, 2] * 500]),
)
def test_rows_of_very_different_lengths(values, blocksize, lengths, repeated):
    check(with_lengths([*lengths[:3], *repeated, *lengths[3:]]), blocksize=blocksize)


@pytest.mark.parametrize("blocksize", [2, 3, 4, 5, 6, (7, 5), (1, 6), (8, 1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_blocks_are_packed(values, blocksize, dtype):
    check(random_dense((121, 331), dtype, 0.05), "runs", blocksize=blocksize)


@pytest.mark.parametrize(("width", "planes"), [(256, 1), (257, 2), (2**16 + 1, 3), (2**24 + 1, 4)])
def test_only_the_slices_that_need_wide_indices_read_them(width, planes):
    S = scipy.sparse.csr_array(random_dense((200, 200), "f4"))
    S.resize((200, width))
    S = scipy.sparse.vstack([S, scipy.sparse.coo_array(([1, 2], ([0, 0], [0, width - 1])))])
    A = check(S.astype("f4"), f"{planes}-byte indices")
    assert A.bytes_read < 2.6 * A.nnz


@pytest.mark.parametrize(("count", "coded"), [(255, 256), (256, 257), (4095, 4096), (4096, None)])
def test_few_distinct_values_are_coded(count, coded):
    dense = (np.arange(6000.0) % count + 1).reshape(60, 100)
    A = check(dense)
    assert f"{coded} coded values" in repr(A) if coded else "coded" not in repr(A)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_codes_keep_every_bit(dtype):
    special = np.array([np.nan, np.inf, -np.inf, 1e-40, -1e-45, 1], dtype)
    A = ds.local.asarray(np.diag(np.tile(special, 50)), device="cuda").prepare()
    assert "coded" in repr(A)
    assert_eq(A @ np.ones(300, dtype), np.tile(special, 50))


@pytest.mark.parametrize("room", [2**10, 2**16, 2**17])
def test_popular_columns_are_kept_in_shared_memory(values, index_width, monkeypatch, room):
    from dsparse.kernels.cuda import locality

    monkeypatch.setattr(locality, "shared_bytes", lambda: room)
    monkeypatch.setattr(locality, "NEARBY", 100)
    A = check(ds.local.gallery.rmat(14, 8, dtype="i1").to_scipy().astype("f8"), "popular columns")
    assert_eq(A @ np.ones(2**14, "c16"), A.to_scipy().sum(1), "c16")


@pytest.mark.parametrize("filled", [slice(None), slice(350, None)])
def test_scattered_columns_are_taken_in_bands(values, index_width, monkeypatch, filled):
    from dsparse.kernels.cuda import locality

    monkeypatch.setattr(locality, "band_bytes", lambda: 8 * 340)
    dense = np.zeros((300, 1000))
    dense[:, filled] = random_dense((300, 1000), density=0.04)[:, filled]
    dense[::7] = 0
    check(dense, "bands of columns")


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_eight_rows_a_lane(monkeypatch, dtype):
    from dsparse.kernels.cuda import diagonals

    monkeypatch.setattr(diagonals, "LEAST_FOR_EIGHT_ROWS", 1)
    check(banded((1000, 1000), [-30, -1, 0, 4, 9]).astype(dtype), "5 diagonals")


@pytest.mark.parametrize(
    "S", [banded((600, 600), [-1, 0, 4]), random_dense((600, 600), "f8", 0.02)]
)
def test_operands_may_be_strided_and_out_may_be_y(S):
    A, table = check(S), random_dense((600, 3), density=1)
    placed = move(table, "cuda")
    ds.local.spmv(
        A, placed[::-1, 0], placed[:, 1], beta=move(np.array(2.0), "cuda"), out=placed[:, 1]
    )
    table[:, 1] = S @ table[::-1, 0] + 2 * table[:, 1]
    assert_eq(placed, table)


@pytest.mark.parametrize("npartitions", [1, 3])
@pytest.mark.parametrize("blocksize", [1, 2])
def test_packed_partitions_serve_every_product(values, npartitions, blocksize):
    dense = (1 + 2j) * banded((601, 601), [-1, 0, 1]).toarray() + random_dense(
        (601, 601), "f8", 1e-4
    )
    dense, X = dense.astype("c8"), random_dense((601, 3), "f4", 1)
    A = ds.asarray(dense, blocksize=blocksize, npartitions=npartitions, device="cuda").prepare()
    assert "runs" in repr(A)
    for x in X[:, 0], X:
        assert_eq(A @ x, dense @ x)
        assert_eq(A.conj().T @ x, dense.conj().T @ x)
        assert_eq(A.T.prepare() @ x, dense.T @ x)


def test_a_prepared_transpose_multiplies_a_matrix():
    dense, X = random_dense((90, 70)), random_dense((90, 5), density=1)
    A = ds.local.asarray(dense, device="cuda").T.prepare()
    assert "runs" in repr(A)
    assert_eq(A @ X, dense.T @ X)
    assert_eq(A.T @ X[:70], dense @ X[:70])


def test_the_same_layout_and_bits_every_time():
    S, x = ds.local.gallery.rmat(12).to_scipy(), np.cos(np.arange(2**12))
    first, second = (ds.local.asarray(S, device="cuda").prepare() for _ in range(2))
    forms = first, second, pickle.loads(pickle.dumps(first))
    assert len({(repr(A), host(A @ x).tobytes()) for A in forms for _ in range(10)}) == 1


def test_a_matrix_stays_plain_and_says_why(monkeypatch):
    from dsparse.kernels.cuda import codes, packing

    dense = random_dense((40, 40))
    check(dense, "plain, large blocks", blocksize=9)
    monkeypatch.setattr(packing, "MOST_MEMORY", 1.1)
    check(dense[:2], "plain, smaller than packed")
    monkeypatch.setattr(codes, "encode", lambda values: np.empty(2**62, "u1"))
    A = check(dense, "plain, no room to pack")
    assert A.nbytes == sum(buffer.nbytes for buffer in A.buffers())
