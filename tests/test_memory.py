"""Memory is freed as soon as its result is dropped, so nothing may be left in a cycle."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import dsparse as ds
from dsparse.kernels.devices import namespace

pytestmark = pytest.mark.usefixtures("no_cycle_collector")


def held_by_cycles():
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    held = gc.get_referents(*gc.garbage)
    gc.garbage.clear()
    return held


@pytest.mark.parametrize(
    "expression",
    [
        "(A @ A + A.T).tobsr(2)[3:].sum(axis=0)",
        "A.prepare() @ b",
        "ds.linalg.cg(A, b, M='jacobi')",
        "ds.linalg.bicgstab(A, b)",
        "ds.linalg.gmres(A, b)",
        "ds.linalg.lsqr(A, b)",
        "ds.linalg.eigsh(A, 2)",
        "ds.linalg.svds(A, 2)",
    ],
)
def test_no_array_is_left_in_a_cycle(device, expression):
    A, array = ds.local.gallery.poisson((9, 9), device=device), namespace(device).ndarray
    for _ in range(2):  # the first time, imports and compilers leave cycles of their own
        gc.collect()
        eval(expression, {"ds": ds, "A": A, "b": np.ones(81)})
    assert not [item.shape for item in held_by_cycles() if isinstance(item, array)]


def test_a_dropped_result_lets_go_of_its_operand():
    A = ds.gallery.poisson((9, 9), npartitions=3, device="cpu")
    parts, result = weakref.ref(A.parts), (A * 2) @ np.ones(81)
    del A, result
    assert parts() is None


@pytest.mark.parametrize("blocksize", [1, 2])
def test_a_product_with_a_few_rows_does_not_copy_them(blocksize):
    rows = ds.local.asarray(np.ones((400, 1000)), blocksize=blocksize, device="cpu")[:100]
    tracemalloc.start()
    y = rows @ np.ones(1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (y == 1000).all()
    assert peak < rows.nbytes / 10


@pytest.mark.parametrize("blocksize", [1, 2])
def test_scipy_can_share_a_few_rows(blocksize):
    A = ds.local.asarray(np.ones((40, 100)), blocksize=blocksize, device="cpu")
    shared, copied = (A[:4].to_scipy(copy) for copy in (False, True))
    assert np.shares_memory(shared.data, A.storage.data)
    assert not np.shares_memory(copied.data, A.storage.data)
