"""Expressions that both dsparse and its peer, CuPy or SciPy, evaluate on the same operands."""

import functools
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

import dsparse as ds
from benchmarks import workloads
from benchmarks.measure import Bench, Call, assert_close
from dsparse.kernels.devices import Array, move
from dsparse.local import SparseArray

type Names = dict[str, Any]


class Case(NamedTuple):
    """Without an expression of its own, the peer runs ours."""

    ours: str
    theirs: str | None = None

    def our_call(self, names: Names) -> Call:
        return functools.partial(eval, compile(self.ours, "<ours>", "eval"), names)

    def their_call(self, names: Names) -> Call:
        """Its result is in the form that dsparse gives."""
        code = compile(self.theirs or self.ours, "<theirs>", "eval")

        def call() -> Any:
            result = eval(code, names)
            if hasattr(result, "toarray") and 1 in (*result.shape, result.ndim):
                return result.toarray()  # of max
            return result.tocsr() if getattr(result, "format", None) == "coo" else result

        return call


ARRAY_API = {
    "elementwise": [
        *map(Case, ("A + B", "A - B", "A.multiply(B)", "A.maximum(B)", "A * 2.5", "A > 0.5")),
        *map(Case, ("A.multiply(by_row)", "A.multiply(by_column)", "A.power(2)", "abs(A)")),
        Case("A.log1p()"),
    ],
    "reductions": [
        *(Case(f"A.{name}(axis={axis})") for name in ("sum", "max") for axis in (None, 0, 1)),
        *map(Case, ("A.mean(axis=0)", "A.diagonal()", "linalg.norm(A)")),
        Case("A.var(axis=0)", "squared(A).mean(axis=0) - abs(A.mean(axis=0)) ** 2"),
    ],
    "indexing": [
        *map(Case, ("A[3:-3]", "A[row_mask]", "A[rows]", "A[:, 3:-3]", "A[:, columns]")),
        *map(Case, ("sparse.vstack([A, B])", "sparse.hstack([A, B])")),
    ],
}


def operands(bench: Bench, A: SparseArray) -> tuple[Names, Names]:
    """Ours, and the peer's. B has half of its blocks where A has one, and half elsewhere."""
    (rows, columns), xp, storage = A.shape, bench.xp, A.storage
    shifted = xp.minimum(storage.indices | 1, storage.grid[1] - 1)
    B = ds.local.from_bsr(storage.data[::-1], shifted, storage.indptr, A.shape)
    shared = {
        "by_row": 1 + bench.random((rows, 1), A.dtype),
        "by_column": 1 + bench.random((1, columns), A.dtype),
        "row_mask": bench.random(rows, "f4") < 0.8,
        "rows": xp.argsort(bench.random(rows, "f8"))[: rows // 2],
        "columns": xp.flatnonzero(bench.random(columns, "f4") < 0.1),
    }
    theirs: Names = {"A": workloads.peer_matrix(A), "B": workloads.peer_matrix(B)}
    theirs["squared"] = lambda S: (abs(S) if S.dtype.kind == "c" else S).power(2)
    theirs["sparse"], theirs["linalg"] = workloads.peer_modules(bench)
    return shared | {"A": A, "B": B, "sparse": ds.local, "linalg": ds.linalg}, shared | theirs


def _fingerprint(bench: Bench, result: Any) -> Array:
    """A dense vector that depends on every value of a result, and on its place."""
    if hasattr(result, "tocsr"):
        wide = result.astype(np.result_type(result.dtype, "f8"))
        result = wide @ bench.random(result.shape[1], "f8")
    if isinstance(result, da.Array):
        result = move(np.asarray(ds.to_host(result).compute()), bench.device)
    return bench.xp.asarray(result).ravel() * 1.0


def assert_agree(bench: Bench, ours: Any, theirs: Any) -> None:
    actual, expected = (_fingerprint(bench, result) for result in (ours, theirs))
    is_single = getattr(ours, "dtype", None) in ("f4", "c8")
    assert_close(actual.astype("c8") if is_single else actual, expected)
