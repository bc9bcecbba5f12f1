"""The guard around making a dense result."""

import contextlib
import math
import sys
from collections.abc import Iterator

from dsparse.kernels.devices import Device
from dsparse.kernels.dtypes import DType


@contextlib.contextmanager
def room_for(shape: tuple[int, ...], dtype: DType, device: Device) -> Iterator[None]:
    """Turns a failure to allocate into an error that gives the result's size."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if size > sys.maxsize:
            raise MemoryError
        yield
    except MemoryError as error:
        raise MemoryError(
            f"a {dtype} result of shape {shape} takes {size:,} bytes ({size / 2**30:,.1f} GiB), "
            f"which do not fit on device {device}; a distributed array's toarray() works in chunks"
        ) from error
