"""A dense vector in a file: NumPy's .npy, Matrix Market, or text with a number on each line."""

import os
from pathlib import Path

import fsspec
import numpy as np
import scipy.io

from dsparse.io.matrix_market import read_triplets
from dsparse.kernels import structure
from dsparse.kernels.devices import Array


def _kind(path: str | os.PathLike[str]) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz").removesuffix(".bz2")).suffix


def _read_table(path: str | os.PathLike[str]) -> Array:
    if _kind(path) == ".npy":
        with fsspec.open(path, "rb", compression="infer") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    with fsspec.open(path, "rt", compression="infer", encoding="utf-8-sig") as file:
        table = np.loadtxt(file, complex, ndmin=1)
    return table if table.imag.any() else table.real


def read(path: str | os.PathLike[str]) -> Array:
    if _kind(path) == ".mtx":
        triplets = read_triplets(path)
        _check_shape(path, triplets.shape)
        return structure.triplets_to_dense(triplets, "C", None).reshape(-1)
    try:
        table = _read_table(path)
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read {path} as a vector: {error}") from error
    _check_shape(path, table.shape)
    return table.reshape(-1)


def _check_shape(path: str | os.PathLike[str], shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) > 1:
        raise ValueError(f"{path} must hold one row or one column, not a table of shape {shape}")


def write(path: Path, vector: Array) -> None:
    with fsspec.open(path, "wb", compression="infer") as file:
        if _kind(path) == ".npy":
            np.lib.format.write_array(file, vector)
        elif _kind(path) == ".mtx":
            scipy.io.mmwrite(file, vector[:, None], symmetry="general")
        else:
            np.savetxt(file, vector, "%.17g%+.17gj" if vector.dtype.kind == "c" else "%.17g")
