"""Finishes the inputs of a launch, and gives each rank a worker and a range of partitions."""

import itertools
from collections.abc import Sequence
from typing import Any

from distributed import Client, Future, futures_of

from dsparse.collection.cluster import have_ended, workers
from dsparse.collection.parts import Parts, home
from dsparse.partition import bounds as boundaries
from dsparse.partition.bounds import Bounds

_POLL_S = 0.5
_MOST_IDLE_POLLS = 10


def futures_for(parts: Parts) -> list[Future[Any]]:
    """It persists the parts, unless they are already."""
    keys = parts.__dask_keys__()
    if not keys:
        return []
    found = {future.key: future for future in futures_of(parts)}
    if not found.keys() >= {*keys}:
        found = {future.key: future for future in futures_of(parts.spread())}
    return [found[key] for key in keys]


def finish(client: Client, futures: Sequence[Future[Any]]) -> list[Sequence[str]]:
    """Wait for the futures, which Dask may be building again, and return the holders of each."""
    idle_polls = 0
    while idle_polls < _MOST_IDLE_POLLS:
        for future in futures:
            if future.status == "error":
                future.result()
            if future.cancelled():
                raise RuntimeError(
                    f"the data {future.key} was lost with a worker, and cannot be built again "
                    "because it was sent from this process; make the array anew, or use a file, "
                    "from_map or the gallery, whose partitions can be"
                )
        if all(future.status == "finished" for future in futures):
            who_has = client.who_has(futures)
            holders = [who_has.get(future.key, ()) for future in futures]
            if all(holders):
                return holders
        # A task that has lost its data says so a little later, hence the loop.
        if have_ended(futures, _POLL_S):
            continue
        # It names no workers, as one that has just died would be a KeyError.
        is_busy = workers(client) and any(client.processing().values())
        idle_polls = 0 if is_busy else idle_polls + 1
    raise RuntimeError(
        "Dask is not building the lost partitions again, as happens when every worker is lost at "
        "once; delete the array and make it anew"
    )


def assign(holders: Sequence[Sequence[str]], cluster: Sequence[str]) -> tuple[list[str], Bounds]:
    """Each rank's worker, and its range of partitions.

    Partitions stay where they are, unless a worker's would not be neighbours.
    """
    homes = [home(index, len(holders), cluster) for index in range(len(holders))]
    places = [own if own in held else min(held) for own, held in zip(homes, holders, strict=True)]
    if len([*itertools.groupby(places)]) > len({*places}):
        places = homes
    groups = [(worker, len([*members])) for worker, members in itertools.groupby(places)]
    return [worker for worker, _ in groups], boundaries.from_lengths(size for _, size in groups)
