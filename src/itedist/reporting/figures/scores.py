"""Plots of bias, MSE and coverage, with Monte Carlo intervals."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from itedist.reporting.artifacts import ArtifactSpec, CellKey, group_by
from itedist.reporting.figures.axes import (
    REFERENCE_LINE_STYLE,
    LineStyle,
    make_method_style,
    set_categorical_scale,
    set_coverage_scale,
    set_linear_scale,
    set_mse_scale,
)
from itedist.reporting.figures.layout import PanelGrid, add_annotation, create_panels, wrap_text
from itedist.reporting.index import MethodGroup, ResultsIndex, Score
from itedist.reporting.labels import format_parameter_value
from itedist.reporting.style import SMALL_FONT_SIZE
from itedist.scoring.schema import Value

type _Series = dict[MethodGroup, list[Score]]  # one score for each category

_MAX_CELL_LABEL_WIDTH = 1.7  # in inches


def plot_scores(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot scores, or paired differences of learners, against a grid parameter or a swept setting.

    There is a row of panels for each score, and a column for each combination of the remaining keys.
    """

    def get_category(cell: CellKey) -> tuple[Value, ...]:
        return tuple(cell.values[name] for name in artifact.x_parameters)

    labels, cells, is_paired = index.labels, artifact.cells, artifact.kind == "paired"
    get_score = functools.partial(index.get_difference, "learner") if is_paired else index.get_score
    categories = sorted(set(map(get_category, cells)))
    columns = group_by(cells, lambda cell: cell.drop_parameters(artifact.x_parameters))
    column_cells = [{get_category(cell): cell for cell in column} for column in columns.values()]
    score_names = index.list_score_names(cells, artifact.estimands)
    is_wrapped = len(columns) == 1  # a single column is wrapped into rows of three scores
    if not is_wrapped:
        score_names = index.list_score_names(cells, artifact.estimands, only_available=True) or score_names
    # Estimands that have only a mean come last, so that each other estimand fills a row of three.
    score_names.sort(key=lambda score_name: score_name[1] == "mean")

    if is_wrapped:
        row_lengths = [len(row) for row in itertools.batched(score_names, 3, strict=False)]
        rows = create_panels(figure, row_lengths, share_x=True)
        score_panels = [[ax] for row in rows for ax in row]
        panel_height = 1.15 if len(rows) <= 4 else 0.85
    else:
        rows = score_panels = create_panels(figure, [len(columns)] * len(score_names), share_x=True, share_y=True)
        for ax, title in zip(rows[0], labels.format_distinct_keys(list(columns), "\n"), strict=True):
            ax.set_title(title)
        panel_height = 1.1 if len(rows) <= 6 else 0.76
    for ax in figure.axes:
        if ax.xaxis.get_visible():
            set_categorical_scale(ax.xaxis, ["\n".join(map(format_parameter_value, values)) for values in categories])
            ax.set_xlabel("\n".join(map(labels.format_column, artifact.x_parameters)))

    plotted_groups: set[MethodGroup] = set()
    for (estimand, metric), panels in zip(score_names, score_panels, strict=True):
        groups = index.group_methods(cells, estimand)
        panel_series = [
            {
                group: [
                    get_score(column[category], group[0], estimand, metric) if category in column else Score()
                    for category in categories
                ]
                for group in groups
            }
            for column in column_cells
        ]
        values = _list_plotted_values(metric, panel_series, is_paired)
        set_score_scale(panels[0].yaxis, index, estimand, "bias" if is_paired else metric, values)
        target = 0 if is_paired else index.get_target(estimand, metric)
        label = ("Δ " if is_paired else "") + labels.format_score_name(estimand, metric)
        if is_wrapped:
            panels[0].set_title(label)
        else:
            panels[0].set_ylabel(label)
        for ax, series in zip(panels, panel_series, strict=True):
            if target is not None:
                ax.axhline(target, **REFERENCE_LINE_STYLE)
            plotted_groups |= _plot_series(ax, index, series)
    return PanelGrid(rows, make_legend(index, plotted_groups), panel_height)


def plot_overview_scores(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot one estimand's scores in all scenarios, with a panel for each metric and a y category for each cell."""
    labels, cells, estimand = index.labels, artifact.cells, artifact.subject
    groups, metrics = index.group_methods(cells, estimand), index.list_metrics(cells, estimand)
    cell_labels = [
        wrap_text(label or labels.format_scenario(cell.scenario), _MAX_CELL_LABEL_WIDTH, SMALL_FONT_SIZE, max_lines=2)
        + ("" if index.is_finished(cell) else " *")
        for cell, label in zip(cells, labels.format_distinct_keys(cells), strict=True)
    ]
    (panels,) = create_panels(figure, [len(metrics)], share_y=True)
    set_categorical_scale(panels[0].yaxis, cell_labels)
    panels[0].invert_yaxis()
    plotted_groups: set[MethodGroup] = set()
    for ax, metric in zip(panels, metrics, strict=True):
        series = {group: [index.get_score(cell, group[0], estimand, metric) for cell in cells] for group in groups}
        set_score_scale(ax.xaxis, index, estimand, metric, _list_plotted_values(metric, [series]))
        ax.set_xlabel(labels.format_score_name(estimand, metric))
        for position in range(1, len(cells), 2):
            ax.axhspan(position - 0.5, position + 0.5, color="#eeeeee", linewidth=0, zorder=0)
        if (target := index.get_target(estimand, metric)) is not None:
            ax.axvline(target, **REFERENCE_LINE_STYLE)
        plotted_groups |= _plot_series(ax, index, series, horizontal=True)
    label_height = 0.25 if any("\n" in label for label in cell_labels) else 0.16
    category_height = max(label_height, min(0.3, 0.075 * len(groups)), 0.055 * len(groups))
    legend = make_legend(index, plotted_groups, linestyle="-")
    return PanelGrid([panels], legend, max(0.6, category_height * len(cells)))


def set_score_scale(axis: Axis, index: ResultsIndex, estimand: str, metric: str, values: Iterable[float]) -> None:
    """Set the scale that suits a score, spanning `values`."""
    if index.is_coverage(estimand, metric):
        set_coverage_scale(axis, values, index.level)
    elif metric == "mse":
        set_mse_scale(axis, values)
    else:
        set_linear_scale(axis, [*values, 0] if metric == "bias" else values)


def _list_plotted_values(metric: str, panel_series: Sequence[_Series], is_paired: bool = False) -> list[float]:
    """Return the scores of all panels and their limits, except the lower limits of an MSE, which can be negative."""
    scores = (score for series in panel_series for group_scores in series.values() for score in group_scores)
    first_limit = 1 if metric == "mse" and not is_paired else 0
    return [value for score in scores for value in (score.value, *score.interval[first_limit:])]


def _plot_series(ax: Axes, index: ResultsIndex, series: _Series, horizontal: bool = False) -> set[MethodGroup]:
    """Plot each method group's scores with error bars, and return the groups that have a score."""
    plotted_groups = set()
    dodge_width = 0.85 if horizontal else min(0.8, max(0.5, 0.1 * len(series)))
    value_limits = ax.get_xlim() if horizontal else ax.get_ylim()
    for series_index, (group, scores) in enumerate(series.items()):
        if all(score.is_missing for score in scores):
            continue
        style = make_method_style(index, group)
        positions = np.arange(len(scores)) + dodge_width * ((series_index + 0.5) / len(series) - 0.5)
        values = [score.value for score in scores]
        # One NaN-separated line draws all bars, and is much faster than `Axes.errorbar`.
        bar_ends = np.clip([(*score.interval, math.nan) for score in scores], *value_limits).ravel()
        bar_style: LineStyle = {"color": style["color"], "linewidth": 0.7, "solid_capstyle": "butt"}
        if horizontal:
            ax.plot(bar_ends, positions.repeat(3), **bar_style)
            style["linestyle"] = "none"
            ax.plot(values, positions, zorder=3, **style)
        else:
            ax.plot(positions.repeat(3), bar_ends, **bar_style)
            ax.plot(positions, values, zorder=3, **style)
        plotted_groups.add(group)
    if not plotted_groups:
        add_annotation(ax, "not available", y=0.4)
    return plotted_groups


def make_legend(index: ResultsIndex, groups: Iterable[MethodGroup], **overrides: Any) -> list[tuple[str, Line2D]]:
    """Return legend entries for `groups`: single methods in the study's order, followed by larger groups."""
    sorted_groups = sorted(groups, key=lambda group: (len(group), index.methods.index(group[0]), group))
    return [
        (index.labels.format_method_group(group), Line2D([], [], **make_method_style(index, group) | overrides))
        for group in sorted_groups
    ]
