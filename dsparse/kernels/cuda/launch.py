"""The one launcher. A wrong type, layout or device is an error here, not corrupt memory later."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import cupy

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.template import (
    THREADS,
    compiler_options,
    cuda_type,
    read_templates,
    scalar_type,
)
from dsparse.kernels.devices import Array
from dsparse.kernels.packed import Form

T = TypeVar("T")

_MAX_CTAS = 2**31 - 1
# Scratch memory that CUDA graphs use, by the matrix that they multiply.
_captured: weakref.WeakKeyDictionary[Form, list[Any]] = weakref.WeakKeyDictionary()
_thread = threading.local()


class Kernel:
    """A kernel template. Its types are taken from the arguments, its constants from keywords."""

    def __init__(self, file: str, name: str, threads: int = THREADS) -> None:
        self.threads = threads
        self._template = read_templates(file)[name]
        self._instances: dict[tuple[Any, ...], Any] = {}

    def __call__(self, ctas: int, *arguments: Any, shared_bytes: int = 0, **constants: int) -> None:
        """Launch `ctas` thread blocks on the current stream."""
        device = cupy.cuda.runtime.getDevice()
        signature: list[Any] = [device, *constants.items()]
        for parameter, argument in zip(self._template.parameters, arguments, strict=True):
            if not isinstance(argument, cupy.ndarray):
                signature.append(type(argument))
                continue
            signature.append((argument.dtype,))
            if not (parameter.is_strided or argument.flags.c_contiguous):
                raise ValueError(f"{self._template.name}: {parameter.name} is not contiguous")
            if argument.data.device_id != device and argument.size:
                raise ValueError(
                    f"{parameter.name} is on GPU {argument.data.device_id}, but the current GPU "
                    f"is {device}; move it, or use `with cupy.cuda.Device(...)`"
                )
        key = tuple(signature)
        instance = self._instances.get(key)
        if instance is None:
            instance = self._instances[key] = self._compile(arguments, constants)
            if shared_bytes:
                instance.max_dynamic_shared_size_bytes = gpu_attribute(
                    "MaxSharedMemoryPerBlockOptin"
                )
        if ctas > _MAX_CTAS:
            raise ValueError(f"{self._template.name}: {ctas} thread blocks are too many")
        if ctas:
            instance((ctas,), (self.threads,), arguments, shared_mem=shared_bytes)

    def _compile(self, arguments: tuple[Any, ...], constants: dict[str, int]) -> Any:
        given = [
            cuda_type(value.dtype) + "*" if isinstance(value, cupy.ndarray) else scalar_type(value)
            for value in arguments
        ]
        name = self._template.instantiate(given, constants)
        module = cupy.RawModule(
            code=self._template.source,
            options=compiler_options(self.threads),
            name_expressions=[name],
        )
        return module.get_function(name)


def ctas_for(threads: int) -> int:
    return ceil_div(threads, THREADS)


@functools.cache
def _attributes(device: int) -> dict[str, int]:
    return cupy.cuda.Device(device).attributes


def gpu_attribute(name: str) -> int:
    return _attributes(cupy.cuda.runtime.getDevice())[name]


def step(array: Array, axis: int = 0) -> int:
    """The stride in elements, for a STRIDED parameter."""
    elements, rest = divmod(array.strides[axis], array.itemsize)
    if rest:
        raise ValueError(f"a stride of {array.strides[axis]} bytes is not whole {array.dtype}s")
    return elements


def pack_size(width: int, array: Array) -> int:
    """How many neighbouring values of runs of `width` can be moved by one aligned access."""
    packed = (width * array.itemsize) | array.data.ptr | 16
    return max(1, (packed & -packed) // array.itemsize)


def recording_stream() -> Any:
    """This thread's stream for `graphs`, which keeps their memory and replays them only there."""
    streams, device = vars(_thread), cupy.cuda.runtime.getDevice()
    if str(device) not in streams:
        streams[str(device)] = cupy.cuda.Stream(non_blocking=True)
    return streams[str(device)]


def _is_capturing(stream: Any) -> bool:
    """Whether the user is making a CUDA graph."""
    return stream.ptr != 0 and stream.is_capturing() and stream.ptr != recording_stream().ptr


def scratch(matrix: Form, memory: T) -> T:
    """Memory for this call. A CUDA graph that captures it can use it while the matrix lives."""
    if _is_capturing(cupy.cuda.get_current_stream()):
        _captured.setdefault(matrix, []).append(memory)
    return memory


def workspace(matrix: Compressed, purpose: Any, build: Callable[[], T]) -> T:
    """Scratch memory that the matrix keeps, and that no two running kernels share.

    A CUDA graph may be replayed on any stream, and at any time, so each capture gets its own.
    """
    stream = cupy.cuda.get_current_stream()
    if _is_capturing(stream):
        return scratch(matrix, build())
    key = purpose, stream.ptr, threading.get_ident()
    if key not in matrix.cache:
        matrix.cache[key] = build()
    return matrix.cache[key]
