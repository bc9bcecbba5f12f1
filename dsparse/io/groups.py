"""A matrix as a group of three arrays, in AnnData's layout. docs/files.md describes it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.io import limits
from dsparse.io.locations import Location, Stamp, unchanged
from dsparse.kernels.compressed import Shape, block_grid, ceil_div
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType, value_dtype

ARRAYS = "data", "indices", "indptr"
_ENCODINGS = {"csr": "csr_matrix", "csc": "csc_matrix", "bsr": "dsparse_bsr_matrix"}
_VERSIONS = {"csr": "0.1.0", "csc": "0.1.0", "bsr": "1"}


def is_matrix(node: Any) -> bool:
    return node.attrs.get("encoding-type") in _ENCODINGS.values()


@dataclass(frozen=True)
class Layout:
    """The shape and the block size are those of the stored rows, which for CSC are columns."""

    format: str
    shape: Shape
    blocksize: Shape
    dtype: DType
    blocks: int

    @property
    def block_rows(self) -> int:
        return block_grid(self.shape, self.blocksize)[0]

    @property
    def values(self) -> int:
        return self.blocks * math.prod(self.blocksize)

    def attributes(self) -> dict[str, Any]:
        return {
            "encoding-type": _ENCODINGS[self.format],
            "encoding-version": _VERSIONS[self.format],
            "shape": list(self.shape[:: -1 if self.format == "csc" else 1]),
        }

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        block = self.blocksize if self.format == "bsr" else ()
        shapes = (self.blocks, *block), (self.blocks,), (self.block_rows + 1,)
        return dict(zip(ARRAYS, shapes, strict=True))

    @staticmethod
    def of(group: Any) -> Layout:
        """Of a Zarr or HDF5 group. It reads no values."""
        if hasattr(group, "shape"):
            raise ValueError("it is a dense array; pass it to asarray, as a dask.array")
        if not is_matrix(group):
            raise ValueError(f"it is not a whole sparse matrix, but a group of {sorted(group)}")
        encoding, version = group.attrs["encoding-type"], group.attrs["encoding-version"]
        format = next(name for name, known in _ENCODINGS.items() if known == encoding)
        if version != _VERSIONS[format]:
            raise ValueError(f"its {encoding} has the version {version}; upgrade dsparse")
        data, indices, indptr = (group[name] for name in ARRAYS)
        if not {indices.dtype.kind, indptr.dtype.kind} <= set("iu"):
            raise ValueError(f"its indices must be integers, not {indices.dtype}, {indptr.dtype}")
        rows, columns = map(int, group.attrs["shape"][:: -1 if format == "csc" else 1])
        blocksize = data.shape[1:] if format == "bsr" else (1, 1)
        if len(blocksize) != 2 or 0 in blocksize:
            raise ValueError(f"data must have the shape (blocks, r, c), not {data.shape}")
        layout = Layout(format, (rows, columns), blocksize, value_dtype(data.dtype), data.shape[0])
        limits.check_shape(rows, columns, layout.values)
        for name, shape in layout.array_shapes().items():
            if group[name].shape != shape:
                raise ValueError(f"{name} must have the shape {shape}, not {group[name].shape}")
        return layout


@dataclass(frozen=True)
class Stored(ABC):
    """An opened matrix, any rows of which a worker can read."""

    location: Location
    key: str
    layout: Layout
    stamps: Mapping[str, Stamp]

    @abstractmethod
    def _group(self) -> AbstractContextManager[Any]:
        """In its block, damage is a ValueError that names the file."""

    def narrowed(self, block_rows: range, blocks: range) -> Stored:
        """With no more than is needed to read these."""
        return self

    def _check_rows(self, indices: Array, indptr: Array) -> None:  # noqa: B027
        """A look at what was read, for signs of damage that the format leaves."""

    def offsets(self, places: Any) -> Array:
        """indptr, at a slice or at ascending places."""
        own = self.narrowed(range(self.layout.block_rows + 1), range(0))
        with unchanged(self.location, own.stamps), own._group() as group:
            return np.asarray(group["indptr"][places], np.int64)

    def check_ends(self) -> None:
        ends = self.offsets(sorted({0, self.layout.block_rows}))
        if (ends[0], ends[-1]) != (0, self.layout.blocks):
            with self._group():
                raise ValueError(
                    f"indptr must run from 0 to {self.layout.blocks}, the length of data, but it "
                    f"runs from {ends[0]} to {ends[-1]}"
                )

    def read(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """The buffers of a range of stored rows. Their indices are not yet checked."""
        height = self.layout.blocksize[0]
        with unchanged(self.location, self.stamps), self._group() as group:
            indptr = group["indptr"][ceil_div(start, height) : ceil_div(stop, height) + 1]
            blocks = slice(int(indptr[0]), int(indptr[-1]))
            is_inside = 0 <= blocks.start <= blocks.stop <= self.layout.blocks
            if not is_inside or (indptr[1:] < indptr[:-1]).any():
                raise ValueError(f"indptr falls, or passes the end of data, in rows {start}:{stop}")
            data, indices = group["data"][blocks], group["indices"][blocks]
            self._check_rows(indices, indptr := indptr - indptr[0])
        return data.reshape(-1, *self.layout.blocksize), indices, indptr
