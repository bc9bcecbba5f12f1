"""Picking rows and columns, stacking, diagonals, and other people's arrays."""

import tracemalloc
import xml.dom.minidom

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels.devices import move

from .helpers import assert_eq, each_format, host, partitions, random_dense

DENSE = random_dense((23, 17), density=0.6)


def keys(size):
    places = st.integers(-size, size - 1)
    masks = st.lists(st.booleans(), min_size=size, max_size=size)
    return st.slices(size) | st.lists(places, max_size=30) | masks


@each_format
@given(rows=keys(23), columns=keys(17))
def test_any_rows_and_columns(way, form, index_width, rows, columns):
    A, expected = way.asarray(DENSE, **form), DENSE[rows][:, columns]
    assert_eq(A[rows][:, columns], expected)
    if isinstance(rows, slice) or isinstance(columns, slice):
        assert_eq(A[rows, columns], expected)


@each_format
@pytest.mark.parametrize(
    "key",
    [5, -1, (3, 4), (-2, 0), np.s_[:, 2], np.s_[..., -1], np.s_[7, 2:9], np.s_[[4, 1], 3], (), ...],
    ids=str,
)
def test_integers_drop_their_axis(way, form, key):
    assert_eq(way.asarray(DENSE, **form)[key], DENSE[key])


def test_an_index_may_be_a_cross_product_or_on_a_device_or_lazy(way):
    A, rows, columns = way.asarray(DENSE), np.array([9, 2, 2], "u1"), np.arange(17) % 3 > 0
    assert_eq(A[np.ix_(rows, columns)], DENSE[np.ix_(rows, columns)])
    assert_eq(A[move(rows, way.device)], DENSE[rows])
    assert_eq(A[A.sum(axis=1) > 0], DENSE[DENSE.sum(1) > 0])
    lazy = da.arange(17, chunks=4)
    assert_eq(A[:, lazy[lazy > 11]], DENSE[:, 12:])


@pytest.mark.parametrize(
    ("places", "keeps_blocks"),
    [
        (np.s_[3:9], True),
        (np.s_[6:], True),
        ([6, 7, 8, 0, 1, 2, 6, 7, 8], True),
        ([12, 13, 14, 0, 1, 2, 15, 16], True),
        (np.arange(17) // 3 != 2, True),
        (np.s_[1:7], False),
        ([0, 1], False),
        ([15, 16, 0, 1, 2], False),
    ],
    ids=str,
)
def test_whole_blocks_stay_blocks(way, places, keeps_blocks):
    result = way.asarray(DENSE[:17], blocksize=3)[places][:, places]
    assert_eq(result, DENSE[:17][places][:, places])
    assert result.blocksize == ((3, 3) if keeps_blocks else (1, 1))


@pytest.mark.parametrize("key", [1234, np.s_[7:20], [5, 4000, 5]], ids=str)
def test_a_few_rows_of_blocks_take_little_memory(key):
    A = ds.local.gallery.stencil((60, 60), blocksize=4, device="cpu")
    tracemalloc.start()
    picked = A[key]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_eq(picked, A.tocsr()[key].toarray())
    assert peak < A.nbytes / 20


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (23, "index 23 is out of range for axis 0 of size 23"),
        (np.s_[:, [0, -18]], "index -18 is out of range for axis 1"),
        ([True, False], "needs 23 elements, not 2"),
        ([1.5], "integers or booleans"),
        (DENSE > 0, "1-D array"),
        (([0, 1], [2, 3]), r"use A\[rows\]\[:, columns\]"),
        ((0, 0, 0), "one index or two"),
        (None, "no None"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_indices_are_named(way, key, message):
    with pytest.raises(IndexError, match=message):
        way.asarray(DENSE)[key]


@each_format
@pytest.mark.parametrize("name", ["vstack", "hstack"])
def test_stacking(way, form, name):
    pieces = [random_dense((12, 12), "f4"), random_dense((12, 12), "i2", seed=1), DENSE[:12, :12]]
    matrices, stack = [way.asarray(piece, **form) for piece in pieces], getattr(way.api, name)
    assert_eq(stack(matrices), getattr(np, name)(pieces))
    assert (stack(matrices).format, stack(matrices).blocksize) == (
        matrices[0].format,
        matrices[0].blocksize,
    )
    ragged = [DENSE[:17], DENSE[:17].T, np.eye(17)]
    mixed = [way.asarray(ragged[0], **form), way.asarray(ragged[1]), scipy.sparse.eye_array(17)]
    assert_eq(stack(mixed, format="csc", dtype="c8"), getattr(np, name)(ragged), "c8")
    with pytest.raises(ValueError, match=r"\(12, 12\), \(17, 17\)"):
        stack([matrices[0], mixed[0]])


def test_three_wide_rows_side_by_side(way):
    row = way.from_csr([1.0], [2**30 - 1], [0, 1], (1, 2**30))
    columns = [host(part.buffers()[1]) for part in partitions(way.api.hstack([row] * 3))]
    assert np.concatenate(columns)[-1] == 3_221_225_471


@pytest.mark.parametrize("shape", [(7, 7), (9, 4), (4, 9), (0, 3)])
def test_diagonal_matrices(way, shape):
    for k in (-5, 0, 2, 12):
        assert_eq(way.eye(*shape, k, dtype="i2"), np.eye(*shape, k, dtype="i2"))
    dense = random_dense(shape, density=0.8)
    diagonals = [move(dense.diagonal(k).copy(), way.device) for k in (2, -1, 0, 1)]
    assert_eq(way.diags(diagonals, [2, -1, 0, 1], shape), np.triu(np.tril(dense, 2), -1))


def test_diags_infers_its_shape_and_takes_lazy_arrays(device):
    assert_eq(
        ds.diags(da.arange(5, chunks=2), 1, npartitions=3, device=device), np.diag(range(5), 1)
    )
    assert_eq(
        ds.diags([1, -2, 1], [-1, 0, 1], (3, 3), device=device),
        [[-2, 1, 0], [1, -2, 1], [0, 1, -2]],
    )
    with pytest.raises(ValueError, match="takes a number or 2 values"):
        ds.diags([[1, 2, 3], [1, 2, 3]], [0, 1])


@each_format
def test_map_partitions(way, form):
    A = way.asarray(DENSE, **form)
    assert_eq(A.map_partitions(lambda part, by: (part * by)[:, :5], by=2), 2 * DENSE[:, :5])
    assert_eq(A.map_partitions(lambda part: part.tobsr(5)), DENSE)
    assert_eq(A.map_partitions(lambda part, axis: part.sum(axis), 1), DENSE.sum(1))
    assert_eq(A.map_partitions(lambda part: part.toarray(), meta=DENSE), DENSE)


def test_map_partitions_checks_what_it_gets():
    A = ds.asarray(DENSE, npartitions=2, device="cpu")
    with pytest.raises(ValueError, match="with the partition's 0 rows"):
        A.map_partitions(lambda part: part.nnz)
    with pytest.raises(ValueError, match="pass meta="):
        A.map_partitions(lambda part: part * 1j if part.nnz else part).compute()


@each_format
def test_to_and_from_a_dask_array_of_csr_chunks(device, form):
    array = ds.asarray(DENSE, npartitions=3, device=device, **form).to_dask_array()
    assert (array.shape, array.numblocks, array.blocks[0].compute().format) == (
        (23, 17),
        (3, 1),
        "csr",
    )
    assert_eq(array.compute().toarray(), DENSE)
    assert_eq(ds.asarray(array, device=device), DENSE)


def test_those_conversions_copy_no_values():
    A = ds.asarray(DENSE, npartitions=2, device="cpu").persist()
    back = ds.asarray(A.to_dask_array(), device="cpu")
    for before, after in zip(partitions(A), partitions(back), strict=True):
        assert np.shares_memory(before.storage.data, after.storage.data)


def test_reprs_compute_nothing():
    A = ds.from_map(lambda start, stop: 1 / 0, (10**6, 5), dtype="f4", npartitions=4, device="cpu")
    assert "npartitions=4" in repr(A.T * 2)
    page = xml.dom.minidom.parseString(A._repr_html_())
    assert {"1,000,000 x 5", "not yet counted"} <= {
        cell.firstChild.nodeValue for cell in page.getElementsByTagName("td")
    }
    assert page.getElementsByTagName("path")[0].getAttribute("d").count("M") == 3


@each_format
def test_spy_counts_nonzeros_in_bins(way, form):
    picture = way.asarray(DENSE, **form).spy(bins=6)
    assert_eq(picture.counts, np.pad(DENSE != 0, [(0, 1), (0, 1)]).reshape(6, 4, 6, 3).sum((1, 3)))
    assert len(repr(picture).splitlines()) == 9
    assert ("├" in repr(picture) or "┬" in repr(picture)) == (way.npartitions == 3)
    assert xml.dom.minidom.parseString(picture.to_svg()).documentElement.tagName == "svg"
    assert "0 nonzeros" in repr(way.asarray(DENSE[:0]).spy())
