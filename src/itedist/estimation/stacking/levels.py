"""Categorical features with many levels, given as columns of integer codes. A code of −1 is an unknown level."""

import numpy as np
from scipy import sparse

from itedist.estimation.stacking.cross_fitting import CrossFitting
from itedist.estimation.stacking.linear import fit_glm, fit_ridge
from itedist.estimation.stacking.losses import Loss

_PENALTY_RANGE = (1e-2, 1e4)


def split_features(features: np.ndarray, categorical_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (dense features, level codes). The codes are the last `categorical_count` columns."""
    width = features.shape[1] - categorical_count
    return features[:, :width], features[:, width:].astype(np.int64)


def build_indicators(codes: np.ndarray, level_counts: np.ndarray) -> sparse.csr_array:
    """A column for each level of each feature. An unknown level has no entry."""
    rows, features = np.nonzero((codes >= 0) & (codes < level_counts))
    columns = codes[rows, features] + (level_counts.cumsum() - level_counts)[features]
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(codes), level_counts.sum()))


def estimate_level_penalties(
    indicators: sparse.csr_array, level_counts: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each level, its feature's ratio of the variance within levels to that between them, by the method of moments.

    It is the ridge penalty that predicts best. Two rows of one level have the between variance as their covariance.
    """
    centered = values - np.average(values, weights=weights)
    variance, feature_of_level = (
        np.average(centered**2, weights=weights),
        np.arange(len(level_counts)).repeat(level_counts),
    )

    def sum_pair_products(row_values: np.ndarray) -> np.ndarray:
        by_level = (row_values @ indicators) ** 2 - row_values**2 @ indicators
        return np.bincount(feature_of_level, by_level, len(level_counts))

    between = sum_pair_products(weights * centered) / np.maximum(sum_pair_products(weights), 1e-9)
    ratios = np.divide(variance - between, between, out=np.full(len(between), np.inf), where=between > 0)
    return ratios.clip(*_PENALTY_RANGE).repeat(level_counts)


def fit_level_effects(
    columns: np.ndarray,
    penalized: np.ndarray,
    indicators: sparse.csr_array,
    level_counts: np.ndarray,
    target: np.ndarray,
    fitting: CrossFitting,
    loss: Loss,
    penalty_factor: float,
) -> np.ndarray:
    """Each level's effect on the link scale, adjusted for `columns`, and shaped (folds, levels)."""
    if not level_counts.sum():
        return np.zeros((fitting.fold_count, 0))
    coefficients, penalties = fit_ridge(columns, target, fitting, penalized)
    residuals = target - fitting.select_held_out(coefficients @ columns.T)
    level_penalties = penalty_factor * estimate_level_penalties(indicators, level_counts, residuals, fitting.weights)
    curvature = loss.compute_curvature(np.average(target, weights=fitting.weights))
    all_penalties = curvature * np.append(penalties, level_penalties)
    return fit_glm(columns, target, fitting, loss, all_penalties, indicators=indicators)[:, len(penalties) :]
