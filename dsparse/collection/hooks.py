"""Tells Dask how to weigh, send and spill what our tasks return."""

import contextlib
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

from dsparse.kernels.devices import Array, device_of, move, namespace
from dsparse.kernels.triplets import Triplets
from dsparse.local import SparseArray, SparseVector
from dsparse.partition.halo import Split

_PAYLOADS = (SparseArray, SparseVector, Split, Triplets)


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


def register() -> None:
    sizeof.register(_PAYLOADS, lambda payload: payload.nbytes)
    dask_serialize.register(_PAYLOADS, _to_host_frames)
    cuda_serialize.register(_PAYLOADS, _to_device_frames)
    dask_deserialize.register(_PAYLOADS, _deserialize)
    cuda_deserialize.register(_PAYLOADS, _deserialize)
    with contextlib.suppress(ImportError):
        from dask_cuda.is_device_object import is_device_object

        is_device_object.register(_PAYLOADS, lambda payload: payload.device == "cuda")
