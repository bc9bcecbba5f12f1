"""Random chains of operations, against dense NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import dsparse as ds

from .helpers import assert_eq, random_dense


def mask(size):
    return np.arange(size) % 3 != 1


# An expression for both; or for a sparse array, and then for a dense one.
STEPS = [
    *("A.T", "-A", "abs(A.real)", "A.conj()", "A.real", "2 * A", "A + A[::-1]", "A * A[:, ::-1]"),
    *("A[1:]", "A[:, 2:-1]", "A[mask(A.shape[0])]", "A[:, mask(A.shape[1])]", "A[::-2, ::-1]"),
    *("A * np.arange(A.shape[0])[:, None]", "A * (np.arange(A.shape[1]) % 3)", "A * (A.real > 1)"),
    *("np.sign(A.real) @ np.sign(A.real).T", "np.maximum(A.real, A.imag)", "A.astype('c16')"),
    *(
        (f"A.{call}", "A")
        for call in ("tocsr()", "tocsc()", "tobsr(2)", "tobsr((3, 2))", "prepare()")
    ),
    ("A.compress()", "A"),
    ("A.tocsr().compress(1)", "A * (abs(A) > 1)"),
    ("api.vstack([A, A[:3]])", "np.vstack([A, A[:3]])"),
    ("api.hstack([A[:, :2], A])", "np.hstack([A[:, :2], A])"),
    ("A.repartition(4) if api is ds else A", "A"),
]


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(0, 14), st.integers(0, 14)),
    dtype=st.sampled_from(["f8", "c16", "i8"]),
    steps=st.lists(st.sampled_from(STEPS), min_size=2, max_size=6),
)
def test_a_chain_gives_what_numpy_does(way, shape, dtype, steps):
    dense = random_dense(shape, dtype, 0.4)
    A, names = way.asarray(dense), {"np": np, "ds": ds, "api": way.api, "mask": mask}
    for step in steps:
        ours, theirs = (step, step) if isinstance(step, str) else step
        A, dense = eval(ours, names | {"A": A}), eval(theirs, names | {"A": dense})
    assert_eq(A, dense)
    x, y = (random_dense(size, dense.dtype, 1) for size in dense.shape[::-1])
    assert_eq(A @ x, dense @ x)
    assert_eq(y @ A, y @ dense)
    for axis in 0, 1:
        assert_eq(A.sum(axis), dense.sum(axis))
