"""eigsh and svds, in one process."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse.linalg

import dsparse as ds
from dsparse.linalg import ConvergenceError
from dsparse.linalg.lanczos import SCORES

from .helpers import host, random_dense


def tolerance(dtype, scale):
    return 500 * np.finfo(dtype).eps * max(scale, 1e-30)


def check_eigenpairs(A, dense, k, which="LM", **options):
    w, V = ds.linalg.eigsh(A, k, which=which, **options)
    V, spectrum = host(V), np.linalg.eigvalsh(dense.astype("c16"))
    expected = np.sort(spectrum[np.argsort(-SCORES[which](spectrum))[:k]])
    atol = tolerance(V.dtype, abs(spectrum).max())
    np.testing.assert_allclose(w, expected, atol=atol)
    np.testing.assert_allclose(dense @ V, V * w, atol=atol)
    np.testing.assert_allclose(V.conj().T @ V, np.eye(k), atol=tolerance(V.dtype, 1))
    assert w.dtype == V.real.dtype


@pytest.mark.parametrize("which", ["LM", "LA", "SA"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_either_end_of_a_spectrum(way, which, dtype):
    half = random_dense((70, 70), dtype)
    dense = half + half.conj().T
    check_eigenpairs(way.asarray(dense), dense, 4, which)


@pytest.mark.parametrize(("which", "k"), [("SA", 4), ("LM", 7), ("SM", 2)])
def test_a_repeated_eigenvalue_comes_as_often_as_it_is_repeated(device, which, k):
    A = ds.local.gallery.poisson((6, 6, 6), device=device)
    check_eigenpairs(A, host(A.toarray()), k, which)


@pytest.mark.parametrize(
    "diagonal", [[1] * 40, [0] * 40, [5] * 3 + [2] * 37, [3, 1, 2], [9, 9, 9, *range(-4, 5)] * 3]
)
def test_few_distinct_eigenvalues_and_tiny_matrices(way, diagonal):
    dense = np.diag(diagonal)
    check_eigenpairs(way.asarray(dense), dense, 3, "LA")


def test_a_start_inside_an_invariant_subspace_hides_nothing(way):
    dense = np.diag(np.arange(60.0))
    check_eigenpairs(way.asarray(dense), dense, 2, v0=np.arange(60) < 30, ncv=12)
    check_eigenpairs(way.asarray(dense), dense, 2, v0=np.zeros(60))


def check_triplets(A, dense, k, which="LM"):
    U, s, Vt = ds.linalg.svds(A, k, which=which)
    U, Vt, values = host(U), host(Vt), np.linalg.svd(dense.astype("c16"), compute_uv=False)[::-1]
    atol = 10 * tolerance(U.dtype, values.max())
    np.testing.assert_allclose(s, values[-k:] if which == "LM" else values[:k], atol=atol)
    np.testing.assert_allclose(dense @ Vt.conj().T, U * s, atol=atol)
    np.testing.assert_allclose(U.conj().T @ dense, s[:, None] * Vt, atol=atol)
    for rows in U.T, Vt:
        np.testing.assert_allclose(rows @ rows.conj().T, np.eye(k), atol=tolerance(U.dtype, 1))


@pytest.mark.parametrize("shape", [(70, 40), (40, 70)])
@pytest.mark.parametrize(("dtype", "which"), [("f4", "LM"), ("c16", "LM"), ("i4", "SM")])
def test_singular_triplets(way, shape, dtype, which):
    dense = random_dense(shape, dtype)
    check_triplets(way.asarray(dense), dense, 3, which)


@pytest.mark.parametrize("rank", [0, 2])
def test_more_triplets_than_the_rank(way, rank):
    dense = random_dense((50, rank), density=1) @ random_dense((rank, 30), density=1)
    check_triplets(way.asarray(dense), dense, 4)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-12), ("f4", 1e-25), ("f4", 1e20), ("c16", 1e-170), ("f8", 1e90)]
)
def test_the_units_of_a_matrix_do_not_matter(way, dtype, scale):
    dense = host(ds.local.gallery.poisson((8, 8)).toarray())
    A, expected = way.asarray(scale * dense, dtype=dtype), scale * np.linalg.eigvalsh(dense)[-2:]
    for values in ds.linalg.eigsh(A, 2)[0], ds.linalg.svds(A, 2)[1]:
        np.testing.assert_allclose(values, expected, rtol=tolerance(dtype, 1))
        assert values.dtype == np.finfo(dtype).dtype


def test_the_vectors_can_be_left_out(device):
    A = ds.local.gallery.poisson((30,), device=device)
    values = ds.linalg.eigsh(A, 2, return_eigenvectors=False)
    np.testing.assert_allclose(ds.linalg.svds(A, 2, return_singular_vectors=False), values)
    assert ds.linalg.svds(A, 2, return_singular_vectors="u")[2] is None


def test_failures_name_their_cause(way):
    A = way.asarray(ds.local.gallery.poisson((300,)).to_scipy())
    with pytest.raises(ConvergenceError, match="0 of 2 had converged at maxiter=2") as caught:
        ds.linalg.eigsh(A, 2, maxiter=2)
    assert caught.value.solution[1].shape == (300, 2)
    with pytest.raises(ValueError, match="not symmetric"):
        ds.linalg.eigsh(way.asarray(random_dense((40, 40))), 2)
    with pytest.raises(ValueError, match="NaN"):
        ds.linalg.svds(way.asarray(np.diag([1, 2, np.nan])), 1)
    with pytest.raises(ValueError, match="k must be at most 300"):
        ds.linalg.svds(A, 301)
    with pytest.raises(ValueError, match="which"):
        ds.linalg.eigsh(A, which="BE")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("bcsstk14", "eigsh"),
        ("mhd1280b", "eigsh"),
        ("wiki-Vote", "svds"),
        ("tenx_v3_counts", "svds"),
    ],
)
def test_real_matrices_agree_with_scipy(matrices, device, file, name):
    S = scipy.io.mmread(matrices / "real" / f"{file}.mtx.gz", spmatrix=False).tocsr()
    A, place = ds.asarray(S, npartitions=2, device=device), int(name == "svds")
    expected = getattr(scipy.sparse.linalg, name)(1.0 * S, 5)[place]
    np.testing.assert_allclose(getattr(ds.linalg, name)(A, 5)[place], np.sort(expected), rtol=1e-10)
