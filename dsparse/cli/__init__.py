"""The `dsparse` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from dsparse import __version__
from dsparse.cli.common import Failure

_COMMANDS = {
    "spmv": "multiply a matrix by a vector on a Dask cluster, check the result and time it",
    "solve": "solve A x = b on a Dask cluster",
    "info": "describe the matrix in a file",
    "convert": "convert a matrix from one file format to another, on this machine's cores",
    "doctor": "check that a cluster can run dsparse, and say how to mend what cannot",
}


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("dsparse", description="Sparse matrices on many GPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments:  # most import Dask, which takes a second
            module = importlib.import_module(f"{__name__}.{name}")
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        return options.run(options)
    except Failure as error:
        print(f"dsparse: {error}", file=sys.stderr)
        return 1
    except (
        ImportError,
        MemoryError,
        OSError,
        OverflowError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        print(f"dsparse: {error}", file=sys.stderr)
        return 2
