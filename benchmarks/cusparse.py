"""cuSPARSE at its best: called directly.

Each function does everything that can be done beforehand (descriptors, buffers, preprocessing and
the allocation of the result), and returns the calls to time and the arrays that they fill.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import cupy
import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

from benchmarks.measure import Call
from dsparse.kernels import structure
from dsparse.kernels.backend import Order
from dsparse.kernels.devices import Array
from dsparse.local import SparseArray, SparseVector

type Prepared = tuple[list[Call], tuple[Array, ...]]

_INT32, _INT64, _BASE_ZERO, _DEFAULT = 2, 3, 0, 0
_ROW_BLOCKS, _COLUMN_BLOCKS = 0, 1
_COLUMN_MAJOR, _ROW_MAJOR = 1, 2
_ALGORITHMS: dict[str, dict[str, tuple[int, ...]]] = {
    "SpMV": {"csr": (2, 3), "sell": (5,), "bsr": (6,)},
    "SpMM": {"csr": (4, 6, 12)},
}
_SLICE_ROWS = 32
_NOT_SUPPORTED = 10

_library = ctypes.CDLL(load_nvidia_dynamic_lib("cusparse").abs_path)


def _bind(name: str, *arguments: Any) -> Call:
    """A call that keeps its arrays alive. A NumPy array is passed as a host pointer."""
    function = getattr(_library, f"cusparse{name}")
    raw = [
        c_void_p(value.data.ptr if isinstance(value, cupy.ndarray) else value.ctypes.data)
        if isinstance(value, cupy.ndarray | np.ndarray)
        else value
        for value in arguments
    ]

    def call(_alive: Any = arguments) -> None:
        if status := function(*raw):
            error = NotImplementedError if status == _NOT_SUPPORTED else RuntimeError
            raise error(f"cusparse{name} returned {status}")

    return call


def _in_turn(*calls: Call) -> Call:
    return lambda: [call() for call in calls]


def _create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _bind(f"Create{name}", byref(handle), *arguments)()
    handle.alive = arguments  # type: ignore[attr-defined]
    return handle


_handle: Callable[[], c_void_p] = functools.cache(lambda: _create(""))
_general: Callable[[], c_void_p] = functools.cache(lambda: _create("MatDescr"))


def version() -> int:
    number = c_int()
    _bind("GetVersion", _handle(), byref(number))()
    return number.value


def _type(array: Any) -> int:
    return {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}[array.dtype.name]


def _letter(array: Any) -> str:
    return "SD"[_type(array)]


def _buffer(name: str, *arguments: Any) -> Array:
    size = c_size_t()
    _bind(f"{name}_bufferSize", *arguments, byref(size))()
    return cupy.empty(max(1, size.value), "u1")


def _compressed(
    kind: str, shape: tuple[int, ...], data: Array, indices: Array, indptr: Array
) -> Any:
    sizes = map(c_int64, (*shape, len(indices)))
    index = _INT32 if indices.dtype == "i4" else _INT64
    return _create(kind, *sizes, indptr, indices, data, index, index, _BASE_ZERO, _type(data))


def _describe(A: SparseArray) -> c_void_p:
    return _compressed(A.format.title(), A.shape, *A.buffers())


def _vector(x: Array) -> c_void_p:
    return _create("DnVec", c_int64(len(x)), x, _type(x))


def _matrix(dense: Array) -> c_void_p:
    order = _ROW_MAJOR if dense.flags.c_contiguous else _COLUMN_MAJOR
    sizes = map(c_int64, (*dense.shape, max(dense.strides) // dense.itemsize))
    return _create("DnMat", *sizes, dense, _type(dense), order)


def _blank(entries: int, rows: int, dtype: Any, block: tuple[int, ...] = ()) -> tuple[Array, ...]:
    return (
        cupy.empty((entries, *block), dtype),
        cupy.empty(entries, "i4"),
        cupy.empty(rows + 1, "i4"),
    )


def _products(format: str, describe: Call, transpose: bool, x: Array, y: Array) -> list[Call]:
    """Every algorithm that it has for the format."""
    name, dense = ("SpMV", _vector) if x.ndim == 1 else ("SpMM", _matrix)
    operations = (int(transpose), 0)[: x.ndim]
    one, zero, calls = np.ones(1, x.dtype), np.zeros(1, x.dtype), []
    for algorithm in _ALGORITHMS[name][format]:
        try:
            operands = one, describe(), dense(x), zero, dense(y)
            arguments = _handle(), *operations, *operands, _type(x), algorithm
            buffer = _buffer(name, *arguments)
            with contextlib.suppress(NotImplementedError):
                _bind(f"{name}_preprocess", *arguments, buffer)()
            (call := _bind(name, *arguments, buffer))()
        except NotImplementedError:
            continue
        calls.append(call)
    return calls


def _block_products(A: SparseArray, order: Order, x: Array) -> Prepared:
    (data, indices, indptr), y = A.buffers(block_order=order), cupy.empty(A.shape[0], A.dtype)
    major, direction = (
        (_ROW_MAJOR, _ROW_BLOCKS) if order == "C" else (_COLUMN_MAJOR, _COLUMN_BLOCKS)
    )
    sizes = *A.storage.grid, len(indices)

    def describe() -> c_void_p:
        types = _INT32, _INT32, _BASE_ZERO, _type(A)
        return _create(
            "Bsr", *map(c_int64, (*sizes, *A.blocksize)), indptr, indices, data, *types, major
        )

    matrix = np.ones(1, A.dtype), _general(), data, indptr, indices, A.blocksize[0]
    arguments = _handle(), direction, 0, *sizes, *matrix, x, np.zeros(1, A.dtype), y
    return [*_products("bsr", describe, False, x, y), _bind(f"{_letter(A)}bsrmv", *arguments)], (y,)


def multiply(A: SparseArray, x: Array, index_type: str) -> Prepared:
    """The result has the order of x."""
    if A.format == "bsr":
        return _block_products(A, "C", x)
    rows, y = A.T if A.is_transposed else A, cupy.empty_like(x, shape=(A.shape[0], *x.shape[1:]))
    buffers = rows.buffers(index_dtype=index_type, indptr_dtype=index_type)
    describe = functools.partial(_compressed, "Csr", rows.shape, *buffers)
    return _products("csr", describe, A.is_transposed, x, y), (y,)


def spmv_other_layouts(A: SparseArray, x: Array) -> dict[str, Prepared]:
    """Column-major blocks; or sliced ELL, unless its padding is more than half of the entries."""
    if A.format == "bsr":
        return {"column-major": _block_products(A, "F", x)}
    (data, indices, indptr), rows = A.buffers(), structure.block_rows(A.storage)
    lengths = cupy.pad(cupy.diff(indptr), (0, -A.shape[0] % _SLICE_ROWS)).reshape(-1, _SLICE_ROWS)
    offsets = cupy.pad(lengths.max(axis=1).cumsum() * _SLICE_ROWS, (1, 0))
    if (size := int(offsets[-1])) > 1.5 * A.nnz:
        return {}
    in_row = cupy.arange(A.nnz) - indptr[rows]
    places = offsets[rows // _SLICE_ROWS] + in_row * _SLICE_ROWS + rows % _SLICE_ROWS
    values, columns = cupy.zeros(size, A.dtype), cupy.full(size, -1, "i4")
    values[places], columns[places] = data, indices
    sizes = map(c_int64, (*A.shape, A.nnz, size, _SLICE_ROWS))
    arguments = *sizes, offsets.astype("i4"), columns, values, _INT32, _INT32, _BASE_ZERO, _type(A)
    y = cupy.empty(A.shape[0], A.dtype)
    return {
        "sliced ELL": (
            _products("sell", lambda: _create("SlicedEll", *arguments), False, x, y),
            (y,),
        )
    }


def spvv(v: SparseVector, y: Array) -> Prepared:
    (data, indices), result = v.buffers(), np.zeros(1, v.dtype)
    sizes = c_int64(len(y)), c_int64(v.nnz)
    sparse = _create("SpVec", *sizes, indices, data, _INT32, _BASE_ZERO, _type(v))
    arguments = _handle(), 0, sparse, _vector(y), result, _type(v)
    return [_bind("SpVV", *arguments, _buffer("SpVV", *arguments))], (result,)


def bsr_to_csr(A: SparseArray) -> Prepared:
    data, indices, indptr = A.buffers()
    out = _blank(data.size, A.shape[0], A.dtype)
    source = _handle(), _ROW_BLOCKS, *A.storage.grid, _general(), data, indptr, indices
    target = _general(), out[0], out[2], out[1]
    calls = [_bind(f"{_letter(A)}gebsr2csr", *source, *A.blocksize, *target)]
    if A.blocksize[0] == A.blocksize[1]:
        calls.append(_bind(f"{_letter(A)}bsr2csr", *source, A.blocksize[0], *target))
    return calls, out


def csr_to_bsr(A: SparseArray, side: int) -> Prepared:
    (data, indices, indptr), blocks = A.buffers(), np.zeros(1, "i4")
    out_indptr = cupy.empty(-(-A.shape[0] // side) + 1, "i4")
    start = _handle(), _ROW_BLOCKS, *A.shape, _general()
    count = _bind("Xcsr2bsrNnz", *start, indptr, indices, side, _general(), out_indptr, blocks)
    count()
    cupy.cuda.Device().synchronize()
    out_data, out_indices, _ = _blank(int(blocks[0]), 0, A.dtype, (side, side))
    target = _general(), out_data, out_indptr, out_indices
    fill = _bind(f"{_letter(A)}csr2bsr", *start, data, indptr, indices, side, *target)
    return [_in_turn(count, fill)], (out_data, out_indices, out_indptr)


def csr_to_csc(A: SparseArray) -> Prepared:
    (data, indices, indptr), out = A.buffers(), _blank(A.nnz, A.shape[1], A.dtype)
    with_values, algorithm = 1, 1
    buffers = data, indptr, indices, out[0], out[2], out[1]
    arguments = _handle(), *A.shape, A.nnz, *buffers, _type(A), with_values, _BASE_ZERO, algorithm
    return [_bind("Csr2cscEx2", *arguments, _buffer("Csr2cscEx2", *arguments))], out


def compress(A: SparseArray, tol: float) -> Prepared:
    """It loses negative values, so A must have none."""
    (data, indices, indptr), kept = A.buffers(), np.zeros(1, "i4")
    limit = (ctypes.c_float, ctypes.c_double)[_type(A)](tol)
    by_row = cupy.empty(A.shape[0], "i4")
    counted = A.shape[0], _general(), data, indptr, by_row, kept
    count = _bind(f"{_letter(A)}nnz_compress", _handle(), *counted, limit)
    count()
    cupy.cuda.Device().synchronize()
    out = _blank(int(kept[0]), A.shape[0], A.dtype)
    source = *A.shape, _general(), data, indices, indptr, A.nnz, by_row
    fill = _bind(f"{_letter(A)}csr2csr_compress", _handle(), *source, *out, limit)
    return [_in_turn(count, fill)], out


def to_dense(A: SparseArray, order: str) -> Prepared:
    dense = cupy.empty(A.shape, A.dtype, order)
    arguments = _handle(), _describe(A), _matrix(dense), _DEFAULT
    return [_bind("SparseToDense", *arguments, _buffer("SparseToDense", *arguments))], (dense,)


def from_dense(dense: Array, format: str) -> Prepared:
    """It may leave the indices unsorted."""
    out = _blank(int(cupy.count_nonzero(dense)), dense.shape[format == "csc"], dense.dtype)
    arguments = _handle(), _matrix(dense), _compressed(format.title(), dense.shape, *out), _DEFAULT
    buffer = _buffer("DenseToSparse", *arguments)
    steps = (_bind(f"DenseToSparse_{step}", *arguments, buffer) for step in ("analysis", "convert"))
    return [_in_turn(*steps)], out
