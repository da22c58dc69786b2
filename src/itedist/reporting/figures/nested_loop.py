"""Nested-loop plots (Rücker and Schwarzer 2014): the scores of all cells along one axis, ordered by their factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itedist.reporting.artifacts import ArtifactSpec, CellKey, list_loop_parameters
from itedist.reporting.figures.axes import REFERENCE_LINE_STYLE, make_method_style, set_ticks
from itedist.reporting.figures.layout import PanelGrid, add_annotation, create_panels, wrap_text
from itedist.reporting.figures.scores import make_legend, set_score_scale
from itedist.reporting.index import MethodGroup, ResultsIndex
from itedist.reporting.labels import format_parameter_value
from itedist.reporting.style import GRAY, SMALL_FONT_SIZE

# In inches.
_MAX_PANEL_HEIGHT, _PANELS_HEIGHT = 1.6, 7.2
_TEXT_WIDTH, _TEXT_LINE_HEIGHT, _STAIRCASE_HEIGHT, _STAIRCASE_PADDING = 5.5, 0.125, 0.14, 0.04


class _Factor(NamedTuple):
    label: str
    levels: np.ndarray  # of each cell, scaled to [0, 1]; NaN if the cell's scenario lacks the factor


def plot_nested_loop(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot the factors' levels as staircases, above a panel for each score with a step line for each method."""
    cells = artifact.cells
    score_names = index.list_score_names(cells, artifact.estimands, only_available=True)
    rows = create_panels(figure, [1] * (1 + len(score_names)), share_x=True)
    factor_ax, *score_panels = (ax for (ax,) in rows)
    factor_ax.set_xlim(0, len(cells))
    set_ticks(factor_ax.xaxis, [])
    rows[-1][0].set_xlabel("Cells, ordered by the factors at the top")
    heights = [_plot_factors(factor_ax, _list_factors(index, cells))]
    heights += [min(_MAX_PANEL_HEIGHT, _PANELS_HEIGHT / len(score_names)) for _ in score_names]
    gridspec = factor_ax.get_gridspec()
    assert gridspec is not None
    gridspec.set_height_ratios(heights)

    plotted_groups: set[MethodGroup] = set()
    edges = np.arange(len(cells) + 1)
    for ax, (estimand, metric) in zip(score_panels, score_names, strict=True):
        series = {
            group: [index.get_score(cell, group[0], estimand, metric).value for cell in cells]
            for group in index.group_methods(cells, estimand)
        }
        set_score_scale(ax.yaxis, index, estimand, metric, np.ravel(list(series.values())))
        ax.set_ylabel(index.labels.format_score_name(estimand, metric))
        if (target := index.get_target(estimand, metric)) is not None:
            ax.axhline(target, **REFERENCE_LINE_STYLE)
        for series_index, (group, values) in enumerate(series.items()):
            if np.isfinite(values).any():
                # Each step has three vertices. The middle one has the marker, offset so that equal scores stay visible.
                offset = 0.2 + 0.6 * (series_index + 0.5) / len(series)
                x = np.column_stack([edges[:-1], edges[:-1] + offset, edges[1:]]).ravel()
                style = make_method_style(index, group)
                style.update(markevery=slice(1, None, 3), markersize=2.6)
                ax.plot(x, np.repeat(values, 3), **style)
                plotted_groups.add(group)
    return PanelGrid(rows, make_legend(index, plotted_groups), float(np.mean(heights)), is_wide=True)


def _list_factors(index: ResultsIndex, cells: Sequence[CellKey]) -> list[_Factor]:
    """Return the factors that vary among `cells`, with the outermost loop first."""
    labels = index.labels
    columns: list[tuple[str, Sequence[str | None], Sequence[str]]] = []
    for name, values in (
        ("Scenario", [labels.format_scenario(cell.scenario) for cell in cells]),
        ("Learner", [labels.format_variant(cell.variant) for cell in cells]),
    ):
        columns.append((name, values, list(dict.fromkeys(values))))
    for name in list_loop_parameters(cells):
        texts = [format_parameter_value(cell.values[name]) if name in cell.values else None for cell in cells]
        sorted_values = sorted({cell.values[name] for cell in cells if name in cell.values})
        columns.append((labels.format_column(name), texts, list(map(format_parameter_value, sorted_values))))
    return [
        _Factor(
            f"{name}, from the lowest step: {'; '.join(levels)}",
            np.array([np.nan if value is None else levels.index(value) / (len(levels) - 1) for value in values]),
        )
        for name, values, levels in columns
        if len(levels) > 1
    ]


def _plot_factors(ax: Axes, factors: Sequence[_Factor]) -> float:
    """Plot each factor's label above its staircase, and return the height that they need in inches."""
    texts = [wrap_text(factor.label, _TEXT_WIDTH, SMALL_FONT_SIZE, max_lines=6) for factor in factors]
    text_heights = [_TEXT_LINE_HEIGHT * len(text.splitlines()) for text in texts]
    height = top = sum(text_heights) + len(factors) * (_STAIRCASE_HEIGHT + 2 * _STAIRCASE_PADDING) or _TEXT_LINE_HEIGHT
    ax.set_ylim(0, height)
    ax.yaxis.set_visible(False)
    ax.spines[:].set_visible(False)
    for factor, text, text_height in zip(factors, texts, text_heights, strict=True):
        add_annotation(ax, text, 0, top / height, ha="left", va="top")
        top -= text_height + _STAIRCASE_HEIGHT + 2 * _STAIRCASE_PADDING
        x = np.arange(len(factor.levels) + 1).repeat(2)[1:-1]
        y = top + 1.5 * _STAIRCASE_PADDING + _STAIRCASE_HEIGHT * factor.levels.repeat(2)
        ax.plot(x, y, color=GRAY, linewidth=0.8)
    return height
