"""Writing that replaces nothing by accident, and never leaves half a file."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fsspec import AbstractFileSystem

from dsparse.io.locations import Location


def refuse_patterns(target: Location) -> None:
    """Except on a local disk, fsspec would move and delete whatever files they match."""
    if not target.is_local and glob.escape(target.path) != target.path:
        raise ValueError(f"cannot write {target}, as a URL must have none of the characters * ? [")


def refuse_to_replace(target: Location, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise FileExistsError(
            f"{target} exists; pass overwrite=True, or --overwrite, to replace it"
        )


def resolved(target: Location) -> Location:
    """Where a symbolic link leads, which is what a write replaces."""
    return (
        replace(target, path=Path(target.path).resolve().as_posix()) if target.is_local else target
    )


@contextlib.contextmanager
def draft_folder(beside: Location) -> Iterator[Location]:
    """A hidden folder, from which a move is a mere renaming."""
    if beside.is_local and not beside.parent.exists():
        raise FileNotFoundError(f"cannot write {beside}, as there is no folder {beside.parent}")
    folder = beside.parent / f".dsparse-{uuid.uuid4().hex}"
    folder.fs.makedirs(folder.path, exist_ok=True)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # a task that is still running may be writing there
            folder.fs.rm(folder.path, recursive=True)


def _settle(draft: Location, target: Location) -> None:
    """The draft reaches the disk, and is no more open to others than what it replaces."""
    if not draft.is_local:
        return
    for path in filter(Path.is_file, [Path(draft.path), *Path(draft.path).rglob("*")]):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target.path, draft.path)


def _move(source: Location, target: Location) -> None:
    if type(source.fs).mv is not AbstractFileSystem.mv:
        source.fs.mv(source.path, target.path, recursive=True)
        return
    # The inherited mv does the same, but fails on S3, where folders are not there to be copied.
    source.fs.copy(source.path, target.path, recursive=True)
    source.fs.rm(source.path, recursive=True)


def move_folder(draft: Location, target: Location) -> None:
    """A folder cannot replace another in one step, so the old one waits beside the draft's."""
    _settle(draft, target)
    if not target.exists():
        return _move(draft, target)
    old = replace(draft, path=f"{draft.parent.path}-old")
    try:
        _move(target, old)
        _move(draft, target)
    except BaseException:
        if old.exists() and not target.exists():
            _move(old, target)
        raise
    return old.fs.rm(old.path, recursive=True)


@contextlib.contextmanager
def replacing(named: Location, overwrite: bool) -> Iterator[Location]:
    """A file of the same name, in a folder of its own. It is moved there if the block ends well."""
    refuse_patterns(target := resolved(named))
    if target.fs.isdir(target.path):
        raise IsADirectoryError(f"{target} is a folder, not a file")
    refuse_to_replace(target, overwrite)
    with draft_folder(target) as folder:
        yield (draft := folder / named.name)
        _settle(draft, target)
        refuse_to_replace(target, overwrite)
        _move(draft, target)


def concatenate(pieces: Iterable[Location], target: Location) -> None:
    """As raw bytes. Compressed streams, one after another, are a valid compressed file."""
    with target.fs.open(target.path, "wb") as whole:
        for piece in pieces:
            if not piece.stamp():
                raise OSError(f"a worker wrote {piece}, which is not here; use a shared folder")
            with piece.fs.open(piece.path, "rb") as file:
                shutil.copyfileobj(file, whole, 2**22)
            piece.fs.rm_file(piece.path)
