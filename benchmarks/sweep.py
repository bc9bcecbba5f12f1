"""Every operation through every way in, on matrices that nothing was tuned for, by the wall clock.

A group is a way and a matrix. It ends with the worst ratios, and the times that grow too fast.
"""

import contextlib
import functools
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from distributed import wait

import dsparse as ds
from benchmarks import commands, workloads
from benchmarks.expressions import ARRAY_API, Case, Names, assert_agree, operands
from benchmarks.measure import Bench, Call, wall_seconds
from benchmarks.oddities import ODDITIES, WIDE_INDICES
from benchmarks.report import Row
from dsparse.collection.cluster import current_client, local_cluster
from dsparse.kernels import dtypes, structure
from dsparse.kernels.devices import Array
from dsparse.local import SparseArray

_SMALL, _PARTITIONS, _STEPS, _WORST = 4000, 4, 20, 25
_SECONDS_A_CASE, _SLOW_S = 0.02, 1
# At ten times the size, with room for falling out of a cache.
_MOST_GROWTH = 20

_CASES = [
    *(case for cases in ARRAY_API.values() for case in cases),
    *map(Case, ("A @ x", "y @ A", "A @ X", "A.conj()", "A.astype('c8')", "D.toarray()")),
    *map(Case, ("A.tocsc()", "A.count_nonzero()")),
    Case("A @ S", "canonical(A @ S)"),
    Case("P @ x", "A @ x"),
    Case("v @ x", "v[0].dot(x[v[1]])"),
    Case("A.count_nonzero(axis=0)", "(A != 0).sum(axis=0)"),
    Case("A.tobsr(1 if A.format == 'bsr' else 2)", "reblocked(A)"),
    Case("A.tocsr().compress(0.5)", "compressed(A.tocsr(copy=True), 0.5)"),
    Case("sparse.asarray(dense)", "sparse.csr_matrix(dense)"),
    Case("sparse.from_coo(data, *places, A.shape)", "sparse.coo_matrix((data, places), A.shape)"),
    Case(
        "sparse.from_csr(*buffers, A.shape)",
        "canonical(sparse.csr_matrix(buffers, A.shape, copy=True))",
    ),
]
_SOLVES = [
    Case(
        f"linalg.{name}(H, x, rtol=1e-30, maxiter={count}, check=False).x",
        f"linalg.{name}(H, x, rtol=1e-30, maxiter={count})[0]",
    )
    for name, count in (("cg", _STEPS), ("bicgstab", _STEPS), ("gmres", 1))
]
_LOOP = Case("ds.spmd(loop, P, P.place(x))", "loop(None, A, x)")


def _loop(comm: Any, A: Any, x: Array) -> Any:
    for _ in range(_STEPS):
        y = A.T @ (A @ x)
    return comm.distributed(y) if comm else y


def _canonical(matrix: Any) -> Any:
    matrix.sum_duplicates()
    return matrix


def _compressed(matrix: Any, tol: float) -> Any:
    matrix.data *= abs(matrix.data) > tol
    matrix.eliminate_zeros()
    return matrix


def _reblocked(matrix: Any) -> Any:
    return matrix.tocsr() if matrix.format == "bsr" else _canonical(matrix.tobsr((2, 2)))


def _operands(bench: Bench, A: SparseArray) -> tuple[Names, Names]:
    (rows, columns), scalars = A.shape, A.tocsr()
    (data, indices, indptr), order = scalars.buffers(), bench.xp.argsort(bench.random(A.nnz, "f8"))
    corner = min(rows, max(50, A.nnz // columns))
    matrices = {
        "D": A[:corner, : max(50, A.nnz // corner)],
        "S": ds.local.diags([1, 2], [0, 3], (columns,) * 2, dtype=A.dtype, device=A.device),
    }
    if rows == columns and A.nnz > rows:
        shift = ds.local.eye(rows, dtype=A.dtype, device=A.device) * (A.nnz // rows)
        matrices["H"] = A + A.T.conj() + shift
    x, y, X = (bench.random(shape, A.dtype) for shape in (columns, rows, (columns, 4)))
    v = ds.local.asarray(x * (x.real < 0.3))
    shared = {"x": x, "y": y, "X": X, "dense": matrices["D"].toarray(), "data": data[order]}
    shared["places"] = structure.block_rows(scalars.storage)[order], indices[order]
    shared |= {"buffers": (data, indices, indptr), "ds": ds, "loop": _loop}
    ours, theirs = operands(bench, A)
    theirs |= {name: workloads.peer_matrix(matrix) for name, matrix in matrices.items()}
    theirs |= {"canonical": _canonical, "compressed": _compressed, "reblocked": _reblocked}
    ours |= matrices | {"P": A.prepare(), "v": v}
    return ours | shared, theirs | shared | {"v": v.buffers()}


def _lazy(bench: Bench, names: Names) -> Names:
    spread = functools.partial(ds.asarray, npartitions=_PARTITIONS, device=bench.device)
    lazy = {name: spread(names[name]).persist() for name in "ABDSHv" if name in names}
    return names | lazy | {"P": lazy["A"].prepare(), "sparse": ds}


def _finished(call: Call) -> Any:
    result = call()
    if hasattr(result, "persist"):
        result = result.persist()
        if current_client():
            wait(result)
    return result


def _seconds(bench: Bench, call: Call) -> float:
    def once() -> float:
        if client := current_client():
            client.nthreads()  # it has then let go of the last result, which would be used again
        return wall_seconds(call, bench.device)

    first = once()
    repeats = min(20, int(_SECONDS_A_CASE / first))
    return statistics.median([first, *(once() for _ in range(repeats))])


def _cusparse_calls(case: Case, names: Names) -> Sequence[Call]:
    """For what CuPy lacks, or cuSPARSE does sooner when it is called directly."""
    from benchmarks import cusparse

    A = names["A"]
    if case.ours in ("A @ x", "P @ x"):
        return cusparse.multiply(A.tocsr(), names["x"], "i4")[0]
    if "tobsr" in case.ours and A.dtype.kind == "f" and A.storage.indices.dtype == "i4":
        return (cusparse.csr_to_bsr(A, 2) if A.format == "csr" else cusparse.bsr_to_csr(A))[0]
    return ()


def _compare(
    bench: Bench, group: str, entries: int, case: Case, local: Names, own: Names, other: Names
) -> None:
    ours, theirs = functools.partial(_finished, case.our_call(own)), case.their_call(other)
    try:
        result = ours()
    except TypeError as error:
        if "not supported" not in str(error):
            raise
        return
    peers: dict[str, float] = {}
    try:
        start, expected = time.perf_counter(), theirs()
    except TypeError, ValueError, AttributeError, RuntimeError:
        pass  # the peer lacks this operation, or this format, type or size for it
    else:
        once = time.perf_counter() - start
        assert_agree(bench, result, expected)
        is_slow = once > _SLOW_S and entries > _SMALL  # by when its kernels are compiled
        peers["CuPy" if bench.on_gpu else "SciPy"] = once if is_slow else _seconds(bench, theirs)
    if bench.on_gpu and (calls := _cusparse_calls(case, local)):
        peers["cuSPARSE"] = min(_seconds(bench, call) for call in calls)
    del result
    name, A = f"{entries:,}: {case.ours[:24]}", local["A"]
    bench.report.add(Row(group, name, A.dtype.name, _seconds(bench, ours), peers, A.nbytes))


def _sweep(bench: Bench, way: str, oddity: str, sizes: Sequence[int]) -> None:
    for entries in sizes:
        local, theirs = _operands(bench, ODDITIES[oddity](entries, bench.device))
        ours, solves = local if way == "local" else _lazy(bench, local), _SOLVES * ("H" in local)
        cases = {"local": _CASES + solves, "resident": [_LOOP, *solves]}.get(way, _CASES)
        for case in cases:
            _compare(bench, f"{way}, {oddity}", entries, case, local, ours, theirs)


@contextlib.contextmanager
def _index_width(oddity: str) -> Iterator[None]:
    """A matrix that needs 64 bits would take minutes, so the limit is lowered, in this process."""
    with mock.patch.object(dtypes, "INT32_LIMIT", dtypes.INT32_LIMIT * (oddity != WIDE_INDICES)):
        yield


def _print_findings(rows: Sequence[Row], large: int) -> None:
    for way in dict.fromkeys(row.group.partition(",")[0] for row in rows):
        own = [row for row in rows if row.group.startswith(way) and row.peers]
        print(f"\n{way}: {sum(row.ratio < 1 for row in own)} of {len(own)} are under 1. The worst:")
        for row in sorted(own, key=lambda row: row.ratio)[:_WORST]:
            print(f"{row.ratio:8.3f}{row.seconds * 1e6:12,.0f} us  {row.group}, {row.case}")
    print(
        f"\nat ten times the size, these take over {_MOST_GROWTH} times as long, and lose ground:"
    )
    named = {(row.group, row.case): row for row in rows}
    for row in rows:
        smaller = named.get((row.group, row.case.replace(f"{large:,}:", f"{large // 10:,}:")), row)
        growth = row.seconds / smaller.seconds
        if growth > _MOST_GROWTH and not row.ratio > smaller.ratio / 2:
            print(f"{growth:8.1f}  {row.group}, {row.case}")


def run(bench: Bench) -> None:
    large = max(_SMALL, bench.entries // 5)
    for way in "local", "lazy", "cluster", "resident":
        sizes = {_SMALL, large, max(_SMALL, large // 10) if way == "local" else large}
        wanted = [oddity for oddity in ODDITIES if bench.wants(f"{way}, {oddity}")]
        has_workers = way in ("cluster", "resident")
        if has_workers:
            wanted = [oddity for oddity in wanted if oddity != WIDE_INDICES]
        with local_cluster(bench.device, 2) if wanted and has_workers else contextlib.nullcontext():
            for oddity in wanted:
                with _index_width(oddity):
                    _sweep(bench, way, oddity, sorted(sizes))
    for entries in sorted({_SMALL, large}) if bench.wants(group := "command line") else ():
        commands.command_line(bench, group, entries)
    if bench.wants(group := "first call"):
        commands.first_call(bench, group)
    _print_findings(bench.report.rows, large)
