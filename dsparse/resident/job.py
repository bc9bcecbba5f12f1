"""A function and its arguments on their way to the ranks, and its results on their way back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dsparse.kernels.devices import Array, Device, device_of, move, namespace, synchronize
from dsparse.kernels.dtypes import DType
from dsparse.local.operands import on_device
from dsparse.resident.communicator import Communicator, Distributed
from dsparse.resident.rows import Layout, Rows


@dataclass(frozen=True)
class MatrixSlot:
    """Stands for a matrix, whose splits and requests are one of the rank's inputs."""

    layout: Layout
    is_transposed: bool


@dataclass(frozen=True)
class DenseSlot:
    """Stands for an array, whose rows are one of the rank's inputs."""


@dataclass(frozen=True)
class ResultSlot:
    """Stands for an array that stayed on the rank."""

    number: int


class Summary(NamedTuple):
    """A rank's result, less its distributed arrays, and the shape and type of each of those."""

    value: Any
    arrays: list[tuple[tuple[int, ...], DType]]


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Goes into tuples, lists and dicts."""
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, tuple | list) and not isinstance(value, Distributed):
        items = [map_leaves(change, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return change(value)


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    device: Device

    def neighbours(self, rank: int, size: int) -> set[int]:
        """The ranks with which this one exchanges halos, or checkpoints."""
        layouts = [slot.layout for slot in self.arguments if isinstance(slot, MatrixSlot)]
        routes = [route for layout in layouts for way in layout.routes(rank) for route in way]
        return {route.peer for route in routes} | {(rank - 1) % size, (rank + 1) % size}

    def _fill(self, comm: Communicator, argument: Any, inputs: Any) -> Any:
        if isinstance(argument, MatrixSlot):
            matrix = Rows.of(comm, argument.layout, *next(inputs))
            return matrix.T if argument.is_transposed else matrix
        if isinstance(argument, DenseSlot):
            return namespace(self.device).array(on_device(next(inputs), "an array", self.device))
        return argument

    def run(self, comm: Communicator, inputs: Sequence[Any]) -> tuple[Summary, list[Array]]:
        remaining, arrays = iter(inputs), list[Array]()
        result = self.function(comm, *(self._fill(comm, a, remaining) for a in self.arguments))

        def keep(leaf: Any) -> Any:
            if isinstance(leaf, Distributed):
                arrays.append(leaf.rows)
                return ResultSlot(len(arrays) - 1)
            if comm.rank > 0:
                return None
            return move(leaf, "cpu") if device_of(leaf) == "cuda" else leaf

        value = map_leaves(keep, result)
        synchronize(self.device)
        comm.check()
        return Summary(value, [(array.shape, array.dtype) for array in arrays]), arrays
