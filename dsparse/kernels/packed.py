"""What `prepare()` makes of a matrix: a lossless form from which a product reads fewer bytes.

docs/packing.md describes the format.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dsparse.kernels.compressed import Compressed, Shape
from dsparse.kernels.devices import Array, Device
from dsparse.kernels.dtypes import DType


def _nbytes(*parts: object) -> int:
    return sum(getattr(part, "nbytes", 0) for part in parts)


@dataclass(frozen=True, eq=False)
class Diagonals:
    """Nonzero values with no indices. A zero is padding."""

    # (slices, diagonals, 32 lanes, rows of a lane); a lane's rows are 32 apart.
    values: Array
    # Column minus row, ascending.
    offsets: Array

    @property
    def nbytes(self) -> int:
        return _nbytes(self.values, self.offsets)


@dataclass(frozen=True, eq=False)
class Runs:
    """Blocks in their CSR order: a run of them to a lane, 32 runs to a slice, slices to a strip."""

    # (slices, packs, 32 lanes, values of a pack)
    values: Array
    # (bytes, blocks): each block's column less its slice's least, lowest byte first.
    planes: Array
    # A bit for each block, set if it ends a row.
    ends: Array
    # (slices, 4): the `Header` of runs.cu.
    headers: Array
    # The block rows that are not empty; None if that is all of them.
    rows: Array | None
    # The rows that are finished by a second launch, and the range of partial sums of each.
    late_rows: Array
    late_indptr: Array
    # The columns, most used first, if `planes` holds places in this list.
    popular: Array | None
    run: int
    strip: int
    # So many planes are read for every slice, and the others only where they are needed.
    sure_planes: int
    most_ends: int
    # The bytes that a product skips: planes, and lists of rows, that a slice does not need.
    skipped: int

    @property
    def nbytes(self) -> int:
        return _nbytes(*vars(self).values())


@dataclass(frozen=True, eq=False)
class Packed:
    """The sum of `diagonals` and `runs`. With a `dictionary`, their values are places in it."""

    shape: Shape
    blocksize: Shape
    dtype: DType
    dictionary: Array | None
    diagonals: Diagonals | None
    # One for each band of columns; usually there is one band.
    runs: tuple[Runs, ...]
    device: Device = "cuda"

    @property
    def nbytes(self) -> int:
        return _nbytes(self.dictionary, self.diagonals, *self.runs)

    def map_values(self, change: Callable[[Array], Array]) -> Packed:
        """`change` must keep the type, and keep zeros and nonzeros apart."""
        if self.dictionary is not None:
            return replace(self, dictionary=change(self.dictionary))
        diagonals = self.diagonals
        return replace(
            self,
            diagonals=diagonals and replace(diagonals, values=change(diagonals.values)),
            runs=tuple(replace(band, values=change(band.values)) for band in self.runs),
        )

    def describe(self) -> str:
        words = [f"{len(self.diagonals.offsets)} diagonals"] if self.diagonals else []
        if self.runs:
            planes = sorted({self.runs[0].sure_planes, len(self.runs[0].planes)})
            words.append(f"runs with {' to '.join(map(str, planes))}-byte indices")
            words += ["popular columns"] * (self.runs[0].popular is not None)
            words += [f"{len(self.runs)} bands of columns"] * (len(self.runs) > 1)
        if self.dictionary is not None:
            words.append(f"{len(self.dictionary)} coded values")
        return " + ".join(words)


type Form = Compressed | Packed


@dataclass(frozen=True, eq=False)
class Prepared:
    """The form in which a matrix is multiplied, and for `repr`, what that is or why it is plain."""

    form: Form
    layout: str

    @property
    def bytes_read(self) -> int:
        """What a product reads of the matrix."""
        runs = self.form.runs if isinstance(self.form, Packed) else ()
        return self.form.nbytes - sum(band.skipped for band in runs)


def summarize(layout: str, bytes_read: int, entries: int) -> str:
    return f"prepared=({layout}; {bytes_read / max(1, entries):.2f} bytes an entry)"
