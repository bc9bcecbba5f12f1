"""AnnData's HDF5 files, for reading."""

import contextlib
from collections.abc import Iterator
from typing import Any

from dsparse.io import limits
from dsparse.io.extras import require
from dsparse.io.groups import ARRAYS, Layout, Stored
from dsparse.io.locations import Location


def _held_by(group: Any, name: str) -> Any:
    """Given a file object, h5py looks in that same file for whatever lies in another."""
    node = group[name]
    if node.file != group.file or getattr(node, "is_virtual", False):
        raise ValueError(f"{name} lies in another file; read that one")
    return node


@contextlib.contextmanager
def _opened(location: Location, key: str) -> Iterator[Any]:
    with (
        limits.reading(location / key, "a matrix in an h5ad file", KeyError, TypeError),
        location.open() as file,
        require("h5py").File(file, "r") as root,
    ):
        if key not in root:
            raise ValueError(f"there is no {key}, only {sorted(root)}")
        yield _held_by(root, key)


class StoredInH5ad(Stored):
    @staticmethod
    def open(location: Location, key: str) -> StoredInH5ad:
        stamp = location.stamp()
        with _opened(location, key) as group:
            layout = Layout.of(group)
            limits.check_size("data", layout.values, stamp[0] if stamp else 0)
            whole = require("h5py").h5d.SPACE_STATUS_ALLOCATED
            for name in ARRAYS:
                array = _held_by(group, name)
                if array.size and array.id.get_space_status() != whole:
                    raise ValueError(f"{name} was not written to its end")
        stored = StoredInH5ad(location, key, layout, {"": stamp})
        stored.check_ends()
        return stored

    def _group(self) -> contextlib.AbstractContextManager[Any]:
        return _opened(self.location, self.key)
