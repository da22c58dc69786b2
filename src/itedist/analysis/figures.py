"""The figures of the HTML report, as PNG data URIs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from itedist.analysis.report import AnalysisReport
from itedist.analysis.wording import capitalize_first, format_proportion_name
from itedist.estimator import plotting
from itedist.reporting.images import encode_data_uri, encode_palette_png
from itedist.reporting.style import BLUE, GRAY, GREEN, ORANGE, VERMILION, use_style

type Panel = Callable[[Axes], Any]

# The label and the color of each interval of a new row, by the prefix of its columns.
PREDICTION_INTERVALS = {
    "cate": ("CATE: the average for people with these features", BLUE),
    "ite": ("Individual effect, with no further assumption", VERMILION),
    "independent_outcomes": ("Individual effect, if the potential outcomes are independent", ORANGE),
    "independent_effect": ("Individual effect, under assumptions 4 and 5", GREEN),
}
_WIDTH, _DPI = 7, 200
_MODIFIERS_PER_FIGURE, _MAX_PLOTTED_MODIFIERS = 3, 6
_MAX_SHORT_LABEL_LENGTH = 14
_MAX_EXAMPLE_ROWS = 5


def render_proportions(report: AnalysisReport) -> str:
    """Plot the bounds and the estimates of the PEP."""
    positive, negative = (capitalize_first(format_proportion_name(report, sign)) for sign in (True, False))
    intervals: dict[str, Sequence[float]] = {
        f"{negative}: bounds": report.negative_bounds,
        f"{positive}: bounds": report.positive_bounds,
    }
    if not report.results.withheld:
        intervals["… under assumptions 4 and 5"] = report.pep
    if report.log_pep:
        intervals["… under them on the log scale"] = report.log_pep
    return render_figure([partial(plotting.plot_proportions, intervals)], row_count=len(intervals))


def render_modifiers(report: AnalysisReport) -> list[str]:
    """Plot the effect against the strongest modifiers, of which the significant ones come first."""
    if report.modifiers is None:
        return []
    significant = report.significant_modifiers
    count = _MAX_PLOTTED_MODIFIERS if len(significant) > _MODIFIERS_PER_FIGURE else _MODIFIERS_PER_FIGURE
    panels, panel_count = list[Panel](), _MODIFIERS_PER_FIGURE
    for name in list(dict.fromkeys([*significant, *report.modifiers.index]))[:count]:
        profile = report.model.summarize_modifier(name)
        if report.results.cate_withholding_reason:
            profile["mean_cate"] = np.nan
        if profile["median"].isna().any() and max(len(str(label)) for label in profile.index) > _MAX_SHORT_LABEL_LENGTH:
            panel_count = 2  # row labels take their width from the panels
        panels.append(partial(_plot_modifier, profile, report.ate.value))
    starts = range(0, len(panels), panel_count)
    return [render_figure(panels[start : start + panel_count], height=2.2) for start in starts]


def render_targeting(report: AnalysisReport) -> str:
    """Plot the GATES beside the targeting operator characteristic."""
    if report.targeting is None:
        return ""
    order = "lowest" if report.options.benefit == "lower" else "highest"

    def plot_rate(ax: Axes) -> None:
        label = "Average benefit minus that of all" if report.options.benefit else "Average effect minus the ATE"
        report.model.plot_rate(ax).set(xlabel=f"Proportion treated, {order} predicted CATE first", ylabel=label)

    return render_figure([partial(plotting.plot_gates, report.targeting.gates, report.ate.value), plot_rate])


def render_forest_plot(table: pd.DataFrame) -> str:
    """Return a forest plot of a subgroup table, or "" if the table has no estimates."""
    is_estimated = table["lower"].notna().groupby("estimand").any()
    panels = [
        partial(plotting.plot_subgroups, table, name) for name in ("ate", "pep_bounds", "pep") if is_estimated[name]
    ]
    return render_figure(panels, row_count=len(table.index.unique("group"))) if panels else ""


def select_example_rows(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return a few rows that have predictions, at evenly spaced quantiles of the CATE."""
    rows = predictions.dropna(subset="ite_lower").sort_values("cate", kind="stable")
    if len(rows) <= _MAX_EXAMPLE_ROWS:
        return rows.sort_index()
    return rows.iloc[((np.arange(_MAX_EXAMPLE_ROWS) + 0.5) / _MAX_EXAMPLE_ROWS * len(rows)).astype(int)]


def render_predictions(rows: pd.DataFrame, prefixes: Sequence[str]) -> str:
    """Plot each row's CATE interval above its prediction intervals. `prefixes` are keys of `PREDICTION_INTERVALS`."""

    def plot_intervals(ax: Axes) -> None:
        positions = np.arange(len(rows))
        for index, prefix in enumerate(prefixes):
            label, color = PREDICTION_INTERVALS[prefix]
            offsets = positions + 0.17 * (index - (len(prefixes) - 1) / 2)
            lower, upper = rows[f"{prefix}_lower"], rows[f"{prefix}_upper"]
            ax.hlines(offsets, lower, upper, color=color, linewidth=4 if prefix == "cate" else 1.5, label=label)
            ax.plot([*lower, *upper], [*offsets, *offsets], "|", color=color, markersize=5)  # visible at zero width
        ax.axvline(0, color=GRAY, linewidth=0.6)
        ax.set_yticks(positions, [f"Row {row}" for row in rows.index])
        ax.set(xlabel="Effect on the outcome (95% intervals)", ylim=(len(rows) - 0.5, -0.5))
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)

    return render_figure([plot_intervals], height=1.2 + 0.5 * len(rows))


def render_figure(panels: Sequence[Panel], height: float = 2.4, row_count: int = 0) -> str:
    """Draw `panels` side by side.

    A positive `row_count` determines the height in place of `height`, and makes the panels share their y-axis.
    """
    with use_style():
        figure = Figure((_WIDTH, 0.6 + 0.19 * row_count if row_count else height), _DPI, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        axes = figure.subplots(1, len(panels), squeeze=False, sharey=row_count > 0)[0]
        for draw_panel, ax in zip(panels, axes, strict=True):
            draw_panel(ax)
        canvas.draw()
    return encode_data_uri(encode_palette_png(Image.fromarray(np.asarray(canvas.buffer_rgba())), _DPI))


def _plot_modifier(profile: pd.DataFrame, ate: float, ax: Axes) -> None:
    """Plot one modifier without its legend, for which a narrow panel has no room and which the caption replaces."""
    if legend := plotting.plot_modifier(profile, ate, ax).get_legend():
        legend.remove()
