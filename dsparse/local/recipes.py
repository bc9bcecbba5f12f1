"""Generated matrices, as rules from which any range of rows can be built on any device.

Every random number is a hash of the seed and a place. So a matrix is the same however it is
partitioned, on the CPU and the GPU, and when a lost partition is built again.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, Shape, block_grid, empty, stack_rows
from dsparse.kernels.devices import Array, Device, namespace, namespace_of
from dsparse.kernels.dtypes import DType
from dsparse.kernels.triplets import Triplets
from dsparse.local.checks import check_blocksize, check_choice, check_count, check_shape

# Rows are generated this many values at a time, which bounds the scratch memory.
_BAND_VALUES = {"cpu": 2**19, "cuda": 2**24}


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    blocks_a_row: float
    # From block rows to the (row, column) pairs of their blocks, in any order; repeats are merged.
    pattern: Callable[[Array], tuple[Array, Array]]
    # From rows and columns, which broadcast, to the values there.
    values: Callable[[Array, Array, DType], Array]
    blocksize: Shape = (1, 1)

    def build(self, start: int, stop: int, dtype: DType, device: Device) -> Compressed:
        """The rows from `start` to `stop`, which lie on the edges of blocks."""
        height, width = self.blocksize
        band = max(1, int(_BAND_VALUES[device] / max(1, self.blocks_a_row * height * width)))
        edges = [*range(start // height, stop // height, band), stop // height]
        bands = [self._band(*rows, dtype, device) for rows in itertools.pairwise(edges)]
        return stack_rows(bands or [empty((0, self.shape[1]), self.blocksize, dtype, device)])

    def _band(self, first: int, last: int, dtype: DType, device: Device) -> Compressed:
        xp, (height, width) = namespace(device), self.blocksize
        shape = (last - first) * height, self.shape[1]
        rows, columns = self.pattern(xp.arange(first, last))
        grid = block_grid(shape, self.blocksize)
        merged = structure.assemble(Triplets(xp.ones(len(rows), bool), rows - first, columns, grid))
        block_rows = structure.block_rows(merged).astype(np.int64) + first
        places = structure.coordinates(block_rows, merged.indices, height, width)
        data = structure.cast(self.values(*places, dtype), dtype)
        return Compressed(data, merged.indices, merged.indptr, shape)


def _uniform(seed: int, stream: int, first: Array, second: Any) -> Array:
    """Numbers in (0, 1), by the finaliser of SplitMix64."""
    xp = namespace_of(first)
    z = xp.full(1, (seed * 0x9E3779B97F4A7C15 + stream * 0xD1B54A32D192ED03) % 2**64, "u8")
    for key in (first, second):
        z = (z ^ xp.asarray(key).astype("u8")) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z ^= z >> np.uint64(shift)
            z *= np.uint64(factor)
        z ^= z >> np.uint64(31)
    return ((z >> np.uint64(12)).astype("f8") + 0.5) / 2.0**52


def _random_values(seed: int, rows: Array, columns: Array, dtype: DType) -> Array:
    real = _uniform(seed, 0, rows, columns)
    if dtype.kind == "c":
        return real + 1j * _uniform(seed, 1, rows, columns)
    return 1 + 9 * real if dtype.kind in "biu" else real


def _count_values(seed: int, rows: Array, columns: Array, dtype: DType) -> Array:
    """Geometric, as sequencing counts roughly are: most are 1."""
    xp = namespace_of(rows)
    return 1 + xp.floor(xp.log(_uniform(seed, 0, rows, columns)) / math.log(0.4))


def _laplacian_values(diagonal: int, rows: Array, columns: Array, dtype: DType) -> Array:
    return namespace_of(rows).where(rows == columns, diagonal, -1)


def _pairs(rows: Array, columns: Array, wanted: Array) -> tuple[Array, Array]:
    """The wanted places of a table that has one line of candidate columns for each row."""
    xp = namespace_of(rows)
    return xp.broadcast_to(rows[:, None], columns.shape)[wanted], columns[wanted]


def _stencil_pattern(grid: tuple[int, ...], offsets: Array, rows: Array) -> tuple[Array, Array]:
    xp = namespace_of(rows)
    inside, shifts, stride = xp.ones((len(rows), len(offsets)), bool), 0, 1
    for size, steps in zip(grid[::-1], xp.asarray(offsets.T[::-1].copy()), strict=True):
        neighbours = (rows // stride % size)[:, None] + steps
        inside &= (neighbours >= 0) & (neighbours < size)
        shifts, stride = shifts + steps * stride, stride * size
    return _pairs(rows, rows[:, None] + shifts, inside)


def stencil(
    grid: Sequence[int],
    points: int | None = None,
    *,
    blocksize: int | Shape = 1,
    values: Literal["random", "constant"] = "random",
    seed: int = 0,
) -> Recipe:
    """A stencil on a grid whose last axis varies fastest, with a dense block for each neighbour.

    In d dimensions `points` is 2d + 1 (the default) or 3**d: in 3-D, 7 or 27. Constant values
    are -1, and on the diagonal the number of other entries in a full row.
    """
    sizes = tuple(check_count(size, "each side of grid", 1) for size in np.atleast_1d(grid))
    check_choice(len(sizes), "the number of sides of grid", (1, 2, 3, 4))
    star, box = 2 * len(sizes) + 1, 3 ** len(sizes)
    points = check_choice(star if points is None else points, "points", (star, box))
    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=len(sizes))))
    offsets = offsets if points == box else offsets[abs(offsets).sum(axis=1) <= 1]
    height, width = check_blocksize(blocksize)
    if check_choice(values, "values", ("random", "constant")) == "random":
        rule = functools.partial(_random_values, check_count(seed, "seed"))
    else:
        rule = functools.partial(_laplacian_values, points * width - 1)
    shape = math.prod(sizes) * height, math.prod(sizes) * width
    pattern = functools.partial(_stencil_pattern, sizes, offsets)
    return Recipe(shape, points, pattern, rule, (height, width))


def poisson(grid: Sequence[int]) -> Recipe:
    """The finite-difference Laplacian on a grid, with Dirichlet boundaries."""
    return stencil(grid, values="constant")


def _mesh_pattern(size: int, reach: int, seed: int, rows: Array) -> tuple[Array, Array]:
    xp = namespace_of(rows)
    slots = xp.arange(30)
    wanted = slots < 22 + xp.floor(9 * _uniform(seed, 2, rows, 0))[:, None]
    nearby = xp.floor(121 * _uniform(seed, 3, rows[:, None], slots)).astype("i8") - 60
    columns = rows[:, None] + (slots % 3 - 1) * reach + nearby
    return _pairs(rows, columns, wanted & (columns >= 0) & (columns < size))


def mesh(size: int, *, reach: int = 12_000, seed: int = 0) -> Recipe:
    """Like an unstructured mesh: 22 to 30 entries a row, within 60 of three diagonals.

    Those are the main one and two that lie `reach` from it.
    """
    size, reach, seed = map(
        check_count, (size, reach, seed), ("size", "reach", "seed"), strict=True
    )
    pattern = functools.partial(_mesh_pattern, size, reach, seed)
    return Recipe((size, size), 30, pattern, functools.partial(_random_values, seed))


def _uniform_pattern(width: int, per_row: int, seed: int, rows: Array) -> tuple[Array, Array]:
    xp = namespace_of(rows)
    columns = (width * _uniform(seed, 2, rows[:, None], xp.arange(per_row))).astype("i8")
    return _pairs(rows, columns, columns < width)


def _scattered(shape: Shape, per_row: int, seed: int, rule: Callable[..., Array]) -> Recipe:
    shape = check_shape(shape)
    per_row = check_count(per_row, "per_row")
    seed = check_count(seed, "seed")
    pattern = functools.partial(_uniform_pattern, shape[1], per_row, seed)
    return Recipe(shape, per_row, pattern, functools.partial(rule, seed))


def random(shape: Shape, per_row: int, *, seed: int = 0) -> Recipe:
    """Values in (0, 1) at `per_row` uniformly drawn columns of each row; repeats are merged."""
    return _scattered(shape, per_row, seed, _random_values)


def counts(shape: Shape, per_row: int, *, seed: int = 0) -> Recipe:
    """Like a cells-by-genes table: the places of `random`, holding small whole numbers."""
    return _scattered(shape, per_row, seed, _count_values)


def _shuffle(labels: Array, scale: int, inverse: bool) -> Array:
    """A fixed permutation of the numbers below 2**scale, or its inverse."""
    factor = 0x9E3779B97F4A7C15
    factor = pow(factor, -1, 2**64) if inverse else factor
    mask, half = np.uint64(2**scale - 1), np.uint64((scale + 1) // 2)
    mixed = labels.astype("u8") * np.uint64(factor) & mask
    for _ in range(2):
        mixed = (mixed ^ mixed >> half) * np.uint64(factor) & mask
    return mixed.astype("i8")


def _rmat_pattern(scale: int, edges: int, seed: int, rows: Array) -> tuple[Array, Array]:
    """R-MAT a row at a time: the row's bits give its degree, and the odds of each column bit."""
    xp, (a, b, c, d) = namespace_of(rows), (0.57, 0.19, 0.19, 0.05)
    sources = _shuffle(rows, scale, inverse=True)
    ones = sum((sources >> level) & 1 for level in range(scale))
    by_ones = [edges * (a + b) ** (scale - k) * (c + d) ** k for k in range(scale + 1)]
    ends = (xp.asarray(by_ones)[ones] + _uniform(seed, 2, rows, 0)).astype("i8").cumsum()
    edge = xp.arange(int(ends[-1]))
    owner = xp.searchsorted(ends, edge, side="right")
    number, sources, targets = ends[owner] - edge, sources[owner], xp.zeros(len(edge), "i8")
    for level in range(scale):
        odds = xp.where((sources >> level) & 1, d / (c + d), b / (a + b))
        targets |= (_uniform(seed, 3 + level, sources, number) < odds).astype("i8") << level
    return rows[owner], _shuffle(targets, scale, inverse=False)


def rmat(scale: int, edge_factor: int = 16, *, seed: int = 0) -> Recipe:
    """A power-law graph of 2**scale vertices, R-MAT (.57, .19, .19), with shuffled labels."""
    size = check_count(2 ** min(63, check_count(scale, "scale", 1)), "2**scale")
    edges, seed = size * check_count(edge_factor, "edge_factor"), check_count(seed, "seed")
    pattern = functools.partial(_rmat_pattern, scale, edges, seed)
    return Recipe((size, size), edge_factor, pattern, functools.partial(_random_values, seed))
