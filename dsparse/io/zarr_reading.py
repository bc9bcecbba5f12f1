"""A matrix in a Zarr store."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dsparse.io import limits
from dsparse.io.extras import require
from dsparse.io.groups import ARRAYS, Layout, Stored, is_matrix
from dsparse.io.locations import Location
from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.devices import Array

_METADATA = "zarr.json", ".zarray", ".zattrs"
# Chunks of zeros are left out, but never so many.
_MOST_MISSING = 2**16


def store_at(location: Location) -> Any:
    if location.is_local:
        return Path(location.path)
    return require("zarr.storage").FsspecStore.from_mapper(location.fs.get_mapper(location.path))


def open_group(location: Location, mode: str = "r", **options: Any) -> Any:
    """Consolidated metadata may be stale, so it is not used."""
    return require("zarr").open_group(
        store_at(location), mode=mode, use_consolidated=False, **options
    )


def check_key(key: str) -> str:
    if not isinstance(key, str) or {"", ".", ".."} & set(
        key.strip("/").replace("\\", "/").split("/")
    ):
        raise ValueError(
            f'key must be a path inside the store, such as "layers/counts", not {key!r}'
        )
    return key.strip("/")


@contextlib.contextmanager
def _opened(store: Location, key: str) -> Iterator[Any]:
    damage = KeyError, IndexError, RuntimeError, TypeError
    with limits.reading(store / key, "a matrix in a Zarr store", *damage):
        root = open_group(store)
        if key and key not in root:
            raise ValueError(f"there is no {key}, only {sorted(root)}")
        yield root[key] if key else root


@dataclass(frozen=True)
class _Files:
    """How an array is cut into files: its chunks or, if it has them, its shards."""

    length: int
    names: tuple[str, ...]

    @staticmethod
    def of(array: Any, prefix: str, count: int) -> _Files:
        """The names of the first `count`, or of all if they are fewer."""
        length, *rest = array.shards or array.chunks
        if tuple(rest) != array.shape[1:]:
            raise ValueError(f"{prefix} must be chunked only along its first axis")
        places = range(min(count, ceil_div(array.shape[0], max(1, length))))
        keys = (array.metadata.encode_chunk_key((place, *[0] * len(rest))) for place in places)
        return _Files(max(1, length), tuple(f"{prefix}/{key}" for key in keys))

    def holding(self, items: range) -> tuple[str, ...]:
        return (
            self.names[items.start // self.length : ceil_div(items.stop, self.length)]
            if items
            else ()
        )


@dataclass(frozen=True)
class StoredInZarr(Stored):
    files: Mapping[str, _Files]

    @staticmethod
    def open(store: Location, key: str | None) -> StoredInZarr:
        """Without a key: the store itself if it is a matrix, or else its X."""
        if not store.exists():
            raise FileNotFoundError(f"there is no Zarr store at {store}")
        if key is None:
            with _opened(store, "") as root:
                key = "X" if "X" in root and not is_matrix(root) else ""
        else:
            key = check_key(key)
        prefix = f"{key}/" if key else ""
        with _opened(store, key) as group:
            layout = Layout.of(group)
            found = {prefix + name: stamp for name, stamp in (store / key).stamps().items()}
            limits.check_size(
                "data", layout.values, sum(stamp[0] for stamp in found.values() if stamp)
            )
            files = {
                name: _Files.of(group[name], prefix + name, len(found) + _MOST_MISSING)
                for name in ARRAYS
            }
            for name in files["data"].names:
                if name not in found:
                    raise ValueError(
                        f"{name} is missing, so the store is incomplete; or if that chunk is all "
                        "stored zeros, write it again without them"
                    )
        stamps = dict.fromkeys(files["indices"].names) | found
        stored = StoredInZarr(store, key, layout, stamps, files)
        stored.check_ends()
        stored._check_first_offsets()
        return stored

    def _group(self) -> contextlib.AbstractContextManager[Any]:
        return _opened(self.location, self.key)

    def _check_first_offsets(self) -> None:
        """Lost first chunks of indptr read as empty rows, the last of which gets every entry."""
        files = self.files["indptr"]
        lost = next((k for k, name in enumerate(files.names) if name in self.stamps), 0)
        if lost and self.offsets([lost * files.length])[0]:
            with self._group():
                raise ValueError(f"{files.names[lost - 1]} is missing, so the store is incomplete")

    def narrowed(self, block_rows: range, blocks: range) -> StoredInZarr:
        if not self.files:
            return self
        wanted = {"data": blocks, "indices": blocks, "indptr": block_rows}
        names = [file for name in ARRAYS for file in self.files[name].holding(wanted[name])]
        folders = (f"{self.key}/{name}".lstrip("/") for name in ARRAYS)
        metadata = {f"{folder}/{file}" for folder in folders for file in _METADATA}
        names += sorted(filter(self.stamps.get, metadata))
        return replace(self, stamps={name: self.stamps.get(name) for name in names}, files={})

    def _check_rows(self, indices: Array, indptr: Array) -> None:
        """Zarr leaves out a chunk of zeros. But only a row's first entry can be in column 0."""
        missing = [name for name, stamp in self.stamps.items() if not stamp and "indices/" in name]
        if missing and not np.isin(np.flatnonzero(indices == 0), indptr).all():
            raise ValueError(f"{missing[0]} is missing, so the store is incomplete")
