"""Matrix Market files, plain or compressed. A plain one can be read in ranges of bytes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from dsparse.io import limits, tables
from dsparse.io.locations import Location, Stamp, unchanged
from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, index_dtype
from dsparse.kernels.triplets import Triplets

FIELDS = {
    "real": "float64",
    "double": "float64",
    "integer": "int64",
    "unsigned-integer": "uint64",
    "complex": "complex128",
    "pattern": "float64",
}
MIRRORS: dict[str, Any] = {
    "general": None,
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}
_BANNER = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": tuple(FIELDS),
    "symmetry": tuple(MIRRORS),
}
_KIND = "Matrix Market"
_LONGEST_BANNER = 1024
_BYTES_A_READ = 2**24
_BYTE_ORDER_MARK = "\xef\xbb\xbf"


class Tally(NamedTuple):
    """How many entries some lines give: in all, and on each side of the diagonal."""

    entries: int
    below: int
    above: int


@dataclass(frozen=True)
class File:
    location: Location
    stamp: Stamp
    is_dense: bool
    field: str
    symmetry: str
    shape: Shape
    entries: int
    # Where the entries start, once decompressed.
    body: int

    @staticmethod
    def open(location: Location) -> File:
        stamp = location.stamp()
        with limits.reading(location, _KIND), location.open() as file:
            # In Latin-1, a character is a byte.
            return File(
                location, stamp, *_read_header(io.TextIOWrapper(file, "latin-1", newline=""))
            )

    @property
    def dtype(self) -> DType:
        return np.dtype(FIELDS[self.field])

    @property
    def splittable_bytes(self) -> int:
        """The length of the body, if it can be read in ranges; or else 0."""
        if self.is_dense or self.location.compression or not (self.stamp and self.stamp[0]):
            return 0
        return self.stamp[0] - self.body

    def check_count(self, entries: int) -> None:
        if entries != self.entries:
            with limits.reading(self.location, _KIND):
                raise ValueError(
                    f"the header promises {self.entries} entries, but {entries} follow"
                )

    def read(self, start: int = 0, stop: int | None = None) -> tuple[Triplets, Tally]:
        """The entries of the lines that start in a range of the body, with their mirror images."""
        with unchanged(self.location, {"": self.stamp}):
            with limits.reading(self.location, _KIND), self.location.open() as file:
                pieces = [self._parse(text) for text in self._whole_lines(file, start, stop)]
            *places, values = map(np.concatenate, zip(*pieces, strict=True))
            if (start, stop) == (0, None):
                self.check_count(len(values))
        rows, columns = places or self._dense_places()
        given = Triplets(values, rows, columns, self.shape)
        given = given.take(values != 0) if self.is_dense else given
        if self.symmetry == "general":
            return given, Tally(len(values), 0, 0)
        with limits.reading(self.location, _KIND):
            return _mirror(given, self.symmetry)

    def _whole_lines(self, file: IO[bytes], start: int, stop: int | None) -> Iterator[bytes]:
        file.seek(self.body + max(0, start - 1))
        place = start - 1 + len(file.readline()) if start else 0
        text = None
        while text != b"":
            wanted = _BYTES_A_READ if stop is None else min(_BYTES_A_READ, max(0, stop - place))
            text = file.read(wanted)
            if text and not text.endswith(b"\n"):
                text += file.readline()
            place += len(text)
            yield text

    def _parse(self, text: bytes) -> list[Array]:
        """Rows and columns counted from 0, unless the file is dense, and values."""
        types = {} if self.is_dense else {"row": "int64", "column": "int64"}
        if self.field == "complex":
            *places, real, imaginary = tables.parse(
                text, types | {"real part": "float64", "imaginary part": "float64"}
            )
            values = np.column_stack([real, imaginary]).view("c16").reshape(-1)
        elif self.field == "pattern":
            places = tables.parse(text, types)
            values = np.ones(len(places[0]))
        else:
            *places, values = tables.parse(text, types | {"value": FIELDS[self.field]})
        return [*(_from_zero(places[0], places[1], self.shape) if places else ()), values]

    def _dense_places(self) -> tuple[Array, Array]:
        """An array file goes down each column, from the diagonal on if it has a symmetry."""
        rows = self.shape[0]
        if self.symmetry == "general":
            return np.divmod(np.arange(self.entries), max(1, rows))[::-1]
        columns, below = np.triu_indices(rows, int(self.symmetry == "skew-symmetric"))
        return below, columns


def _read_header(file: IO[str]) -> tuple[bool, str, str, Shape, int, int]:
    banner = file.readline(_LONGEST_BANNER)
    length, banner = len(banner), banner.removeprefix(_BYTE_ORDER_MARK).strip()
    tag, *words = banner.lower().split() or [""]
    if tag.lstrip("%") != "matrixmarket":
        raise ValueError(
            f"it must start with %%MatrixMarket, in ASCII or UTF-8, not with {banner[:40]!r}"
        )
    for place, (part, choices) in enumerate(_BANNER.items()):
        if place >= len(words) or words[place] not in choices:
            raise ValueError(f"the banner {banner!r} lacks its {part} word: {' or '.join(choices)}")
    _, layout, field, symmetry, *_ = words
    is_dense = layout == "array"
    if is_dense and field == "pattern":
        raise ValueError("a file in array format cannot have the field pattern")
    if (field, symmetry) == ("unsigned-integer", "skew-symmetric"):
        raise ValueError("a skew-symmetric matrix cannot be unsigned")

    sizes: list[str] = []
    while not sizes and (line := file.readline()):
        length, sizes = length + len(line), line.partition("%")[0].split()
    if len(sizes) != (2 if is_dense else 3) or not all(size.isdecimal() for size in sizes):
        wanted = "rows and columns" if is_dense else "rows, columns and entries"
        raise ValueError(f"the size line must count {wanted}, but is {' '.join(sizes)[:80]!r}")
    rows, columns, *stated = map(int, sizes)
    if symmetry != "general" and rows != columns:
        raise ValueError(f"a {symmetry} matrix must be square, but the size is {rows} x {columns}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    entries = stated[0] if stated else rows * columns if symmetry == "general" else triangle
    limits.check_shape(rows, columns, entries)
    return is_dense, field, symmetry, (rows, columns), entries, length


def _from_zero(rows: Array, columns: Array, shape: Shape) -> list[Array]:
    sides = list(zip((rows, columns), shape, strict=True))
    if any(len(places) and not 1 <= places.min() <= places.max() <= size for places, size in sides):
        at = ((rows < 1) | (rows > shape[0]) | (columns < 1) | (columns > shape[1])).argmax()
        raise ValueError(
            f"the entry at row {rows[at]}, column {columns[at]} is outside the size "
            f"{shape[0]} x {shape[1]}, where counting starts at 1"
        )
    return [np.subtract(places, 1, dtype=index_dtype(size)) for places, size in sides]


def _mirror(triplets: Triplets, symmetry: str) -> tuple[Triplets, Tally]:
    values, rows, columns = triplets.values, triplets.rows, triplets.columns
    below, above = rows > columns, rows < columns
    tally = Tally(len(values), int(below.sum()), int(above.sum()))
    if tally.below and tally.above:
        lower = np.rec.fromarrays([rows[below], columns[below]])
        twice = np.isin(np.rec.fromarrays([columns[above], rows[above]]), lower)
        if twice.any():
            at = np.flatnonzero(above)[twice.argmax()]
            raise ValueError(
                f"the entry at row {rows[at] + 1}, column {columns[at] + 1} is also given across "
                f"the diagonal, but a {symmetry} file holds one triangle; if it holds the whole "
                "matrix, change the banner to general"
            )
    mirrored = below | above
    both = Triplets(
        np.concatenate([values, MIRRORS[symmetry](values[mirrored])]),
        np.concatenate([rows, columns[mirrored]]),
        np.concatenate([columns, rows[mirrored]]),
        triplets.shape,
    )
    return both, tally


def field_for(dtype: DType) -> str:
    if dtype.kind in "biu":
        return "unsigned-integer" if dtype == np.uint64 else "integer"
    return "complex" if dtype.kind == "c" else "real"


def write_header(location: Location, field: str, symmetry: str, shape: Shape, entries: int) -> None:
    with location.open("wb") as file:
        file.write(f"%%MatrixMarket matrix coordinate {field} {symmetry}\n".encode())
        file.write(f"{shape[0]} {shape[1]} {entries}\n".encode())


def write_entries(location: Location, triplets: Triplets, field: str, symmetry: str) -> int:
    """The lines of some entries, less those that the symmetry implies. Returns their number."""
    if symmetry != "general":
        triplets = triplets.take(triplets.rows >= triplets.columns + (symmetry == "skew-symmetric"))
    columns = [triplets.rows + 1, triplets.columns + 1]
    if field != "pattern":
        values = triplets.values.astype(FIELDS[field], copy=False)
        columns += [values.real, values.imag] if field == "complex" else [values]
    with location.open("wb") as file:
        tables.write(file, columns)
    return len(triplets.rows)
