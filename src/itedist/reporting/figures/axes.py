"""Axis scales, ticks and series styles. No two series differ only in color, so figures are legible in grayscale."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator, NullLocator

from itedist.reporting.formatting import format_number
from itedist.reporting.index import ResultsIndex
from itedist.reporting.style import COLORS, GRAY, LINE_STYLES, MARKERS

type LineStyle = dict[str, Any]  # keyword arguments of Line2D

REFERENCE_LINE_STYLE: LineStyle = {"color": GRAY, "linewidth": 0.5, "zorder": 1}
_MARGIN = 0.07  # as a fraction of the data range
_COVERAGE_TICKS = (0, 0.5, 0.8, 0.9, 0.95, 1)
_COVERAGE_KNOTS = (-0.5, *_COVERAGE_TICKS, 1.05)  # extended so that the scale is invertible in the margins


def make_series_style(series_index: int) -> LineStyle:
    """Return the style of the series at `series_index`."""
    color = COLORS[series_index % len(COLORS)]
    return {
        "color": color,
        "linestyle": LINE_STYLES[series_index % len(LINE_STYLES)],
        "linewidth": 0.7,
        "marker": MARKERS[series_index % len(MARKERS)],
        "markersize": 3.2,
        "markeredgewidth": 0.7,
        "markerfacecolor": color if series_index % 2 else "white",
    }


def make_method_style(index: ResultsIndex, methods: Sequence[str]) -> LineStyle:
    """Return the style of a method, or a black style for several `methods` with identical estimates."""
    style = make_series_style(index.methods.index(methods[0]))
    return style if len(methods) == 1 else style | {"color": "black", "markerfacecolor": "black"}


def set_linear_scale(axis: Axis, values: Iterable[float], margin: float = _MARGIN) -> None:
    """Set a linear scale that spans the finite `values`, with at most five ticks."""
    lower, upper = _find_finite_range(values)
    if upper - lower <= 1e-9 * max(abs(lower), 1e-3):
        lower, upper = lower - (abs(lower) / 10 or 0.1), upper + (abs(upper) / 10 or 0.1)
    _set_limits(axis, lower, upper, margin)
    lower, upper = axis.get_view_interval()
    ticks = np.asarray(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]).tick_values(lower, upper))
    ticks = ticks[(lower <= ticks) & (ticks <= upper)]
    if len(ticks) > 5:
        ticks = ticks[int(np.abs(ticks).argmin()) % 2 :: 2]
    set_ticks(axis, ticks.tolist())


def set_mse_scale(axis: Axis, values: Iterable[float]) -> None:
    """Set a logarithmic scale if `values` span a factor of 30 or more, and otherwise a linear scale from 0."""
    lower, upper = _find_finite_range(values)
    if lower <= 0 or upper < 30 * lower:
        set_linear_scale(axis, [0, upper])
        return
    max_exponent = math.floor(math.log10(upper))
    min_exponent = min(math.ceil(math.log10(lower)), max_exponent - 1)
    step = math.ceil((max_exponent - min_exponent) / 3)
    ticks = [10.0**exponent for exponent in reversed(range(max_exponent, min_exponent - 1, -step))]
    _set_scale(axis, "log")
    axis.set_minor_locator(NullLocator())
    _set_limits(axis, min(lower, ticks[0]), upper, _MARGIN)
    set_ticks(axis, ticks)


def set_coverage_scale(axis: Axis, values: Iterable[float], level: float) -> None:
    """Set a piecewise linear scale with evenly spaced ticks, which separates 0.9 from 0.95 even if 0 is shown."""
    minimum, _ = _find_finite_range([*values, level, 0.9])
    lower = max(tick for tick in _COVERAGE_TICKS if tick <= max(minimum, 0))
    positions = np.arange(len(_COVERAGE_KNOTS))
    functions = (
        lambda coverage: np.interp(coverage, _COVERAGE_KNOTS, positions),
        lambda position: np.interp(position, positions, _COVERAGE_KNOTS),
    )
    _set_scale(axis, "function", functions=functions)
    _set_limits(axis, lower, 1, _MARGIN)
    set_ticks(axis, [tick for tick in _COVERAGE_TICKS if tick >= lower])


def set_categorical_scale(axis: Axis, labels: Sequence[str]) -> None:
    """Place `labels` at 0, 1, 2 and so on."""
    _set_limits(axis, -0.5, len(labels) - 0.5, margin=0)
    set_ticks(axis, range(len(labels)), labels)


def set_ticks(axis: Axis, ticks: Sequence[float], labels: Sequence[str] | None = None) -> None:
    """Fix the ticks of `axis`, without creating tick artists as `Axis.set_ticks` does for every shared axis."""
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(FixedFormatter([format_number(tick) for tick in ticks] if labels is None else labels))


def _set_scale(axis: Axis, name: str, **options: Any) -> None:
    set_scale = axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale
    set_scale(name, **options)


def _set_limits(axis: Axis, lower: float, upper: float, margin: float) -> None:
    """Set the limits of `axis`, extended on both sides by the fraction `margin` in scaled coordinates."""
    transform = axis.get_transform()
    limits = transform.transform(np.array([lower, upper], float))
    limits = transform.inverted().transform(limits + margin * np.ptp(limits) * np.array([-1, 1]))
    set_limits = axis.axes.set_xlim if isinstance(axis, XAxis) else axis.axes.set_ylim
    set_limits(*limits)


def _find_finite_range(values: Iterable[float]) -> tuple[float, float]:
    """Return the minimum and maximum of the finite `values`, or (0, 1) if there are none."""
    finite_values = [float(value) for value in values if math.isfinite(value)]
    return (min(finite_values), max(finite_values)) if finite_values else (0.0, 1.0)
