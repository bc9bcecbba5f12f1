"""Cutting partitions and joining them: what tasks run when boundaries move."""

import functools
from collections.abc import Sequence

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.backend import Order, backend
from dsparse.kernels.compressed import Compressed, stack_rows
from dsparse.kernels.devices import Array, Device, device_of, move, namespace
from dsparse.local import SparseArray, SparseVector
from dsparse.local.operands import on_device
from dsparse.partition.bounds import Sample


def view_rows(part: SparseArray, start: int, stop: int) -> SparseArray:
    return SparseArray(part.storage.slice_rows(start, stop))


def cut_rows(part: SparseArray, start: int, stop: int) -> SparseArray:
    """A copy, so that a few rows do not keep their whole partition in memory."""
    rows = part.storage.slice_rows(start, stop)
    return part if rows is part.storage else SparseArray(stack_rows([rows]))


def join_rows(parts: Sequence[SparseArray]) -> SparseArray:
    return parts[0] if len(parts) == 1 else SparseArray(stack_rows([p.storage for p in parts]))


def join_columns(parts: Sequence[SparseArray]) -> SparseArray:
    return SparseArray(structure.stack_columns([part.storage for part in parts]))


def sample_rows(part: SparseArray, first_row: int, size: int) -> Sample:
    storage = part.storage
    chosen = structure.picks(storage.nblocks, size, first_row).astype(storage.indptr.dtype)
    rows = storage.xp.searchsorted(storage.indptr[1:], move(chosen, part.device), side="right")
    return Sample(move(rows, "cpu") + first_row // part.blocksize[0], storage.nblocks)


def densify(band: SparseArray, window: Array, width: int, order: Order) -> Array:
    """The `window`-th range of `width` columns of some rows, as a dense array."""
    start = int(window[0]) * width
    stop = min(start + width, band.shape[1])
    return SparseArray(structure.slice_columns(band.storage, start, stop)).toarray(order)


def cut_vector(part: SparseVector, start: int, stop: int) -> SparseVector:
    row = part.row.storage
    edges = row.xp.asarray([start, stop], row.indices.dtype)
    begin, end = row.xp.searchsorted(row.indices, edges).tolist()
    data, indices = row.data[begin:end].copy(), row.indices[begin:end] - start
    indptr = row.xp.asarray([0, end - begin])
    return SparseVector(SparseArray(Compressed(data, indices, indptr, (1, stop - start))))


def join_vectors(parts: Sequence[SparseVector]) -> SparseVector:
    return SparseVector(join_columns([part.row for part in parts]))


def sample_vector(part: SparseVector, first: int, size: int) -> Sample:
    chosen = move(structure.picks(part.nnz, size, first), part.device)
    return Sample(move(part.row.storage.indices[chosen], "cpu").astype(np.int64) + first, part.nnz)


def cut_dense(chunk: Array, start: int, stop: int, device: Device) -> Array:
    return on_device(chunk[start:stop], "a dense operand", device)


def own_memory(chunk: Array) -> Array:
    """A chunk that does not keep a larger array in memory."""
    return chunk if chunk.base is None else chunk.copy()


def join_dense(chunks: Sequence[Array], device: Device) -> Array:
    placed = [on_device(chunk, "a dense operand", device) for chunk in chunks]
    return placed[0] if len(placed) == 1 else namespace(device).concatenate(placed)


def add_in_order(terms: Sequence[Array]) -> Array:
    return functools.reduce(backend(device_of(terms[0])).add, terms)
