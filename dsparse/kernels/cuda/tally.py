"""Launches whose kernels answer the host. tally.cuh is their side."""

import collections
from typing import Any

import cupy
import numpy as np

from dsparse.kernels.cuda.launch import Kernel

_NUMBERS = 6


class _Tally:
    def __init__(self) -> None:
        pinned = cupy.cuda.alloc_pinned_memory(8 * _NUMBERS)
        self.host = np.frombuffer(pinned, "i8", _NUMBERS)
        start = np.array([pinned.ptr, 0, *[0] * _NUMBERS], "u8")
        # From the pool, it could keep a large block from ever being freed.
        memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(start.nbytes), 0)
        self.device = cupy.ndarray(start.shape, start.dtype, memory)
        self.device.set(start)


_idle: dict[int, list[_Tally]] = collections.defaultdict(list)


def ask(kernel: Kernel, ctas: int, *arguments: Any, **constants: int) -> list[int]:
    """The numbers that a kernel publishes in the tally, its last parameter. Synchronises."""
    idle = _idle[cupy.cuda.runtime.getDevice()]
    try:
        tally = idle.pop()
    except IndexError:
        tally = _Tally()
    kernel(max(1, ctas), *arguments, tally.device, **constants)
    cupy.cuda.get_current_stream().synchronize()
    numbers: list[int] = tally.host.tolist()
    idle.append(tally)
    return numbers
