"""The `dsparse` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

from dsparse import __version__
from dsparse.cli import convert, doctor, info, solve, spmv
from dsparse.cli.common import Failure


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dsparse", description="Sparse matrices on many GPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in spmv, solve, info, convert, doctor:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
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
