"""Matrices that span many thread blocks, with empty, short and very long rows side by side."""

import numpy as np
import pytest
import scipy.sparse

import dsparse as ds
from dsparse.kernels.devices import move

from .helpers import DEVICES, assert_canonical, host, random_dense

LENGTHS = {
    "lumpy": [0, 0, 3, 5000, 0, *[1, 0, 17, 40] * 150, 2049, 0],
    "nearly empty": [*[0] * 20_000, 2, *[0] * 30_000, 1, 0],
    "short": [1, 2] * 3000,
}
COLUMNS = 70_001


@pytest.fixture(params=[*DEVICES, pytest.param("cuda, as if large", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    device, _, is_large = request.param.partition(",")
    if is_large:
        from dsparse.kernels.cuda import columns, radix, tiles

        monkeypatch.setattr(tiles, "LEAST_CUTS", 0)
        monkeypatch.setattr(radix, "FEW_TILES", 0)
        monkeypatch.setattr(columns, "MOST_SCRATCH", 0)
    return device


def matrix(lengths, dtype, seed):
    rng = np.random.default_rng(seed)
    indices = np.concatenate([np.sort(rng.choice(6000, size, False)) * 11 for size in lengths])
    data = random_dense(len(indices), dtype, density=1, seed=seed)
    return scipy.sparse.csr_array(
        (data, indices, np.cumsum([0, *lengths])), (len(lengths), COLUMNS)
    )


def assert_same(ours, expected):
    assert_canonical(ours.storage)
    assert ours.shape == expected.shape
    assert (ours.to_scipy() != expected).nnz == 0


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_operations_agree_with_scipy(device, index_width, lengths, dtype):
    rng = np.random.default_rng(0)
    theirs = {"A": matrix(lengths, dtype, 1), "B": matrix(lengths[::-1], dtype, 2)}
    ours = {name: ds.local.asarray(own, device=device) for name, own in theirs.items()}
    shared = {
        "rows": rng.integers(len(lengths), size=2500),
        "columns": np.flatnonzero(rng.random(COLUMNS) < 0.4),
        "by_row": random_dense((len(lengths), 1), density=1),
        "by_column": random_dense(COLUMNS, density=1),
    }
    ours["hstack"], theirs["hstack"] = ds.local.hstack, scipy.sparse.hstack
    for step in (
        *("A + B", "A - B", "A * B", "A * by_row", "A * by_column", "A.tocsc()", "A @ B.T"),
        *("A[rows]", "A[:, columns]", "A[:, columns[::-1]]", "hstack([A, B, A])"),
    ):
        assert_same(eval(step, ours | shared), eval(step, theirs | shared))


@pytest.mark.parametrize("blocksize", [(3, 1), (1, 4), (7, 7), (5, 53)], ids=str)
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_operations_on_blocks_agree_with_scipy(device, index_width, lengths, blocksize):
    theirs = {"A": matrix(lengths, "f4", 1), "B": matrix(lengths[::-1], "f4", 2)}
    theirs = {name: own[:, :65_003] for name, own in theirs.items()}
    ours = {
        name: ds.local.asarray(own, blocksize=blocksize, device=device)
        for name, own in theirs.items()
    }
    shared = {"rows": np.random.default_rng(0).integers(len(lengths), size=2500)}
    shared["by_column"] = random_dense(65_003, density=1)
    for step in (
        *("A - B", "A * B", "A != B", "A.maximum(B)", "A.minimum(B)", "A * by_column"),
        *("A.tocsc()", "A[rows]", "A[2:5]"),
    ):
        assert_same(eval(step, ours | shared), eval(step, theirs | shared))


@pytest.mark.parametrize("blocksize", [(2, 3), (17, 19)], ids=str)
def test_a_few_blocks_are_stacked_and_scattered(device, blocksize):
    dense = np.zeros((1700, 1900 * 3), "f4")
    dense[::400, ::900] = dense[-1, -1] = 3
    A = ds.local.asarray(dense, blocksize=blocksize, device=device)
    np.testing.assert_array_equal(host(A[:, :-1].tobsr(blocksize).toarray("F")), dense[:, :-1])
    assert_same(ds.local.hstack([A, A]), scipy.sparse.csr_array(np.hstack([dense, dense])))


@pytest.mark.parametrize("blocksize", [1, (2, 3), (17, 19)], ids=str)
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_only_the_blocks_that_cancel_are_dropped(device, blocksize, dtype):
    S = matrix(LENGTHS["lumpy"], dtype, 1)
    A, B = (
        ds.local.asarray(own, blocksize=blocksize, device=device).compress()
        for own in (S, scipy.sparse.triu(S, 60_000, "csr"))
    )
    for ours, expected in (A - B, S - B.to_scipy()), (A + B, S + B.to_scipy()):
        assert_same(ours, expected)
        assert host(ours.storage.data).any(axis=(1, 2)).all()


@pytest.mark.parametrize("run", [1, 31, 1000, 1024, 9000])
def test_runs_of_duplicates_of_any_length_are_summed(device, run):
    places = np.random.default_rng(0).permutation(20_000) // run
    values, shape = random_dense(len(places), density=1), (600, 100)
    A = ds.local.from_coo(values, *divmod(places, 100), shape, device=device)
    assert A.nnz == len(np.unique(places))
    assert_same(A, scipy.sparse.coo_array((values, divmod(places, 100)), shape))


@pytest.mark.parametrize("at", [0, 4321, -1])
@pytest.mark.parametrize(
    ("dtype", "index"), [("i2", -9001), ("u2", 9000), ("u8", 2**64 - 1), ("i8", -(2**63))]
)
def test_one_bad_index_among_many_is_found(device, dtype, index, at):
    indices = np.arange(9000, dtype=dtype)
    indices[at] = index
    with pytest.raises(ValueError, match=f"is {index}, outside"):
        ds.local.from_csr(np.ones(9000), move(indices, device), np.arange(9001), (9000, 9000))
    with pytest.raises(IndexError, match=f"index {index} "):
        ds.local.eye(9000, device=device)[indices]


def test_a_fall_between_two_rows_does_not_hide_a_duplicate(device):
    indices, indptr = np.tile([3, 4], 4000), np.repeat(np.arange(0, 8001, 2), 2)
    indices[5001] = 3
    A = ds.local.from_csr(np.ones(8000), indices, indptr, (8001, 5), device=device)
    assert_canonical(A.storage)
    assert (A.nnz, float(A.max())) == (7999, 2)
