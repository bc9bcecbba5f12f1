"""Runs a solver's job on a `ds.local` matrix here, or on a distributed one through `spmd`."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from dsparse import local
from dsparse.collection.cluster import default_npartitions
from dsparse.collection.dense import as_dense
from dsparse.collection.matrix import SparseArray
from dsparse.kernels.dtypes import DType, product_dtype
from dsparse.kernels.vectors import vector_backend
from dsparse.local.operands import check_operand, on_device
from dsparse.partition import bounds as boundaries
from dsparse.resident import spmd
from dsparse.resident.communicator import Board, Communicator, Distributed
from dsparse.resident.job import map_leaves
from dsparse.resident.rows import Rows
from dsparse.resident.transport import Transport, check_transport

type AnyMatrix = SparseArray | local.SparseArray

_QUIET_S = 2
# Fewer steps than this seldom win back the time that packing takes.
_STEPS_TO_REPAY = 50


def check_matrix(A: Any, solver: str, square: bool) -> None:
    if not isinstance(A, SparseArray | local.SparseArray):
        raise TypeError(f"{solver} needs a dsparse matrix, not {type(A)}; use ds.asarray")
    if square and A.shape[0] != A.shape[1]:
        raise ValueError(f"{solver} needs a square matrix, not one of shape {A.shape}")


def prepared(A: AnyMatrix, most_steps: float = math.inf) -> AnyMatrix:
    """Small partitions of one worker are joined first, as each pair would exchange a halo."""
    if isinstance(A, local.SparseArray) and not A.is_transposed and most_steps < _STEPS_TO_REPAY:
        return A
    if isinstance(A, local.SparseArray) or A.plan or A.T.plan:
        return A.prepare()
    if A.npartitions > default_npartitions(A.npartitions):
        A = A.persist()
        kept = boundaries.even(A.npartitions, default_npartitions(A.npartitions, A.nbytes))
        A = A.with_bounds(tuple(A.bounds[edge] for edge in kept))
    return A.prepare()


def split_vector(vector: Any, name: str, A: AnyMatrix, axis: int) -> spmd.SplitArray | None:
    """A checked vector, to be split like the rows (0) or the columns (1) of A."""
    if vector is None:
        return None
    array = as_dense(vector, name, A.device)
    array = array[:, 0] if array.shape == (A.shape[axis], 1) else array
    check_operand(array, name, (A.shape[axis],), A)
    return spmd.SplitArray(array, axis)


def own_range(A: Any, axis: int) -> range:
    """The rows (0) or the columns (1) that a job's vectors hold. For a local matrix, all."""
    whole = range(A.shape[axis])
    return whole[(A.rows, A.columns)[axis]] if isinstance(A, Rows) else whole


def working_dtype(*operands: Any) -> DType:
    """The floating type that holds all the matrices and split arrays. The rest are skipped."""
    arrays = [item.array if isinstance(item, spmd.SplitArray) else item for item in operands]
    return product_dtype(tuple(a.dtype for a in arrays if hasattr(a, "dtype")), "f", None)


@contextlib.contextmanager
def _progress(solver: str) -> Iterator[Callable[[Any], None]]:
    """A line that shows (iterations, residual), in a terminal or a notebook, once it is slow."""
    disable = False if "ipykernel" in sys.modules else None  # None: unless it is a terminal
    with tqdm(desc=solver, delay=_QUIET_S, leave=False, disable=disable) as line:

        def report(progress: Any) -> None:
            if not line.disable:
                line.set_postfix(residual=progress[1], refresh=False)
                line.update(progress[0] - line.n)

        yield report


def _on_own_stream(comm: Communicator, job: Callable[..., Any], *arguments: Any) -> Any:
    with vector_backend(comm.device).own_stream():
        return job(comm, *arguments)


def call(
    solver: str, job: Callable[..., Any], A: AnyMatrix, *arguments: Any, transport: Transport
) -> Any:
    """``job(comm, A, *arguments)``, with the arguments and the results of `spmd`.

    A comes from `prepared`. The job must not change its vectors.
    """
    with _progress(solver) as report:
        if isinstance(A, SparseArray):
            return spmd.run(_on_own_stream, (job, A, *arguments), transport, report)
        check_transport(transport, A.device)

        def place(argument: Any) -> Any:
            if isinstance(argument, spmd.SplitArray):
                return on_device(argument.array, "a vector", A.device)
            return argument

        with contextlib.closing(Communicator(A.device, Board(report=report))) as comm:
            result = _on_own_stream(comm, job, A, *map(place, arguments))
    return map_leaves(lambda leaf: leaf.rows if isinstance(leaf, Distributed) else leaf, result)
