"""Zip plots (Morris, White and Crowther 2019): confidence intervals, ranked by how narrowly they cover the truth."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from itedist.reporting.artifacts import MAX_ZIP_COLUMNS, ArtifactSpec, CellKey, group_by
from itedist.reporting.figures.axes import REFERENCE_LINE_STYLE, set_linear_scale, set_ticks
from itedist.reporting.figures.layout import PanelGrid, add_annotation, create_panels
from itedist.reporting.index import MethodGroup, ResultsIndex

type _PanelKey = tuple[str, MethodGroup]  # an estimand, and methods with identical estimates of it

_COVERING_COLOR, _MISSING_COLOR = "#a6d4f0", "#b84a00"  # light and dark, so they differ in grayscale


class _Intervals(NamedTuple):
    """The confidence limits minus the true value, and the panel's annotation."""

    annotation: str
    lower: np.ndarray = np.empty(0)
    upper: np.ndarray = np.empty(0)


def plot_intervals(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot a panel for each cell, estimand and method group that has confidence intervals."""
    cells, labels = artifact.cells, index.labels
    keys = [
        (estimand, group)
        for estimand in artifact.estimands
        for group in index.group_methods(cells, estimand)
        if any(row["coverage_replicates"] for row in index.list_summary_rows(cells, group, [estimand]))
    ]
    if not keys:
        ((ax,),) = rows = create_panels(figure, [1])
        set_ticks(ax.xaxis, [])
        set_ticks(ax.yaxis, [])
        add_annotation(ax, "no intervals")
        return PanelGrid(rows, [], 1)

    intervals = {key: {cell: _select_intervals(index, cell, *key) for cell in cells} for key in keys}
    key_rows = _arrange_keys(keys, len(cells))
    is_regular = len(key_rows) == 1  # every column shows the same key
    rows = create_panels(figure, list(map(len, key_rows)) * len(cells), share_x=is_regular, share_y=True)
    row_contents = itertools.product(zip(cells, labels.format_distinct_keys(cells), strict=True), key_rows)
    for row, ((cell, cell_label), row_keys) in zip(rows, row_contents, strict=True):
        row[0].set_ylim(0, 100)
        row[0].set_ylabel(f"{cell_label}\nPercentile")
        set_ticks(row[0].yaxis, [0, 50, 100])
        for ax, (estimand, group) in zip(row, row_keys, strict=True):
            if row is rows[0] or not is_regular:
                ax.set_title(f"{labels.format_estimand(estimand)}\n{labels.format_method_group(group)}")
                _set_error_scale(ax, list(intervals[estimand, group].values()))
            _plot_panel(ax, intervals[estimand, group][cell], index.level)
    for ax in rows[-1]:
        ax.set_xlabel("Interval − true value")
    legend = [
        ("Covers the true value", Patch(color=_COVERING_COLOR)),
        ("Does not cover it", Patch(color=_MISSING_COLOR)),
    ]
    return PanelGrid(rows, legend, 1.1 if is_regular else 0.8)


def _arrange_keys(keys: list[_PanelKey], cell_count: int) -> list[list[_PanelKey]]:
    """Return the rows of panels for one cell: a single row if it fits, and otherwise rows for each estimand."""
    # Narrow panels are used only if the page has no space for more rows.
    if len(keys) <= (MAX_ZIP_COLUMNS if cell_count > 2 else MAX_ZIP_COLUMNS - 2):
        return [keys]
    key_groups = group_by(keys, lambda key: key[0]).values()
    longest = max(map(len, key_groups))
    column_count = math.ceil(longest / math.ceil(longest / MAX_ZIP_COLUMNS))
    return [list(row) for group in key_groups for row in itertools.batched(group, column_count, strict=False)]


def _select_intervals(index: ResultsIndex, cell: CellKey, estimand: str, group: MethodGroup) -> _Intervals:
    """Return the intervals to plot.

    There are none if any bootstrap stopped early: its limits are imprecise, and the others are a biased selection.
    """
    row, estimates = index.get_summary_row(cell, group[0], estimand), index.get_estimates(cell, group[0], estimand)
    if not row["coverage_replicates"]:
        return _Intervals("no true value" if index.get_withheld_reason(cell, estimand) else "no intervals")
    annotation = f"{row['coverage']:.0%} of {row['coverage_replicates']}{'' if row['finished'] else '*'}"
    if estimates["stopped"].any():
        return _Intervals(f"stopped early:\n{annotation}")
    lower, upper = (estimates[limit].astype(float) - row["truth"] for limit in ("lower", "upper"))
    has_interval = ~np.isnan(lower) & ~np.isnan(upper)
    return _Intervals(annotation, lower[has_interval], upper[has_interval])


def _set_error_scale(ax: Axes, interval_sets: list[_Intervals]) -> None:
    """Set an x scale that spans 0 and all finite limits, or remove the ticks if there are no such limits."""
    limits = np.concatenate([side for intervals in interval_sets for side in (intervals.lower, intervals.upper)])
    limits = limits[np.isfinite(limits)]
    if len(limits):
        set_linear_scale(ax.xaxis, [0, limits.min(), limits.max()])
    else:
        set_ticks(ax.xaxis, [])


def _plot_panel(ax: Axes, intervals: _Intervals, level: float) -> None:
    """Plot the covering and the non-covering intervals as one polygon each, which is faster than a line for each."""
    annotation, lower, upper = intervals
    if not len(lower):
        add_annotation(ax, annotation)
        return
    misses_truth = (lower > 0) | (upper < 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        relative_offsets = np.nan_to_num(np.abs(lower + upper) / (upper - lower))
    order, covering_count = np.lexsort((relative_offsets, misses_truth)), int((~misses_truth).sum())
    rank_edges, (x_min, x_max) = np.linspace(0, 100, len(order) + 1), ax.get_xlim()
    padding = (x_max - x_min) / 300  # keeps a zero-width interval visible
    for color, start, stop in ((_COVERING_COLOR, 0, covering_count), (_MISSING_COLOR, covering_count, len(order))):
        if stop > start:
            ranks, indices = rank_edges[start : stop + 1].repeat(2)[1:-1], order[start:stop].repeat(2)
            x = np.clip(np.concatenate([lower[indices] - padding, upper[indices][::-1] + padding]), x_min, x_max)
            vertices = np.column_stack([x, np.concatenate([ranks, ranks[::-1]])])
            ax.add_artist(Polygon(vertices, color=color, linewidth=0, zorder=0))  # `add_patch` iterates over vertices
    ax.axvline(0, color="black", linewidth=0.6)
    ax.axhline(100 * level, linestyle="--", **REFERENCE_LINE_STYLE)
    add_annotation(ax, annotation, 0.04, 0.04, boxed=True, ha="left", va="bottom")
