"""Conversion between formats and types, and compression."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds

from .helpers import (
    DTYPES,
    assert_eq,
    dense_matrices,
    each_dtype,
    each_format,
    host,
    random_dense,
    widened,
)

BLOCKSIZES = [*range(1, 9), 16, 37, 64, 71, (1, 5), (5, 1), (2, 3), (16, 4), (1100, 2), (2, 5000)]


def stored_blocks(dense, blocksize):
    """How many entries the blocks that hold a nonzero have inside the shape."""
    height, width = np.broadcast_to(blocksize, 2)
    rows, columns = np.nonzero(dense)
    blocks = set(zip(rows // height * height, columns // width * width, strict=True))
    return sum(dense[i : i + height, j : j + width].size for i, j in blocks)


def buffers(A):
    return [host(buffer).tolist() for buffer in A.buffers()]


@pytest.mark.parametrize("blocksize", BLOCKSIZES, ids=str)
@pytest.mark.parametrize("fill", ["scattered", "nearly full", "full"])
def test_any_block_size_converts_both_ways(device, blocksize, fill):
    height, width = np.broadcast_to(blocksize, 2)
    mask = random_dense((max(3, 150 // height), max(3, 150 // width)), "?", 0.6)
    dense = np.kron(mask, np.ones((height, width)))
    dense *= 1 + np.arange(dense.size).reshape(dense.shape)
    if fill != "full":
        dense = (dense * (random_dense(dense.shape, "?", 0.02) == (fill == "scattered")))[1:, 1:]
    A = ds.local.asarray(dense, device=device)
    blocked = A.tobsr(blocksize)
    assert_eq(blocked, dense)
    assert_eq(blocked.toarray(), dense)
    assert_eq(blocked.tocsr(), dense)
    assert blocked.nnz == blocked.tocsr().nnz == stored_blocks(dense, blocksize)
    assert buffers(blocked.tocsr().compress()) == buffers(A)


@given(dense=dense_matrices(), blocksize=st.sampled_from([2, (3, 4), 7]))
def test_the_round_trip_through_bsr_is_exact(way, index_width, dense, blocksize):
    blocked = way.asarray(dense).tobsr(blocksize)
    assert_eq(blocked, dense)
    assert blocked.nnz == stored_blocks(dense, blocksize)
    back = blocked.tocsr().compress()
    assert_eq(back, dense)
    assert back.nnz == np.count_nonzero(dense)


@each_dtype
def test_every_type_converts(way, dtype):
    dense = random_dense((14, 18), dtype)
    A = way.asarray(dense)
    for converted in (A.tobsr(2), A.tobsr((3, 4)).tocsr(), A.tocsc(), A.tocsc().tobsr(2).tocsc()):
        assert_eq(converted, dense)


def test_a_long_row_beside_empty_ones_converts(device):
    dense = np.zeros((40, 6000))
    dense[17], dense[39, ::7] = np.arange(1, 6001), 1
    for matrix in (dense, dense.T):
        A = ds.local.asarray(matrix, device=device)
        assert_eq(A.tobsr(2).tocsr().compress().tocsc(), matrix)


def test_block_columns_come_out_sorted(device):
    A = ds.local.from_coo([1, 2], [0, 1], [2, 0], (2, 4), device=device).tobsr(2)
    assert buffers(A) == [[[[0, 0], [2, 0]], [[1, 0], [0, 0]]], [0, 1], [0, 2]]


def test_the_zeros_that_fill_a_block_are_stored(way):
    A = way.asarray(np.eye(2), blocksize=2).tocsr()
    assert (A.nnz, int(A.count_nonzero()), A.compress().nnz) == (4, 2, 2)


def test_scipy_gets_csr_where_its_bsr_cannot_hold_the_shape(device):
    A = ds.asarray(random_dense((6, 8)), npartitions=2, device=device)
    assert [A.tobsr(size).compute().format for size in (2, 3)] == ["bsr", "csr"]


@each_format
@given(dense=dense_matrices())
def test_transposing_and_changing_format(way, form, index_width, dense):
    A = way.asarray(dense, **form)
    assert_eq(A.T, dense.T)
    assert_eq(A.T.tobsr((2, 3)), dense.T)
    assert_eq(A.tocsc(), dense)
    assert (A.T.tocsr().format, A.tocsc().format, A.T.T.format) == ("csr", "csc", A.format)


def test_the_transpose_is_free(device):
    dense = random_dense((6, 8))
    L, A = ds.local.asarray(dense, device=device), ds.asarray(dense, npartitions=2, device=device)
    assert L.T.storage is L.storage
    assert A.T.__dask_keys__() == A.__dask_keys__()


@pytest.mark.parametrize("spread", [1, 200], ids=["throughout", "in-one-stretch"])
def test_long_columns_are_transposed(device, index_width, spread):
    long = scipy.sparse.csr_array(random_dense((7000, 6), density=0.9))
    rest = scipy.sparse.random_array((100 * spread, 30_000), density=1e-3, rng=0)
    S = scipy.sparse.block_diag([long, rest], "csr")
    ours, theirs = ds.local.asarray(S, device=device).tocsc().buffers(), S.tocsc()
    for buffer, expected in zip(ours, (theirs.data, theirs.indices, theirs.indptr), strict=True):
        np.testing.assert_array_equal(host(buffer), expected)


@given(st.lists(st.sampled_from([0, 1, 2, 33, 1024, 1025, 4097, 9000]), min_size=1, max_size=9))
def test_unsorted_rows_of_any_length_are_sorted_and_summed(device, index_width, lengths):
    indices = np.random.default_rng(0).integers(5000, size=sum(lengths))
    buffers = random_dense(len(indices), density=1), indices, np.cumsum([0, *lengths])
    shape = len(lengths), 5000
    expected = scipy.sparse.csr_array(buffers, shape).toarray()
    assert_eq(ds.local.from_csr(*buffers, shape, device=device), expected)


@each_dtype
def test_astype_casts_as_numpy_does(device, dtype):
    dense = abs(random_dense((5, 6))) * 1.3
    A = ds.local.asarray(dense, device=device)
    assert_eq(A.astype(dtype), dense.astype(dtype))
    assert_eq(A.astype(dtype).astype("c16"), widened(dense.astype(dtype)), "c16")


def test_dropping_imaginary_parts_warns(device):
    with pytest.warns(np.exceptions.ComplexWarning):
        assert_eq(ds.local.asarray([[1 + 2j]], device=device).astype("f4"), [[1]], "f4")


def test_conjugating_and_casting_keep_subnormal_numbers(way):
    dense = np.array([[1e-40 + 1e-41j, 2j]], "c8")
    assert_eq(way.asarray(dense).conj().astype("c16"), dense.conj(), "c16")


@pytest.mark.parametrize(
    ("values", "tol", "kept"),
    [
        (np.array([-3.0, 0, 2]), 0, [0, 2]),
        (np.array([np.nan, 1e-40, 0, -0.0], "f4"), 0, [0, 1]),
        (np.array([1e-40, 3e-40], "f4"), 2e-40, [1]),
        (np.array([0.1, 0.2, -0.1], "f4"), 0.1, [1]),
        (np.array([np.inf, 1e38], "f4"), 1e300, [0]),
        (np.array([np.inf, np.nan, 1]), np.inf, [1]),
        (np.array([3 + 4j, 4 + 4j, 5j, complex(0, np.nan), 0], "c8"), 5, [1, 3]),
        (np.array([1e-200 + 1e-200j, 1e200 + 1e200j]), 0, [0, 1]),
        (np.array([-128, 127, -127], "i1"), 127.5, [0]),
        (np.array([2**62, 2**62 + 1, -(2**63)], "i8"), 2**62, [1, 2]),
        (np.array([True, False]), 0.5, [0]),
        (np.array([True, False]), 1, []),
    ],
)
def test_compress_drops_only_what_is_at_most_tol(way, values, tol, kept):
    A = way.from_csr(values, range(len(values)), [0, len(values)], (1, len(values)))
    expected = np.zeros((1, len(values)), values.dtype)
    expected[0, kept] = values[kept]
    assert_eq(A.compress(tol), expected)
    assert A.compress(tol).nnz == int(A.count_nonzero(tol=tol)) == len(kept)


@each_format
@given(
    dense=st.sampled_from(DTYPES[-3:]).flatmap(dense_matrices),
    tol=st.sampled_from([0, 2, 2.9, 9]),
)
def test_compress_and_count_agree_with_numpy(way, form, index_width, dense, tol):
    A, large = way.asarray(dense, **form), abs(dense) > tol
    assert int(A.count_nonzero(tol=tol)) == large.sum()
    for axis in (0, 1, -1):
        assert_eq(A.count_nonzero(axis, tol), large.sum(axis))
    height, width = A.blocksize
    kept = np.zeros_like(large)
    for i, j in np.argwhere(large) // A.blocksize * A.blocksize:
        kept[i : i + height, j : j + width] = True
    assert_eq(A.compress(tol), dense * kept)
    assert (A.compress(tol).nnz, A.compress(tol).format) == (kept.sum(), A.format)


@each_dtype
def test_every_type_compresses(device, dtype):
    dense = random_dense((130, 140), dtype, 0.9)
    A = ds.local.asarray(dense, device=device)
    assert_eq(A.compress(2), np.where(abs(widened(dense)) > 2, dense, dtype.type(0)))


@pytest.mark.parametrize("tol", [-1, np.nan, 1j, "1", [1]])
def test_a_bad_tolerance_is_an_error(way, tol):
    A = way.asarray(np.eye(2))
    for attempt in (A.compress, A.count_nonzero):
        with pytest.raises((TypeError, ValueError), match="tol must be"):
            attempt(tol=tol)


def test_a_bad_axis_is_an_error(way):
    with pytest.raises(ValueError, match="axis must be"):
        way.asarray(scipy.sparse.eye_array(2)).count_nonzero(2)
