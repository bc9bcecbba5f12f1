"""The `dsparse` command."""

import argparse
import contextlib
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from distributed import Client, wait

from dsparse import gallery
from dsparse.collection.build import from_coo
from dsparse.collection.cluster import local_cluster
from dsparse.collection.dense import to_host
from dsparse.collection.matrix import SparseArray, spmv
from dsparse.io.matrix_market import read_triplets
from dsparse.kernels.devices import Array, has_gpu, synchronize
from dsparse.kernels.triplets import Triplets

_DEFAULT_GRID = 100


def _whole_number(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(
            f"must be a whole number of at least {least}, not {text!r}"
        )
    return int(text)


def _blocksize(text: str) -> tuple[int, int]:
    height, separator, width = text.lower().replace(",", "x").partition("x")
    return _whole_number(height), _whole_number(width if separator else height)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dsparse", description="Sparse matrices on many GPUs.")
    summary = "multiply a matrix by a vector on a Dask cluster, check the result and time it"
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "spmv", help=summary, description=summary
    )
    command.set_defaults(run=_spmv)
    command.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help=f"Matrix Market file (default: Poisson on a {_DEFAULT_GRID}^3 grid)",
    )
    command.add_argument(
        "--blocksize", type=_blocksize, default=(1, 1), help="as 3 or 2x4 (default: CSR)"
    )
    command.add_argument(
        "--dtype",
        choices=("float32", "float64", "complex64", "complex128"),
        help="default: the file's, or float64",
    )
    command.add_argument(
        "--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU"
    )
    command.add_argument("--npartitions", type=_whole_number, help="default: one for each worker")
    command.add_argument(
        "--repeat", type=_whole_number, default=10, help="timed products (default: 10)"
    )
    where = command.add_mutually_exclusive_group()
    where.add_argument(
        "--workers",
        type=lambda text: _whole_number(text, least=0),
        help="size of the local cluster; 0 for none (default: one for each GPU, or CPU core)",
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="use this running cluster")
    return parser


def _connect(options: argparse.Namespace) -> contextlib.AbstractContextManager[Client | None]:
    if options.scheduler:
        return Client(options.scheduler)
    if options.workers == 0:
        return contextlib.nullcontext()
    return local_cluster(options.device or ("cuda" if has_gpu() else "cpu"), options.workers)


def _reference(source: Triplets | None, x: Array) -> tuple[Array, Array]:
    """``A @ x`` and ``abs(A) @ abs(x)`` in double precision, without any of our kernels."""
    if source is None:
        line = scipy.sparse.diags_array(
            [-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(_DEFAULT_GRID,) * 2
        )
        matrix = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line)
    else:
        values = source.values.astype(np.result_type(source.values, np.float64))
        matrix = scipy.sparse.coo_array((values, (source.rows, source.columns)), source.shape)
    return matrix.tocsr() @ x, abs(matrix).tocsr() @ abs(x)


def _build(source: Triplets | None, options: argparse.Namespace) -> SparseArray:
    keywords = {
        "dtype": options.dtype,
        "device": options.device,
        "npartitions": options.npartitions,
    }
    if source is None:
        return gallery.poisson((_DEFAULT_GRID,) * 3, **keywords)
    if source.values.dtype.kind == "c" and not (options.dtype or "complex").startswith("complex"):
        raise ValueError(f"{options.file} is complex, which --dtype {options.dtype} cannot hold")
    return from_coo(source.values, source.rows, source.columns, source.shape, **keywords)


def _seconds_a_product(matrix: SparseArray, x: da.Array, run: int, client: Client | None) -> float:
    start = time.perf_counter()
    # With the same alpha each time, Dask could hand back the last result.
    y = spmv(matrix, x, alpha=run + 2).persist()
    if client:
        wait(y)
        client.run(synchronize, matrix.device)
    else:
        synchronize(matrix.device)
    return time.perf_counter() - start


def _spmv(options: argparse.Namespace) -> int:
    source = read_triplets(options.file) if options.file else None
    with _connect(options) as client:
        scalars = _build(source, options).persist()
        matrix = scalars.tobsr(options.blocksize).prepare()
        dtype = np.result_type(matrix.dtype, np.float32)
        host_x = np.random.default_rng(0).uniform(-1, 1, matrix.shape[1]).astype(dtype)
        x = matrix.place(host_x)
        y = to_host(matrix @ x).compute()
        seconds = statistics.median(
            _seconds_a_product(matrix, x, run, client) for run in range(options.repeat)
        )
        workers = len(client.nthreads()) if client else 0
        nnz, moved = scalars.nnz, matrix.nbytes + host_x.nbytes + y.nbytes

    error = _largest_error(y, *_reference(source, host_x))
    passed = error <= np.finfo(dtype).eps ** 0.5
    blocks = "" if matrix.format == "csr" else " {}x{}".format(*matrix.blocksize)
    report: dict[str, Any] = {
        "matrix": options.file or f"Poisson, {_DEFAULT_GRID}^3",
        "shape": "{:,} x {:,}".format(*matrix.shape) + f", {nnz:,} entries",
        "format": f"{matrix.format}{blocks}, {matrix.dtype}",
        "device": matrix.device,
        "workers": workers,
        "partitions": matrix.npartitions,
        "time": f"{seconds * 1e3:.3g} ms a product, with Dask's scheduling",
        "GFlop/s": f"{(8 if dtype.kind == 'c' else 2) * nnz / seconds / 1e9:.3g}",
        "GB/s": f"{moved / seconds / 1e9:.3g}",
        "check": f"{'passed' if passed else 'FAILED'}: relative error {error:.1e} against SciPy",
    }
    for label, value in report.items():
        print(f"{label:<12}{value}")
    return 0 if passed else 1


def _largest_error(y: Array, expected: Array, scale: Array) -> float:
    """Relative to the size of each row's terms. Equal infinities and NaNs are no error."""
    differs = (y != expected) & ~(np.isnan(y) & np.isnan(expected))
    with np.errstate(all="ignore"):
        return float((abs(y - expected) / scale)[differs].max(initial=0))


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except (MemoryError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        print(f"dsparse: {error}", file=sys.stderr)
        return 2
