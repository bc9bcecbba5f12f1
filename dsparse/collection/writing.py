"""The graph that writes partitions to Zarr. Only the ends of a partition leave its worker."""

from collections.abc import Sequence

import numpy as np

from dsparse import local
from dsparse.collection import exchange
from dsparse.collection.parts import Parts, Ref
from dsparse.io.zarr_writing import Draft
from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.devices import Array, move
from dsparse.partition import bounds as boundaries
from dsparse.partition import pieces
from dsparse.partition.bounds import Bounds


def _stretch(part: local.SparseArray, name: str, before: int, count: int, is_first: bool) -> Array:
    """Its share of the whole matrix's buffer, when `before` blocks lie above it."""
    if part.storage.nblocks != count:
        raise RuntimeError("a partition came out differently the second time; persist the matrix")
    buffer = move(getattr(part.storage, name), "cpu")
    return buffer[0 if is_first else 1 :].astype(np.int64) + before if name == "indptr" else buffer


def _write(values: Array, draft: Draft, name: str, start: int) -> None:
    draft.write(values, name, start)


def fill_draft(draft: Draft, parts: Parts, bounds: Bounds, counts: Sequence[int]) -> None:
    blocks, height = boundaries.from_lengths(counts), draft.layout.blocksize[0]
    offsets = (0, *(ceil_div(edge, height) + 1 for edge in bounds[1:]))
    writes: list[tuple[Ref, Draft, str, int]] = []
    for name, old in ("data", blocks), ("indices", blocks), ("indptr", offsets):
        if not old[-1]:
            continue
        calls = [(part, name, blocks[k], counts[k], k == 0) for k, part in enumerate(parts.refs())]
        # No two tasks may write to one chunk.
        new = tuple(sorted(set(boundaries.aligned(old, draft.chunk_length(name)))))
        stretches = exchange.regroup(
            Parts.run(_stretch, calls), old, new, pieces.cut_dense, pieces.join_dense, device="cpu"
        )
        writes += [(ref, draft, name, new[ref.number]) for ref in stretches.refs()]
    Parts.run(_write, writes).gather()
