"""The programs in docs/examples, and the array API and the files, on worker processes."""

import runpy

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg

import dsparse as ds
from dsparse.collection import cluster, reading
from dsparse.io import zarr_writing

from .helpers import EXAMPLES, assert_eq, host, random_dense


@pytest.fixture(autouse=True)
def _on_the_clusters_device(client, cluster_device, monkeypatch):
    """Without `device=`, CPU workers that can see a GPU would use it."""
    monkeypatch.setattr(cluster, "has_gpu", lambda: cluster_device == "cuda")


def example(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")["main"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_single_cell(tmp_path):
    anndata, rng = pytest.importorskip("anndata"), np.random.default_rng(0)
    counts = rng.poisson(rng.random((300, 1)) * rng.random(90) * 3).astype("f4")
    anndata.AnnData(scipy.sparse.csr_matrix(counts)).write_zarr(tmp_path / "cells.zarr")
    options = {"least_counts": 30, "genes": 40, "components": 5}
    sizes = example("single_cell")(tmp_path / "cells.zarr", tmp_path / "out.zarr", **options)

    cells = counts[counts.sum(1) >= 30].astype("f8")
    logged = np.log1p(1e4 * cells / cells.sum(1, keepdims=True))
    dispersion = logged.var(0) / np.maximum(logged.mean(0), 1e-12)
    picked = logged[:, np.sort(np.argsort(dispersion)[-40:])]
    written = ds.local.read_zarr(tmp_path / "out.zarr").toarray()
    np.testing.assert_allclose(written, picked, rtol=1e-5)
    np.testing.assert_allclose(sizes, np.linalg.svd(picked)[1][4::-1], rtol=1e-4)


def test_finite_elements(cluster_device):
    K, weight, solution = example("finite_elements")((7, 3, 4))
    assert (K.shape, K.blocksize, K.device) == ((216, 216), (3, 3), cluster_device)
    expected = scipy.sparse.linalg.spsolve(K.compute().tocsc(), weight)
    np.testing.assert_allclose(host(solution.x), expected, atol=1e-6 * abs(expected).max())
    assert expected[-1] < 0


def test_pagerank(matrices):
    path = matrices / "real" / "wiki-Vote.mtx.gz"
    rank, links = example("pagerank")(path), scipy.io.mmread(path, spmatrix=False).tocsr()
    followed = 0.85 * (rank / np.maximum(1, links.sum(1))) @ links
    np.testing.assert_allclose(rank, followed + (1 - followed.sum()) / len(rank), atol=1e-10)
    assert (rank.argmax() + 1, rank.sum()) == (4037, pytest.approx(1))


@pytest.mark.parametrize(
    "expression",
    [
        "np.maximum(A, -A.T) * A[::-1] - 2 * abs(A)",
        "A.T @ A + A @ A",
        "A[[7, 0, 39, 7]][:, 3:30:2]",
        "A[A.sum(axis=1) > 0].max(axis=0)",
        "A.sum() + A.trace() + A.min(axis=1)",
    ],
)
def test_expressions_cross_workers(expression):
    dense = random_dense((40, 40))
    both = ds.asarray(dense, npartitions=5), dense
    assert_eq(*(eval(expression, {"np": np, "A": A}) for A in both))


@pytest.mark.parametrize("kind", ["mtx", "zarr"])
def test_workers_write_and_read_their_own_rows(tmp_path, monkeypatch, kind):
    pytest.importorskip("zarr")
    monkeypatch.setattr(reading, "LEAST_BYTES_A_RANGE", 1)
    dense = random_dense((900, 400), density=0.9)
    A = ds.vstack([ds.asarray(dense, npartitions=2).persist()] * (4 if kind == "zarr" else 1))
    assert kind == "mtx" or A.nnz > zarr_writing.CHUNK_VALUES
    monkeypatch.chdir(tmp_path)  # where the workers are not
    with monkeypatch.context() as client_only:
        client_only.delattr(ds.local.SparseArray, "__init__")
        getattr(A, f"to_{kind}")("a")
        back = getattr(ds, f"read_{kind}")("a").persist()
    assert_eq(back, np.tile(dense, (A.shape[0] // 900, 1)))
