"""Writing that replaces nothing by accident, and never leaves half a file."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def _refuse_to_replace(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a file")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True, or --overwrite, to replace it")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
    """A path of the same name to write to. It is moved to `path` if the block ends well."""
    target = Path(path).resolve()
    _refuse_to_replace(target, overwrite)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}, as there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".dsparse-", dir=target.parent) as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        _refuse_to_replace(target, overwrite)
        draft.replace(target)
