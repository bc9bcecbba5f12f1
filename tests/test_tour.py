"""A short tour of every CUDA kernel, for compute-sanitizer. Each step must agree with the CPU."""

import dask
import numpy as np
import pytest
import scipy.sparse
from dask.base import tokenize

import dsparse as ds
from dsparse.kernels.cuda.template import FOLDER, read_templates
from dsparse.kernels.devices import move
from dsparse.kernels.vectors import vector_backend

from .helpers import host, random_dense

pytestmark = pytest.mark.gpu

STEPS = [
    *("A @ x", "y @ A", "A @ X", "A.prepare() @ x", "y @ A.prepare()", "A.tocsc()", "A @ A.T"),
    *("A.tobsr(3).tocsr()", "A.tobsr(4) @ x", "A.tobsr((2, 3)).prepare() @ x", "A.compress(2)"),
    *("A.toarray()", "A.toarray('F')", "asarray(A.toarray())", "asarray(A.toarray('F'))"),
    *("A + A[::-1]", "A * A[::-1]", "A.tobsr(2) - A[::-1].tobsr(2)", "A * y[:, None]", "A[1] @ x"),
    *("A.sum()", "A.max()", "A.max(0)", "A.min(1)", "A.count_nonzero(0)", "A.diagonal()"),
    *("A.astype('f4')", "ds.local.coo_to_dense(*triplets)", "ds.local.from_coo(*triplets)"),
    *("A[:, 1::3]", "A[:, ::-2]", "A.maximum(A[::-1])", "ds.local.hstack([A, A])"),
    *("ds.local.from_csr(*A.buffers(), A.shape)", "A.tobsr(3) * x", "A != A[::-1]"),
    *("A.tobsr((3, 7))[[8, 1, -1]]", "A.tobsr((3, 7)) * A[::-1]", "A.tobsr(2).T.tobsr(2)"),
    "A.tobsr((9, 31)) + A[::-1]",
    *("spread(A).prepare() @ x", "y @ spread(A)"),
]


def matrices():
    """Long rows and popular columns; long columns; diagonals."""
    skewed = random_dense((40, 9000), density=0.03)
    skewed[1], skewed[:, :60] = 2, 3
    yield skewed
    yield random_dense((1100, 12), density=0.8)
    yield scipy.sparse.diags_array([1.0, 2.0], offsets=[-7, 0], shape=(450, 450)).toarray()


def results(dense, device):
    x, y, X = (
        random_dense(shape, density=1) for shape in (*dense.shape[::-1], (dense.shape[1], 5))
    )
    places = [np.tile(side, 2)[::-1] for side in dense.nonzero()]
    triplets = *(move(side, device) for side in (1.0 * places[0], *places)), dense.shape
    names = {"A": ds.local.asarray(dense, device=device), "x": x, "y": y, "X": X, "ds": ds}
    names |= {"asarray": ds.local.asarray, "triplets": triplets}
    names["spread"] = lambda A: ds.asarray(A, npartitions=2, device=device)
    for step in STEPS:
        result = eval(step, names)
        yield host(result.toarray() if hasattr(result, "nnz") else result)


def solutions(device):
    A, b = ds.local.gallery.poisson((12, 9), device=device), np.cos(np.arange(108.0))
    yield from (host(solve(A, b, rtol=1e-12).x) for solve in (ds.linalg.cg, ds.linalg.gmres))
    terms, places, out, dot = (move(a, device) for a in (b[:3], np.arange(3), b + 0, np.ones(1)))
    vector_backend(device).Vectors().add_at(terms, places, out, out + 0, dot)
    yield from map(host, (out, dot))


def test_every_kernel_runs_and_agrees_with_the_cpu(monkeypatch):
    import cupy

    from dsparse.kernels.cuda import launch, locality, packing, sums

    launched, call = set(), launch.Kernel.__call__

    def note_and_call(kernel, *arguments, **constants):
        launched.add(kernel._template.name)
        call(kernel, *arguments, **constants)

    monkeypatch.setattr(launch.Kernel, "__call__", note_and_call)
    for module in packing, locality, sums:
        for name in filter(lambda name: name.startswith("LEAST"), dir(module)):
            monkeypatch.setattr(module, name, 1)
    # The pool would hide an access past the end of an array. Other threads would still use it.
    with (
        cupy.cuda.using_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)),
        dask.config.set(scheduler="sync"),
    ):
        for dense in matrices():
            both = zip(STEPS, results(dense, "cuda"), results(dense, "cpu"), strict=True)
            for step, ours, expected in both:
                np.testing.assert_array_equal(ours, expected, step)
        for ours, expected in zip(solutions("cuda"), solutions("cpu"), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-9)
        tokenize(ds.local.eye(3, device="cuda"))
    assert launched == {name for file in FOLDER.glob("*.cu") for name in read_templates(file.name)}
