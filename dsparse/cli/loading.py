"""The options that say how to load a matrix, and on which cluster."""

import argparse
import contextlib
from typing import Any

from distributed import Client

from dsparse.cli import files
from dsparse.cli.common import add_key, format_name, whole_number
from dsparse.collection import reading
from dsparse.collection.cluster import local_cluster
from dsparse.collection.matrix import SparseArray
from dsparse.kernels.devices import has_gpu


def _blocksize(text: str) -> tuple[int, int]:
    height, separator, width = text.lower().replace(",", "x").partition("x")
    return whole_number(height), whole_number(width if separator else height)


def add_matrix_arguments(command: argparse.ArgumentParser) -> None:
    add_key(command)
    command.add_argument("--blocksize", type=_blocksize, help="as 3 or 2x4 (default: the file's)")
    command.add_argument(
        "--dtype",
        choices=("float32", "float64", "complex64", "complex128"),
        help="default: the file's, or float64",
    )


def add_arguments(command: argparse.ArgumentParser) -> None:
    add_matrix_arguments(command)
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


def read(options: argparse.Namespace) -> SparseArray:
    keywords = building(options) | {"dtype": None}
    matrix = files.read(reading, options.file, options.key, **keywords)
    if matrix.dtype.kind == "c" and not (options.dtype or "complex").startswith("complex"):
        raise ValueError(f"{options.file} is complex, which --dtype {options.dtype} cannot hold")
    return matrix.astype(options.dtype or matrix.dtype)


def describe(matrix: SparseArray, client: Client | None) -> dict[str, Any]:
    return {
        "format": f"{format_name(matrix.format, matrix.blocksize)}, {matrix.dtype}",
        "device": matrix.device,
        "workers": len(client.nthreads()) if client else 0,
        "partitions": matrix.npartitions,
    }
