"""Detection of an outcome so coarse that a person's two potential outcomes are often equal."""

import math

import numpy as np

from itedist.estimation.fit import ForestFit

_MAX_TIE_PROBABILITY = 0.1  # a grid reaches it at a spacing of a quarter of the residual SD
_RELATIVE_RESOLUTION = 1e-3  # rounding to it removes the floating-point error of a change score
_MAX_BASELINE_ROWS = 2000  # for the test of each feature as a baseline


def has_frequent_ties(fit: ForestFit) -> bool:
    """Return True if the outcome, or its sum with or difference from one feature, is on a coarse grid."""
    outcome, weights = fit.data.outcome, fit.design.normalize_weights(len(fit.residuals))
    residual_sd = min(fit.residuals[fit.data.treatment == arm].std() for arm in (0, 1))
    if estimate_tie_probability(outcome, residual_sd, weights) >= _MAX_TIE_PROBABILITY:
        return True
    # A change score has the ties of the follow-up measurement, even if its baseline is on a finer scale.
    rows = slice(None, None, math.ceil(len(outcome) / _MAX_BASELINE_ROWS))
    return any(
        estimate_tie_probability(outcome[rows] + sign * baseline, residual_sd, weights[rows]) >= _MAX_TIE_PROBABILITY
        for baseline in fit.data.features[rows].T
        for sign in (1, -1)
    )


def estimate_tie_probability(outcome: np.ndarray, residual_sd: float, weights: np.ndarray) -> float:
    """Return the probability of the modal value given the features, for any origin, unit and sign of `outcome`.

    On a grid of spacing h it is h / (√(2π) · residual_sd), which is also P(Y1 = Y0) for an effect with mean 0 and that
    SD. The proportion of the most frequent value is a lower bound on it, which also applies without a grid.
    """
    centered = outcome - np.median(outcome)
    resolution = _RELATIVE_RESOLUTION * (min(np.median(np.abs(centered)), residual_sd) or outcome.std() or 1.0)
    codes, indices, counts = np.unique(np.round(centered / resolution), return_inverse=True, return_counts=True)
    proportions = np.bincount(indices, weights) / weights.sum()
    modal_proportion = float(np.max(proportions * (1 - 1 / counts)))  # a row does not tie with itself
    # Only repeated values define the grid, so that a few imputed values do not hide it.
    gaps = resolution * np.diff(codes[counts > 1])
    if len(gaps) < 2 or not residual_sd:
        return modal_proportion
    spacings = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    probabilities = np.minimum(spacings / (math.sqrt(2 * math.pi) * residual_sd), 1)
    return max(modal_proportion, float(np.sum(proportions[counts > 1] * probabilities)))
