"""The dot product of a sparse and a dense vector. It does not synchronise."""

import cupy

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import Kernel, ctas_for, gpu_attribute, step, workspace
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType

_spvv = Kernel("spvv.cu", "spvv")

_CTAS_PER_MULTIPROCESSOR = 8


def _plan(entries: int, dtype: DType) -> tuple[Array, Array]:
    multiprocessors = gpu_attribute("MultiProcessorCount")
    ctas = min(max(1, ctas_for(entries)), _CTAS_PER_MULTIPROCESSOR * multiprocessors)
    return cupy.empty(ctas, dtype), cupy.zeros(1, "u4")


def spvv(row: Compressed, y: Array, conj: bool, dtype: DType) -> Array:
    entries = row.nblocks
    partials, arrivals = workspace(row, ("spvv", dtype), lambda: _plan(entries, dtype))
    out = cupy.empty((), dtype)
    _spvv(
        len(partials),
        *(row.data, row.indices, entries, y, step(y), partials, arrivals, out),
        CONJUGATE=conj,
    )
    return out
