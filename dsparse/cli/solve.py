"""`dsparse solve`."""

import argparse
import contextlib
import time
from typing import Any

import numpy as np

from dsparse import linalg
from dsparse.cli import common, files, loading
from dsparse.collection.dense import to_host
from dsparse.io import vectors
from dsparse.io.locations import Location
from dsparse.io.writing import replacing


def add_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=f"A, as {files.FORMATS}")
    add("--rhs", metavar="FILE", help="b, as .npy, .mtx or a number on each line (default: ones)")
    add("--out", metavar="FILE", help="write x here, as .npy, .mtx or a number on each line")
    add("--overwrite", action="store_true", help="replace the --out file if there is one")
    add(
        "--method",
        choices=("cg", "bicgstab", "gmres", "lsqr"),
        help="default: gmres, or lsqr if A is not square",
    )
    add("--preconditioner", choices=("jacobi", "block_jacobi"), help="default: none")
    add("--rtol", type=float, default=1e-5, help="for lsqr, its atol and btol (default: 1e-5)")
    add("--maxiter", type=common.whole_number, help="default: the method's own")
    add("--transport", choices=("auto", "nccl", "host"), default="auto")
    loading.add_arguments(command)


def _keywords(method: str, options: argparse.Namespace) -> dict[str, Any]:
    if method != "lsqr":
        return {"rtol": options.rtol, "maxiter": options.maxiter, "M": options.preconditioner}
    if options.preconditioner:
        raise ValueError("lsqr takes no --preconditioner")
    return {"atol": options.rtol, "btol": options.rtol, "iter_lim": options.maxiter}


def _vector_file(path: str) -> Location:
    """Any other suffix is taken for text, which would not be what these names promise."""
    location = Location.of(path)
    if location.suffix in files.CONTAINERS:
        raise ValueError(f"a vector is .npy, .mtx or text, so {path} cannot hold one")
    return location


def run(options: argparse.Namespace) -> int:
    given = vectors.read(_vector_file(options.rhs)) if options.rhs else None
    with contextlib.ExitStack() as stack:
        # First, so that a path that cannot be written does not cost a whole solve.
        draft = options.out and stack.enter_context(
            replacing(_vector_file(options.out), options.overwrite)
        )
        client = stack.enter_context(loading.connect(options))
        matrix = loading.read(options).asformat(blocksize=options.blocksize).prepare()
        rows, columns = matrix.shape
        b = np.ones(rows) if given is None else given
        if options.dtype:
            b = b.astype(np.result_type(options.dtype, 1j if b.dtype.kind == "c" else 0))
        method = options.method or ("gmres" if rows == columns else "lsqr")
        keywords = _keywords(method, options) | {"check": False, "transport": options.transport}
        start = time.perf_counter()
        solution = getattr(linalg, method)(matrix, b, **keywords)
        seconds = time.perf_counter() - start
        common.print_report(
            {"matrix": options.file, "shape": f"{rows:,} x {columns:,}"}
            | loading.describe(matrix, client)
            | {
                "method": method,
                "iterations": solution.iterations,
                "time": f"{seconds:.3g} s",
                "residual": f"{solution.residuals[-1]:.3e}, from {solution.residuals[0]:.3e}",
                "converged": f"{'yes' if solution.converged else 'NO'}: {solution.reason}",
            }
        )
        if not solution.converged:
            raise common.Failure("the solve did not converge, so nothing was written")
        if draft:
            vectors.write(draft, to_host(solution.x).compute())
    return 0
