"""The plots of the papers' experiments. Each function draws on its `axes` or `panels`."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import NullLocator

from workflows.papers.content import RowStyle
from workflows.papers.controls import AS_WRITTEN, LEAK, RANDOM, Controls
from workflows.reporting.plots import COLORS, GRAY

WIDE_SIZE = (7.4, 3.6)
BLUE, RED, GREEN, _, ORANGE = COLORS[:5]
_MAX_POINTS = 2000
_MARKER_STYLES: dict[RowStyle, tuple[str, str, str]] = {
    "measured": ("Measured here", BLUE, BLUE),
    "hybrid": ("Measured here: this project's hybrid", GREEN, GREEN),
    "claim": ("Quoted from the paper", GRAY, "white"),
}


def plot_controls(axes: Axes, controls: Controls) -> None:
    line_styles = {AS_WRITTEN: ("o-", BLUE), RANDOM: ("s-", ORANGE), LEAK: ("x--", RED)}
    for name, line in controls.rmse_by_variant.items():
        line_format, color = line_styles[name]
        axes.plot(list(line), list(line.values()), line_format, color=color, label=name, linewidth=1.3)
    plot_reference_lines(axes, controls.item_mean.means["rmse"], controls.claimed_rmse)
    add_legend_beside(axes)
    axes.set(xlabel="Number of clusters, K", ylabel="RMSE", xticks=controls.cluster_counts)


def plot_reference_lines(axes: Axes, item_mean: float, claim: float | None) -> None:
    """Draw the RMSE of the item mean and the paper's claim as horizontal lines."""
    axes.axhline(item_mean, color=GRAY, linewidth=1, label="Item mean")
    if claim:
        axes.axhline(claim, color="black", linestyle=":", linewidth=1.2, label=f"Paper's claim ({claim})")


def add_legend_below(axes: Axes) -> None:
    """Add a one-row legend of the lines of `axes` under the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))


def add_legend_beside(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5))


def plot_graph(axes: Axes, positions: np.ndarray, edges: np.ndarray, has_edge: np.ndarray, title: str) -> None:
    """`edges` holds pairs of row indices of `positions`, and `has_edge` is a mask of the non-isolated users."""
    opacity = float(np.clip(12 / np.sqrt(len(edges) + 1), 0.05, 0.6))
    axes.add_collection(LineCollection(list(positions[edges]), colors=BLUE, linewidths=0.3, alpha=opacity))
    size = float(np.clip(2500 / len(positions), 2.5, 14))
    axes.scatter(
        positions[:, 0], positions[:, 1], c=np.where(has_edge, "#0b2942", "#c4c4c4"), s=size, linewidths=0, zorder=2
    )
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()


def plot_scatter_matrix(panels: Sequence[Axes], values: np.ndarray, names: Sequence[str]) -> None:
    """Plot each pair of columns, with histograms on the diagonal."""
    sample, last_index = values[:: 1 + len(values) // _MAX_POINTS], len(names) - 1
    for axes, (row, column) in zip(panels, product(range(len(names)), repeat=2), strict=True):
        axes.set(xlim=(-0.06, 1.06), ylim=(-0.06, 1.06), xticks=(0, 1), yticks=(0, 1))
        if row == column:
            counts, bin_edges = np.histogram(values[:, row], 20, (0, 1))
            axes.stairs(np.sqrt(counts / counts.max()), bin_edges, fill=True, color=GRAY, alpha=0.6)
        else:
            axes.scatter(sample[:, column], sample[:, row], s=3, alpha=0.5, color=BLUE, linewidths=0)
        axes.tick_params(labelbottom=row == last_index, labelleft=column == 0)
        axes.set(xlabel=names[column] * (row == last_index), ylabel=names[row] * (column == 0))


def plot_against_alpha(axes: Axes, alphas: Sequence[float], values: Sequence[float], label: str) -> None:
    axes.plot(alphas, values, "o-", color=BLUE, label=AS_WRITTEN, linewidth=1.3)
    axes.set(xscale="log", xlabel="alpha (log scale)", ylabel=label)
    axes.set_xticks(alphas, [f"{alpha:.3g}" for alpha in alphas], rotation=40)
    axes.xaxis.set_minor_locator(NullLocator())


def plot_cold_users(axes: Axes, lines: Mapping[str, Mapping[float, float]]) -> None:
    for (name, line), color, style in zip(lines.items(), (BLUE, GRAY, GREEN), ("o-", "s-", "D-"), strict=True):
        percents = [100 * share for share in line]
        axes.plot(percents, list(line.values()), style, color=color, label=name, linewidth=1.3)
    ticks = sorted({100 * share for line in lines.values() for share in line})
    axes.set(xlabel="Users with no training rating (%)", ylabel="RMSE on those users", xticks=ticks)
    add_legend_beside(axes)


def plot_method_ranking(axes: Axes, results: Sequence[tuple[str, float, RowStyle]]) -> None:
    """Plot one row per method, the first on top. Quoted values have hollow markers."""
    for style, (label, edge_color, face_color) in _MARKER_STYLES.items():
        if rows := [(value, row) for row, (_, value, row_style) in enumerate(results) if row_style == style]:
            axes.plot(*np.transpose(rows), "o", color=edge_color, markerfacecolor=face_color, markersize=6, label=label)
    axes.set_yticks(range(len(results)), [name for name, _, _ in results])
    for text, (_, _, style) in zip(axes.get_yticklabels(), results, strict=True):
        text.set(color=GRAY if style == "claim" else "black")
    axes.set(xlabel="RMSE (lower is better)", ylim=(len(results) - 0.4, -0.6))
    axes.grid(axis="y", color="#eeeeee")
    axes.legend(loc="upper right", frameon=True, edgecolor="#dddddd", framealpha=1)


def plot_mae_with_claims(
    panels: Sequence[Axes],
    cutoffs: Sequence[int],
    methods: Mapping[str, tuple[Sequence[float], Sequence[float] | None]],
) -> None:
    """Plot the measured and the claimed MAE at each cutoff, in one panel per method with a shared y axis."""
    for axes, (name, (measured, claimed)) in zip(panels, methods.items(), strict=False):
        axes.plot(cutoffs, measured, "o-", color=BLUE, label="Measured", linewidth=1.3)
        if claimed:
            axes.plot(cutoffs, claimed, "o:", color=GRAY, markerfacecolor="white", label="Paper's claim")
        axes.set(title=name, xticks=cutoffs, xlabel="N", ylabel="MAE")
        axes.sharey(panels[0])
        axes.label_outer()
    panels[0].autoscale(axis="y")  # sharing froze the limits at those of the first panel
    add_legend_below(panels[len(methods) - 1])
    for axes in panels[len(methods) :]:
        axes.remove()
