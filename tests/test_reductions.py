"""Sums, means, variances, extremes and norms."""

import numpy as np
import pytest
from hypothesis import given

import dsparse as ds

from .helpers import assert_eq, dense_matrices, each_dtype, each_format, host, random_dense, widened

DENSE = random_dense((23, 17))


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(host(actual), expected, rtol=100 * np.finfo(expected.dtype).eps)


@each_format
@given(dense=dense_matrices())
def test_reductions_equal_the_dense_ones(way, form, dense):
    A = way.asarray(dense, **form)
    for axis in None, 0, 1:
        assert_eq(A.sum(axis), dense.sum(axis))
        if dense.size:
            assert_eq(A.max(axis), dense.max(axis))
            assert_eq(A.min(axis), dense.min(axis))
            assert_close(A.mean(axis), dense.mean(axis))
            assert_close(A.var(axis), dense.var(axis))


@each_dtype
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_every_type(way, index_width, dtype, axis):
    dense = random_dense((9, 70), dtype, 0.8)
    dense[2], dense[:, 3] = dense[2] + (dense[2] == 0), 1
    A, wide = way.asarray(dense), widened(dense)
    assert_eq(A.sum(axis), wide.sum(axis))
    assert_close(A.mean(axis), wide.mean(axis))
    assert_close(A.var(axis, ddof=1), wide.var(axis, ddof=1))
    if dtype.kind != "c":
        assert_eq(A.min(axis), wide.min(axis), dtype)
        assert_eq(A.max(axis), wide.max(axis), dtype)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "min", "max"])
@pytest.mark.parametrize("axis", [None, 0, 1, (0, 1), (1,)])
def test_numpys_functions_and_keepdims(way, name, axis):
    reduce = getattr(np, name)
    assert_close(*(reduce(A, axis, keepdims=True) for A in (way.asarray(DENSE), DENSE)))


def test_bytes_do_not_wrap_and_float32_does_not_stall(way):
    assert_eq(way.asarray(np.array([[200, 100]], "u1")).sum(1), [300], "u8")
    column = np.ones((4001, 1), "f4")
    column[0] = 2**24
    assert_eq(way.asarray(column).sum(0), [2**24 + 4000], "f4")


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_large_mean_does_not_cancel_the_variance(way, axis):
    dense = 1e9 + random_dense((12, 12), density=1)
    np.testing.assert_allclose(host(way.asarray(dense).var(axis)), dense.var(axis), rtol=1e-6)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_nan_wins_and_a_full_row_has_no_zero(way, axis):
    dense = np.array([[-1, -2, -3], [np.nan, -1, 0], [0, -1e-40, -np.inf]], "f4")
    assert_eq(way.asarray(dense).max(axis), dense.max(axis))
    assert_eq(way.asarray(dense).min(axis), dense.min(axis))


@pytest.mark.parametrize(
    ("order", "axis"),
    [(order, None) for order in (None, "fro", 1, -1, 2, np.inf, -np.inf)]
    + [(order, axis) for order in (None, 0, 1, 3, np.inf, -np.inf) for axis in (0, 1)],
)
@pytest.mark.parametrize("dtype", ["i1", "c16"])
def test_norms(way, order, axis, dtype):
    dense = 30 * random_dense((23, 17), dtype)
    actual = ds.linalg.norm(way.asarray(dense), order, axis)
    np.testing.assert_allclose(host(actual), np.linalg.norm(dense, order, axis), rtol=1e-13)


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_a_float32_norm_neither_overflows_nor_vanishes(way, size):
    norm = ds.linalg.norm(way.asarray(np.full((400, 100), size, "f4")))
    assert float(host(norm)) == pytest.approx(200 * size, rel=1e-5, abs=0)


def test_the_trace(way):
    assert_eq(way.asarray(DENSE, blocksize=3).trace(-2), DENSE.trace(-2))


def test_bad_reductions_are_named(way):
    with pytest.raises(ValueError, match="no min or max"):
        way.asarray(DENSE[:0]).max(0)
    with pytest.raises(TypeError, match="complex values are not supported"):
        way.asarray(1j * DENSE).min()
    with pytest.raises(ValueError, match="axis"):
        way.asarray(DENSE).sum(2)
    with pytest.raises(ValueError, match="ord"):
        ds.linalg.norm(way.asarray(DENSE), "nuc")
