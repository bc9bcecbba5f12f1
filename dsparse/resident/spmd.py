"""Runs one function on every worker that holds rows of a matrix."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
from distributed import Client

from dsparse.collection.cluster import current_client, workers
from dsparse.collection.dense import as_dense, cut_at
from dsparse.collection.matrix import SparseArray
from dsparse.collection.parts import Parts
from dsparse.collection.plan import Plan
from dsparse.kernels.devices import Device, device_of
from dsparse.partition.bounds import Bounds
from dsparse.resident import placement, seats
from dsparse.resident.communicator import Board, Communicator
from dsparse.resident.job import DenseSlot, Job, MatrixSlot, ResultSlot, Summary, map_leaves
from dsparse.resident.launch import Launch, taking_turns
from dsparse.resident.rows import Layout
from dsparse.resident.transport import Transport, check_transport


@dataclass(frozen=True)
class SplitArray:
    """A dense argument that is cut like one side of the first matrix."""

    array: Any
    axis: int


def rows(array: Any) -> SplitArray:
    """Marks a dense argument of `spmd` to be split like the rows of the matrix."""
    return SplitArray(array, 0)


def spmd(fn: Callable[..., Any], *args: Any, transport: Transport = "auto") -> Any:
    """Run ``fn(comm, *args)`` on every worker that holds rows of the first matrix, and wait.

    Each matrix becomes that rank's `Rows`. A Dask array is split like the first matrix's columns
    or, wrapped in `ds.rows`, like its rows; the rank gets a copy of its part. Any other argument
    is sent whole. In the result, which may nest tuples, lists and dicts, ``comm.distributed(x)``
    becomes a Dask array, and anything else comes from rank 0. With no client it runs here.

    >>> def power_method(comm, A, x):
    ...     for _ in range(200):
    ...         x = A @ x
    ...         x /= comm.norm(x)
    ...     return float(comm.dot(x, A @ x))
    >>> import dask.array as da
    >>> round(ds.spmd(power_method, ds.gallery.poisson((3,)), da.ones(3)), 6)
    3.414214
    """
    return run(fn, args, transport, lambda progress: None)


def _planned(A: SparseArray) -> tuple[Plan, bool]:
    """A plan for A, and whether A takes it backwards."""
    if A.is_transposed and not A.plan and A.T.plan:
        return _planned(A.T)[0], True
    plan = A.prepare().plan
    assert plan
    return plan, False


def _sides(plan: Plan, is_backwards: bool) -> tuple[Bounds, Bounds]:
    return (plan.x_bounds, plan.row_bounds) if is_backwards else (plan.row_bounds, plan.x_bounds)


class _Arguments:
    """The arguments of one call, checked. Matrices are prepared, and nothing else is moved yet."""

    def __init__(self, args: Sequence[Any]) -> None:
        matrices = {k: A for k, A in enumerate(args) if isinstance(A, SparseArray)}
        if not matrices:
            raise TypeError("spmd needs a ds.SparseArray among its arguments, to place the ranks")
        first = matrices[min(matrices)]
        self.device: Device = first.device
        self.args = [SplitArray(a, 1) if isinstance(a, da.Array) else a for a in args]
        self.dense = {
            k: self._check(a, first) for k, a in enumerate(self.args) if isinstance(a, SplitArray)
        }
        self.plans = {k: _planned(A) for k, A in matrices.items()}
        self.plan, self.sides = self.plans[min(matrices)][0], _sides(*self.plans[min(matrices)])
        for k, A in matrices.items():
            cuts = {side[-1]: side for side in self.sides}
            fits = all(cuts.get(side[-1], side) == side for side in _sides(*self.plans[k]))
            if not fits or (A.device, A.npartitions) != (first.device, first.npartitions):
                raise ValueError(
                    f"every matrix must have the device and the partitions of the first, {first}, "
                    f"but argument {k} is {A}; use repartition(chunks=...) or to_device()"
                )

    def _check(self, split: SplitArray, matrix: SparseArray) -> SplitArray:
        array, length = as_dense(split.array, "an array", matrix.device), matrix.shape[split.axis]
        if array.ndim not in (1, 2) or len(array) != length:
            raise ValueError(
                f"an array that is split like the {('rows', 'columns')[split.axis]} of a matrix of "
                f"shape {matrix.shape} must have the shape ({length},) or ({length}, k), not "
                f"{array.shape}; Dask arrays are split like the columns, unless in ds.rows()"
            )
        return SplitArray(array, split.axis)

    def bind(
        self, fn: Callable[..., Any], shares: Bounds, fetch: Callable[[Parts], list[Any]]
    ) -> tuple[Job, list[list[Any]]]:
        """The job, and each rank's inputs as `fetch` gives them."""
        slots, inputs = list(self.args), [list[Any]() for _ in shares[1:]]
        for k in sorted({*self.plans, *self.dense}):
            if k in self.dense:
                array, side = self.dense[k].array, self.sides[self.dense[k].axis]
                # The rank moves host arrays itself, which saves a round of tasks.
                device = device_of(da.utils.meta_from_array(array))
                pieces = fetch(cut_at(array, tuple(side[at] for at in shares), device))
                slots[k] = DenseSlot()
            else:
                plan, is_backwards = self.plans[k]
                layout = Layout(plan.row_bounds, plan.x_bounds, plan.links, shares)
                pieces = [([], []) for _ in inputs]
                for number, split in enumerate(fetch(plan.splits)):
                    pieces[layout.rank_of(number)][0].append(split)
                for link, request in zip(plan.links, fetch(plan.requests), strict=True):
                    pieces[layout.rank_of(link.owner)][1].append(request)
                slots[k] = MatrixSlot(layout, is_backwards)
            for own, piece in zip(inputs, pieces, strict=True):
                own.append(piece)
        return Job(fn, tuple(slots), self.device), inputs


def _run_on_workers(
    client: Client,
    fn: Callable[..., Any],
    arguments: _Arguments,
    transport: Transport,
    report: Callable[[Any], None],
) -> tuple[list[Summary], list[Any]]:
    futures: list[Any] = []

    def fetch(parts: Parts) -> list[Any]:
        found = placement.futures_for(parts)
        futures.extend(found)
        return found

    holders = placement.finish(client, fetch(arguments.plan.splits))
    ranks, shares = placement.assign(holders, workers(client))
    job, inputs = arguments.bind(fn, shares, fetch)
    with taking_turns(client):
        # A worker may have one thread, which its rank will not give up for an input.
        holders = placement.finish(client, futures)
        needed = {min(held) for held in holders if {*held}.isdisjoint(ranks)}
        return Launch(client, ranks, needed).run(job, inputs, transport, report)


def run(
    fn: Callable[..., Any], args: Sequence[Any], transport: Transport, report: Callable[[Any], None]
) -> Any:
    """`spmd`, where `report` is called now and then with rank 0's progress."""
    if not callable(fn):
        raise TypeError(f"fn must be a function of (comm, *args), not {type(fn)}")
    if seats.is_inside_a_rank():
        raise RuntimeError("a rank cannot launch others; call spmd and solvers from the client")
    arguments, client = _Arguments(args), current_client()
    check_transport(transport, arguments.device)
    if client:
        summaries, results = _run_on_workers(client, fn, arguments, transport, report)
    else:
        job, (inputs,) = arguments.bind(fn, (0, arguments.plan.splits.count), Parts.gather)
        summary, arrays = job.run(Communicator(job.device, Board(report=report)), inputs)
        summaries, results = [summary], [arrays]
    return _join(summaries, Parts.adopt(results), arguments.device)


def _join(summaries: Sequence[Summary], results: Parts, device: Device) -> Any:
    kinds = [[(shape[1:], dtype) for shape, dtype in summary.arrays] for summary in summaries]
    for rank, own in enumerate(kinds):
        if own != kinds[0]:
            raise ValueError(
                "every rank must return the same distributed arrays, but their row shapes and "
                f"types are {kinds[0]} on rank 0 and {own} on rank {rank}"
            )

    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, ResultSlot):
            return leaf
        lengths = tuple(summary.arrays[leaf.number][0][0] for summary in summaries)
        row_shape, dtype = kinds[0][leaf.number]
        return results.map(operator.getitem, leaf.number).to_dense(
            lengths, dtype, device, row_shape
        )

    return map_leaves(fill, summaries[0].value)
