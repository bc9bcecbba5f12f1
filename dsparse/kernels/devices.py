"""Where an array lives, and moving it. CuPy is imported only once a GPU is asked for."""

import functools
import importlib
import math
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

type Array = Any  # numpy.ndarray or cupy.ndarray
type Device = Literal["cpu", "cuda"]


@functools.cache
def has_gpu() -> bool:
    """Whether this process can run CUDA kernels. Makes no CUDA context."""
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except ImportError, RuntimeError:
        return False


def device_of(array: object) -> Device:
    cupy = sys.modules.get("cupy")
    return "cuda" if cupy is not None and isinstance(array, cupy.ndarray) else "cpu"


@functools.cache
def namespace(device: Device) -> Any:
    """NumPy or CuPy."""
    return importlib.import_module("cupy") if device == "cuda" else np


def namespace_of(array: Array) -> Any:
    return namespace(device_of(array))


def move(array: Array, device: Device) -> Array:
    """The array on `device`, copied only if it is elsewhere. Synchronises when it leaves a GPU."""
    if device_of(array) == device:
        return array
    return array.get() if device == "cpu" else namespace("cuda").asarray(array)


def concatenate(arrays: Sequence[Array]) -> Array:
    """Of arrays of one type. CuPy's own takes twice as long as plain copies."""
    first, stop = arrays[0], 0
    out = namespace_of(first).empty((sum(map(len, arrays)), *first.shape[1:]), first.dtype)
    for array in arrays:
        out[stop : (stop := stop + len(array))] = array
    return out


def synchronize(device: Device) -> None:
    """Wait for the work on the current stream."""
    if device == "cuda":
        namespace("cuda").cuda.get_current_stream().synchronize()


def address(array: Array) -> int:
    return array.data.ptr if device_of(array) == "cuda" else array.ctypes.data


def same_elements(first: Array, second: Array) -> bool:
    """Whether two arrays of one shape on one device are views of the very same elements."""
    layouts = ((address(array), array.strides, array.dtype) for array in (first, second))
    return len(set(layouts)) == 1


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays on one device share an element. Reads neither."""
    if abs(address(first) - address(second)) > _reach(first) + _reach(second):
        return False
    return np.shares_memory(_footprint(first), _footprint(second))


def _reach(array: Array) -> int:
    return array.itemsize + int(math.sumprod(array.shape, map(abs, array.strides)))


def _footprint(array: Array) -> Array:
    """A NumPy array over the same addresses, good only for reasoning about them."""
    interface = {
        "data": (address(array), True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
