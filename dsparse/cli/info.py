"""`dsparse info`."""

import argparse
from typing import Any

from dsparse.cli import common, files
from dsparse.io import matrix_market, npz
from dsparse.io.h5ad import StoredInH5ad
from dsparse.io.locations import Location
from dsparse.io.zarr_reading import StoredInZarr


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", metavar="FILE", help=files.FORMATS)
    common.add_key(command)


def _facts(format: str, location: Location, key: str | None) -> tuple[Any, str, Any, int]:
    """The shape, the layout, the type and the stored entries. Only an npz file is read whole."""
    if format == "mtx":
        file = matrix_market.File.open(location)
        words = "array" if file.is_dense else "coordinate", file.field, file.symmetry
        return file.shape, " ".join(words), file.dtype, file.entries
    if format == "npz":
        matrix = npz.read(location)
        return matrix.shape, matrix.format, matrix.dtype, matrix.nnz
    stored = (
        StoredInZarr.open(location, key)
        if format == "zarr"
        else StoredInH5ad.open(location, key or "X")
    )
    layout = stored.layout
    name = common.format_name(layout.format, layout.blocksize)
    return layout.attributes()["shape"], name, layout.dtype, layout.values


def run(options: argparse.Namespace) -> int:
    files.key_argument(options.file, options.key)
    format = files.format_of(options.file)
    shape, layout, dtype, entries = _facts(format, Location.of(options.file), options.key)
    common.print_report(
        {
            "file": f"{options.file} ({format})",
            "shape": "{:,} x {:,}".format(*shape),
            "format": f"{layout}, {dtype}",
            "entries": f"{entries:,} stored",
        }
    )
    return 0
