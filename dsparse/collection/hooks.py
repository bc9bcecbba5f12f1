"""Tells Dask how long our tasks take, and how to weigh, send and spill what they return.

It imports nothing from its own package. A thread that imports one of those modules holds its lock
while it waits for the package, which imports this one.
"""

import contextlib
import functools
import importlib
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof
from dask.utils import Dispatch
from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

from dsparse.kernels.devices import Array, device_of, move, namespace
from dsparse.kernels.triplets import Triplets
from dsparse.local import SparseArray, SparseVector
from dsparse.partition import halo

_PAYLOADS = (SparseArray, SparseVector, halo.Split, Triplets)
_QUICK_STEPS: Any = halo.pack, halo.multiply, halo.sum_ghosts, halo.multiply_transposed
_CUPY_SERIALIZERS = "distributed.protocol.cupy"


def task_prefix(function: Callable[..., Any]) -> str:
    """Dask estimates durations by this, so unlike steps must not share it."""
    return f"{function.__module__.rpartition('.')[2].strip('_')}_{function.__name__.strip('_')}"


def _serialize(payload: Any, to_frame: Callable[[Array], Any]) -> tuple[dict[str, Any], list[Any]]:
    """The arrays become frames of bytes, and what holds them together a small pickle."""
    frames: list[Any] = []

    class Skeleton(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            device = device_of(obj)
            if device == "cpu" and not isinstance(obj, np.ndarray):
                return None
            frames.append(to_frame(namespace(device).ascontiguousarray(obj).reshape(-1).view("u1")))
            return len(frames) - 1, obj.dtype, obj.shape, device

    skeleton = io.BytesIO()
    Skeleton(skeleton).dump(payload)
    return {"skeleton": skeleton.getvalue()}, frames


def _deserialize(header: dict[str, Any], frames: list[Any]) -> Any:
    class Skeleton(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> Array:
            index, dtype, shape, device = pid
            frame, xp = frames[index], namespace(device)
            if 0 in shape:
                return xp.empty(shape, dtype)
            if not hasattr(frame, "__cuda_array_interface__"):
                frame = np.frombuffer(frame, "u1")
            # Frames that share a receive buffer can start at any byte.
            array = xp.asarray(frame).view(dtype).reshape(shape)
            return np.require(array, requirements="A") if device == "cpu" else array

    return Skeleton(io.BytesIO(header["skeleton"])).load()


def _to_host_frames(payload: Any) -> tuple[dict[str, Any], list[Any]]:
    return _serialize(payload, lambda raw: move(raw, "cpu").data)


def _to_device_frames(payload: Any) -> tuple[dict[str, Any], list[Any]]:
    if payload.device == "cpu":
        raise NotImplementedError  # distributed then takes the next serialiser
    return _serialize(payload, lambda raw: raw)


def _keep_bfloat16(serializers: Dispatch, deserializers: Dispatch) -> None:
    kind = namespace("cuda").ndarray
    dump, load = serializers.dispatch(kind), deserializers.dispatch(kind)

    def serialize(array: Array) -> tuple[dict[str, Any], list[Any]]:
        if array.dtype.name != "bfloat16":
            return dump(array)
        header, frames = dump(array.view("u2"))
        return header | {"true-dtype": pickle.dumps(array.dtype)}, frames

    def deserialize(header: dict[str, Any], frames: list[Any]) -> Array:
        array = load(header, frames)
        return array.view(pickle.loads(header["true-dtype"])) if "true-dtype" in header else array

    serializers.register(kind, serialize)
    deserializers.register(kind, deserialize)


@functools.cache
def _register_cupy() -> None:
    """distributed's own serialisers would turn a CuPy array of bfloat16 into one of raw bytes."""
    importlib.import_module(_CUPY_SERIALIZERS)
    _keep_bfloat16(dask_serialize, dask_deserialize)
    _keep_bfloat16(cuda_serialize, cuda_deserialize)


def register() -> None:
    # Dask assumes half a second for a new task, and would sooner move a partition than wait.
    durations = {task_prefix(step): "2ms" for step in _QUICK_STEPS}
    dask.config.update_defaults(
        {"distributed": {"scheduler": {"default-task-durations": durations}}}
    )
    sizeof.register(_PAYLOADS, lambda payload: payload.nbytes)
    dask_serialize.register(_PAYLOADS, _to_host_frames)
    cuda_serialize.register(_PAYLOADS, _to_device_frames)
    dask_deserialize.register(_PAYLOADS, _deserialize)
    cuda_deserialize.register(_PAYLOADS, _deserialize)
    # Lazily, since CUDA must not start before dask-cuda has given a worker its GPU.
    for family in dask_serialize, dask_deserialize, cuda_serialize, cuda_deserialize:
        family.register_lazy("cupy", _register_cupy)
        family.register_lazy("cupyx", _register_cupy)
    if _CUPY_SERIALIZERS in sys.modules:
        _register_cupy()
    with contextlib.suppress(ImportError):
        from dask_cuda.is_device_object import is_device_object

        is_device_object.register(_PAYLOADS, lambda payload: payload.device == "cuda")
