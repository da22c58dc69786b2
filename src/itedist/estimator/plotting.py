"""Plots of one fit. Each function draws on `ax`, or on new axes if it is None, and returns the axes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from itedist.estimation.distributions import FittedDistribution, compute_silverman_bandwidth
from itedist.estimation.estimands import parse_estimand
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods import crf
from itedist.estimation.overlap import Overlap
from itedist.reporting.style import BLUE, GRAY, VERMILION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BALANCE_THRESHOLD = 0.1  # the customary limit on a standardized difference
_MAX_RELATIVE_HEIGHT = 3.5  # times the peak of the individual effect's density, which a narrow CATE would flatten
_MAX_LABEL_LENGTH = 32
_MAX_MODIFIERS = 15  # rows in a plot of features or of one feature's levels
_SIGNIFICANCE_LEVEL = 0.05


def plot_densities(fit: ForestFit, distribution: FittedDistribution | None, ax: Axes | None) -> Axes:
    """Plot the CATE's density and, if `distribution` is given, the individual effect's."""
    ax = _ensure_axes(ax)
    margin = 3 * compute_silverman_bandwidth(fit.cate)
    low, high = np.quantile(fit.cate, [0.001, 0.999]) + np.array([-margin, margin])
    points = np.linspace(low, high, 200)
    max_height = None
    if distribution is not None:
        effect_low, effect_high = distribution.quantiles(np.array([0.005, 0.995]))
        points = np.union1d(points, np.linspace(min(low, effect_low), max(high, effect_high), 300))
        density, band = distribution.density(points), distribution.compute_density_band(points)
        ax.plot(points, density, color=VERMILION, label="Individual effect")
        if not np.isnan(band).all():
            ax.fill_between(points, *band, color=VERMILION, alpha=0.18, linewidth=0, label="Pointwise 95% band")
        max_height = _MAX_RELATIVE_HEIGHT * density.max()
    ax.plot(points, crf.estimate(fit).density(points), color=BLUE, linestyle="--", label="CATE")
    ax.axvline(0, color=GRAY, linewidth=0.6)
    ax.set(xlabel="Effect on the outcome", ylabel="Density", ylim=(0, max_height and min(max_height, ax.get_ylim()[1])))
    ax.legend()
    return ax


def plot_kappa_curve(curve: pd.DataFrame, estimand: str, ax: Axes | None) -> Axes:
    """Plot the SD or the PEP against κ, with its confidence band."""
    ax = _ensure_axes(ax)
    band = curve.drop_duplicates("kappa")
    ax.fill_between(
        band["kappa"], band[f"{estimand}_lower"], band[f"{estimand}_upper"], color=BLUE, alpha=0.18, linewidth=0
    )
    for root, linestyle in (("larger", "-"), ("smaller", "--")):
        if len(branch := curve[curve["root"] == root]):
            ax.plot(branch["kappa"], branch[estimand], color=BLUE, linestyle=linestyle, label=f"The {root} solution")
    if len(infeasible := curve.loc[curve["root"] == "none", "kappa"]):
        ax.axvspan(infeasible.min(), infeasible.max(), color=GRAY, alpha=0.12, linewidth=0, label="No solution")
        ax.legend()
    ax.axvline(0, color=GRAY, linewidth=0.6)
    label, top = (
        ("SD of the individual effect", None) if estimand == "sd" else ("Probability of a positive effect", 1.02)
    )
    ax.set(xlabel="κ: correlation of the effect with the untreated outcome", ylabel=label, xlim=(-1, 1), ylim=(0, top))
    return ax


def plot_propensities(overlap: Overlap, treatment: np.ndarray, ax: Axes | None) -> Axes:
    """Plot each arm's histogram of propensities before trimming, and shade the trimmed range."""
    ax = _ensure_axes(ax)
    for arm, name, color, linestyle in ((0, "Untreated", BLUE, "--"), (1, "Treated", VERMILION, "-")):
        values = overlap.initial_propensity[treatment == arm]
        counts, edges = np.histogram(values, 50, (0, 1))
        label = f"{name} ({len(values):,})"
        ax.stairs(counts / len(values), edges, color=color, linestyle=linestyle, linewidth=1.2, label=label)
    for _, cutoff in overlap.rounds[:1]:
        ax.axvspan(0, cutoff, color=GRAY, alpha=0.15, linewidth=0, label="Trimmed")
        ax.axvspan(1 - cutoff, 1, color=GRAY, alpha=0.15, linewidth=0)
    ax.set(xlabel="Probability of treatment", ylabel="Proportion of the arm", xlim=(0, 1))
    ax.legend()
    return ax


def plot_proportions(intervals: Mapping[str, Sequence[float]], ax: Axes | None) -> Axes:
    """Plot a row for each label: either a pair of bounds or an estimate, followed by its confidence limits."""
    ax = _ensure_axes(ax)
    for position, (*estimate, lower, upper) in zip(_label_rows(ax, list(intervals)), intervals.values(), strict=True):
        color = BLUE if len(estimate) == 2 else VERMILION
        ax.hlines(position, lower, upper, color=color, linewidth=1)
        if len(estimate) == 2:
            ax.hlines(position, estimate[0], estimate[1], color=color, linewidth=5)
        else:
            ax.plot(estimate, position, "s", color=color, markersize=5)
    ax.set(xlabel="Proportion of people", xlim=(-0.01, 1.01))
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax


def plot_subgroups(table: pd.DataFrame, estimand: str, ax: Axes | None) -> Axes:
    """Draw a forest plot of one estimand in a table of subgroups."""
    ax, rows = _ensure_axes(ax), table.xs(estimand, level="estimand")
    positions = _label_rows(ax, [f"{_truncate_label(group)} ({size:,})" for group, size in rows["rows"].items()])
    if is_bounds := estimand.endswith("_bounds"):
        ax.hlines(positions, rows["lower_limit"], rows["upper_limit"], color=BLUE, linewidth=1)
    ax.hlines(positions, rows["lower"], rows["upper"], color=BLUE, linewidth=4 if is_bounds else 1)
    ax.plot(rows["estimate"], positions, "s", color=BLUE, markersize=4)
    for position in positions[rows["reason"].notna()]:
        ax.text(0.5, position, "withheld", color=GRAY, ha="center", va="center", transform=ax.get_yaxis_transform())
    relation = ">" if estimand == "pep_bounds" else "<"
    ax.set_xlabel(f"Bounds on P(ITE {relation} 0)" if is_bounds else parse_estimand(estimand).label)
    if is_bounds or parse_estimand(estimand).limits == (0, 1):
        ax.set_xlim(-0.02, 1.02)
    else:
        ax.axvline(0, color=GRAY, linewidth=0.6)
    return ax


def plot_importances(ranking: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot the importances of the strongest modifiers, filled if the adjusted p-value is significant."""
    ax, rows = _ensure_axes(ax), ranking.head(_MAX_MODIFIERS)
    positions = _label_rows(ax, [_truncate_label(name) for name in rows.index])
    is_significant = (rows["adjusted_p_value"] < _SIGNIFICANCE_LEVEL).to_numpy()
    ax.hlines(positions, 0, rows["importance"], color=GRAY, linewidth=0.6)
    for mask, color, relation in ((is_significant, BLUE, "<"), (~is_significant, "white", "≥")):
        if mask.any():
            points, label = (rows["importance"][mask], positions[mask]), f"Adjusted p {relation} {_SIGNIFICANCE_LEVEL}"
            ax.plot(*points, "o", color=BLUE, markerfacecolor=color, markersize=5, clip_on=False, label=label)
    ax.set(xlabel="Proportion of the importance", xlim=(0, None))
    ax.legend(loc="lower right")
    return ax


def plot_modifier(profile: pd.DataFrame, ate: float, ax: Axes | None) -> Axes:
    """Plot the effect in each bin of a feature: against its median, or else in a row for each of the largest bins."""
    ax, name = _ensure_axes(ax), _truncate_label(profile.index.name)
    if is_numeric := len(profile) > 2 and profile["median"].notna().all():
        positions = profile["median"].to_numpy()
        ax.set_xlabel(name, parse_math=False)
    else:
        profile = profile[profile["rows"].rank(method="first", ascending=False) <= _MAX_MODIFIERS]
        positions = _label_rows(ax, [_truncate_label(label) for label in profile.index])
        ax.set_ylabel(name, parse_math=False)
    _plot_group_effects(ax, positions, profile, ate, is_numeric)
    points = (positions, profile["mean_cate"]) if is_numeric else (profile["mean_cate"], positions)
    linestyle = "--" if is_numeric else "none"
    ax.plot(*points, color=VERMILION, linestyle=linestyle, marker="x", markersize=4, label="Mean CATE")
    _add_top_legend(ax)
    return ax


def plot_gates(gates: pd.DataFrame, ate: float, ax: Axes | None) -> Axes:
    """Plot the average effect in each group of predicted CATE."""
    ax, positions = _ensure_axes(ax), gates.index.to_numpy()
    _plot_group_effects(ax, positions, gates, ate, is_vertical=True)
    ax.set(xlabel="Group of predicted CATE, lowest first", xticks=positions, xlim=(0.5, len(gates) + 0.5))
    _add_top_legend(ax)
    return ax


def plot_toc(curve: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot the targeting operator characteristic with its pointwise band."""
    ax = _ensure_axes(ax)
    ax.plot(curve.index, curve["estimate"], color=BLUE, label="Estimate")
    limits = curve["lower"], curve["upper"]
    ax.fill_between(curve.index, *limits, color=BLUE, alpha=0.18, linewidth=0, label="Pointwise 95% band")
    ax.axhline(0, color=GRAY, linewidth=0.6)
    ax.set(xlabel="Proportion treated, highest priority first", ylabel="Gain over the average effect", xlim=(0, 1))
    ax.xaxis.set_major_formatter("{x:.0%}")
    _add_top_legend(ax)
    return ax


def plot_balance(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot each feature's standardized difference before and after weighting."""
    ax = _ensure_axes(ax)
    positions = _label_rows(ax, [_truncate_label(feature) for feature in table.index])
    ax.axvspan(-BALANCE_THRESHOLD, BALANCE_THRESHOLD, color=GRAY, alpha=0.12, linewidth=0)
    ax.axvline(0, color=GRAY, linewidth=0.6)
    ax.plot(table["difference_before"], positions, "o", color=VERMILION, fillstyle="none", markersize=4, label="Before")
    ax.plot(table["difference_after"], positions, "o", color=BLUE, markersize=4, label="After weighting")
    ax.set_xlabel("Standardized difference: treated minus untreated")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _plot_group_effects(ax: Axes, positions: np.ndarray, table: pd.DataFrame, ate: float, is_vertical: bool) -> None:
    """Draw each group's estimate and interval, and lines at 0 and `ate`. `is_vertical` is the effect's direction."""
    draw_intervals, draw_reference = (ax.vlines, ax.axhline) if is_vertical else (ax.hlines, ax.axvline)
    draw_intervals(positions, table["lower"], table["upper"], color=BLUE, linewidth=1)
    points = (positions, table["estimate"]) if is_vertical else (table["estimate"], positions)
    ax.plot(*points, "s", color=BLUE, markersize=4, label="Estimate")
    draw_reference(0, color=GRAY, linewidth=0.6)
    draw_reference(ate, color=GRAY, linestyle=":", linewidth=1, label="ATE")
    (ax.set_ylabel if is_vertical else ax.set_xlabel)("Average effect (95% interval)")


def _add_top_legend(ax: Axes) -> None:
    spacing: dict[str, Any] = {"columnspacing": 0.8, "handletextpad": 0.3, "handlelength": 1.4}
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0, **spacing)


def _ensure_axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # importing it selects a GUI backend, which nothing else needs

        _, ax = pyplot.subplots(layout="constrained")
    return ax


def _label_rows(ax: Axes, labels: list[str]) -> np.ndarray:
    """Label the vertical axis from top to bottom, and return the labels' positions."""
    positions = np.arange(len(labels))
    ax.set_yticks(positions, labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return positions


def _truncate_label(label: object) -> str:
    text, half = " ".join(str(label).split()), _MAX_LABEL_LENGTH // 2
    return text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:half]}…{text[1 - half :]}"
