"""Dense arrays on their way into a graph, and out of it."""

import math
import uuid
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from dsparse.collection.cluster import current_client
from dsparse.collection.exchange import regroup
from dsparse.collection.parts import LARGEST_IN_GRAPH, Parts, Ref, dense_meta
from dsparse.kernels.devices import Device, device_of, move, synchronize
from dsparse.kernels.dtypes import DType
from dsparse.local.operands import as_operand, as_scalar, on_device
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces
from dsparse.partition.bounds import Bounds


def chunk_bounds(array: da.Array, name: str, axis: int = 0) -> Bounds:
    if math.isnan(array.shape[axis]):
        raise ValueError(f"{name} has chunks of unknown size; call {name}.compute_chunk_sizes()")
    return boundaries.from_lengths(array.chunks[axis])


def as_dense(value: Any, name: str, device: Device) -> Any:
    """A Dask, CuPy or NumPy array, for a product on `device`."""
    array = as_operand(value, name)
    if not isinstance(array, da.Array):
        return on_device(array, name, device if device_of(array) == "cuda" else "cpu")
    as_operand(da.utils.meta_from_array(array), f"each chunk of {name}")
    for axis in range(array.ndim):
        chunk_bounds(array, name, axis)
    # Dask does not rechunk an array that has no elements.
    return array if array.size else np.empty(array.shape, array.dtype)


def hold(arrays: list[Any]) -> Parts:
    """Copies, so that changing the originals afterwards changes nothing."""
    device = "cpu" if current_client() else device_of(arrays[0])
    copies = [move(array, device).copy() for array in arrays]
    synchronize(device)  # tasks run in other threads, on other streams
    # Hashing a large vector would take longer than the product.
    is_small = device == "cpu" and sum(array.nbytes for array in copies) <= LARGEST_IN_GRAPH
    return Parts.hold(copies, tokenize(copies) if is_small else uuid.uuid4().hex)


def cut_at(array: Any, bounds: Bounds, device: Device) -> Parts:
    """A dense array's ranges of whole rows between `bounds`, on `device`."""
    if isinstance(array, da.Array):
        array = array.rechunk({1: -1}) if array.ndim == 2 else array
        parts, old = Parts.of(array), chunk_bounds(array, "a dense operand")
        is_there = device_of(da.utils.meta_from_array(array)) == device
    else:
        parts, old = hold([array[slice(*range_)] for range_ in boundaries.ranges(bounds)]), bounds
        is_there = device == "cpu"
    if old == bounds and is_there:
        return parts
    return regroup(parts, old, bounds, pieces.cut_dense, pieces.join_dense, device=device)


def scalar_argument(scalar: Any, name: str, dtype: DType, device: Device) -> Any:
    """A number as a NumPy scalar, and a 0-d Dask or CuPy array as a `Ref`."""
    if isinstance(scalar, da.Array):
        return Ref(Parts.of(scalar), 0)
    scalar = as_scalar(scalar, name, dtype, device)
    return Ref(hold([scalar]), 0) if device_of(scalar) == "cuda" else scalar


def to_host(array: Any) -> Any:
    """A Dask array with NumPy chunks for CuPy ones, converted on the workers. Lazy.

    A client with no CuPy fetches results through this.
    """
    if not isinstance(array, da.Array):
        return move(array, "cpu")
    return array.map_blocks(move, "cpu", meta=dense_meta(array.ndim, array.dtype, "cpu"))
