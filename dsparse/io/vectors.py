"""A dense vector in a file: NumPy's .npy, Matrix Market, or text with a number on each line."""

import warnings

import numpy as np
import scipy.io

from dsparse.io import limits, matrix_market
from dsparse.io.locations import Location
from dsparse.kernels import structure
from dsparse.kernels.devices import Array


def _read_table(location: Location) -> Array:
    if location.suffix == ".npy":
        with location.open() as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    with (
        location.open("rt", encoding="utf-8-sig") as file,
        warnings.catch_warnings(action="ignore"),
    ):
        table = np.loadtxt(file, complex, ndmin=1)
    if not table.size:
        raise ValueError("it holds no numbers")
    return table if table.imag.any() else table.real


def read(location: Location) -> Array:
    if location.suffix == ".mtx":
        file = matrix_market.File.open(location)
        _check_shape(location, file.shape)
        return structure.triplets_to_dense(file.read()[0], "C", None).reshape(-1)
    with limits.reading(location, "a vector"):
        table = _read_table(location)
    _check_shape(location, table.shape)
    return table.reshape(-1)


def _check_shape(location: Location, shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) > 1:
        raise ValueError(
            f"{location} must hold one row or one column, not a table of shape {shape}"
        )


def write(location: Location, vector: Array) -> None:
    with location.open("wb") as file:
        if location.suffix == ".npy":
            np.lib.format.write_array(file, vector)
        elif location.suffix == ".mtx":
            scipy.io.mmwrite(file, vector[:, None], symmetry="general")
        else:
            np.savetxt(file, vector, "%.17g%+.17gj" if vector.dtype.kind == "c" else "%.17g")
