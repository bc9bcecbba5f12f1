import numpy as np
import pytest
import scipy.sparse

import dsparse as ds
from dsparse.local import recipes

from .helpers import assert_eq

CALLS = {
    "poisson": ((4, 5, 3),),
    "stencil": ((4, 3, 3), 27),
    "mesh": (300,),
    "rmat": (7,),
    "random": ((50, 80), 6),
    "counts": ((50, 80), 6),
}


def dense(name, *args, **kwargs):
    return getattr(ds.local.gallery, name)(*args, **kwargs).to_scipy().toarray()


@pytest.mark.parametrize("name", CALLS)
def test_a_matrix_is_the_same_in_any_partitions_on_any_device(device, name, monkeypatch):
    expected = dense(name, *CALLS[name])
    assert expected.any()
    monkeypatch.setitem(recipes._BAND_VALUES, device, 500)
    assert_eq(getattr(ds.gallery, name)(*CALLS[name], npartitions=3, device=device), expected)


def test_poisson_is_the_sum_of_second_differences():
    bands = (2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1) for n in (4, 5, 3))
    x, y, z = map(scipy.sparse.csr_array, bands)
    expected = scipy.sparse.kronsum(z, scipy.sparse.kronsum(y, x)).toarray()
    assert_eq(dense("poisson", (4, 5, 3)), expected)


def test_a_block_stencil_has_a_full_block_for_each_neighbour(device):
    A = ds.gallery.stencil((3, 4), 9, blocksize=(2, 3), dtype="c8", npartitions=5, device=device)
    values = A.compute().toarray()
    assert (A.blocksize, A.dtype) == ((2, 3), "c8")
    assert_eq(values.imag != 0, np.kron(dense("stencil", (3, 4), 9), np.ones((2, 3))) != 0)


def test_seeds_differ_and_counts_are_small_whole_numbers():
    first, second = (dense("counts", (200, 300), 30, seed=seed) for seed in (0, 1))
    assert ((first != 0) != (second != 0)).any()
    assert (first == first.round()).all()
    assert np.median(first[first != 0]) == 1 < first.max()


def test_rmat_has_a_few_huge_rows_and_columns_with_the_same_labels():
    graph = dense("rmat", 10) != 0
    assert 10 * 1024 < graph.sum() < 16 * 1024
    assert graph.sum(1).max() > 20 * graph.sum(1).mean()
    assert graph.sum(1).argmax() == graph.sum(0).argmax()


@pytest.mark.parametrize("arguments", [((0, 3),), ((3, 3), 7)])
def test_a_bad_stencil_is_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        ds.gallery.stencil(*arguments)
