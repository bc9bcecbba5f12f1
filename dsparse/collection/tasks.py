"""What a task runs when an operation that is shared with `ds.local` meets a partition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dsparse import local
from dsparse.kernels.devices import Array, move
from dsparse.kernels.dtypes import DType
from dsparse.local import pictures
from dsparse.local.reductions import Reduction


@dataclass(frozen=True)
class Opaque:
    """A user's arguments, which Dask must not look into."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def map_storage(part: local.SparseArray, function: Callable[..., Any], *operands: Any) -> Any:
    return part.map_storage(function, *operands)


def visit_storage(part: local.SparseArray, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(part.storage, *arguments)


def reduce_rows(part: local.SparseArray, reduction: Reduction) -> Array:
    return part.reduce_storage(reduction, 1)


def start_reduction(part: local.SparseArray, reduction: Reduction, axis: int | None) -> Any:
    return reduction.partial(part.storage, axis)


def finish_reduction(partial: Any, reduction: Reduction, axis: int | None) -> Array:
    return reduction.values(partial, axis)


def count_in_bins(part: local.SparseArray, *arguments: Any) -> Array:
    return pictures.count_in_bins(part.storage, *arguments)


def vector_as_column(part: local.SparseVector) -> local.SparseArray:
    return part.as_column()


def to_foreign(part: local.SparseArray) -> Any:
    return part.to_cupy(copy=False) if part.device == "cuda" else part.to_scipy(copy=False)


def call_on_partition(
    part: local.SparseArray, fn: Callable[..., Any], given: Opaque, like: Any = None
) -> Any:
    """`fn`'s result, as a dense array or a matrix by rows. `like` is what `describe` must give."""
    result = fn(part, *given.args, **given.kwargs)
    if isinstance(result, local.SparseArray) or hasattr(result, "tocsr"):
        result = local.asarray(result, device=part.device)
        result = result.tobsr(result.blocksize)
    elif hasattr(result, "ndim"):
        result = move(result, part.device)
    if getattr(result, "shape", ())[:1] != part.shape[:1] or result.ndim > 2:
        raise ValueError(
            f"fn must return a sparse matrix, or a 1-D or 2-D array, with the partition's "
            f"{part.shape[0]} rows, not {result!r}"
        )
    if like and describe(result) != like:
        raise ValueError(
            "fn must give the same (columns, dtype, block size) for each partition, but gave "
            f"{describe(result)} where {like} was expected; pass meta="
        )
    return result


def describe(result: Any) -> tuple[tuple[int, ...], DType, Any]:
    return result.shape[1:], result.dtype, getattr(result, "blocksize", None)
