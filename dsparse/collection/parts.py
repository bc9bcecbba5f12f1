"""The one place that builds Dask graphs: a numbered list of results, as a Dask collection."""

import collections
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import DaskMethodsMixin, get_scheduler, tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from dask.threaded import get as threaded_get
from distributed import Future

from dsparse.collection.cluster import current_client, preferring, workers
from dsparse.collection.hooks import task_prefix
from dsparse.kernels.devices import Device, has_gpu, namespace, synchronize
from dsparse.kernels.dtypes import DType

# More than this is scattered to the workers. In a graph it would stay on the scheduler for good.
LARGEST_IN_GRAPH = 2**19


class Ref(NamedTuple):
    """One of some `Parts`, as the argument of a task."""

    parts: Parts
    number: int


def home(index: int, count: int, addresses: Sequence[str]) -> str:
    """Each worker gets an equal share of the partitions, and neighbouring ones."""
    return addresses[index * len(addresses) // count]


def _add_layer(name: str, tasks: Mapping[Any, Any], *inputs: Any) -> HighLevelGraph:
    return HighLevelGraph.from_collections(name, tasks, inputs)


def _alias(value: Any) -> Any:
    return value


def _link(argument: Any, make: Callable[[Ref], Any], gather: Callable[..., Any]) -> Any:
    if isinstance(argument, list):
        return gather(*(_link(item, make, gather) for item in argument))
    return make(argument) if isinstance(argument, Ref) else argument


def _is_on_gpu(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_on_gpu, value))
    return type(value).__module__.startswith("cupy") or getattr(value, "device", None) == "cuda"


def finish(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A task ends once its kernels have, since its result may be read on any stream."""
    result = function(*arguments, **keywords)
    if _is_on_gpu(result):
        synchronize("cuda")
    return result


def _cull(graph: HighLevelGraph, keys: Any, **kwargs: Any) -> HighLevelGraph:
    # Fusing would rename tasks, which would then lose the workers that `persist` names for them.
    return graph.cull(set(dask.core.flatten(keys)))


@dataclass(frozen=True, eq=False)
class Parts(DaskMethodsMixin):
    """The results of the keys ``(name, 0)`` to ``(name, count - 1)``.

    `token` stands for their content. `name` does too, unless data was scattered: Dask may still
    be releasing an earlier copy of it, so each copy has a name of its own.
    """

    graph: HighLevelGraph
    name: str
    count: int
    token: str

    __dask_scheduler__ = staticmethod(threaded_get)
    __dask_optimize__ = staticmethod(_cull)

    def __dask_graph__(self) -> HighLevelGraph:
        return self.graph

    def __dask_layers__(self) -> tuple[str]:
        return (self.name,)

    def __dask_keys__(self) -> list[Any]:
        return [(self.name, index) for index in range(self.count)]

    def __dask_tokenize__(self) -> str:
        return self.token

    def __dask_postcompute__(self) -> tuple[Any, tuple[()]]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[()]]:
        return self.with_graph, ()

    def with_graph(self, graph: Any, *, rename: Mapping[str, str] | None = None) -> Parts:
        name = (rename or {}).get(self.name, self.name)
        if not isinstance(graph, HighLevelGraph):
            graph = _add_layer(name, graph)
        return Parts(graph, name, self.count, self.token if name == self.name else name)

    def refs(self) -> list[Ref]:
        return [Ref(self, number) for number in range(self.count)]

    @staticmethod
    def run(function: Callable[..., Any], calls: Sequence[Sequence[Any]], **shared: Any) -> Parts:
        """A task ``function(*call, **shared)`` for each call. Refs may stand alone or in lists."""
        inputs: dict[str, Parts] = {}

        def describe(ref: Ref) -> str:
            inputs[ref.parts.name] = ref.parts
            return f"{ref.parts.token}[{ref.number}]"

        def depend(ref: Ref) -> TaskRef:
            return TaskRef((ref.parts.name, ref.number))

        described = _link([list(call) for call in calls], describe, lambda *items: items)
        token = tokenize(function, described, shared)
        name = f"{task_prefix(function)}-{tokenize(token, *inputs)}"
        layer = {
            (name, index): Task(
                (name, index),
                finish,
                function,
                *(_link(item, depend, List) for item in call),
                **shared,
            )
            for index, call in enumerate(calls)
        }
        graph = _add_layer(name, layer, *inputs.values())
        return Parts(graph, name, len(calls), token)

    def map(self, function: Callable[..., Any], *arguments: Any, **shared: Any) -> Parts:
        return Parts.run(function, [(ref, *arguments) for ref in self.refs()], **shared)

    @staticmethod
    def hold(values: Sequence[Any], token: str) -> Parts:
        """Values that are in this process. With a client, large ones go to the workers now."""
        client = current_client()
        if client is None or sum(value.nbytes for value in values) <= LARGEST_IN_GRAPH:
            name = f"data-{token}"
            layer = {(name, i): DataNode((name, i), value) for i, value in enumerate(values)}
        else:
            name, addresses, layer = f"data-{uuid.uuid4().hex}", workers(client), {}
            shares: dict[str, dict[Any, Any]] = collections.defaultdict(dict)
            for index, value in enumerate(values):
                shares[home(index, len(values), addresses)][name, index] = value
            for address, share in shares.items():
                layer |= client.scatter(share, workers=[address])
        return Parts(_add_layer(name, layer), name, len(values), token)

    @staticmethod
    def gathered(refs: Sequence[Ref]) -> Parts:
        """Results of several `Parts`, as one."""
        return Parts.run(_alias, [(ref,) for ref in refs])

    @staticmethod
    def adopt(results: Sequence[Any]) -> Parts:
        """Futures, or with no client values, that no graph describes."""
        name = f"results-{uuid.uuid4().hex}"
        layer = {
            (name, index): result if isinstance(result, Future) else DataNode((name, index), result)
            for index, result in enumerate(results)
        }
        return Parts(_add_layer(name, layer), name, len(results), name)

    @staticmethod
    def of(array: da.Array) -> Parts:
        """The chunks of a Dask array, in C order."""
        if array.ndim == 1:
            return Parts(array.dask, array.name, array.numblocks[0], array.name)
        name = f"chunks-{array.name}"
        keys = dask.core.flatten(array.__dask_keys__())
        layer = {(name, index): Alias((name, index), key) for index, key in enumerate(keys)}
        return Parts(_add_layer(name, layer, array), name, len(layer), name)

    def to_dense(
        self,
        lengths: tuple[int, ...] | None,
        dtype: DType,
        device: Device,
        row_shape: tuple[int, ...] = (),
    ) -> da.Array:
        """The results as a Dask array's chunks of rows or, with no lengths, as a 0-d array."""
        chunks = () if lengths is None else (lengths, *((size,) for size in row_shape))
        meta = dense_meta(len(chunks), dtype, device)
        if len(chunks) == 1:
            return da.Array(self.graph, self.name, chunks, meta=meta)
        name = f"dense-{self.name}"
        keys = ((name, *place) for place in np.ndindex(*map(len, chunks)))
        layer = {key: Alias(key, (self.name, number)) for number, key in enumerate(keys)}
        return da.Array(_add_layer(name, layer, self), name, chunks, meta=meta)

    def gather(self, scheduler: Any = None, **options: Any) -> list[Any]:
        """Compute the results, and bring them here without first joining them on a worker."""
        keys, get = self.__dask_keys__(), get_scheduler(scheduler=scheduler, collections=[self])
        return list(get(_cull(self.graph, keys), keys, **options))

    def spread(
        self, partitions: Sequence[int] | None = None, among: int = 0, **options: Any
    ) -> Parts:
        """Persist each result on its partition's worker. By default result i is partition i.

        The places are only preferred, so that a dead worker's results are built again elsewhere.
        """
        client = current_client()
        if client is None or "workers" in options:
            return self.persist(**options)
        addresses, places = workers(client), collections.defaultdict[Any, Any](tuple)
        # Earlier layers of the same length are the steps that build these results.
        steps = [name for name, layer in self.graph.layers.items() if len(layer) == self.count]
        for index, partition in enumerate(partitions or range(self.count)):
            address = home(partition, among or self.count, addresses)
            places.update(((name, index), address) for name in steps)
        with dask.annotate(**preferring(places.__getitem__, addresses)):
            return self.persist(**options)


def dense_meta(ndim: int, dtype: DType, device: Device) -> Any:
    """A client that has no GPU can still drive workers that do."""
    return namespace(device if has_gpu() else "cpu").empty((0,) * ndim, dtype)
