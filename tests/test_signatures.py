"""help() and Dask call `inspect.signature`, which evaluates annotations.

So a module that imports a name for mypy alone needs `from __future__ import annotations`.
"""

import inspect
import sys

from dsparse.cli import convert, doctor, info, solve, spmv  # noqa: F401


def test_every_function_and_method_has_a_signature():
    modules = [module for name, module in sys.modules.items() if name.startswith("dsparse")]
    classes = [
        kind for module in modules for _, kind in inspect.getmembers(module, inspect.isclass)
    ]
    functions = {
        function
        for owner in modules + classes
        for function in vars(owner).values()
        if inspect.isfunction(function) and function.__module__.startswith("dsparse")
    }
    assert len([*map(inspect.signature, functions)]) > 500
