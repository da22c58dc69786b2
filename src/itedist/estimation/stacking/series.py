"""Cosine series for the features on which a target depends in a way that the selected terms do not capture."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.stacking.selection import build_unit_sums, compute_residuals

_TERM_COUNT = 6
_MIN_KNOT_COUNT = 12  # a feature with fewer distinct values is left to the trees
_SIGNIFICANCE_LEVEL = 0.05  # familywise over the features, for each target


def expand_series(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return cos(kπu) for k = 1, 2, …, where u is the value's interpolated position among `knots`, from 0 to 1."""
    positions = np.interp(column, knots, np.linspace(0, 1, len(knots)))
    return np.cos(np.pi * positions[:, None] * np.arange(1, _TERM_COUNT + 1))


def select_series(
    dense: np.ndarray,
    knots: Sequence[np.ndarray],
    columns: np.ndarray,
    targets: Sequence[np.ndarray],
    design: SamplingDesign,
) -> list[int]:
    """Return the features whose series predicts the residuals of any target on `columns`, by a robust score test."""
    weights = design.normalize_weights(len(dense))
    unit_sums = build_unit_sums(weights, design.groups)
    residuals = [compute_residuals(columns, target, weights) for target in targets]
    critical_value, selected = chdtri(_TERM_COUNT, _SIGNIFICANCE_LEVEL / len(knots)), []
    for feature, feature_knots in enumerate(knots):
        if len(feature_knots) < _MIN_KNOT_COUNT:
            continue
        series = expand_series(dense[:, feature], feature_knots)
        if any(
            _compute_score_statistic(unit_sums @ (series * values[:, None])) > critical_value for values in residuals
        ):
            selected.append(feature)
    return selected


def _compute_score_statistic(scores: np.ndarray) -> float:
    """Return the chi-squared statistic of `scores` (units, terms). The terms are nearly orthogonal."""
    return float(np.sum(scores.sum(axis=0) ** 2 / (scores**2).sum(axis=0).clip(1e-300)))
