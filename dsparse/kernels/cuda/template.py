"""Reads a kernel's signature from its .cu file, and instantiates it. Needs no CuPy and no GPU."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dsparse.kernels.dtypes import DType

FOLDER = Path(__file__).parent
THREADS = 256

_NAMED_TYPES = {
    "bool": "bool",
    "bfloat16": "bf16",
    "complex64": "Complex<f32>",
    "complex128": "Complex<f64>",
}
_KERNEL = re.compile(r"(?:template <([^>]*)>\s*)?KERNEL (\w+)\(([^)]*)\)")
_PARAMETER = re.compile(r"(STRIDED )?(?:const )?(\w+)(\*)?(?: __restrict__)? (\w+)")


def compiler_options(threads: int) -> tuple[str, ...]:
    return "--std=c++17", f"-DTHREADS={threads}"


def cuda_type(dtype: DType) -> str:
    return _NAMED_TYPES.get(dtype.name, f"{dtype.kind}{8 * dtype.itemsize}")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    is_pointer: bool
    is_strided: bool


@dataclass(frozen=True)
class Template:
    """A kernel's source and signature. Its types come first in its template parameters."""

    name: str
    source: str
    types: tuple[str, ...]
    constants: tuple[str, ...]
    parameters: tuple[Parameter, ...]

    def instantiate(self, given: Sequence[str | None], constants: Mapping[str, int]) -> str:
        """The C++ name of the instance for arguments of the `given` C++ types.

        A null pointer is given as None. Arguments that do not fit the signature are an error.
        """
        bound: dict[str, str] = {}
        for parameter, actual in zip(self.parameters, given, strict=True):
            star = "*" * parameter.is_pointer
            if actual is None and parameter.is_pointer:
                continue
            expected = parameter.type
            if parameter.type in self.types and actual is not None:
                expected = bound.setdefault(parameter.type, actual.removesuffix(star))
            if actual != expected + star:
                raise TypeError(f"{self.name}: {parameter.name} is {actual}, not {expected}{star}")
        if set(constants) != set(self.constants):
            raise TypeError(
                f"{self.name} takes the constants {self.constants}, not {(*constants,)}"
            )
        arguments = [bound.get(name, "i32") for name in self.types]
        arguments += [str(int(constants[name])) for name in self.constants]
        return f"{self.name}<{', '.join(arguments)}>" if arguments else self.name


def _with_headers(file: str, seen: set[str]) -> str:
    """Pasted in, since CuPy's kernel cache would miss a change to a file that is included."""
    if file in seen:
        return ""
    seen.add(file)
    text = (FOLDER / file).read_text("utf-8")
    return re.sub(r'#include "(.*)"', lambda line: _with_headers(line[1], seen), text)


def read_templates(file: str) -> dict[str, Template]:
    source = _with_headers(file, set())
    templates = {}
    for header, name, signature in _KERNEL.findall(source):
        declared = re.findall(r"(\w+) (\w+)", header)
        templates[name] = Template(
            name,
            source,
            tuple(word for kind, word in declared if kind == "class"),
            tuple(word for kind, word in declared if kind != "class"),
            tuple(
                Parameter(word, kind, bool(star), bool(strided))
                for strided, kind, star, word in _PARAMETER.findall(signature)
            ),
        )
    return templates


def scalar_type(value: object) -> str | None:
    """The C++ type as which CuPy passes an argument that is not an array."""
    if value is None:
        return None
    return "i64" if type(value) is int else cuda_type(np.asarray(value).dtype)
