"""Plots in one style. Each function draws on its `axes` or `panels`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from recsys.utils.files import atomic_write

# Okabe and Ito's colorblind-safe palette.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GRAY = "#777777"
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a user's text is literal
}


@contextmanager
def create_figure(
    target: Path | BinaryIO,
    title: str = "",
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (4.6, 3.3),
) -> Iterator[list[Axes]]:
    """Yield `rows * columns` axes, each of `size` inches, and write the PNG to `target` when the block ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, with one warning per character.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        if title:
            figure.suptitle(title, fontsize=10)
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        if isinstance(target, Path):
            with atomic_write(target) as file:
                figure.savefig(file, format="png", dpi=130)
        else:
            figure.savefig(target, format="png", dpi=130)


def plot_curves(axes: Axes, lines: Mapping[str, Sequence[float]], x_label: str, y_label: str) -> None:
    for name, values in lines.items():
        axes.plot(range(1, len(values) + 1), values, label=name, linewidth=1.3)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


def plot_cluster_scan(panels: Sequence[Axes], scan: Any) -> None:
    criteria = (
        ("elbow", scan.distortion, "Sum of squared distances", 1),
        ("silhouette", scan.silhouette, "Mean silhouette", 2),
    )
    for axes, (rule, values, label, min_k) in zip(panels, criteria, strict=True):
        axes.plot(range(min_k, len(values) + 1), values[min_k - 1 :], "o-", linewidth=1.3)
        axes.axvline(scan.select_k(rule), color=COLORS[1], linestyle="--", linewidth=1)
        axes.set(xlabel="K", ylabel=label, title=f"{rule.capitalize()}: K = {scan.select_k(rule)}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_code_by_cluster(panels: Sequence[Axes], code: np.ndarray, labels: np.ndarray) -> None:
    """Plot code units 1 and 2, then 3 and 4, and so on. The indices wrap around at the code's width."""
    stride = 1 + len(code) // 8000
    palette = np.array(matplotlib.colormaps["tab10" if labels.max() < 10 else "tab20"].colors)  # type: ignore[attr-defined]
    for index, axes in enumerate(panels):
        x, y = 2 * index % code.shape[1], (2 * index + 1) % code.shape[1]
        colors = palette[labels[::stride] % len(palette)]
        axes.scatter(code[::stride, x], code[::stride, y], c=colors, s=7, alpha=0.7, linewidths=0)
        axes.set(xlabel=f"Code unit {x + 1}", ylabel=f"Code unit {y + 1}")


def plot_reliability(axes: Axes, folds: Sequence[Mapping[str, Sequence[float]]]) -> None:
    axes.plot([0, 1], [0, 1], color=GRAY, linestyle="--", linewidth=1, label="Perfect calibration")
    for index, fold in enumerate(folds):
        label = "Measured" if index == 0 else None
        axes.plot(fold["predicted"], fold["observed"], "o-", color=COLORS[0], linewidth=1, label=label)
    axes.set(xlabel="Predicted probability of relevance", ylabel="Share that was relevant")
    axes.legend()


def plot_fold_values(axes: Axes, folds: Mapping[str, Sequence[float]], label: str) -> None:
    """Plot one row per model, the first on top, with a small marker per fold and a large one for the mean."""
    for row, values in enumerate(folds.values()):
        if values:
            axes.plot(values, [row] * len(values), "o", color=GRAY, alpha=0.5, markersize=3)
            axes.plot(np.mean(values), row, "o", color=COLORS[0], markersize=7)
    axes.set_yticks(range(len(folds)), list(folds))
    axes.set(xlabel=label, ylim=(len(folds) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")


def plot_against_setting(
    axes: Axes, name: str, points: Mapping[str, Sequence[tuple[float, float]]], label: str
) -> None:
    """`points` maps each value of a setting to (validation, test) pairs, the best on validation first."""
    for index, pairs in enumerate(points.values()):
        axes.plot([index] * len(pairs), [pair[0] for pair in pairs], "o", color=GRAY, alpha=0.25, markersize=3)
    best = np.array([pairs[0] for pairs in points.values()])
    axes.plot(best[:, 0], "o-", label="Best point: validation")
    axes.plot(best[:, 1], "s--", label="The same point: test")
    axes.set_xticks(range(len(points)), list(points), rotation=30 if sum(map(len, points)) > 36 else 0)
    axes.set(xlabel=name, ylabel=label)
    axes.legend()


def plot_lines(
    axes: Axes, x_values: Sequence[Any], lines: Mapping[str, Sequence[float]], x_label: str, y_label: str
) -> None:
    """Plot one line per name. `x_values` are evenly spaced tick labels."""
    for name, values in lines.items():
        axes.plot(values, "o-", label=name, linewidth=1.3)
    axes.set_xticks(range(len(x_values)), [str(value) for value in x_values])
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend()
