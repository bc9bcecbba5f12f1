"""What the subcommands share: options, and the report."""

import argparse
from typing import Any


class Failure(Exception):
    """The job ran, but its result is not good. The command exits with 1, not bad input's 2."""


def whole_number(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(
            f"must be a whole number of at least {least}, not {text!r}"
        )
    return int(text)


def add_key(command: argparse.ArgumentParser) -> None:
    command.add_argument("--key", help="where in a Zarr store or an h5ad file to read")


def format_name(format: str, blocksize: tuple[int, int]) -> str:
    return format if blocksize == (1, 1) else "{} {}x{}".format(format, *blocksize)


def print_report(report: dict[str, Any]) -> None:
    for label, value in report.items():
        print(f"{label:<12}{value}")
