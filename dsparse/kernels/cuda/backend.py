"""The CUDA functions under the names of `dsparse.kernels.backend.Backend`."""

from dsparse.kernels.cuda.blocks import to_blocks, to_scalars
from dsparse.kernels.cuda.columns import count_by_column, take_columns, transpose
from dsparse.kernels.cuda.compress import count, find_large_blocks, select
from dsparse.kernels.cuda.dense import diagonal, from_dense, to_dense, triplets_to_dense
from dsparse.kernels.cuda.elementwise import align, combine, scale
from dsparse.kernels.cuda.extremes import find_extremes
from dsparse.kernels.cuda.packing import prepare
from dsparse.kernels.cuda.products import multiply
from dsparse.kernels.cuda.rows import append_rows, block_rows, take_rows
from dsparse.kernels.cuda.sorting import assemble
from dsparse.kernels.cuda.spgemm import spgemm
from dsparse.kernels.cuda.spvv import spvv
from dsparse.kernels.cuda.survey import is_canonical, span
from dsparse.kernels.cuda.values import add, add_at, cast, conjugate, digest, take_blocks, total

__all__ = [
    "add",
    "add_at",
    "align",
    "append_rows",
    "assemble",
    "block_rows",
    "cast",
    "combine",
    "conjugate",
    "count",
    "count_by_column",
    "diagonal",
    "digest",
    "find_extremes",
    "find_large_blocks",
    "from_dense",
    "is_canonical",
    "multiply",
    "prepare",
    "scale",
    "select",
    "span",
    "spgemm",
    "spvv",
    "take_blocks",
    "take_columns",
    "take_rows",
    "to_blocks",
    "to_dense",
    "to_scalars",
    "total",
    "transpose",
    "triplets_to_dense",
]
