"""What takes a new process: the command line, and the first call with its imports and compiling."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dsparse as ds
from benchmarks.measure import Bench
from benchmarks.report import Row

_READ = (
    "import numpy as np, scipy.io, scipy.sparse.linalg as linalg; "
    "A = scipy.io.mmread('a.mtx', spmatrix=False)"
)
# The arguments, and the script that a user of SciPy would run.
_COMMANDS = {
    "info a.mtx": "import scipy.io; scipy.io.mminfo('a.mtx')",
    "convert a.mtx a.npz --overwrite": f"{_READ}; scipy.sparse.save_npz('b.npz', A.tocsr())",
    "spmv a.mtx --repeat 1": f"{_READ}; A.tocsr() @ np.ones(A.shape[0])",
    "solve a.mtx --method cg": f"{_READ}; linalg.cg(A.tocsr(), np.ones(A.shape[0]))",
}
_OURS = "import dsparse, {xp} as xp; A = dsparse.local.asarray(xp.eye(9)); "
_THEIRS = "import {sparse} as sparse, {xp} as xp; A = sparse.csr_matrix(xp.eye(9)); "
_FIRST_CALL = "print(A.T.tocsr() @ xp.ones(9))"


def _seconds(folder: str, *arguments: str, **environment: str) -> float:
    start, command = time.perf_counter(), [sys.executable, *arguments]
    subprocess.run(
        command, cwd=folder, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def command_line(bench: Bench, group: str, entries: int) -> None:
    """`spmv` and `solve` start their default cluster, and `spmv` checks its result."""
    side = round((entries / 7) ** (1 / 3))
    with tempfile.TemporaryDirectory() as folder:
        ds.local.gallery.poisson((side,) * 3).to_mtx(Path(folder, "a.mtx"))
        for command, script in _COMMANDS.items():
            name, *rest = command.split()
            rest += ["--device", bench.device] * (name in ("spmv", "solve"))
            seconds = _seconds(folder, "-m", "dsparse", name, *rest)
            peers = {"SciPy": _seconds(folder, "-c", script)}
            bench.report.add(Row(group, f"{entries:,}: {name}", "float64", seconds, peers, 0))


def first_call(bench: Bench, group: str) -> None:
    xp, peer, sparse = (
        ("cupy", "CuPy", "cupyx.scipy.sparse")
        if bench.on_gpu
        else ("numpy", "SciPy", "scipy.sparse")
    )
    scripts = [start.format(xp=xp, sparse=sparse) + _FIRST_CALL for start in (_OURS, _THEIRS)]
    with tempfile.TemporaryDirectory() as folder:
        for case in ("empty kernel cache", "full kernel cache") if bench.on_gpu else ("import",):
            ours, theirs = (
                _seconds(folder, "-c", script, CUPY_CACHE_DIR=f"{folder}/{number}")
                for number, script in enumerate(scripts)
            )
            bench.report.add(Row(group, case, "float64", ours, {peer: theirs}, 0))
