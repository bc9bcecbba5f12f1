"""Packs the entries that lie on well-filled diagonals, and multiplies them."""

import cupy
import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step
from dsparse.kernels.cuda.target import Target
from dsparse.kernels.cuda.template import THREADS
from dsparse.kernels.cuda.tiles import on_tiles
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype
from dsparse.kernels.packed import Diagonals, Packed

_fill_diagonals = Kernel("diagonals.cu", "fill_diagonals")
_multiply = Kernel("diagonals.cu", "multiply_diagonals")
_multiply_transposed = Kernel("diagonals.cu", "multiply_diagonals_transposed")

_MOST_DIAGONALS = 128
_SAMPLE = 2**14
# With this many rows, half as many threads still fill the GPU.
LEAST_FOR_EIGHT_ROWS = 2**21
_BYTES_IN_FLIGHT = 128
# The bytes that runs spend on a column, and on adding to a row that has strays.
_INDEX_BYTES, _STRAY_INDEX_BYTES, _STRAY_ROW_BYTES = 2, 4, 20


def _saves_bytes(matrix: Compressed, diagonals: int, strays: float) -> bool:
    size, rows = matrix.dtype.itemsize, matrix.shape[0]
    for_strays = strays * (size + _STRAY_INDEX_BYTES) + min(strays, rows) * _STRAY_ROW_BYTES
    return diagonals * rows * size + for_strays < matrix.nblocks * (size + _INDEX_BYTES)


def _choose_offsets(matrix: Compressed) -> Array | None:
    """The diagonals that are worth their padding, judged by a fixed sample of the entries."""
    size, entries = matrix.dtype.itemsize, matrix.nblocks
    picks = structure.picks(entries, _SAMPLE, 0)
    sample = cupy.asarray(picks.astype(matrix.indptr.dtype))
    rows = cupy.searchsorted(matrix.indptr[1:], sample, side="right")
    offsets, hits = np.unique((matrix.indices[sample] - rows).get(), return_counts=True)
    lengths = hits * (entries / len(picks))
    is_worth = lengths * (size + _STRAY_INDEX_BYTES) > matrix.shape[0] * size
    count = int(is_worth.sum())
    if 0 < count <= _MOST_DIAGONALS and _saves_bytes(matrix, count, lengths[~is_worth].sum()):
        # Room for the rows that pad the last slice.
        return cupy.asarray(offsets[is_worth].astype(index_dtype(sum(matrix.shape) + THREADS)))
    return None


def pack(matrix: Compressed) -> tuple[Diagonals, Compressed] | None:
    """The diagonals and the entries that are left; or None, if it saves nothing. Synchronises."""
    offsets = _choose_offsets(matrix) if matrix.is_scalar else None
    if offsets is None:
        return None
    rows = min(8 if matrix.shape[0] >= LEAST_FOR_EIGHT_ROWS else 4, 16 // matrix.dtype.itemsize)
    slices = ceil_div(matrix.shape[0], 32 * rows)
    values = cupy.zeros((slices, len(offsets), 32, rows), matrix.dtype)
    is_stray = cupy.empty(matrix.nblocks, bool)
    arguments = matrix.data, matrix.indices, offsets, len(offsets), values, is_stray
    on_tiles(_fill_diagonals, matrix.indptr, matrix.nblocks, *arguments, ROWS=rows)
    strays = structure.select(matrix, is_stray)
    if not _saves_bytes(matrix, len(offsets), strays.nblocks):
        return None
    return Diagonals(values, offsets), strays


def multiply(
    matrix: Packed, part: Diagonals, transpose: bool, x: Array, target: Target, dots: Array = None
) -> None:
    """`dots`, if given, gets each slice's share of ``vdot(x, matrix @ x)``."""
    slices, count, _, rows = part.values.shape
    stored = part.values, matrix.dictionary, part.offsets, *matrix.shape
    arguments = *stored, x, step(x), *target.arguments()
    constants = {"COUNT": count, "ROWS": rows, "CODED": matrix.dictionary is not None}
    if transpose:
        _multiply_transposed(ctas_for(matrix.shape[1]), *arguments, **constants)
    else:
        in_flight = min(4, _BYTES_IN_FLIGHT // (rows * x.itemsize))
        constants |= {"IN_FLIGHT": in_flight, "X_STRIDED": step(x) != 1, "DOT": dots is not None}
        _multiply(ctas_for(32 * slices), *arguments, dots, **constants)
