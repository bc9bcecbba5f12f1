"""Refuses a file whose header claims far more than it holds, before anything is allocated."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator

from dsparse.io.locations import Location

# Every row costs memory, even an empty one.
FREE_ROWS, ROWS_AN_ENTRY = 2**28, 16
FREE_VALUES, VALUES_A_BYTE = 2**26, 2**12
_LARGEST_SIDE = 2**62
_DAMAGE = ValueError, EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


def check_shape(rows: int, columns: int, entries: int) -> None:
    if not 0 <= min(rows, columns) <= max(rows, columns) <= _LARGEST_SIDE:
        raise ValueError(f"it claims the size {rows} x {columns}, but a side is 0 to 2**62")
    if rows > FREE_ROWS + ROWS_AN_ENTRY * entries:
        raise ValueError(
            f"it claims {rows:,} rows for {entries:,} entries, but the limit is 2**28 rows, and "
            f"{ROWS_AN_ENTRY} more for each entry"
        )


def check_size(name: str, values: int, stored_bytes: int) -> None:
    if values > FREE_VALUES + VALUES_A_BYTE * stored_bytes:
        raise ValueError(f"{name} claims {values:,} values, but holds only {stored_bytes:,} bytes")


@contextlib.contextmanager
def reading(source: Location, kind: str, *more: type[Exception]) -> Iterator[None]:
    """Any sign of damage, and any of `more`, becomes a ValueError that names the file."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *more)
    try:
        yield
    except FileNotFoundError, PermissionError:
        raise
    except damage as error:
        raise ValueError(f"cannot read {source} as {kind}: {error}") from error
