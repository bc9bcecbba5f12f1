"""`dsparse spmv`."""

import argparse
import statistics
import time
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from distributed import Client, wait

from dsparse import gallery, local
from dsparse.cli import common, files, loading
from dsparse.collection.dense import to_host
from dsparse.collection.matrix import SparseArray
from dsparse.collection.products import spmv
from dsparse.kernels.devices import Array

_DEFAULT_GRID = 100


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help=f"{files.FORMATS} (default: Poisson on a {_DEFAULT_GRID}^3 grid)",
    )
    command.add_argument(
        "--repeat", type=common.whole_number, default=10, help="timed products (default: 10)"
    )
    loading.add_arguments(command)


def _reference(options: argparse.Namespace, x: Array) -> tuple[Array, Array]:
    """``A @ x`` and ``abs(A) @ abs(x)`` in double precision, without any of our kernels."""
    if options.file is None:
        line = scipy.sparse.diags_array(
            [-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(_DEFAULT_GRID,) * 2
        )
        matrix = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line)
    else:
        matrix = files.read(local, options.file, options.key).to_scipy(copy=False)
        matrix = matrix.astype(np.result_type(matrix.dtype, np.float64))
    return matrix.tocsr() @ x, abs(matrix).tocsr() @ abs(x)


def _build(options: argparse.Namespace) -> SparseArray:
    if options.file is None:
        return gallery.poisson((_DEFAULT_GRID,) * 3, **loading.building(options))
    return loading.read(options)


def _seconds_a_product(
    matrix: SparseArray, x: da.Array, number: int, client: Client | None
) -> float:
    start = time.perf_counter()
    # With the same alpha each time, Dask could hand back the last result.
    y = spmv(matrix, x, alpha=number + 2).persist()
    if client:
        wait(y)
    return time.perf_counter() - start


def run(options: argparse.Namespace) -> int:
    with loading.connect(options) as client:
        scalars = _build(options).persist()
        matrix = scalars.asformat(blocksize=options.blocksize).prepare()
        dtype = np.result_type(matrix.dtype, np.float32)
        host_x = np.random.default_rng(0).uniform(-1, 1, matrix.shape[1]).astype(dtype)
        x = matrix.place(host_x)
        y = to_host(matrix @ x).compute()
        seconds = statistics.median(
            _seconds_a_product(matrix, x, number, client) for number in range(options.repeat)
        )
        described = loading.describe(matrix, client)
        nnz, moved = scalars.nnz, matrix.nbytes + host_x.nbytes + y.nbytes

    error = _largest_error(y, *_reference(options, host_x))
    passed = error <= np.finfo(dtype).eps ** 0.5
    report: dict[str, Any] = {
        "matrix": options.file or f"Poisson, {_DEFAULT_GRID}^3",
        "shape": "{:,} x {:,}".format(*matrix.shape) + f", {nnz:,} entries",
        **described,
        "time": f"{seconds * 1e3:.3g} ms a product, with Dask's scheduling",
        "GFlop/s": f"{(8 if dtype.kind == 'c' else 2) * nnz / seconds / 1e9:.3g}",
        "GB/s": f"{moved / seconds / 1e9:.3g}",
        "check": f"{'passed' if passed else 'FAILED'}: relative error {error:.1e} against SciPy",
    }
    common.print_report(report)
    return 0 if passed else 1


def _largest_error(y: Array, expected: Array, scale: Array) -> float:
    """Relative to the size of each row's terms. Equal infinities and NaNs are no error."""
    differs = (y != expected) & ~(np.isnan(y) & np.isnan(expected))
    with np.errstate(all="ignore"):
        return float((abs(y - expected) / scale)[differs].max(initial=0))
