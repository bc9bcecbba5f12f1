"""The one launcher. A wrong type, layout or device is an error here, not corrupt memory later."""

import copy
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import cupy
from cupy import ndarray
from cupy.cuda.runtime import getDevice

from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.template import (
    THREADS,
    Parameter,
    compiler_options,
    cuda_type,
    read_templates,
    scalar_type,
)
from dsparse.kernels.devices import Array
from dsparse.kernels.packed import Form

_MAX_CTAS = 2**31 - 1
# Scratch memory that CUDA graphs use, by the matrix that they multiply.
_captured: weakref.WeakKeyDictionary[Form, list[Any]] = weakref.WeakKeyDictionary()
_thread = threading.local()


class Kernel:
    """A kernel template. Its types are taken from the arguments, its constants from keywords."""

    def __init__(self, file: str, name: str, threads: int = THREADS) -> None:
        self.threads = threads
        self._template = read_templates(file)[name]
        self._bound: tuple[Any, ...] = ()
        self._constants: dict[str, int] = {}
        self._instances: dict[tuple[Any, ...], Any] = {}

    def bind(self, *arguments: Any, **constants: int) -> Kernel:
        """The kernel with its first arguments and some constants fixed, for cheaper launches."""
        bound = copy.copy(self)
        bound._bound, bound._constants, bound._instances = arguments, constants, {}
        return bound

    def __call__(self, ctas: int, *arguments: Any, shared_bytes: int = 0, **constants: int) -> None:
        """Launch `ctas` thread blocks on the current stream."""
        # It holds all that the checks look at, so they run once for each key.
        key = (
            getDevice(),
            *constants.items(),
            *[
                (value.dtype, value.flags.c_contiguous, value.data.device_id)
                if isinstance(value, ndarray)
                else type(value)
                for value in arguments
            ],
            not shared_bytes,
        )
        arguments, instance = self._bound + arguments, self._instances.get(key)
        if instance is None:
            given = [
                self._check(*pair)
                for pair in zip(self._template.parameters, arguments, strict=True)
            ]
            name = self._template.instantiate(given, self._constants | constants)
            instance = _compile(self._template.source, name, self.threads)
            if shared_bytes:
                most = gpu_attribute("MaxSharedMemoryPerBlockOptin")
                instance.max_dynamic_shared_size_bytes = most - instance.shared_size_bytes
            self._instances[key] = instance  # only now may another thread launch it
        if ctas > _MAX_CTAS:
            raise ValueError(f"{self._template.name}: {ctas} thread blocks are too many")
        if ctas:
            instance((ctas,), (self.threads,), arguments, shared_mem=shared_bytes)

    def _check(self, parameter: Parameter, value: Any) -> str | None:
        """The C++ type of an argument."""
        if not isinstance(value, ndarray):
            return scalar_type(value)
        if not (parameter.is_strided or value.flags.c_contiguous):
            raise ValueError(f"{self._template.name}: {parameter.name} is not contiguous")
        if value.data.device_id != (device := getDevice()):
            raise ValueError(
                f"{parameter.name} is on GPU {value.data.device_id}, but the current GPU is "
                f"{device}; move it, or use `with cupy.cuda.Device(...)`"
            )
        return cuda_type(value.dtype) + "*"


@cupy.memoize(for_each_device=True)  # type: ignore[untyped-decorator]
def _compile(source: str, name: str, threads: int) -> Any:
    module = cupy.RawModule(code=source, options=compiler_options(threads), name_expressions=[name])
    return module.get_function(name)


def sides(matrix: Form) -> dict[str, int]:
    """The block size, as kernels name it."""
    return {"R": matrix.blocksize[0], "C": matrix.blocksize[1]}


def ctas_for(threads: int) -> int:
    return ceil_div(threads, THREADS)


def ctas_with_rows(ctas: int, rows: int) -> int:
    """For a kernel whose CTAs, after their own work, share out the rows of an indptr."""
    return max(1, ctas, ctas_for(rows // 8))


def sweeping_ctas(items: int) -> int:
    """For a kernel whose threads each take every grid-th item: no more than can run at once."""
    return max(1, min(ctas_for(items // 8), 8 * gpu_attribute("MultiProcessorCount")))


@functools.cache
def _attributes(device: int) -> dict[str, int]:
    gpu = cupy.cuda.Device(device)
    return gpu.attributes | {"TotalMemory": gpu.mem_info[1]}


def gpu_attribute(name: str) -> int:
    return _attributes(getDevice())[name]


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
    streams, device = vars(_thread), getDevice()
    if str(device) not in streams:
        streams[str(device)] = cupy.cuda.Stream(non_blocking=True)
    return streams[str(device)]


def _is_capturing(stream: Any) -> bool:
    return stream.ptr != 0 and stream.is_capturing()


def _is_users_capture(stream: Any) -> bool:
    return _is_capturing(stream) and stream.ptr != recording_stream().ptr


def scratch[T](matrix: Form, memory: T) -> T:
    """Memory for this call. A CUDA graph that captures it can use it while the matrix lives."""
    if _is_users_capture(cupy.cuda.get_current_stream()):
        _captured.setdefault(matrix, []).append(memory)
    return memory


def workspace[T](matrix: Compressed, build: Callable[..., T], *details: Any) -> T:
    """``build(matrix, *details)``: scratch that the matrix keeps, and no two running kernels share.

    A user's CUDA graph may be replayed on any stream, so each capture gets its own. Nothing that is
    built in a capture is kept, since the graph may never run.
    """
    stream = cupy.cuda.get_current_stream()
    key = build, details, stream.ptr, threading.get_ident()
    found = None if _is_users_capture(stream) else matrix.cache.get(key)
    if found is None:
        found = scratch(matrix, build(matrix, *details))
        if not _is_capturing(stream):
            matrix.cache[key] = found
    return found
