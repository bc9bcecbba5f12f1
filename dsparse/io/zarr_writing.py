"""Puts a matrix into a Zarr store, and leaves the rest of the store as it was."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dsparse.io import writing
from dsparse.io.extras import require
from dsparse.io.groups import Layout, is_matrix
from dsparse.io.locations import Location
from dsparse.io.zarr_reading import StoredInZarr, check_key, open_group, store_at
from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array, move
from dsparse.kernels.dtypes import index_dtype

CHUNK_VALUES = 2**20
# For each part of an AnnData, the tables with whose lengths its sides must agree.
_ALIGNED = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
    "obsm": ("obs",),
    "varm": ("var",),
    "raw": ("obs",),
}


@dataclass(frozen=True)
class Draft:
    """Three empty arrays. Tasks may fill them at once, if no two share a chunk."""

    location: Location
    layout: Layout

    def chunk_length(self, name: str) -> int:
        length, *block = self.layout.array_shapes()[name]
        return max(1, min(length, CHUNK_VALUES // math.prod(block)))

    def create(self, zarr_format: int) -> None:
        group, layout = open_group(self.location, "w", zarr_format=zarr_format), self.layout
        # SciPy wants one type for both.
        index = index_dtype(max(layout.blocks, *layout.shape))
        for name, shape in layout.array_shapes().items():
            dtype = layout.dtype if name == "data" else index
            chunks = (self.chunk_length(name), *shape[1:])
            group.create_array(name, shape=shape, dtype=dtype, chunks=chunks)

    def write(self, values: Array, name: str, start: int) -> None:
        if not self.location.exists():
            raise OSError(f"this worker cannot reach {self.location}; use a shared folder")
        array = open_group(self.location, "r+")[name].with_config({"write_empty_chunks": True})
        array[start : start + len(values)] = move(values, "cpu").reshape(-1, *array.shape[1:])


class Target:
    """Where a matrix is to go. Making one checks that it may."""

    def __init__(self, store: Location, key: str | None, shape: Shape, overwrite: bool) -> None:
        self._store, self._overwrite = writing.resolved(store), overwrite
        self._root = self._existing_root()
        self.is_anndata = (
            self._root is not None and self._root.attrs.get("encoding-type") == "anndata"
        )
        self._key = check_key(key) if key is not None else "X" if self.is_anndata else ""
        writing.refuse_patterns(self._store / self._key)
        self._check_place()
        if self.is_anndata:
            self._check_shape(shape)

    def _existing_root(self) -> Any:
        if not (self._store.exists() and self._store.fs.ls(self._store.path)):
            return None
        try:
            return open_group(self._store)
        except (OSError, ValueError) as error:
            raise FileExistsError(f"{self._store} exists, and is not a Zarr group") from error

    def _check_place(self) -> None:
        if self._root is None:
            return
        target, node = self._store / self._key, self._root
        for name in filter(None, self._key.split("/")):
            if hasattr(node, "shape") or is_matrix(node):
                raise ValueError(f"{target} would lie inside another matrix; choose another key")
            if (node := node.get(name)) is None:
                writing.refuse_to_replace(target, overwrite=False)
                return
        writing.refuse_to_replace(target, self._overwrite)
        if not (hasattr(node, "shape") or is_matrix(node)):
            raise FileExistsError(
                f"{target} is a group of {sorted(node)}, not a matrix; pass a key"
            )

    def _check_shape(self, shape: Shape) -> None:
        for table, size in zip(_ALIGNED.get(self._key.partition("/")[0], ()), shape, strict=False):
            index = self._root[table][self._root[table].attrs["_index"]]
            (length,) = (index if hasattr(index, "shape") else index["values"]).shape
            if length != size:
                raise ValueError(
                    f"{self._store} has {length} rows of {table}, so its {self._key} cannot have "
                    f"the shape {shape}; write to a new store"
                )

    @contextlib.contextmanager
    def draft(self, layout: Layout) -> Iterator[Draft]:
        """It takes the target's place if the block ends well."""
        with writing.draft_folder(self._store) as folder:
            draft = Draft(folder / "matrix", layout)
            draft.create(3 if self._root is None else self._root.metadata.zarr_format)
            yield draft
            # Until now it is not marked as a matrix, so nothing reads it as one.
            open_group(draft.location, "r+").attrs.update(layout.attributes())
            StoredInZarr.open(draft.location, None)
            self._root = self._existing_root()
            self._check_place()
            with self._room():
                writing.move_folder(draft.location, self._store / self._key)

    @contextlib.contextmanager
    def _room(self) -> Iterator[None]:
        """The groups above the key exist, and consolidated metadata is never stale."""
        if not self._key:
            yield
            return
        zarr, store = require("zarr"), store_at(self._store)
        group = root = open_group(self._store, "a")
        for name in self._key.split("/")[:-1]:
            if name not in group:
                group.create_group(
                    name, attributes={"encoding-type": "dict", "encoding-version": "0.1.0"}
                )
            group = group[name]
        if zarr.open_group(store, mode="r").metadata.consolidated_metadata is None:
            yield
            return
        with contextlib.suppress(FileNotFoundError):
            self._store.fs.rm_file((self._store / ".zmetadata").path)
        root.update_attributes({})  # saves the root without it
        try:
            yield
        finally:
            if not self._store.is_local:
                store.fs.invalidate_cache()  # Zarr's twin of our file system missed the move
            # It warns that this is not yet in the standard.
            with warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning):
                zarr.consolidate_metadata(store)
