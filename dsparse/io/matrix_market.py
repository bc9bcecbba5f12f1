"""Reads Matrix Market files, plain or compressed.

NumPy parses the numbers. It refuses what it cannot read whole, where `scipy.io.mmread` would
silently read ``1e+05`` as 1 or ``1.5D+02`` as 1.5.
"""

import lzma
import os
import warnings
import zlib
from dataclasses import dataclass
from typing import Any, TextIO

import fsspec
import numpy as np

from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array
from dsparse.kernels.triplets import Triplets

_FIELDS = {
    "real": [("value", "f8")],
    "double": [("value", "f8")],
    "integer": [("value", "i8")],
    "unsigned-integer": [("value", "u8")],
    "complex": [("real", "f8"), ("imaginary", "f8")],
    "pattern": [],
}
_MIRRORS: dict[str, Any] = {
    "general": None,
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}
_BANNER = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": tuple(_FIELDS),
    "symmetry": tuple(_MIRRORS),
}
_LONGEST_BANNER = 1024


@dataclass(frozen=True)
class _Header:
    is_dense: bool
    field: str
    symmetry: str
    shape: Shape
    entries: int


def read_triplets(path: str | os.PathLike[str]) -> Triplets:
    """The file's entries, with both triangles."""
    source = fsspec.open(path, "rt", compression="infer", encoding="utf-8-sig", errors="replace")
    with source as file:
        try:
            return _read(file)
        except (ValueError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"cannot read {path} as Matrix Market: {error}") from error


def _read(file: TextIO) -> Triplets:
    header = _read_header(file)
    table = _read_table(file, header)
    if len(table) != header.entries:
        raise ValueError(f"the header promises {header.entries} entries, but {len(table)} follow")
    values = _values(table, header.field)
    if header.is_dense:
        rows, columns = _dense_places(header)
        triplets = Triplets(values, rows, columns, header.shape).take(values != 0)
    else:
        triplets = Triplets(values, table["row"] - 1, table["column"] - 1, header.shape)
        _check_places(triplets)
    return triplets if header.symmetry == "general" else _mirror(triplets, header.symmetry)


def _read_header(file: TextIO) -> _Header:
    banner = file.readline(_LONGEST_BANNER).strip()
    tag, *words = banner.lower().split() or [""]
    if tag.lstrip("%") != "matrixmarket":
        raise ValueError(f"it must start with %%MatrixMarket, not with {banner[:40]!r}")
    for place, (part, choices) in enumerate(_BANNER.items()):
        if place >= len(words) or words[place] not in choices:
            raise ValueError(f"the banner {banner!r} lacks its {part} word: {' or '.join(choices)}")
    _, layout, field, symmetry, *_ = words
    is_dense = layout == "array"
    if is_dense and field == "pattern":
        raise ValueError("a file in array format cannot have the field pattern")

    lines = (line.partition("%")[0].split() for line in iter(file.readline, ""))
    sizes = next(filter(None, lines), [])
    if len(sizes) != (2 if is_dense else 3) or not all(size.isdecimal() for size in sizes):
        wanted = "rows and columns" if is_dense else "rows, columns and entries"
        raise ValueError(f"the size line must count {wanted}, but is {' '.join(sizes)[:80]!r}")
    rows, columns, *stated = map(int, sizes)
    if symmetry != "general" and rows != columns:
        raise ValueError(f"a {symmetry} matrix must be square, but the size is {rows} x {columns}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    entries = stated[0] if stated else rows * columns if symmetry == "general" else triangle
    return _Header(is_dense, field, symmetry, (rows, columns), entries)


def _read_table(file: TextIO, header: _Header) -> Array:
    places = [] if header.is_dense else [("row", "i8"), ("column", "i8")]

    def parse(value_columns: list[tuple[str, str]]) -> Array:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about no entries
            return np.loadtxt(file, np.dtype(places + value_columns), comments="%", ndmin=1)

    start = file.tell()
    try:
        return parse(_FIELDS[header.field])
    except ValueError:
        if "integer" not in header.field:
            raise
    # R and MATLAB write the integer 100000 as 1e+05.
    file.seek(start)
    return parse(_FIELDS["real"])


def _values(table: Array, field: str) -> Array:
    if field == "pattern":
        return np.ones(len(table))
    if field == "complex":
        return np.column_stack([table["real"], table["imaginary"]]).view("c16").reshape(-1)
    values, dtype = table["value"], np.dtype(_FIELDS[field][0][1])
    if values.dtype != dtype:
        lowest = -(2**53) if dtype.kind == "i" else -1
        inexact = ~((values == np.round(values)) & (lowest < values) & (values < 2**53))
        if inexact.any():
            at = inexact.argmax()
            raise ValueError(f"entry {at + 1} is {values[at]}, which is not an exact {field}")
    return values.astype(dtype)


def _dense_places(header: _Header) -> tuple[Array, Array]:
    """An array file goes down each column, from the diagonal on if it has a symmetry."""
    rows = header.shape[0]
    if header.symmetry == "general":
        return np.divmod(np.arange(header.entries), max(1, rows))[::-1]
    columns, below = np.triu_indices(rows, int(header.symmetry == "skew-symmetric"))
    return below, columns


def _describe(triplets: Triplets, at: Any) -> str:
    return f"entry {at + 1} (row {triplets.rows[at] + 1}, column {triplets.columns[at] + 1})"


def _check_places(triplets: Triplets) -> None:
    rows, columns, (height, width) = triplets.rows, triplets.columns, triplets.shape
    outside = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    if outside.any():
        raise ValueError(
            f"{_describe(triplets, outside.argmax())} is outside the size {height} x {width}, "
            "where counting starts at 1"
        )


def _mirror(triplets: Triplets, symmetry: str) -> Triplets:
    values, rows, columns = triplets.values, triplets.rows, triplets.columns
    below, above = rows > columns, rows < columns
    if below.any() and above.any():
        lower = np.rec.fromarrays([rows[below], columns[below]])
        twice = np.isin(np.rec.fromarrays([columns[above], rows[above]]), lower)
        if twice.any():
            raise ValueError(
                f"{_describe(triplets, np.flatnonzero(above)[twice.argmax()])} is also given "
                f"across the diagonal, but a {symmetry} file holds one triangle; if it holds the "
                "whole matrix, change the banner to general"
            )
    mirrored = below | above
    if symmetry == "skew-symmetric" and values.dtype.kind == "u":
        raise ValueError("a skew-symmetric matrix cannot be unsigned")
    return Triplets(
        np.concatenate([values, _MIRRORS[symmetry](values[mirrored])]),
        np.concatenate([rows, columns[mirrored]]),
        np.concatenate([columns, rows[mirrored]]),
        triplets.shape,
    )
