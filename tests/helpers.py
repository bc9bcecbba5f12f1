"""The ways to build an array, and one comparison with dense NumPy, which is the oracle."""

from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels.devices import device_of, move
from dsparse.kernels.dtypes import VALUE_NAMES, index_dtype

ROOT = Path(__file__).parents[1]
DEPLOY, EXAMPLES = ROOT / "deploy", ROOT / "docs" / "examples"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
DTYPES = [np.dtype(getattr(ml_dtypes, name, name)) for name in VALUE_NAMES]
FORMATS = {
    "csr": {"format": "csr"},
    "csc": {"format": "csc"},
    "bsr": {"blocksize": 2},
    "bsr-overhanging": {"blocksize": (3, 4)},
}

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_format = pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)


@dataclass
class Way:
    """Calls a constructor of `ds.local`, or of `ds` with a number of partitions."""

    device: str
    npartitions: int | None

    @property
    def api(self):
        return ds if self.npartitions else ds.local

    def __getattr__(self, name):
        keywords = {"npartitions": self.npartitions} if self.npartitions else {}
        constructor = getattr(self.api, name)
        return lambda *args, **kw: constructor(*args, device=self.device, **keywords, **kw)


def host(array):
    return np.asarray(move(array.compute() if isinstance(array, da.Array) else array, "cpu"))


def random_dense(shape, dtype="f8", density=0.3, seed=0):
    """Small whole numbers, so that sums are exact in any order and in every type."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0 if dtype.kind in "bu" else -4, 5, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-4, 5, shape)
    return np.asarray(values * (rng.random(shape) < density)).astype(dtype)


@st.composite
def dense_matrices(draw, dtype="f8"):
    shape = draw(st.integers(0, 70)), draw(st.integers(0, 70))
    density = draw(st.sampled_from([0, 0.02, 0.3, 1]))
    return random_dense(shape, dtype, density, seed=draw(st.integers(0, 1000)))


def partitions(array):
    return array.parts.gather() if hasattr(array, "parts") else [array]


def assert_canonical(storage):
    data, indices, indptr = map(host, storage.buffers)
    assert indices.dtype == index_dtype(storage.grid[1])
    assert indptr.dtype == index_dtype(len(indices))
    assert (len(indptr), indptr[0], indptr[-1]) == (storage.grid[0] + 1, 0, len(data))
    assert ((indices >= 0) & (indices < storage.grid[1])).all()
    rows = np.repeat(np.arange(storage.grid[0]), np.diff(indptr))
    assert ((np.diff(rows) > 0) | (np.diff(indices) > 0)).all()
    (height, width), (extra_rows, extra_columns) = storage.blocksize, storage.overhang
    assert not (data[rows == storage.grid[0] - 1, height - extra_rows :] != 0).any()
    assert not (data[indices == storage.grid[1] - 1, :, width - extra_columns :] != 0).any()


def widened(array):
    return array.astype("f4") if array.dtype.name in ("float16", "bfloat16") else array


def assert_eq(actual, expected, dtype=None):
    """Equal values, shape and type; and for a sparse array, all that it claims of itself."""
    expected = np.asarray(expected, dtype)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if not hasattr(actual, "nnz"):
        values = host(actual)
        assert (values.shape, values.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(widened(values), widened(expected))
        return
    parts = partitions(actual)
    for part in parts:
        storage = getattr(part, "row", part).storage
        assert_canonical(storage)
        assert (device_of(storage.data), storage.dtype) == (actual.device, actual.dtype)
    assert actual.nnz == sum(part.nnz for part in parts)
    if hasattr(actual, "chunks"):
        cut = actual.chunks[getattr(actual, "is_transposed", 0)]
        assert cut == tuple(part.shape[0] for part in parts)
    scipy_array = actual.compute() if hasattr(actual, "compute") else actual.to_scipy()
    assert scipy_array.nnz == actual.nnz
    assert_eq(scipy_array.toarray(), widened(expected))
