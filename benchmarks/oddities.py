"""Matrices that nothing was tuned for, each with about a given number of entries."""

from collections.abc import Callable

import dsparse as ds
from dsparse.kernels.devices import Device, namespace
from dsparse.local import SparseArray, gallery


def _mesh(entries: int, device: Device, dtype: str = "f8") -> SparseArray:
    rows = entries // 24
    return gallery.mesh(rows, reach=rows // 37, dtype=dtype, device=device)


def _blocks(blocksize: tuple[int, int]) -> Callable[[int, Device], SparseArray]:
    def build(entries: int, device: Device) -> SparseArray:
        side = max(2, round((entries / 9 / blocksize[0] / blocksize[1]) ** 0.5))
        return gallery.stencil((side, side), 9, blocksize=blocksize, device=device)

    return build


def _mostly_empty(entries: int, device: Device) -> SparseArray:
    """One row in a hundred has entries."""
    full = gallery.random((entries // 200, entries // 2), 50, device=device)
    data, indices, indptr = full.buffers()
    starts = indptr[namespace(device).arange(100 * full.shape[0] + 1) // 100]
    return ds.local.from_csr(data, indices, starts, (100 * full.shape[0], full.shape[1]))


def _giant_row(entries: int, device: Device) -> SparseArray:
    """One row, in the middle, holds a third of the entries."""
    others = gallery.random((entries // 16, entries // 2), 5, device=device)
    giant = gallery.random((1, entries // 2), entries // 2, device=device)
    return ds.local.vstack([others, giant, others])


WIDE_INDICES = "64-bit indices"
ODDITIES: dict[str, Callable[[int, Device], SparseArray]] = {
    "complex": lambda entries, device: _mesh(entries, device, "c16"),
    WIDE_INDICES: lambda entries, device: _mesh(entries, device, "f4"),
    "7x7 blocks": _blocks((7, 7)),
    "2x5 blocks": _blocks((2, 5)),
    "tall": lambda entries, device: gallery.random((entries // 4, 50), 4, device=device),
    "wide": lambda entries, device: gallery.random((50, entries), entries // 50, device=device),
    "mostly empty": _mostly_empty,
    "giant row": _giant_row,
}
