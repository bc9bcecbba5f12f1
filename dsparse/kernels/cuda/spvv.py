"""The dot product of a sparse and a dense vector. It does not synchronise."""

import cupy

from dsparse.kernels.compressed import Compressed
from dsparse.kernels.cuda.launch import Kernel, ctas_for, gpu_attribute, step, workspace
from dsparse.kernels.devices import Array
from dsparse.kernels.dtypes import DType

_spvv = Kernel("spvv.cu", "spvv")

_CTAS_PER_MULTIPROCESSOR = 2
_LEAST_A_THREAD = 4


def _plan(row: Compressed, conj: bool, dtype: DType) -> tuple[Kernel, int]:
    most = _CTAS_PER_MULTIPROCESSOR * gpu_attribute("MultiProcessorCount")
    ctas = min(max(1, ctas_for(row.nblocks // _LEAST_A_THREAD)), most)
    scratch = cupy.empty(ctas, dtype), cupy.zeros(1, "u4")
    return _spvv.bind(row.data, row.indices, row.nblocks, *scratch, CONJUGATE=conj), ctas


def spvv(row: Compressed, y: Array, conj: bool, dtype: DType) -> Array:
    (kernel, ctas), out = workspace(row, _plan, conj, dtype), cupy.ndarray((), dtype)
    kernel(ctas, y, step(y), out)
    return out
