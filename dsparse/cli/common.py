"""What the subcommands share: the options of the matrix and the cluster, and the report."""

import argparse
import contextlib
from typing import Any

from distributed import Client

from dsparse.collection.build import from_coo
from dsparse.collection.cluster import local_cluster
from dsparse.collection.matrix import SparseArray
from dsparse.kernels.devices import has_gpu
from dsparse.kernels.triplets import Triplets


class Failure(Exception):
    """The job ran, but its result is not good. The command exits with 1, not bad input's 2."""


def whole_number(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(
            f"must be a whole number of at least {least}, not {text!r}"
        )
    return int(text)


def _blocksize(text: str) -> tuple[int, int]:
    height, separator, width = text.lower().replace(",", "x").partition("x")
    return whole_number(height), whole_number(width if separator else height)


def add_arguments(command: argparse.ArgumentParser) -> None:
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
    command.add_argument("--npartitions", type=whole_number, help="default: one for each worker")
    where = command.add_mutually_exclusive_group()
    where.add_argument(
        "--workers",
        type=lambda text: whole_number(text, least=0),
        help="size of the local cluster; 0 for none (default: one for each GPU, or CPU core)",
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="use this running cluster")


def connect(options: argparse.Namespace) -> contextlib.AbstractContextManager[Client | None]:
    if options.scheduler:
        return Client(options.scheduler)
    if options.workers == 0:
        return contextlib.nullcontext()
    return local_cluster(options.device or ("cuda" if has_gpu() else "cpu"), options.workers)


def building(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of a constructor."""
    return {"dtype": options.dtype, "device": options.device, "npartitions": options.npartitions}


def from_source(source: Triplets, options: argparse.Namespace) -> SparseArray:
    if source.values.dtype.kind == "c" and not (options.dtype or "complex").startswith("complex"):
        raise ValueError(f"{options.file} is complex, which --dtype {options.dtype} cannot hold")
    return from_coo(source.values, source.rows, source.columns, source.shape, **building(options))


def describe(matrix: SparseArray, client: Client | None) -> dict[str, Any]:
    blocks = "" if matrix.format == "csr" else " {}x{}".format(*matrix.blocksize)
    return {
        "format": f"{matrix.format}{blocks}, {matrix.dtype}",
        "device": matrix.device,
        "workers": len(client.nthreads()) if client else 0,
        "partitions": matrix.npartitions,
    }


def print_report(report: dict[str, Any]) -> None:
    for label, value in report.items():
        print(f"{label:<12}{value}")
