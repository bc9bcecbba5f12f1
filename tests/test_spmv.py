"""Products with a dense vector."""

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels import cpu
from dsparse.kernels.devices import device_of, move, namespace

from .helpers import (
    assert_eq,
    dense_matrices,
    each_dtype,
    each_format,
    host,
    random_dense,
    widened,
)

DENSE, X, Y = random_dense((23, 17)), random_dense(17, density=1), random_dense(23, density=1)


def both(A):
    return A, A.prepare()


@each_format
@given(dense=dense_matrices())
def test_a_product_equals_the_dense_one(way, form, index_width, dense):
    x, y = (random_dense(size, density=1) for size in dense.shape[::-1])
    for A in both(way.asarray(dense, **form)):
        assert_eq(A @ x, dense @ x)
        assert_eq(move(y, way.device) @ A, y @ dense)
        assert_eq(way.api.spmv(A, x, y, alpha=2, beta=-3), 2 * dense @ x - 3 * y)


@each_dtype
@each_format
def test_every_type_is_summed_in_32_bits_or_more(way, form, dtype):
    dense, x = random_dense((23, 17), dtype), random_dense(17, dtype, 1)
    wide = "i4" if dtype.itemsize == 1 else f"{dtype.kind}8" if dtype.kind in "iu" else None
    expected = widened(dense).astype(wide or widened(x).dtype) @ widened(x)
    for A in both(way.asarray(dense, **form)):
        assert_eq(A @ x, expected, wide)


@pytest.mark.parametrize(
    ("matrix", "vector", "requested", "result"),
    [
        ("f4", "f8", None, "f8"),
        ("f8", "f4", None, "f8"),
        ("f4", "c8", None, "c8"),
        ("f4", "c16", None, "c16"),
        ("c8", "f8", None, "c16"),
        ("i1", "u1", None, "i4"),
        ("i1", "f2", None, "f4"),
        ("i4", "f4", None, "f8"),
        ("?", "i2", None, "i8"),
        ("f2", ml_dtypes.bfloat16, None, "f4"),
        ("i1", "i1", "f4", "f4"),
        ("f8", "f8", "f4", "f4"),
        ("f4", ">f4", "c16", "c16"),
    ],
)
@pytest.mark.parametrize("blocksize", [1, 4])
def test_mixed_types_follow_numpy(way, matrix, vector, requested, result, blocksize, monkeypatch):
    monkeypatch.setattr(cpu, "BAND_VALUES", 40)
    dense, x = random_dense((24, 16), matrix), random_dense(16, vector, 1)
    expected = dense.astype(result) @ x.astype(result)
    A = way.asarray(dense, blocksize=blocksize)
    assert_eq(way.api.spmv(A, x, dtype=requested), expected)
    assert_eq(
        way.api.spmv(way.asarray(dense.T, blocksize=blocksize).T, x, dtype=requested), expected
    )


def test_bytes_do_not_wrap(way):
    assert_eq(way.asarray(np.array([[200, 100]], "u1")) @ np.ones(2, "u1"), [300], "i4")


@pytest.mark.parametrize(
    "blocksize", [2, 3, 4, 5, 6, 7, 8, 16, 32, 37, 64, 71, (1, 6), (6, 1), (2, 300), (700, 2)]
)
@pytest.mark.parametrize("overhang", [0, 1])
def test_any_block_size_works(device, blocksize, overhang):
    height, width = np.broadcast_to(blocksize, 2)
    grid = max(3, 40 // height), max(12, 1500 // (height * width))
    mask = np.kron(random_dense(grid, "?", 0.9), np.ones((height, width)))
    dense = (mask * random_dense(mask.shape, density=1))[overhang:, overhang:].astype("f4")
    x, y = (random_dense(size, "f4", 1) for size in dense.shape[::-1])
    A = ds.local.asarray(dense, blocksize=blocksize, device=device)
    assert_eq(A @ x, dense @ x)
    assert_eq(y @ A, y @ dense)


@pytest.mark.parametrize("blocksize", [1, 3])
@given(
    lengths=st.lists(
        st.sampled_from([0, 1, 7, 33, 130, 1919, 2048, 9000]), min_size=1, max_size=12
    ),
    gap=st.sampled_from([0, 5000]),
)
def test_rows_of_very_different_lengths(device, blocksize, lengths, gap):
    lengths = [*lengths[:3], *[0] * gap, *lengths[3:]]
    indices = np.concatenate([np.arange(length) for length in lengths])
    data, x = random_dense(len(indices), density=1), random_dense(9000, density=1)
    S = scipy.sparse.csr_array((data, indices, np.cumsum([0, *lengths])), (len(lengths), 9000))
    A = ds.local.asarray(S, blocksize=blocksize, device=device)
    expected = np.bincount(np.repeat(range(len(lengths)), lengths), data * x[indices], len(lengths))
    for _ in range(2):  # the second product finds the scratch memory as the first left it
        assert_eq(A @ x, expected, "f8")


def test_a_row_of_a_million_entries(device):
    dense, x = np.zeros((3, 10**6)), random_dense(10**6, density=1)
    dense[1], dense[2, ::1000] = random_dense(10**6, density=1, seed=1) + 5, 1
    assert_eq(ds.local.asarray(dense, device=device) @ x, dense @ x)


def test_the_same_bits_on_every_run(way):
    rng = np.random.default_rng(0)
    dense, x = rng.normal(size=(3, 10_000)).astype("f4"), rng.normal(size=10_000).astype("f4")
    for A in (*both(way.asarray(dense)), way.asarray(dense.T).T.prepare()):
        results = {host(A @ x).tobytes() for _ in range(50)}
        assert len(results) == 1
        np.testing.assert_allclose(host(A @ x), dense.astype("f8") @ x, rtol=1e-3)


@each_format
def test_beta_zero_never_reads_y(way, form):
    on_device = move(np.array(0.0), way.device)
    for A in both(way.asarray(DENSE, **form)):
        for beta in (0, on_device):
            assert_eq(way.api.spmv(A, X, np.full(23, np.nan), beta=beta), DENSE @ X)


def test_an_empty_matrix_still_gives_beta_y(way):
    assert_eq(way.api.spmv(way.asarray(0 * DENSE), X, Y, beta=2), 2 * Y)


@pytest.mark.parametrize(
    ("dtype", "scalar", "result"),
    [("f4", np.float64(2), "f4"), ("f4", np.complex128(2j), "c8"), ("i1", np.float64(0.5), "f8")],
)
def test_scalars_change_the_kind_but_not_the_precision(way, dtype, scalar, result):
    A, x, y = way.asarray(DENSE, dtype=dtype), X.astype(dtype), Y.astype(dtype)
    for factor in (scalar, scalar.item(), move(np.array(scalar), way.device)):
        actual = way.api.spmv(A.prepare(), x, y, alpha=factor, beta=factor)
        assert_eq(actual, scalar * (DENSE @ X + Y), result)


def test_a_lazy_scalar_can_scale_a_product(device):
    A = ds.asarray(DENSE, npartitions=2, device=device)
    assert_eq(ds.spmv(A, X, alpha=da.ones(3, chunks=1).sum()), 3 * DENSE @ X)


def test_x_may_be_a_column_of_a_row_major_array(way):
    table = namespace(way.device).asarray([[1, 99], [2, 99]])
    assert_eq(way.asarray([[1, 2], [0, 3]]) @ table[:, 0], [5, 6])


def test_a_stored_zero_times_inf_is_nan_and_padding_is_not(way):
    x = np.array([np.inf, 1, 1])
    for A in both(way.asarray(np.diag([1.0, 1, 1]), blocksize=2)):
        assert_eq(A @ x, [np.inf, np.nan, 1])
        assert_eq(A @ x[::-1], [1, 1, np.inf])


def test_subnormal_numbers_are_not_flushed(way):
    tiny = np.float32(1e-40)
    A = way.asarray(np.array([[tiny, tiny]]))
    assert_eq(A @ np.ones(2, "f4"), [2 * tiny])
    assert_eq(np.ones(1, "f4") @ A, [tiny, tiny])
    assert_eq(A @ np.ones(2), [2 * float(tiny)])


@each_format
def test_operands_may_be_strided_or_unaligned(way, form):
    dense = random_dense((24, 16))
    A, table = way.asarray(dense, **form), random_dense((17, 3), density=1)
    placed = move(table, way.device)
    for view in (lambda t: t[:16, 0], lambda t: t[:0:-1, 1], lambda t: t.ravel()[1:17]):
        assert_eq(A @ view(placed), dense @ view(table))


@each_format
def test_out_may_be_dirty_or_strided_or_y_itself(device, form):
    A = ds.local.asarray(DENSE, device=device, **form)
    table = namespace(device).full((23, 2), np.nan)
    out = table[:, 0]
    assert ds.local.spmv(A, X, out=out) is out
    ds.local.spmv(A, X, table[:, 0], beta=2, out=out)
    assert_eq(table, np.column_stack([3 * DENSE @ X, np.full(23, np.nan)]))


@pytest.mark.parametrize("columns", [2, 0])
def test_an_empty_matrix_clears_a_dirty_out(device, columns):
    A, out = ds.local.asarray(np.zeros((3, columns)), device=device), namespace(device).ones(3)
    assert_eq(ds.local.spmv(A, np.ones(columns), out=out), np.zeros(3))


def test_out_may_interleave_with_x_but_not_overlap_it(device):
    A, table = ds.local.asarray(2 * np.eye(3), device=device), namespace(device).ones((3, 2))
    flat = table.ravel()
    with pytest.raises(ValueError, match="share memory with x"):
        ds.local.spmv(A, flat[:3], out=flat[2:5])
    with pytest.raises(ValueError, match="y itself"):
        ds.local.spmv(A, np.ones(3), flat[:3], beta=1, out=flat[1:4])
    ds.local.spmv(A, table[:, 0], out=table[:, 1])
    assert_eq(table, [[1.0, 2]] * 3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": X[1:]}, ValueError, r"shape \(17,\).*\(23, 17\), not \(16,\)"),
        ({"x": 1.0}, ValueError, r"not \(\)"),
        ({"x": X.astype(str)}, (TypeError, ValueError), "not supported|Unsupported"),
        ({"x": scipy.sparse.coo_array(X)}, TypeError, "must be dense"),
        ({"x": X, "y": Y}, ValueError, "come together"),
        ({"x": X, "beta": 1}, ValueError, "come together"),
        ({"x": X, "y": X, "beta": 1}, ValueError, r"y must have the shape \(23,\)"),
        ({"x": X, "alpha": [1, 2]}, TypeError, "alpha must be a number"),
        ({"x": X, "dtype": "f2"}, TypeError, "32 bits or more"),
        ({"x": X, "dtype": "i8"}, TypeError, "cannot hold"),
        ({"x": X, "alpha": 1j, "dtype": "f8"}, TypeError, "cannot hold"),
    ],
)
def test_bad_operands_are_named_before_anything_runs(way, arguments, error, message):
    with pytest.raises(error, match=message):
        way.api.spmv(way.asarray(DENSE), **arguments)


def test_a_result_stays_on_the_device_of_the_matrix(way):
    y = way.asarray(DENSE) @ X
    assert device_of(y.compute() if way.npartitions else y) == way.device
    assert device_of(ds.to_host(y).compute() if way.npartitions else ds.to_host(y)) == "cpu"


@pytest.mark.parametrize("chunks", [1, 5, 17, ((0, 9, 0, 8),)])
@each_format
def test_x_and_y_may_be_chunked_any_way(device, form, chunks):
    x, y = da.from_array(X, chunks), da.from_array(Y, 4)
    for A in both(ds.asarray(DENSE, npartitions=3, device=device, **form)):
        assert_eq(ds.spmv(A, x, y, beta=1), DENSE @ X + Y)
        assert_eq(A @ A.place(x), DENSE @ X)
        assert_eq(y @ A, Y @ DENSE)


@pytest.mark.parametrize("blocksize", [1, (2, 3), (5, 2)])
def test_a_result_can_be_the_next_operand(device, blocksize):
    dense, x = random_dense((23, 23)), random_dense(23, density=1)
    A = ds.asarray(dense, blocksize=blocksize, npartitions=4, device=device).prepare()
    assert_eq(A @ (A @ x), dense @ dense @ x)


def test_changing_x_afterwards_changes_nothing(device):
    x = move(X.copy(), device)
    y = ds.asarray(DENSE, device=device) @ x
    x[...] = 0
    assert_eq(y, DENSE @ X)
