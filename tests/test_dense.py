"""To and from dense arrays."""

import dask
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import dsparse as ds
from dsparse.kernels.devices import move, namespace

from .helpers import assert_eq, dense_matrices, each_dtype, each_format, random_dense

each_order = pytest.mark.parametrize("order", ["C", "F"])
DENSE = random_dense((9, 11))


def triplets(dense, device):
    """Each nonzero twice, in shuffled order."""
    places = np.argwhere(dense != 0)
    row, col = np.random.default_rng(0).permutation(np.vstack([places, places])).T
    return [move(array, device) for array in (dense[row, col], row, col)]


@each_format
@each_order
@given(dense=dense_matrices())
def test_the_round_trip_through_sparse_is_exact(way, form, order, index_width, dense):
    assert_eq(way.asarray(move(dense, way.device), **form).toarray(order), dense)


@each_dtype
@each_order
def test_every_type_goes_both_ways(device, dtype, order):
    dense = random_dense((40, 50), dtype)
    result = ds.local.asarray(dense, device=device).toarray(order)
    assert_eq(result, dense)
    assert result.flags[f"{order}_CONTIGUOUS"]
    assert_eq(ds.local.asarray(result), dense)


@each_format
@each_order
@pytest.mark.parametrize("shape", [(3, 40_000), (20_000, 3), (300, 1100), (1, 5000), (5000, 1)])
def test_long_and_narrow_shapes_go_both_ways(device, form, order, shape):
    dense = random_dense(shape, density=0.5)
    result = ds.local.asarray(dense, device=device, **form).toarray(order)
    assert_eq(result, dense)
    assert_eq(ds.local.asarray(result, **form), dense)


@pytest.mark.parametrize(
    "view", [np.s_[::2, ::3], np.s_[::-1, 5:], np.s_[3:, ::-2], np.s_[:, 7], np.s_[:0]], ids=str
)
@each_order
def test_dense_input_may_be_strided(way, view, order):
    dense = random_dense((90, 110))
    given = namespace(way.device).asarray(dense, order=order)[view]
    assert_eq(way.asarray(given), dense[view])


def test_nan_and_subnormal_numbers_are_nonzeros(way):
    dense = np.array([[np.nan, 0, 1e-40, -0.0]], "f4")
    assert_eq(way.asarray(dense), dense)
    assert way.asarray(dense).nnz == 2


@pytest.mark.parametrize("shape", [(), (2, 2, 2)])
def test_only_one_or_two_dimensions_can_be_sparse(way, shape):
    with pytest.raises(ValueError, match="1-D or 2-D"):
        way.asarray(np.ones(shape))


@each_format
@each_order
@pytest.mark.parametrize(
    "region", [np.s_[:9, :11], np.s_[2:20:2, 12:1:-1]], ids=["corner", "strided"]
)
def test_out_is_written_only_inside_the_shape(device, form, order, region):
    expected = np.full((20, 13), 7.0)
    expected[region] = DENSE
    A = ds.local.asarray(DENSE, device=device, **form)
    halves = triplets(DENSE / 2, device)
    for fill in (A.toarray, lambda out: ds.local.coo_to_dense(*halves, A.shape, out=out)):
        padded = namespace(device).full((20, 13), 7.0, order=order)
        out = padded[region]
        assert fill(out=out) is out
        assert_eq(padded, expected)
        assert_eq(fill(out=namespace(device).full(A.shape, 7.0, order=order)), DENSE)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [((9, 10), "f8", ValueError, "shape"), ((9, 11), "f4", TypeError, "type float64")],
)
def test_a_wrong_out_is_refused_and_untouched(device, shape, dtype, error, message):
    out = namespace(device).ones(shape, dtype)
    with pytest.raises(error, match=message):
        ds.local.asarray(DENSE, device=device).toarray(out=out)
    with pytest.raises(error, match=message):
        ds.local.coo_to_dense(*triplets(DENSE, device), DENSE.shape, out=out)
    assert_eq(out, np.ones(shape, dtype))


@each_dtype
@each_order
def test_triplets_are_summed_into_a_dense_array(device, dtype, order):
    dense = random_dense((9, 11), dtype)
    data, row, col = triplets(dense, device)
    result = ds.local.coo_to_dense(data, row + 1, col + 1, dense.shape, base=1, order=order)
    assert_eq(result, dense + dense)
    assert result.flags[f"{order}_CONTIGUOUS"]


def test_subnormal_triplets_are_summed(device):
    dense = np.array([[1e-40, 1]], "f4")
    assert_eq(ds.local.coo_to_dense(*triplets(dense, device), (1, 2)), 2 * dense)


@pytest.mark.parametrize(
    ("data", "row", "error", "message"),
    [
        ([2**31 - 1, 1], [0, 0], OverflowError, "cannot hold"),
        ([1, 1], [0, 2], ValueError, r"row\[1\] is 2"),
        ([1, 1], [0], ValueError, "as long as data"),
    ],
)
def test_bad_triplets_leave_out_untouched(device, data, row, error, message):
    out, data = namespace(device).ones((2, 2), "i4"), move(np.array(data, "i4"), device)
    with pytest.raises(error, match=message):
        ds.local.coo_to_dense(data, row, [0, 0], (2, 2), out=out)
    assert_eq(out, np.ones((2, 2), "i4"))


@pytest.mark.parametrize("columns", [2**44, 2**62])
def test_a_result_that_is_too_large_gives_its_size(device, columns):
    A = ds.local.from_coo([1.0], [0], [0], (4, columns), device=device)
    size = f"{32 * columns:,} bytes"
    with pytest.raises(MemoryError, match=size):
        A.toarray()
    with pytest.raises(MemoryError, match=size):
        ds.local.coo_to_dense(move(np.ones(1), device), [0], [0], A.shape)


@each_format
def test_a_lazy_result_has_chunks_that_fit(device, form):
    dense = random_dense((50, 70))
    with dask.config.set({"array.chunk-size": "2KiB"}):
        result = ds.asarray(dense, npartitions=3, device=device, **form).toarray("F")
    assert np.prod(result.chunksize) * 8 <= 2 * 2048
    assert result.blocks[1, 1].to_delayed()[0, 0].compute().flags.f_contiguous
    assert_eq(result, dense)


def test_a_corner_of_a_huge_lazy_result_is_cheap(device):
    size = 4_000_000  # 128 TB
    result = ds.asarray(scipy.sparse.eye_array(size), npartitions=2, device=device).toarray()
    assert_eq(result[-3:, -3:], np.eye(3))


def test_all_of_fifty_million_entries_come_back(device):
    A = ds.local.asarray(namespace(device).ones((50_000, 1003), "i1"))
    assert A.nnz == int(A.toarray().sum()) == 50_150_000


def test_an_element_past_two_billion_is_set(device):
    last = 49_999
    A = ds.local.from_coo(np.ones(1, "i1"), [last], [last], (50_000, 50_000), device=device)
    flat = A.toarray().reshape(-1)
    assert (int(flat[2_499_999_999]), int(flat.max()), int(flat[:-1].max())) == (1, 1, 0)


@each_format
def test_a_nearly_empty_matrix_into_a_dirty_column_major_array(device, form):
    dense = random_dense((601, 503), density=0.0003)
    dense[-1, -1] = 5
    out = move(np.full(dense.shape, 7.0, order="F"), device)
    assert_eq(ds.local.asarray(dense, device=device, **form).toarray(out=out), dense)
