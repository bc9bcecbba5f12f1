"""Lines of numbers, to and from columns, with Arrow's CSV reader and writer.

Arrow refuses what it cannot read whole, where `scipy.io.mmread` would silently read ``1e+05`` as
1 or ``1.5D+02`` as 1.5.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np
import pyarrow
import pyarrow.csv

from dsparse.kernels.devices import Array

# Fortran writes an exponent with a D.
_PLAIN = bytes.maketrans(b"\t\rDd", b" \nee")
_SPACE, _PLUS, _POINT = b" +."
_EXACT = 2**53


def _parse(text: bytes, types: Mapping[str, str]) -> list[Array]:
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=list(types)),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
    )
    return [column.to_numpy() for column in table.columns]


def _tidy(text: bytes) -> bytes:
    """With one space between numbers, and no comments, indentation or leading plus."""
    text = text.translate(_PLAIN)
    chars = np.frombuffer(b"\n%b\n" % (re.sub(rb"%.*", b"", text) if b"%" in text else text), "u1")
    before, own, after = chars[:-2], chars[1:-1], chars[2:]
    is_idle = (own == _SPACE) | ((own == _PLUS) & (after >= _POINT))
    return own[~(is_idle & (before <= _SPACE))].tobytes().replace(b" \n", b"\n").strip()


def _whole(numbers: Array, name: str, dtype: str) -> Array:
    lowest = -1 if dtype == "uint64" else -_EXACT
    is_exact = (numbers == np.round(numbers)) & (lowest < numbers) & (numbers < _EXACT)
    if not is_exact.all():
        raise ValueError(f"a {name} is {numbers[is_exact.argmin()]}, which is not an exact {dtype}")
    return numbers.astype(dtype)


def parse(text: bytes, types: Mapping[str, str]) -> list[Array]:
    """A column for each of `types`, from whole lines."""
    with contextlib.suppress(pyarrow.ArrowInvalid):  # most files are tidy already
        return _parse(text, types)
    if not (text := _tidy(text)):
        return [np.empty(0, dtype) for dtype in types.values()]
    with contextlib.suppress(pyarrow.ArrowInvalid):
        return _parse(text, types)
    try:  # R and MATLAB write the integer 100000 as 1e+05
        columns = _parse(text, dict.fromkeys(types, "float64"))
    except pyarrow.ArrowInvalid as error:
        raise ValueError(f"each line must hold: {', '.join(types)}. {error}") from None
    return [
        column if dtype == "float64" else _whole(column, name, dtype)
        for column, (name, dtype) in zip(columns, types.items(), strict=True)
    ]


def write(file: IO[bytes], columns: Sequence[Array]) -> None:
    """Each number in the fewest digits that give it back exactly."""
    table = pyarrow.table({str(place): column for place, column in enumerate(columns)})
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", batch_size=2**16)
    pyarrow.csv.write_csv(table, file, options)
