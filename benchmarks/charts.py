"""Pictures of results."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure


def save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def ratios(results: dict[str, Any], path: Path) -> None:
    """A bar for each case and type."""
    rows = [row for row in results["rows"] if row["peers"]]
    several_groups = len(results["summary"]) > 1
    labels = [f"{row['group']}: " * several_groups + row["case"] for row in rows]
    cases, dtypes = [*dict.fromkeys(labels)], [*dict.fromkeys(row["dtype"] for row in rows)]
    figure = Figure((7, 1.2 + 0.18 * len(cases) * len(dtypes)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(dtypes)
    for number, dtype in enumerate(dtypes):
        own = [
            (label, row) for label, row in zip(labels, rows, strict=True) if row["dtype"] == dtype
        ]
        places = [cases.index(label) - 0.4 + (number + 0.5) * height for label, _ in own]
        bars = axes.barh(places, [row["ratio"] for _, row in own], height, label=dtype)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(cases)), cases)
    axes.set(ylim=(len(cases) - 0.5, -0.5), xlabel="times as fast as the best peer")
    axes.set_title(next(iter(results["machine"].values())))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    save(figure, path)


def scaling(results: dict[str, Any], path: Path) -> None:
    """Efficiency against workers: a panel for each matrix and mode, and one for a projection."""
    rows, projected = results["rows"], results.get("projection", [])
    matrices = [*dict.fromkeys(row["matrix"] for row in rows)]
    mosaic = [[f"{matrix}, {mode}" for matrix in matrices] for mode in ("strong", "weak")]
    mosaic += [["PROJECTION, not measured: CG on the stencil, weak"] * len(matrices)] * bool(
        projected
    )
    figure = Figure((2 + 3.5 * len(matrices), 3 * len(mosaic)), layout="constrained")
    for title, axes in figure.subplot_mosaic(mosaic).items():  # type: ignore[arg-type]
        matrix, _, mode = str(title).rpartition(", ")
        own = [row for row in rows if row["matrix"] == matrix and row["mode"] in (mode, "both")]
        own, line, value = (
            (own, "operation", "efficiency")
            if own
            else (projected, "setting", "projected_efficiency")
        )
        names = [*dict.fromkeys(row[line] for row in (rows if line == "operation" else own))]
        for number, name in enumerate(names):
            if points := [(row["workers"], row[value]) for row in own if row[line] == name]:
                axes.plot(*zip(*points, strict=True), f"C{number}o-", label=name)
        counts = sorted({row["workers"] for row in own})
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, map(str, counts))
        axes.set(title=title, xlabel=f"workers on {results['device']}", ylabel="efficiency", ylim=0)
        if title == mosaic[0][0] or own is projected:
            axes.legend(frameon=False, fontsize=8)
    save(figure, path)
