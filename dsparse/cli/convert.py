"""`dsparse convert`."""

import argparse

from tqdm.dask import TqdmCallback

from dsparse.cli import files, loading
from dsparse.io.locations import Location
from dsparse.io.writing import refuse_to_replace

QUIET_S = 2


def add_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="IN", help=files.FORMATS)
    add("out", metavar="OUT", help="the same, but not .h5ad")
    add("--out-key", metavar="KEY", help="where in a Zarr store to write")
    add("--format", choices=("csr", "csc", "bsr"), help="default: that of IN")
    add("--overwrite", action="store_true", help="replace OUT if there is one")
    loading.add_matrix_arguments(command)
    command.set_defaults(device="cpu", npartitions=None)


def run(options: argparse.Namespace) -> int:
    format, target = files.format_of(options.out), Location.of(options.out)
    if format == "h5ad" or (format == "mtx" and target.suffix != ".mtx"):
        raise ValueError(f"cannot write {options.out}; use .mtx, .mtx.gz, .mtx.bz2, .npz or .zarr")
    key = files.key_argument(options.out, options.out_key)
    if format != "zarr":  # now, rather than after a long read
        refuse_to_replace(target, options.overwrite)

    def progress(stage: str) -> TqdmCallback:
        return TqdmCallback(desc=stage, unit="task", delay=QUIET_S, leave=False, disable=None)

    with progress("reading"):
        matrix = loading.read(options).asformat(options.format, options.blocksize)
    with progress("writing"):
        getattr(matrix, f"to_{format}")(options.out, *key, overwrite=options.overwrite)
    return 0
