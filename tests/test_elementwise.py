"""Elementwise arithmetic, and sparse times sparse."""

import operator

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import dsparse as ds
from dsparse.collection import fetching
from dsparse.kernels.devices import move
from dsparse.partition import fetch

from .helpers import FORMATS, assert_eq, dense_matrices, each_dtype, each_format, host, random_dense

A_DENSE, B_DENSE = random_dense((23, 17)), random_dense((23, 17), seed=1)
PAIRS = [operator.add, operator.sub, operator.mul, operator.ne, operator.lt, operator.gt]
PAIRS += [np.maximum, np.minimum, np.logical_xor]


@each_format
@given(dense=dense_matrices())
def test_two_matrices(way, form, index_width, dense):
    other = random_dense(dense.shape, "f4", seed=7)
    A, B = way.asarray(dense, **form), way.asarray(other, **form)
    for operation in operator.sub, operator.mul, np.maximum, operator.lt:
        result = operation(A, B)
        assert_eq(result, operation(dense, other))
        assert (result.format, result.blocksize) == (A.format, A.blocksize)


@each_dtype
@pytest.mark.parametrize("blocksize", [1, 2])
def test_every_type(device, dtype, blocksize):
    first, second = (random_dense((9, 8), dtype, 0.5, seed) for seed in (0, 1))
    A, B = (
        ds.local.asarray(dense, blocksize=blocksize, device=device) for dense in (first, second)
    )
    for operation in PAIRS:
        if dtype.kind != "b" or operation is not operator.sub:
            assert_eq(operation(A, B), operation(first, second))
    assert_eq(A * 2, first * 2)
    assert_eq(A * second[0], first * second[0])


@pytest.mark.parametrize("first", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("second", FORMATS.values(), ids=FORMATS)
def test_any_two_formats_and_partitionings(device, first, second):
    A = ds.asarray(A_DENSE, npartitions=3, device=device, **first)
    B = ds.asarray(B_DENSE, chunks=5, device=device, **second)
    assert_eq(A - B, A_DENSE - B_DENSE)
    assert_eq(A @ B.T, A_DENSE @ B_DENSE.T)
    assert_eq(A.T @ B, A_DENSE.T @ B_DENSE)


def test_zeros_that_come_about_are_not_stored(way):
    A = way.asarray(A_DENSE)
    assert (A - A).nnz == (A - way.asarray(A_DENSE)).nnz == 0
    assert (A > 2).nnz == (A_DENSE > 2).sum()
    assert (way.asarray([[1.0, 1]]) @ way.asarray([[1.0], [-1]])).nnz == 0


def test_nan_and_inf_are_treated_as_in_numpy(way):
    first, second = np.array([[np.nan, 1, 0, np.inf, 0]]), np.array([[1, np.nan, np.nan, 0, 0]])
    for operation in PAIRS:
        with np.errstate(invalid="ignore"):
            expected = operation(first, second)
        assert_eq(operation(way.asarray(first), way.asarray(second)), expected)


@each_format
@pytest.mark.parametrize(
    "expression",
    [
        *("-A", "abs(A)", "A * 2", "np.float32(2) * A", "A / 4", "A ** 2", "A + 0", "0 - A"),
        *("A > 1", "A <= -1", "A == 3", "A != 0", "1 < A", "np.maximum(A, -1)", "np.sign(A)"),
        *("(A * (1 + 2j)).real", "(A * 2j).imag", "A.imag", "np.sqrt(A * A)", "(A > 1) | (A < -1)"),
        *("A * np.array(3)", "sum([A, A])", "np.isnan(A)"),
    ],
)
def test_scalars_and_ufuncs(way, form, expression):
    dense = A_DENSE.astype("f4")
    assert_eq(*(eval(expression, {"np": np, "A": A}) for A in (way.asarray(dense, **form), dense)))


@pytest.mark.parametrize(
    "name", ["log1p", "expm1", "sqrt", "sin", "tanh", "arctan", "ceil", "rint", "deg2rad"]
)
def test_methods_that_keep_zero_at_zero(way, name):
    counts = abs(A_DENSE).astype("i4")
    result, expected = getattr(way.asarray(counts), name)(), getattr(np, name)(counts)
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(host(result.toarray()), expected, rtol=1e-14)


@each_format
@pytest.mark.parametrize("shape", [(17,), (1, 17), (23, 1), (23, 17), (1, 1), ()])
def test_a_dense_operand_broadcasts(way, form, shape):
    A, factors = way.asarray(A_DENSE, **form), 2.0 ** random_dense(shape, density=1)
    lazy = [da.from_array(factors, 4)] if way.npartitions else []
    for operand in factors, move(np.asarray(factors), way.device), *lazy:
        assert_eq(A / operand, A_DENSE / factors)
        assert_eq(operand * A, A_DENSE * factors)
    assert (A * factors).format == A.format


def test_only_stored_values_meet_inf_and_never_the_padding(way):
    A = way.asarray(np.diag([1.0, 2, 3]), blocksize=2)
    expected = [[np.inf, np.nan, 0], [np.nan, np.inf, 0], [0, 0, np.inf]]
    for result in A * np.inf, A / 0, A / np.zeros((3, 1)):
        assert_eq(result, expected)


@pytest.mark.parametrize(
    "expression",
    [
        "A + 1",
        "1 / A",
        "A / A",
        "A ** 0",
        "A == A",
        "A >= 0",
        "np.exp(A)",
        "A + x",
        "x / A",
        "A < x",
    ],
)
def test_what_would_be_dense_names_toarray(way, expression):
    with pytest.raises(TypeError, match="toarray"):
        eval(expression, {"np": np, "A": way.asarray(A_DENSE), "x": np.ones(17)})


def test_bad_operands_are_named(way):
    A = way.asarray(A_DENSE)
    other_level = ds.local if way.npartitions else ds
    for error, message, call in [
        (ValueError, r"\(23, 17\) and \(17, 23\) differ", lambda: A + A.T),
        (ValueError, r"give it the shape \(23, 1\)", lambda: A * np.ones(23)),
        (ValueError, "cannot be multiplied", lambda: A @ A),
        (TypeError, "make both with", lambda: A + other_level.asarray(A_DENSE, device=way.device)),
        (TypeError, "asarray", lambda: A + scipy.sparse.csr_array(A_DENSE)),
        (TypeError, "only a plain call", lambda: np.add.reduce(A)),
        (TypeError, "modf is not supported", lambda: np.modf(A)),
        (TypeError, "immutable", lambda: operator.setitem(A, 0, 1)),
        (ValueError, "ambiguous", lambda: bool(A)),
    ]:
        with pytest.raises(error, match=message):
            call()


@each_format
@given(dense=dense_matrices())
def test_sparse_times_sparse(way, form, dense):
    other = random_dense((dense.shape[1], 9), "c8", seed=3)
    A, B = way.asarray(dense, **form), way.asarray(other, **form)
    assert_eq(A @ B, dense @ other)
    assert_eq(A.T @ A, dense.T @ dense)
    assert (A @ B).blocksize == A.blocksize


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i8", "f8"])
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_a_sparse_product_in_several_bands(monkeypatch, dtype, density):
    from dsparse.kernels.cuda import spgemm

    monkeypatch.setattr(spgemm, "BAND_TERMS", 500)
    left, right = (random_dense(shape, dtype, density) for shape in ((30, 90), (90, 70)))
    left[-3:] = 0
    A, B = (ds.local.asarray(dense, device="cuda") for dense in (left, right))
    assert_eq(A @ B, left @ right)


def test_a_sparse_product_of_bytes_does_not_wrap(way):
    A = way.asarray(np.full((2, 2), 200, "u1"))
    assert_eq(A @ A, np.full((2, 2), 80_000), "i4")


@each_format
def test_a_matrix_times_a_sparse_vector(way, form):
    A = way.asarray([[1, 0, 2], [0, 3, 0]], **form)
    assert_eq(A @ way.asarray([4, 0, 5]), [14, 0])
    assert_eq(way.asarray([0, 2]) @ A, [0, 6, 0])


@pytest.mark.parametrize("blind_pairs", [0, 256])
def test_a_partition_fetches_only_the_rows_that_it_needs(monkeypatch, blind_pairs):
    fetched, take_rows = [], fetch.take_rows

    def take_and_count(part, blocks, **options):
        fetched.append(len(blocks))
        return take_rows(part, blocks, **options)

    monkeypatch.setattr(fetching, "MOST_BLIND_PAIRS", blind_pairs)
    monkeypatch.setattr(fetch, "take_rows", take_and_count)
    A = ds.gallery.poisson((60,), chunks=10, device="cpu")
    dense = ds.local.gallery.poisson((60,)).toarray()
    np.testing.assert_array_equal((A @ A).compute().toarray(), dense @ dense)
    assert (sum(fetched), len(fetched)) == (70, 36 if blind_pairs else 16)
