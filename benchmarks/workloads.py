"""The matrices that are timed. At the large size each has about 100 million entries."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import dsparse as ds
from benchmarks.measure import Bench
from dsparse.local import SparseArray, gallery

type Workloads = Iterator[tuple[str, SparseArray]]

BLOCK_SIDES = (2, 3, 4, 5, 6, 8, 16, 32)
_LARGE = 105_000_000


def cube(side_when_large: int, bench: Bench) -> tuple[int, ...]:
    return (max(2, round(side_when_large * (bench.entries / _LARGE) ** (1 / 3))),) * 3


def cube_holding(entries: float, a_point: int) -> tuple[int, ...]:
    """The grid on which a stencil has about so many entries."""
    return (max(2, round((entries / a_point) ** (1 / 3))),) * 3


def csr(bench: Bench, *only: str) -> Workloads:
    share, on = bench.entries / _LARGE, {"device": bench.device}
    rows, cells = round(4_000_000 * share), (round(200_000 * share), 30_000)
    builders: dict[str, Callable[[], SparseArray]] = {
        "7-point": lambda: gallery.stencil(cube(256, bench), 7, **on),
        "7-point, constant": lambda: gallery.poisson(cube(256, bench), **on),
        "27-point": lambda: gallery.stencil(cube(160, bench), 27, **on),
        "27-point, constant": lambda: gallery.stencil(
            cube(160, bench), 27, values="constant", **on
        ),
        "mesh-like": lambda: gallery.mesh(rows, **on),
        "cells": lambda: gallery.random(cells, 600, **on),
        "cells, counts": lambda: gallery.counts(cells, 600, **on),
        "R-MAT": lambda: gallery.rmat(22 + round(math.log2(share)), **on),
        "uniform": lambda: gallery.random((rows, rows), 24, **on),
    }
    for name in only or builders:
        yield name, builders[name]()


def bsr(bench: Bench) -> Workloads:
    """27-point block stencils. A grid of side n has (3n - 2)**3 blocks."""
    for side in BLOCK_SIDES:
        grid = (round(((bench.entries / side**2) ** (1 / 3) + 2) / 3),) * 3
        yield f"{side}x{side}", gallery.stencil(grid, 27, blocksize=side, device=bench.device)


def real(bench: Bench) -> Workloads:
    """Each file of the folder, repeated along the diagonal, with fresh random values."""
    xp = bench.xp
    for path in sorted(bench.matrices.glob("*.mtx*")) if bench.matrices else ():
        try:
            small = ds.local.read_mtx(path, device=bench.device)
        except ValueError as error:
            print(f"skipped: {error}")
            continue
        (rows, columns), (_, indices, indptr) = small.shape, small.buffers()
        count = max(1, bench.entries // small.nnz)
        copies = xp.arange(count)[:, None]
        indptr = xp.concatenate([indptr[:1], (indptr[1:] + copies * small.nnz).ravel()])
        buffers = (
            bench.random(count * small.nnz, "f8"),
            (indices + copies * columns).ravel(),
            indptr,
        )
        yield path.name.split(".")[0], ds.local.from_csr(*buffers, (count * rows, count * columns))


def in_both_precisions(workloads: Workloads) -> Workloads:
    for name, matrix in workloads:
        yield name, matrix
        yield name, matrix.astype("f4")


def peer_modules(bench: Bench) -> tuple[Any, Any]:
    """CuPy's or SciPy's `sparse`, and its `linalg`."""
    name = "cupyx." * bench.on_gpu + "scipy.sparse"
    return importlib.import_module(name), importlib.import_module(f"{name}.linalg")


def peer_matrix(matrix: SparseArray) -> Any:
    return matrix.to_cupy() if matrix.device == "cuda" else matrix.to_scipy()
