"""Plots of true and estimated densities: the paper's Figures 1 to 3 and the overview."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from itedist.reporting.artifacts import ArtifactSpec, CellKey, group_by, list_unique_variants
from itedist.reporting.figures.axes import LineStyle, make_method_style, set_linear_scale
from itedist.reporting.figures.inputs import EFFECT_CURVES, OUTCOME_CURVES
from itedist.reporting.figures.layout import PanelGrid, add_annotation, create_panels
from itedist.reporting.formatting import format_number, format_percent
from itedist.reporting.index import Columns, ResultsIndex
from itedist.reporting.labels import format_count_range
from itedist.reporting.style import BLUE, COLORS, GRAY, GREEN, ORANGE
from itedist.study import paper

_TRUTH_LABEL = "True density of the ITE"
_TRUTH_STYLE: LineStyle = {"color": "black", "linewidth": 0.9, "zorder": 3}
_OVERVIEW_TRUTH_STYLE: LineStyle = {"color": "#b0b0b0", "linewidth": 2.4, "zorder": 1}  # below the methods' lines
_CURVE_STYLES: dict[str, LineStyle] = {
    "ITE": {"color": "black", "linewidth": 1.1},
    "CATE": {"color": GREEN, "linewidth": 1.1, "linestyle": "-."},
    "Y0": {"color": BLUE, "linewidth": 0.7},
    "Y1": {"color": ORANGE, "linewidth": 1.6},
    "Y|A=0": {"color": BLUE, "linewidth": 0.7, "linestyle": "--", "zorder": 3},
    "Y|A=1": {"color": ORANGE, "linewidth": 1.6, "linestyle": "--"},
}
# The solid line is last because the true density is also solid.
_LEARNER_STYLES: list[LineStyle] = [
    {"color": color, "linestyle": linestyle, "linewidth": 1.1}
    for color, linestyle in zip(COLORS, ("--", ":", "-.", "-"), strict=False)
]
_BAND_STYLE: LineStyle = {"color": COLORS[0], "alpha": 0.2, "linewidth": 0, "zorder": 0}
_ATOM_HEIGHT = 0.8  # of an atom with probability 1, as a fraction of the panel height
_MAX_LABELED_ATOMS = 6


def plot_true_densities(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot the true densities of the ITE and the CATE in one panel, and those of the outcomes in another."""
    (cell,) = artifact.cells
    densities = {curve: index.get_true_density(cell, curve) for curve in _CURVE_STYLES}
    ((effect_ax, outcome_ax),) = rows = create_panels(figure, [2])
    effect_ax.set(title="(a) The individual effect and the CATE", xlabel="Effect", ylabel="Density")
    outcome_ax.set(title="(b) Potential and observed outcomes", xlabel="Outcome", ylabel="Density")
    set_linear_scale(effect_ax.xaxis, _find_effect_range(index, [cell]), margin=0)
    set_linear_scale(outcome_ax.xaxis, _find_support(densities[curve] for curve in OUTCOME_CURVES), margin=0)
    for ax, curves in ((effect_ax, EFFECT_CURVES), (outcome_ax, OUTCOME_CURVES)):
        _set_density_scale(ax, _find_peak(densities[curve] for curve in curves))
        for curve in curves:
            _plot_true_density(ax, densities[curve], _CURVE_STYLES[curve])
    legend = [(curve, Line2D([], [], **style)) for curve, style in _CURVE_STYLES.items()]
    if (estimand := paper.FIGURE_1_ESTIMAND) in artifact.estimands:
        truth = index.get_truth(cell, estimand)
        if not math.isnan(truth):
            line = effect_ax.axvline(truth, color=GRAY, linestyle=":", linewidth=0.9)
            label = f"{index.labels.format_estimand(estimand)} = {format_number(truth, 'z.2f')}"
            legend.insert(len(EFFECT_CURVES), (label, line))
    return PanelGrid(rows, legend, 2.1)


def plot_method_densities(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot one method's estimated ITE densities against the true density, with a panel for each grid point."""
    method, labels = artifact.subject, index.labels
    cells_by_point = group_by(artifact.cells, lambda cell: cell.point)
    cell_rows = list(itertools.batched(cells_by_point.values(), artifact.column_count, strict=False))
    rows = create_panels(figure, list(map(len, cell_rows)), share_x=True, share_y=True)
    effect_range = _find_effect_range(index, artifact.cells)
    for ax in rows[0]:
        set_linear_scale(ax.xaxis, effect_range, margin=0)
    for row, cell_row in zip(rows, cell_rows, strict=True):
        row_cells = list(itertools.chain.from_iterable(cell_row))
        line_peak = _find_peak(
            density for cell in row_cells for density in (index.get_density(cell, method), index.get_true_density(cell))
        )
        band_peak = _find_peak((index.get_density(cells[0], method) for cells in cell_row), "upper")
        # The limit is capped so that a spike in a few replicates does not flatten the lines.
        _set_density_scale(row[0], min(max(line_peak, band_peak), 2 * line_peak))
        row[0].set_ylabel("Density")
        for ax, cells in zip(row, cell_row, strict=True):
            _plot_grid_point(ax, index, method, cells)

    names = [labels.format_variant(variant) for variant in list_unique_variants(artifact.cells)]
    band_label = "Central 95% of replicates" + (f" ({names[0]})" if len(names) > 1 else "")
    if len(names) == 1:
        names = [labels.format_method(method)]
    legend: list[tuple[str, Artist]] = [(_TRUTH_LABEL, Line2D([], [], **_TRUTH_STYLE))]
    legend += [(name, Line2D([], [], **style)) for name, style in zip(names, _LEARNER_STYLES, strict=False)]
    legend.insert(2, (band_label, Patch(**_BAND_STYLE)))
    return PanelGrid(rows, legend, 1.05 if len(rows) > 2 else 1.7)


def plot_overview_densities(figure: Figure, index: ResultsIndex, artifact: ArtifactSpec) -> PanelGrid:
    """Plot the ITE density of every method that estimates one, with a panel for each scenario."""
    cells, labels = artifact.cells, index.labels
    styles: dict[str, LineStyle] = {
        method: make_method_style(index, [method]) | {"marker": "none", "linewidth": 1.0}
        for method in index.methods
        if index.has_density(cells, method)
    }
    rows = create_panels(figure, [len(row) for row in itertools.batched(cells, artifact.column_count, strict=False)])
    panels = list(itertools.chain.from_iterable(rows))
    for ax, cell, title in zip(panels, cells, labels.format_distinct_keys(cells), strict=True):
        truth = index.get_true_density(cell)
        densities = {method: index.get_density(cell, method) for method in styles}
        ax.set_title(title or labels.format_scenario(cell.scenario))
        set_linear_scale(ax.xaxis, _find_effect_range(index, [cell]), margin=0)
        # The limit is capped so that one method's spike does not flatten the true density.
        _set_density_scale(ax, min(_find_peak([truth, *densities.values()]), 2.5 * _find_peak([truth]) or math.inf))
        for method, density in densities.items():
            ax.plot(density["point"], density["density"], **styles[method])
        _plot_true_density(ax, truth, _OVERVIEW_TRUTH_STYLE)
        counts = format_count_range((index.count_replicates(cell, method) for method in styles), "–")
        _annotate_corner(ax, truth, f"R = {counts}{'' if index.is_finished(cell) else '*'}")
    for row in rows:
        row[0].set_ylabel("Density")
    for ax in panels[-artifact.column_count :]:
        ax.set_xlabel("Individual effect")
    legend = [(_TRUTH_LABEL, Line2D([], [], **_OVERVIEW_TRUTH_STYLE))]
    legend += [(labels.format_method(method), Line2D([], [], **style)) for method, style in styles.items()]
    return PanelGrid(rows, legend, 0.9 if len(rows) > 3 else 1.3)


def _plot_grid_point(ax: Axes, index: ResultsIndex, method: str, cells: list[CellKey]) -> None:
    """Plot the mean density of each learner in `cells`, the first learner's band, and the true density."""
    ax.set_title(index.labels.format_parameters(cells[0].point))
    ax.set_xlabel("Individual effect")
    densities, truth = [index.get_density(cell, method) for cell in cells], index.get_true_density(cells[0])
    if len((first := densities[0])["point"]):
        ax.fill_between(first["point"], first["lower"], first["upper"], **_BAND_STYLE)
    for density, style in zip(densities, _LEARNER_STYLES, strict=False):
        ax.plot(density["point"], density["density"], **style)
    _plot_true_density(ax, truth, _TRUTH_STYLE)
    counts = [f"{index.count_replicates(cell, method)}{'' if index.is_finished(cell) else '*'}" for cell in cells]
    count_label = "R = " + ";\n".join(counts if len(set(counts)) > 1 else counts[:1])
    _annotate_corner(ax, truth, count_label if index.has_density(cells, method) else "not estimated")


def _plot_true_density(ax: Axes, truth: Columns, style: LineStyle) -> None:
    """Plot the continuous part of `truth` as a line, and each atom as an arrow with height proportional to its mass."""
    points, heights, is_atom = truth["point"], truth["density"], truth["atom"].astype(bool)
    if heights[~is_atom].any():
        ax.plot(points[~is_atom], heights[~is_atom], **style)
    (x_min, x_max), (_, y_max) = ax.get_xlim(), ax.get_ylim()
    is_visible_atom = is_atom & (x_min <= points) & (points <= x_max)
    for point, mass in zip(points[is_visible_atom], heights[is_visible_atom], strict=True):
        arrow_style: LineStyle = style | {"marker": "^", "markersize": 3.2, "markevery": [1], "solid_capstyle": "butt"}
        ax.plot([point, point], [0, _ATOM_HEIGHT * mass * y_max], clip_on=False, **arrow_style)
        if is_visible_atom.sum() <= _MAX_LABELED_ATOMS:
            x, y = (point - x_min) / (x_max - x_min), _ATOM_HEIGHT * mass + 0.04
            add_annotation(ax, format_percent(mass), x, y, boxed=True, va="bottom")


def _annotate_corner(ax: Axes, truth: Columns, text: str) -> None:
    """Add `text` to the top right corner, or to the top left corner if the mode of `truth` is on the right."""
    x_min, x_max = ax.get_xlim()
    if len(truth["point"]) and truth["point"][truth["density"].argmax()] > x_min + 0.65 * (x_max - x_min):
        add_annotation(ax, text, 0.03, 0.99, ha="left", va="top")
    else:
        add_annotation(ax, text, 0.99, 0.99, ha="right", va="top")


def _set_density_scale(ax: Axes, peak: float) -> None:
    set_linear_scale(ax.yaxis, [0, 1.05 * peak or 1], margin=0)


def _find_effect_range(index: ResultsIndex, cells: Sequence[CellKey]) -> Sequence[float]:
    """Return the paper's x limits for its unmodified scenario, and otherwise the range of the true ITE densities."""
    if cells[0].scenario == paper.MAIN_SCENARIO and index.runs_paper_scenario:
        return paper.EFFECT_LIMITS
    return _find_support(index.get_true_density(cell) for cell in cells)


def _find_support(densities: Iterable[Columns]) -> list[float]:
    """Return the minimum and maximum evaluation point, or an empty list if there are none."""
    points = np.concatenate([density["point"] for density in densities]).astype(float)
    return [points.min(), points.max()] if len(points) else []


def _find_peak(densities: Iterable[Columns], column: str = "density") -> float:
    """Return the maximum of `column`, excluding atoms."""
    heights = (density[column][~density["atom"]] if "atom" in density else density[column] for density in densities)
    return max((float(np.nanmax(values.astype(float), initial=0)) for values in heights), default=0)
