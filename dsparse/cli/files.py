"""Chooses a file's format by its suffix."""

from types import ModuleType
from typing import Any

from dsparse.io.locations import Location

FORMATS = ".mtx (also .gz or .bz2), .npz, .zarr or .h5ad"
CONTAINERS = ".npz", ".zarr", ".h5ad"


def format_of(path: str) -> str:
    """A folder is a Zarr store, and a file with another suffix is taken for Matrix Market."""
    location = Location.of(path)
    if location.suffix in CONTAINERS:
        return location.suffix[1:]
    return "zarr" if location.fs.isdir(location.path) else "mtx"


def key_argument(path: str, key: str | None) -> list[str]:
    if key and format_of(path) not in ("zarr", "h5ad"):
        raise ValueError(f"{path} holds one matrix, so it takes no key")
    return [key] if key else []


def read(readers: ModuleType, path: str, key: str | None, **options: Any) -> Any:
    return getattr(readers, f"read_{format_of(path)}")(path, *key_argument(path, key), **options)
