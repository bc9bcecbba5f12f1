"""SciPy's npz files. They are read and written whole, by SciPy, which unpickles nothing."""

import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse

from dsparse.io import limits
from dsparse.io.locations import Location


def _check_claims(file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            with archive.open(member) as array:
                major, _ = np.lib.format.read_magic(array)
                read_header = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")
                shape, _, dtype = read_header(array)
            claimed = math.prod(shape) * dtype.itemsize
            limits.check_size(member.filename, claimed, member.compress_size)
        if "format.npy" not in (names := archive.namelist()):
            raise ValueError(f"it holds {names[:9]}, and no matrix of scipy.sparse.save_npz")
    file.seek(0)


def read(location: Location) -> Any:
    with limits.reading(location, "a SciPy npz file", KeyError), location.open() as file:
        _check_claims(file)
        matrix = scipy.sparse.load_npz(file)
        if matrix.ndim != 2:
            raise ValueError(f"it holds an array of shape {matrix.shape}, not a matrix")
        rows, columns = matrix.shape[:: -1 if matrix.format == "csc" else 1]
        limits.check_shape(rows, columns, matrix.data.size)
        return matrix


def write(location: Location, matrix: Any) -> None:
    with location.open("wb") as file:
        scipy.sparse.save_npz(file, matrix)
