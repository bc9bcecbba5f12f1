"""Constructors, and getting the buffers back."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from dask.base import tokenize

import dsparse as ds
from dsparse.kernels.devices import address, has_gpu, move

from .helpers import assert_eq, each_dtype, each_format, host, random_dense

DENSE = random_dense((14, 18))


@each_dtype
def test_a_dense_array_of_any_type_comes_back(way, dtype):
    dense = random_dense((14, 18), dtype)
    A = way.asarray(dense)
    assert_eq(A, dense)
    assert (A.format, A.nnz) == ("csr", np.count_nonzero(dense))


@pytest.mark.parametrize("kind", ["csr", "csc", "bsr", "coo", "lil", "dok", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_scipy_input_keeps_a_compressed_format(way, kind, family):
    options = {"blocksize": (2, 3)} if kind == "bsr" else {}
    A = way.asarray(getattr(scipy.sparse, f"{kind}_{family}")(DENSE, **options))
    assert_eq(A, DENSE)
    assert A.format == (kind if kind in ("csc", "bsr") else "csr")


@each_format
@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (5, 7)])
def test_empty_matrices_work(way, form, shape):
    A = way.asarray(np.zeros(shape), **form)
    assert_eq(A, np.zeros(shape))
    assert_eq(A.toarray(), np.zeros(shape))
    assert_eq(A.prepare() @ np.ones(shape[1]), np.zeros(shape[0]))
    assert_eq(A.tocsc().tobsr(2).compress().tocsr(), np.zeros(shape))
    assert_eq(A.count_nonzero(0), np.zeros(shape[1]), "i8")


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize(("index", "offset"), [("i4", "i4"), ("i8", "i4"), ("u1", ">u8")])
def test_buffers_take_any_base_and_index_type(way, base, index, offset, index_width):
    for make, convert in ((way.from_csr, "tocsr"), (way.from_csc, "tocsc")):
        S = getattr(scipy.sparse.coo_array(DENSE), convert)()
        indices, indptr = (S.indices + base).astype(index), (S.indptr + base).astype(offset)
        assert_eq(make(S.data, indices, indptr, S.shape, base=base), DENSE)


def test_an_unsorted_row_with_duplicates_is_summed(way):
    A = way.from_csr([1, 4, 5], [2, 0, 2], [0, 3], (1, 3))
    assert_eq(A, [[4, 0, 6]])
    assert_eq(A @ [1, 2, 3], [22])


@each_dtype
def test_triplets_in_any_order_are_summed(way, dtype, index_width):
    rng = np.random.default_rng(1)
    row, col = rng.integers(0, 5, 60), rng.integers(0, 7, 60)
    data, expected = random_dense(60, dtype, 1), np.zeros((5, 7), dtype)
    np.add.at(expected, (row, col), data)
    assert_eq(way.from_coo(data, row + 1, col + 1, (5, 7), base=1), expected)


def test_many_duplicates_of_one_entry_are_summed(way):
    places = np.zeros(1000, int)
    assert_eq(way.from_coo(np.ones(1000), places, places + 1, (2, 2)), [[0, 1000.0], [0, 0]])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_duplicates_that_overflow_are_an_error(way, dtype):
    data = np.full(2, np.iinfo(dtype).max, dtype)
    with pytest.raises(OverflowError, match="wider dtype"):
        way.from_coo(data, [0, 0], [1, 1], (1, 2))


def test_a_sum_that_fits_is_no_overflow_and_dtype_applies_first(way):
    data, zeros = np.array([100, 100, -100], "i1"), [0, 0, 0]
    assert_eq(way.from_coo(data, zeros, zeros, (1, 1)), [[100]], "i1")
    assert_eq(way.from_coo(abs(data), zeros, zeros, (1, 1), dtype="i2"), [[300]], "i2")


def test_columns_past_32_bits_keep_their_places(way):
    last = 3 * 2**30 - 1
    A = way.from_coo([1.0, 2.0], [1, 0], [last, 5], (2, last + 1))
    S = A.compute() if way.npartitions else A.to_scipy()
    assert S.indices.tolist() == [5, last]


@pytest.mark.parametrize("order", ["C", "F"])
def test_blocks_are_read_in_either_order(way, order):
    block = np.arange(1.0, 7).reshape(2, 3)
    data = block.ravel(order).reshape(1, 2, 3)
    A = way.from_bsr(data, [2], [1, 2], (2, 6), base=1, block_order=order)
    assert_eq(A, np.hstack([0 * block, block]))


@pytest.mark.parametrize("columns", [[1, 0], [1, 0, 1]])
def test_unsorted_and_repeated_blocks_are_put_in_order(way, columns):
    data = random_dense((len(columns), 2, 2), density=1)
    data[np.equal(columns, 1), :, 1] = 0
    expected = np.zeros((2, 2, 2))
    np.add.at(expected, columns, data)
    A = way.from_bsr(data, columns, [0, len(columns)], (2, 3))
    assert_eq(A, np.hstack(expected)[:, :3])
    assert A.nnz == 6


@pytest.mark.parametrize("shape", [(1, 2), (2, 1)])
def test_a_nonzero_outside_the_shape_is_refused(way, shape):
    with pytest.raises(ValueError, match="outside the shape"):
        way.from_bsr(np.ones((1, 2, 2)), [0], [0, 1], shape)


@pytest.mark.parametrize(
    ("buffers", "error", "message"),
    [
        (([1, 2], [0, 3], [0, 2], (1, 3)), ValueError, r"indices\[1\] is 3"),
        (([1, 2], [-1, 1], [0, 2], (1, 3)), ValueError, r"indices\[0\] is -1"),
        (([1], [2**40], [0, 1], (1, 3)), ValueError, r"indices\[0\] is 1099511627776"),
        (([1, 2], [0, 1], [0, 2, 1, 2], (3, 3)), ValueError, r"indptr\[2\] is 1, after 2"),
        (([1, 2], [0, 1], [1, 2], (1, 3)), ValueError, "must run from 0 to 2"),
        (([1, 2], [0, 1], [0, 1], (1, 3)), ValueError, "must run from 0 to 2"),
        (([1, 2], [0], [0, 2], (1, 3)), ValueError, "as long as data"),
        (([1, 2], [0, 1], [0, 2], (2, 3)), ValueError, r"indptr must have the shape \(3,\)"),
        (([1, 2], [0.0, 1.0], [0, 2], (1, 3)), TypeError, "must hold integers"),
        (([[1, 2]], [0, 1], [0, 2], (1, 3)), ValueError, "must be 1-D"),
        ((["a"], [0], [0, 1], (1, 3)), TypeError, "not supported"),
        (([1], [0], [0, 1], (1, -3)), ValueError, "at least 0"),
        (([1], [0], [0, 1], (1, 2, 3)), ValueError, "must be a pair"),
        (([1], [0], [0, 1], (1, 2.5)), TypeError, "must be an integer"),
    ],
)
def test_bad_buffers_are_named(way, buffers, error, message):
    with pytest.raises(error, match=message):
        way.from_csr(*buffers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocksize": 0}, "at least 1"),
        ({"blocksize": (2, -1)}, "at least 1"),
        ({"blocksize": 10**6}, "at most"),
        ({"format": "coo"}, "format must be"),
        ({"format": "bsr"}, "needs a blocksize"),
        ({"format": "csr", "blocksize": 2}, "needs format"),
    ],
)
def test_bad_formats_are_named(way, options, message):
    with pytest.raises(ValueError, match=message):
        way.asarray(DENSE, **options)


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("api", [ds, ds.local])
def test_cuda_without_a_gpu_is_an_error(api):
    with pytest.raises(RuntimeError, match="needs a GPU"):
        api.asarray(DENSE, device="cuda")
    with pytest.raises(RuntimeError, match="needs a GPU"):
        api.asarray(DENSE).to_device("cuda")


def test_changing_the_input_afterwards_changes_nothing(way):
    S = scipy.sparse.csr_array(DENSE)
    buffers = [move(buffer, way.device) for buffer in (S.data, S.indices, S.indptr)]
    A = way.from_csr(*buffers, S.shape)
    for buffer in buffers:
        buffer[...] = 0
    assert_eq(A, DENSE)


def test_inputs_may_be_strided_and_read_only_and_are_not_modified(way):
    data, indices = np.array([1.0, 9, 2, 9])[::2], np.array([0, 9, 2])[::-2]
    data.flags.writeable = indices.flags.writeable = False
    assert_eq(way.from_csr(data, indices, [0, 2], (1, 3), copy=False), [[2.0, 0, 1]])
    assert (data.tolist(), indices.tolist()) == ([1, 2], [2, 0])


def test_without_a_copy_the_buffers_are_the_given_ones(device):
    S = scipy.sparse.csr_array(DENSE)
    given = [move(buffer, device) for buffer in (S.data, S.indices, S.indptr)]
    A = ds.local.from_csr(*given, S.shape, copy=False)
    assert A.device == device
    assert list(map(address, A.buffers())) == list(map(address, given))


def test_results_on_the_host_cannot_change_the_matrix():
    A = ds.local.asarray(DENSE)
    A.to_scipy().data[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        A.buffers()[0][:] = 0
    assert_eq(A, DENSE)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("base", [0, 1])
def test_buffers_make_the_round_trip(device, order, base):
    A = ds.local.asarray(DENSE, blocksize=(3, 4), device=device)
    buffers = A.buffers(base, order, index_dtype="i8", indptr_dtype="i4")
    assert [buffer.dtype for buffer in buffers] == ["f8", "i8", "i4"]
    assert_eq(buffers[0][0].ravel(), DENSE[:3, :4].ravel(order))
    assert_eq(ds.local.from_bsr(*buffers, A.shape, base=base, block_order=order), DENSE)
    assert_eq(A.T.buffers(base, order)[0][0].ravel(), DENSE[:3, :4].T.ravel(order))


def test_buffers_refuse_an_index_type_that_is_too_narrow(device):
    A = ds.local.from_coo([1], [0], [2**31], (1, 2**32), device=device)
    with pytest.raises(OverflowError, match="int32 cannot hold"):
        A.buffers(index_dtype="i4")


@each_format
def test_tokens_follow_the_content(way, form):
    changed = DENSE.copy()
    changed[tuple(np.argwhere(DENSE)[-1])] *= 2
    A = way.asarray(DENSE, **form)
    assert tokenize(A) == tokenize(way.asarray(DENSE.copy(), **form))
    others = way.asarray(changed, **form), A.T, A.astype("f4"), A.tobsr(5)
    assert len({tokenize(matrix) for matrix in (A, *others)}) == 5


def test_nothing_densifies_by_accident(way):
    A = way.asarray(DENSE)
    for attempt in (
        lambda: A + 1,
        lambda: 1 - A,
        lambda: np.asarray(A),
        lambda: DENSE + A,
        lambda: A == 0,
    ):
        with pytest.raises(TypeError, match="toarray"):
            attempt()


@pytest.mark.parametrize("sparse_chunks", [False, True])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_dask_array_is_converted_chunk_by_chunk(device, sparse_chunks, form):
    lazy = da.from_array(DENSE, chunks=(5, 7))
    if sparse_chunks:
        lazy = lazy.map_blocks(scipy.sparse.csr_array, dtype=DENSE.dtype)
    A = ds.asarray(lazy, format=form, device=device)
    assert_eq(A, DENSE)
    assert A.chunks == (((5, 5, 4), (18,)) if form == "csr" else ((14,), (7, 7, 4)))
    assert_eq(ds.asarray(lazy, blocksize=3, npartitions=2, dtype="f4", device=device), DENSE, "f4")


def test_triplets_in_different_chunks_are_summed(device):
    data, row, col = (
        da.from_array(np.array(a), chunks=1) for a in ([2, 7, 3], [1, 0, 1], [0, 1, 0])
    )
    A = ds.from_coo(data, row, col, (2, 2), npartitions=2, device=device)
    assert_eq(A, [[0, 7], [5, 0]])
    assert A.nnz == 2


@each_dtype
@pytest.mark.parametrize("layout", [{"npartitions": 4}, {"chunks": 9}], ids=str)
def test_lazy_triplets_may_be_chunked_any_way(device, dtype, layout):
    dense = random_dense((20, 9), dtype)
    row, col = np.random.default_rng(0).permutation(np.argwhere(dense != 0)).T
    data, lazy_row = da.from_array(dense[row, col], chunks=11), da.from_array(row, chunks=7)
    assert_eq(ds.from_coo(data, lazy_row, col, dense.shape, device=device, **layout), dense)


def test_bad_lazy_triplets_are_named_by_their_position(device):
    data, places = da.ones(6, chunks=2, dtype="i1") * np.int8(100), da.arange(6, chunks=2)
    with pytest.raises(ValueError, match=r"col\[5\] is 5"):
        ds.from_coo(data, places, places, (6, 5), device=device)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ds.from_coo(data, places[places > 1], places, (6, 6), device=device)
    with pytest.raises(OverflowError, match="sum to 200"):
        ds.from_coo(data, places % 3, places % 3, (6, 6), device=device).compute()


@pytest.mark.parametrize("dtype", [None, "f4"])
def test_from_map_builds_even_rows(way, dtype):
    A = way.from_map(
        lambda a, b: scipy.sparse.coo_array(DENSE[a:b]), DENSE.shape, dtype=dtype, blocksize=2
    )
    assert_eq(A, DENSE, dtype)
    if way.npartitions == 3:
        assert A.chunks[0] == (6, 4, 4)


def test_from_map_refuses_rows_of_the_wrong_shape_or_a_wider_type(device):
    with pytest.raises(ValueError, match=r"fn\(0, 7\) must return the shape \(7, 18\)"):
        ds.from_map(lambda a, b: DENSE, DENSE.shape, npartitions=2, device=device)
    mixed = ds.from_map(lambda a, b: [[a / 2 or 1]], (2, 1), npartitions=2, device=device)
    with pytest.raises(TypeError, match="pass dtype="):
        mixed.compute()


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_cupy_matrices_go_both_ways(form):
    import cupyx.scipy.sparse

    given = getattr(cupyx.scipy.sparse, f"{form}_matrix")(scipy.sparse.csr_matrix(DENSE))
    A = ds.local.asarray(given)
    assert A.device == "cuda"
    assert_eq(A, DENSE)
    assert_eq(host(A.to_cupy().toarray()), DENSE)
    assert_eq(host(A.tobsr(4).to_cupy().toarray()), DENSE)
