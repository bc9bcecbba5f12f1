"""What a matrix looks like: its summary as HTML, and the density of its entries."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.kernels import structure
from dsparse.kernels.compressed import Compressed, Shape, ceil_div
from dsparse.kernels.devices import Array, move

MOST_BINS = 1024
_SHADES = " ·░▒▓█"
_LEVELS = 12
_INK, _BOUNDARY = "#1f5fa8", "#e4572e"
# More boundaries than this would hide the picture.
_MOST_BOUNDARIES = 64


def bin_sides(shape: Shape, bins: int) -> Shape:
    """How many rows, and how many columns, fall in one bin."""
    return max(1, ceil_div(shape[0], bins)), max(1, ceil_div(shape[1], bins))


def count_in_bins(storage: Compressed, first_row: int, sides: Shape, grid: Shape) -> Array:
    """A partition's share of the picture, on the host. It counts nonzeros."""
    scalars = structure.compress(structure.reblock(storage, (1, 1)), 0)
    if not scalars.nblocks:
        return np.zeros(grid, np.int64)
    rows = (structure.block_rows(scalars).astype(np.int64) + first_row) // sides[0]
    bins = rows * grid[1] + scalars.indices // np.int64(sides[1])
    return move(scalars.xp.bincount(bins, minlength=grid[0] * grid[1]), "cpu").reshape(grid)


def _frame(shape: Shape, cuts: Sequence[Sequence[int]], side: int, inside: str = "") -> str:
    """An SVG whose coordinates are the matrix's. No side is under a fifth of the other."""
    rows, columns = (max(1, size) for size in shape)
    height, width = (round(side * max(0.2, size / max(rows, columns))) for size in (rows, columns))
    across, down = (edges[:: max(1, ceil_div(len(edges), _MOST_BOUNDARIES))] for edges in cuts)
    lines = [f"M0 {at / rows * height:.1f}H{width}" for at in across]
    lines += [f"M{at / columns * width:.1f} 0V{height}" for at in down]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width + 2}" height="{height + 2}" '
        f'viewBox="-1 -1 {width + 2} {height + 2}">'
        f'<rect width="{width}" height="{height}" fill="white" stroke="#888"/>'
        f'<svg width="{width}" height="{height}" viewBox="0 0 1 1" preserveAspectRatio="none">'
        f'{inside}</svg><path d="{"".join(lines)}" stroke="{_BOUNDARY}"/></svg>'
    )


def summary_html(
    title: str, facts: Mapping[str, Any], shape: Shape, cuts: Sequence[Sequence[int]]
) -> str:
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th>{html.escape(name)}</th><td {left}>{html.escape(str(fact))}</td></tr>"
        for name, fact in facts.items()
    )
    table = f'<table><tr><th colspan="2" {left}>{title}</th></tr>{rows}</table>'
    return f"<table><tr><td>{table}</td><td>{_frame(shape, cuts, 140)}</td></tr></table>"


@dataclass(frozen=True, eq=False)
class Spy:
    """Where a matrix's nonzeros lie. It shows as text, or in a notebook as a picture.

    `counts` has a number for each bin of `sides` rows and columns. `cuts` are the boundaries
    between partitions, along the rows and along the columns.
    """

    counts: Array
    sides: Shape
    shape: Shape
    cuts: tuple[Sequence[int], Sequence[int]]

    @staticmethod
    def _shades(counts: Array, levels: int) -> Array:
        """0 for an empty bin, and up to `levels` on a logarithmic scale."""
        share = np.log1p(counts) / np.log1p(max(1, counts.max(initial=0)))
        return np.ceil(share * levels).astype(int)

    def to_svg(self) -> str:
        shades, paths = self._shades(self.counts, _LEVELS), []
        for level in range(1, _LEVELS + 1):
            cells = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(shades == level))
            paths.append(f'<path d="{cells}" fill-opacity="{0.1 + 0.9 * level / _LEVELS:.2f}"/>')
        down, across = (
            side / max(1, size) for side, size in zip(self.sides, self.shape, strict=True)
        )
        style = f'fill="{_INK}" shape-rendering="crispEdges" transform="scale({across} {down})"'
        return _frame(self.shape, self.cuts, 512, f"<g {style}>{''.join(paths)}</g>")

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        """At most 32 lines of 64 characters, with a mark beside or below each boundary."""
        counts, marks = self.counts, []
        for axis, most in enumerate((32, 64)):
            step = max(1, ceil_div(counts.shape[axis], most))
            if counts.size:
                counts = np.add.reduceat(counts, range(0, counts.shape[axis], step), axis)
            marks.append({at // (step * self.sides[axis]) for at in self.cuts[axis]})
        shades = self._shades(counts, len(_SHADES) - 1)
        columns = range(shades.shape[1])
        lines = [
            "│" + "".join(_SHADES[shade] for shade in row) + ("├" if number in marks[0] else "│")
            for number, row in enumerate(shades)
        ]
        bottom = "".join("┬" if column in marks[1] else "─" for column in columns)
        caption = "{:,} x {:,}".format(*self.shape) + f", {self.counts.sum():,} nonzeros"
        return "\n".join([f"┌{'─' * len(columns)}┐", *lines, f"└{bottom}┘", caption])
