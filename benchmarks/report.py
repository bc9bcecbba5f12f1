"""The table and the JSON."""

import math
import statistics
from dataclasses import asdict, dataclass, field
from typing import Any

_LINE = "{:<38}{:<11}{:>10}{:>9}{:>7}{:>7}{:>9}{:>7}  {}"


@dataclass(frozen=True)
class Row:
    group: str
    case: str
    dtype: str
    seconds: float
    peers: dict[str, float]
    # The fewest bytes that must move: each input read once, and each output written once.
    moved: int
    flops: int = 0
    # The peak of memory beyond the input and the output, as a share of those.
    scratch: float | None = None
    # cuSPARSE's times once the matrix is stored another way. They do not count in the ratio.
    other_layouts: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """How many times faster than the best peer; NaN if there is none."""
        return min(self.peers.values(), default=math.nan) / self.seconds


class Report:
    def __init__(self, machine: dict[str, Any], bandwidth: float) -> None:
        self.machine, self.bandwidth = machine, bandwidth
        self.rows: list[Row] = []
        print(", ".join(f"{name} {value}" for name, value in machine.items()))
        print(f"measured bandwidth {bandwidth / 1e9:,.0f} GB/s; times are medians, in us")

    def _figures(self, row: Row) -> dict[str, Any]:
        rate = row.moved / row.seconds
        return {
            "gflops": row.flops / row.seconds / 1e9,
            "gb_per_s": rate / 1e9,
            "bandwidth_share": rate / self.bandwidth,
            "ratio": row.ratio if row.peers else None,
        }

    def add(self, row: Row) -> None:
        if not self.rows or self.rows[-1].group != row.group:
            titles = "dsparse", "GFlop/s", "GB/s", "share", "scratch", "ratio", "peers"
            print("\n" + _LINE.format(row.group, "", *titles))
        self.rows.append(row)
        figures, times = self._figures(row), row.peers | row.other_layouts
        line = _LINE.format(
            row.case,
            row.dtype,
            f"{row.seconds * 1e6:,.1f}",
            f"{figures['gflops']:.1f}" if row.flops else "",
            f"{figures['gb_per_s']:,.0f}",
            f"{figures['bandwidth_share']:.0%}",
            "" if row.scratch is None else f"{row.scratch:.0%}",
            f"{row.ratio:.2f}",
            ", ".join(f"{name} {seconds * 1e6:,.1f}" for name, seconds in times.items()),
        )
        print(line, flush=True)
        if row.details:
            print("   ", ", ".join(f"{name}: {value}" for name, value in row.details.items()))

    def finish(self) -> dict[str, Any]:
        """Prints the summary, and returns all the results."""
        summary = {}
        print("\nratio to the best peer: geometric mean, least")
        for group in dict.fromkeys(row.group for row in self.rows if row.peers):
            ratios = [row.ratio for row in self.rows if row.group == group and row.peers]
            summary[group] = {"mean": statistics.geometric_mean(ratios), "least": min(ratios)}
            print("{:<34}{mean:>8.2f}{least:>8.2f}".format(group, **summary[group]))
        rows = [asdict(row) | self._figures(row) for row in self.rows]
        return {
            "machine": self.machine,
            "bandwidth": self.bandwidth,
            "rows": rows,
            "summary": summary,
        }
