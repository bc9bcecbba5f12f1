"""Matrices that are given by their diagonals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, Shape, diagonal_size
from dsparse.kernels.devices import Device, namespace
from dsparse.kernels.dtypes import DType, value_dtype
from dsparse.local import checks
from dsparse.local.matrix import SparseArray
from dsparse.local.operands import as_operand, on_device


class Bands(NamedTuple):
    """Checked diagonals, by ascending offset. Each is a number or exactly as long as its place."""

    values: list[Any]
    offsets: list[int]
    shape: Shape
    dtype: DType

    @staticmethod
    def checked(diagonals: Any, offsets: Any, shape: Any, dtype: Any) -> Bands:
        if np.ndim(offsets) == 0:
            is_nested = isinstance(diagonals, list | tuple) and diagonals and np.ndim(diagonals[0])
            diagonals, offsets = diagonals if is_nested else [diagonals], [offsets]
        places = [checks.check_integer(offset, "each offset") for offset in offsets]
        arrays = [as_operand(diagonal, "a diagonal") for diagonal in diagonals]
        if not arrays or len(arrays) != len(places) or len({*places}) < len(places):
            raise ValueError(f"{len(arrays)} diagonals need as many distinct offsets, not {places}")
        shape = (
            (arrays[0].size + abs(places[0]),) * 2 if shape is None else checks.check_shape(shape)
        )
        for array, offset in zip(arrays, places, strict=True):
            if array.shape not in ((), (1,), (size := diagonal_size(shape, offset),)):
                raise ValueError(
                    f"diagonal {offset} of the shape {shape} takes a number or {size} values, not "
                    f"an array of shape {array.shape}"
                )
        dtype = np.result_type(*(array.dtype for array in arrays)) if dtype is None else dtype
        order = np.argsort(places)
        return Bands([arrays[k] for k in order], sorted(places), shape, value_dtype(dtype))


def build_rows(
    values: Sequence[Any], offsets: Sequence[int], shape: Shape, dtype: DType, device: Device
) -> SparseArray:
    xp, (rows, columns) = namespace(device), shape
    table = xp.zeros((rows, len(offsets)), dtype)
    for place, (diagonal, offset) in enumerate(zip(values, offsets, strict=True)):
        first, diagonal = max(0, -offset), on_device(diagonal, "a diagonal", device).reshape(-1)
        table[first : first + diagonal_size(shape, offset), place] = structure.cast(diagonal, dtype)
    indices = (xp.arange(rows)[:, None] + xp.asarray(offsets)).clip(0, max(0, columns - 1))
    full = table.reshape(-1, 1, 1), indices.reshape(-1), xp.arange(rows + 1) * len(offsets)
    return SparseArray(structure.compress(Compressed(*full, shape), 0))


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: Shape | None = None,
    *,
    dtype: Any = None,
    device: Device | None = None,
) -> SparseArray:
    """A CSR matrix with these diagonals, each an array or a number. Zeros are not stored.

    >>> ds.local.diags([[1, 2], 7], [0, 1]).toarray()
    array([[1, 7],
           [0, 2]])
    """
    bands = Bands.checked(diagonals, offsets, shape, dtype)
    return build_rows(*bands, checks.check_device(device or checks.device_among(bands.values)))


def eye(
    m: int, n: int | None = None, k: int = 0, *, dtype: Any = float, device: Device | None = None
) -> SparseArray:
    """Ones on diagonal k, as CSR."""
    return diags(1, k, (m, m if n is None else n), dtype=dtype, device=device)
