"""Replaces values by their places in a dictionary, where there are few of them."""

import cupy

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for
from dsparse.kernels.devices import Array

_collect_words = Kernel("codes.cu", "collect_words")
_encode_words = Kernel("codes.cu", "encode_words")

# A larger dictionary would not stay in the L1 cache.
MOST_VALUES = 4096
_ITEMS = 8


def encode(values: Array) -> tuple[Array, Array | None]:
    """The codes and their dictionary; or the values and None. Code 0 is zero. Synchronises."""
    if values.itemsize not in (2, 4, 8):
        return values, None
    words = values.reshape(-1).view(f"u{values.itemsize}")
    nonzeros = (256 if values.itemsize == 2 else MOST_VALUES) - 1
    table, count = cupy.zeros(4 * MOST_VALUES, "u8"), cupy.zeros(1, "u4")
    ctas = ctas_for(ceil_div(len(words), _ITEMS))
    _collect_words(ctas, words, len(words), nonzeros, table, count, SLOTS=len(table), ITEMS=_ITEMS)
    if int(count[0]) > nonzeros:
        return values, None
    dictionary = cupy.unique(table).astype(words.dtype)
    codes = cupy.empty(values.shape, "u1" if len(dictionary) <= 256 else "u2")
    _encode_words(ctas, words, len(words), dictionary, len(dictionary), codes, ITEMS=_ITEMS)
    return codes, dictionary.view(values.dtype)
