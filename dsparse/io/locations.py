"""A path or an fsspec URL, and noticing that what is there has changed."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

type PathLike = str | os.PathLike[str]
type Options = Mapping[str, Any] | None
# A file's size and version; None if there is no such file.
type Stamp = tuple[int, str] | None

_VERSION_FIELDS = "mtime", "ETag", "etag", "LastModified"


def _stamp(info: Mapping[str, Any]) -> Stamp:
    return info["size"], next((str(info[name]) for name in _VERSION_FIELDS if name in info), "")


@dataclass(frozen=True)
class Location:
    """It means the same on every worker: a local path is absolute."""

    fs: Any
    path: str

    @staticmethod
    def of(path: PathLike, storage_options: Options = None) -> Location:
        return Location(*fsspec.url_to_fs(os.fspath(path), **storage_options or {}))

    def __str__(self) -> str:
        return self.path if self.is_local else self.fs.unstrip_protocol(self.path)

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=f"{self.path}/{name}") if name else self

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    @property
    def compression(self) -> str | None:
        return infer_compression(self.path)

    @property
    def suffix(self) -> str:
        """In lower case, and without that of the compression."""
        name = Path(self.name.lower())
        return Path(name.stem).suffix if self.compression else name.suffix

    def exists(self) -> bool:
        return self.fs.exists(self.path)

    def open(self, mode: str = "rb", **options: Any) -> contextlib.AbstractContextManager[IO[Any]]:
        """Compressed as its suffix says."""
        return fsspec.core.OpenFile(self.fs, self.path, mode, self.compression, **options)

    def stamp(self) -> Stamp:
        self.fs.invalidate_cache(self.path)
        try:
            return _stamp(self.fs.info(self.path))
        except FileNotFoundError:
            return None

    def stamps(self) -> dict[str, Stamp]:
        """Of all the files in a folder, by their paths from it."""
        self.fs.invalidate_cache(self.path)
        stamps = {}
        for path, info in self.fs.find(self.path, detail=True).items():
            name = path.removeprefix(f"{self.path}/")
            # A listing describes a link itself, rather than its file.
            stamps[name] = (self / name).stamp() if info.get("islink") else _stamp(info)
        return {name: stamp for name, stamp in stamps.items() if stamp}


@contextlib.contextmanager
def unchanged(source: Location, stamps: Mapping[str, Stamp]) -> Iterator[None]:
    """Reads in the block count only if these files of `source` are still as they were."""
    try:
        yield
    finally:
        for name, stamp in stamps.items():
            if (now := (source / name).stamp()) != stamp:
                state = "has changed" if now else "is gone, or is out of this worker's reach,"
                raise OSError(f"{source / name} {state} since it was opened; read {source} again")
