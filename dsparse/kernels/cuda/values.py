"""Operations on values alone, whatever their places."""

import math
import warnings

import cupy
from numpy.exceptions import ComplexWarning

from dsparse.kernels.compressed import ceil_div
from dsparse.kernels.cuda.launch import Kernel, ctas_for, step, sweeping_ctas
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType

_cast = Kernel("values.cu", "cast")
_add_arrays = Kernel("values.cu", "add_arrays")
_add_up = Kernel("values.cu", "add_up")
_take_blocks = Kernel("values.cu", "take_blocks")
_add_at = Kernel("values.cu", "add_at")
_digest = Kernel("values.cu", "digest")


def cast(values: Array, dtype: DType, conj: bool = False) -> Array:
    if values.dtype.kind == "c" and dtype.kind not in "bc":
        warnings.warn(f"a cast to {dtype} drops imaginary parts", ComplexWarning, stacklevel=2)
    out, items = cupy.empty(values.shape, dtype), 4
    ctas = ctas_for(ceil_div(out.size, items))
    _cast(ctas, cupy.ascontiguousarray(values), out, out.size, ITEMS=items, CONJUGATE=conj)
    return out


def conjugate(values: Array) -> Array:
    return cast(values, values.dtype, conj=True)


def add(first: Array, second: Array) -> Array:
    out, terms = cupy.empty(first.shape, first.dtype), map(cupy.ascontiguousarray, (first, second))
    _add_arrays(ctas_for(out.size), *terms, out, out.size, ITEMS=1)
    return out


def total(values: Array, dtype: DType, squared: bool) -> Array:
    """CuPy's own sum takes seconds to compile, for each pair of types."""
    ctas = sweeping_ctas(values.size)
    scratch, out = (cupy.empty(ctas, dtype), cupy.zeros(1, "u4")), cupy.empty(1, dtype)
    _add_up(ctas, values, values.size, *scratch, out, SQUARED=squared)
    return out


def take_blocks(blocks: Array, numbers: Array, transposed: bool) -> Array:
    (_, height, width), items = blocks.shape, 4
    blocksize = (width, height) if transposed else (height, width)
    out = cupy.empty((len(numbers), *blocksize), blocks.dtype)
    _take_blocks(
        ctas_for(ceil_div(out.size, items)),
        *(blocks, numbers, out, out.size),
        R=height,
        C=width,
        TRANSPOSED=transposed,
        ITEMS=items,
    )
    return out


def add_at(terms: Array, places: Array, out: Array) -> None:
    source = cupy.ascontiguousarray(terms), terms.size, math.prod(terms.shape[1:])
    _add_at(ctas_for(terms.size), *source, places, out, step(out), step(out, -1))


def digest(buffer: Array) -> bytes:
    """Synchronises."""
    words, items = buffer.reshape(-1).view(f"u{min(8, buffer.itemsize)}"), 32
    sums = cupy.zeros(2, "u8")
    _digest(ctas_for(ceil_div(words.size, items)), words, words.size, sums, ITEMS=items)
    return sums.get().tobytes()
