"""Matrices to files, for eager and lazy ones alike. Each partition writes its own rows."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dsparse.io import matrix_market, npz, writing, zarr_writing
from dsparse.io.groups import Layout
from dsparse.io.locations import Location
from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed
from dsparse.kernels.dtypes import without_halves
from dsparse.local.checks import check_choice

if TYPE_CHECKING:
    from dsparse.local.base import Matrix


def _has_symmetry(matrix: Matrix, symmetry: str) -> bool:
    if symmetry == "general":
        return True
    is_skew = symmetry == "skew-symmetric"
    if matrix.shape[0] != matrix.shape[1] or (is_skew and matrix.dtype.kind in "bu"):
        return False
    mirrored = -matrix.T if is_skew else matrix.T.conj() if symmetry == "hermitian" else matrix.T
    return not int((matrix != mirrored).count_nonzero())


def _piece(draft: Location, number: int | str) -> Location:
    """Its suffix is the draft's, so it is compressed alike."""
    return draft.parent / f"{number}-{draft.name}"


def _write_lines(
    draft: Location, field: str, symmetry: str, storage: Compressed, number: int, first_row: int
) -> int:
    own = structure.to_triplets(structure.reblock(storage, (1, 1)).to_device("cpu"))
    triplets = replace(own, rows=own.rows.astype(np.int64) + first_row)
    return matrix_market.write_entries(_piece(draft, number), triplets, field, symmetry)


def to_mtx(matrix: Matrix, target: Location, overwrite: bool, pattern: bool, symmetry: str) -> None:
    field = "pattern" if pattern else matrix_market.field_for(matrix.dtype)
    check_choice(symmetry, "symmetry", tuple(matrix_market.MIRRORS))
    if (symmetry == "hermitian" and field != "complex") or (
        pattern and symmetry == "skew-symmetric"
    ):
        raise ValueError(f"Matrix Market has no {field} {symmetry} files")
    with writing.replacing(target, overwrite) as draft:
        if not _has_symmetry(matrix, symmetry):
            raise ValueError(f'this matrix is not {symmetry}; pass symmetry="general"')
        rows = matrix.tobsr(matrix.blocksize)
        counts = rows.visit_storage(functools.partial(_write_lines, draft, field, symmetry))
        matrix_market.write_header(
            _piece(draft, "header"), field, symmetry, rows.shape, sum(counts)
        )
        writing.concatenate(
            (_piece(draft, part) for part in ("header", *range(len(counts)))), draft
        )


def to_npz(matrix: Matrix, target: Location, overwrite: bool) -> None:
    if target.compression:
        raise ValueError(f"an npz file is compressed already, so {target} must end in .npz")
    with writing.replacing(target, overwrite) as draft:
        npz.write(draft, matrix.gathered_scipy())


def _count_blocks(storage: Compressed, number: int, first_row: int) -> int:
    return storage.nblocks


def to_zarr(matrix: Matrix, store: Location, key: str | None, overwrite: bool) -> None:
    target = zarr_writing.Target(store, key, matrix.shape, overwrite)
    matrix = matrix.astype(without_halves(matrix.dtype))
    if matrix.blocksize != (1, 1):
        # AnnData cannot open a store that holds a kind of matrix that it does not know.
        matrix = matrix.tobsr(1 if target.is_anndata else matrix.blocksize)
    rows = matrix.T if matrix.is_transposed else matrix
    counts = rows.visit_storage(_count_blocks)
    layout = Layout(matrix.format, rows.shape, rows.blocksize, rows.dtype, sum(counts))
    with target.draft(layout) as draft:
        rows.fill_draft(draft, counts)
