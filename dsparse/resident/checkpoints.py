"""Copies of a split vector that outlive a worker: each rank keeps its own and its neighbour's."""

import collections
from collections.abc import Mapping
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, Worker

from dsparse.collection.cluster import have_ended, preferring
from dsparse.kernels.devices import Array, move
from dsparse.kernels.dtypes import DType
from dsparse.resident import seats
from dsparse.resident.communicator import Communicator, Interrupted

_WAIT_FOR_PIECES_S = 60


class Checkpoint(NamedTuple):
    x: da.Array
    note: Any


class CheckpointLost(Interrupted):
    pass


class _Piece(NamedTuple):
    note: Any
    length: int
    dtype: DType


def save(comm: Communicator, generation: int, x: Array, note: Any) -> None:
    """Every rank must call it, with a rising `generation` and the same small `note`."""
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    lengths = comm.allreduce(len(x) * (np.arange(comm.size) == comm.rank))
    theirs = comm.xp.empty(int(lengths[before]), x.dtype)
    with comm.exchanging([(after, x)], [(before, theirs)]):
        own = x.copy()
    pieces = {comm.rank: move(own, "cpu"), before: move(theirs, "cpu")}
    comm.check()  # after an abort, NCCL's calls end without their data
    kept = comm.board.checkpoints
    kept[generation] = pieces, note
    # The last but one stays, as a rank may die before all have finished this one.
    for old in sorted(kept)[:-2]:
        del kept[old]


def _list_pieces(launch: str, dask_worker: Worker) -> dict[tuple[int, int], _Piece]:
    seat = seats.find(launch, dask_worker)
    return {
        (generation, rank): _Piece(note, len(piece), piece.dtype)
        for generation, (pieces, note) in (seat.board.checkpoints.copy() if seat else {}).items()
        for rank, piece in pieces.items()
    }


def _take_piece(launch: str, address: str, generation: int, rank: int) -> Array:
    try:
        seat = seats.find(launch, seats.require_worker(address, ""))
    except Interrupted:
        seat = None
    if seat is None or generation not in seat.board.checkpoints:
        raise CheckpointLost(f"a checkpoint was lost from the worker {address}")
    return seat.board.checkpoints[generation][0][rank]


def salvage(client: Client, launch: str, survivors: list[str], size: int) -> Checkpoint | None:
    """The newest whole checkpoint, as a Dask array on the workers that hold its pieces."""
    listed: Mapping[str, Any] = client.run(
        _list_pieces, launch, workers=survivors, on_error="ignore"
    )
    found: dict[int, dict[int, tuple[str, _Piece]]] = collections.defaultdict(dict)
    for address, pieces in listed.items():
        for (generation, rank), piece in pieces.items():
            found[generation][rank] = address, piece
    whole = [generation for generation, ranks in found.items() if len(ranks) == size]
    if not whole:
        return None
    futures, chunks, cluster = [], [], client.nthreads()
    for rank, (address, piece) in sorted(found[max(whole)].items()):
        where = preferring(address, cluster)
        futures.append(client.submit(_take_piece, launch, address, max(whole), rank, **where))
        chunks.append(da.from_delayed(futures[-1], (piece.length,), piece.dtype))
    if not have_ended(futures, _WAIT_FOR_PIECES_S):
        return None
    return Checkpoint(da.concatenate(chunks), piece.note)
