"""Groups entries by a key, with a stable radix sort. Nothing here synchronises."""

import cupy

from dsparse.kernels.compressed import ceil_div, log2_ceil
from dsparse.kernels.cuda.launch import Kernel, ctas_for, gpu_attribute
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import index_dtype

_THREADS = 512
_count_digits = Kernel("radix.cu", "count_digits", _THREADS)
_move_by_digit = Kernel("radix.cu", "move_by_digit", _THREADS)
_find_starts = Kernel("radix.cu", "find_starts")

_GROUPS_A_PROCESSOR = 2
# Below this many tiles, launches take longer than passes do.
FEW_TILES = 256
# With more, the runs of one digit are so short that most sectors are written in parts.
MOST_BITS = 7


def starts_of(keys: Array, count: int) -> Array:
    """The indptr of sorted keys that are below `count`."""
    indptr, items = cupy.empty(count + 1, index_dtype(len(keys))), 8 if count > 2**20 else 1
    _find_starts(
        ctas_for(ceil_div(count + 1, items)), keys, len(keys), indptr, count + 1, ITEMS=items
    )
    return indptr


def group(keys: Array, count: int, values: Array, indices: Array) -> tuple[Array, Array, Array]:
    """New CSR buffers of some entries, whose rows are their keys. The keys are below `count`."""
    size, items = len(keys), 4 if values.itemsize > 8 else 8
    tiles = ceil_div(size, items * _THREADS)
    tiles_a_group = ceil_div(tiles, _GROUPS_A_PROCESSOR * gpu_attribute("MultiProcessorCount"))
    groups, key_bits = ceil_div(tiles, tiles_a_group), max(1, log2_ceil(count))
    most_bits = log2_ceil(_THREADS) if tiles < FEW_TILES else MOST_BITS
    bits = ceil_div(key_bits, ceil_div(key_bits, most_bits))
    table = cupy.zeros(1 + (1 + groups + tiles << bits), "i8")
    for shift in range(0, key_bits, bits):
        digit = size, shift, bits, tiles_a_group, table
        _count_digits(groups, keys, *digit, ITEMS=items)
        moved = [cupy.empty(array.shape, array.dtype) for array in (keys, values, indices)]
        _move_by_digit(tiles, keys, values, indices, *digit, *moved, ITEMS=items)
        keys, values, indices = moved
    return values, indices, starts_of(keys, count)
