"""The libraries of the extra `io`."""

import importlib
from typing import Any


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this format needs {name}; install dsparse's extra io"
        ) from error
