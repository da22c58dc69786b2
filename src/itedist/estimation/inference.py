"""Means, regressions and standard errors for rows that may be clustered and weighted."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from itedist.estimation.intervals import (
    DEFAULT_LEVEL,
    Estimate,
    compute_limit_probabilities,
    compute_normal_critical_value,
)


class SamplingDesign(NamedTuple):
    """The clusters and sampling weights of the rows, each None if it does not apply, and the intervals' level."""

    groups: np.ndarray | None = None  # each row's cluster, numbered consecutively from 0
    weights: np.ndarray | None = None  # on any scale
    level: float = DEFAULT_LEVEL
    variance_inflation: float = 1.0  # of a mean: a degrees-of-freedom correction for categorical features

    def normalize_weights(self, row_count: int) -> np.ndarray:
        """Return a weight for each row, scaled to a mean of 1."""
        return np.ones(row_count) if self.weights is None else self.weights / self.weights.mean()

    def count_units(self, row_count: int) -> int:
        """Return the number of independent units: clusters, or else rows."""
        return row_count if self.groups is None else int(self.groups.max()) + 1

    def mean(self, values: np.ndarray) -> float:
        return float(values.mean() if self.weights is None else np.average(values, weights=self.weights))

    def variance(self, values: np.ndarray, ddof: int = 0) -> float:
        if self.weights is None:
            return float(values.var(ddof=ddof))
        return self.mean((values - self.mean(values)) ** 2) * len(values) / (len(values) - ddof)

    def quantiles(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return np.quantile(values, levels, method="inverted_cdf", weights=self.weights)

    def compute_standard_error(self, scores: np.ndarray) -> float:
        """Return the standard error of the mean of `scores`."""
        if self.groups is None and self.weights is None:
            return float(scores.std(ddof=1) / np.sqrt(len(scores) / self.variance_inflation))
        influence = self.normalize_weights(len(scores)) * (scores - self.mean(scores)) / len(scores)
        if self.groups is not None:
            influence = np.bincount(self.groups, influence)
        return float(np.sqrt(self.variance_inflation * np.sum(influence**2) * len(influence) / (len(influence) - 1)))

    def compute_design_effect(self, scores: np.ndarray) -> float:
        """Return the factor by which clustering multiplies the variance of the mean of `scores`."""
        unclustered_error = self._replace(groups=None).compute_standard_error(scores)
        return (self.compute_standard_error(scores) / unclustered_error) ** 2 if unclustered_error else 1.0

    @property
    def critical_value(self) -> float:
        """The multiplier of a two-sided interval: Student's t with clusters, and normal without."""
        if self.groups is None:
            return compute_normal_critical_value(self.level)
        return float(stdtrit(self.groups.max(), compute_limit_probabilities(self.level)[1]))

    def estimate_mean(self, scores: np.ndarray) -> Estimate:
        """Return the mean of `scores` with its Wald interval."""
        mean, margin = self.mean(scores), self.critical_value * self.compute_standard_error(scores)
        return Estimate(mean, mean - margin, mean + margin)


def compute_effective_size(weights: np.ndarray) -> float:
    """Return the effective sample size of weighted rows (Kish 1965)."""
    return float(1 / np.sum((weights / weights.sum()) ** 2))


def shrink_predictions(predictions: np.ndarray, scores: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """Return the centered predictions, times the slope (at least 0) of `scores` on them.

    Without shrinkage, the noise in a forest's predictions would count as variation between rows.
    """
    centered = predictions - design.mean(predictions)
    if not (variance := design.mean(centered**2)):
        return centered
    return centered * max(0.0, design.mean(centered * (scores - design.mean(scores))) / variance)


class RegressionResult(NamedTuple):
    coefficients: np.ndarray
    standard_errors: np.ndarray
    influence: np.ndarray  # (coefficients, units): the change caused by each row or cluster
    degrees_of_freedom: int


def regress(target: np.ndarray, regressors: np.ndarray, design: SamplingDesign) -> RegressionResult:
    """Fit weighted least squares with HC3 errors, which leave out one row, or one cluster, at a time."""
    if design.weights is not None:
        root_weights = np.sqrt(design.normalize_weights(len(target)))
        target, regressors = target * root_weights, regressors * root_weights[:, None]
    pseudoinverse = np.linalg.pinv(regressors)
    coefficients = pseudoinverse @ target
    residuals = target - regressors @ coefficients
    if design.groups is None:
        with np.errstate(divide="ignore", invalid="ignore"):  # a row with leverage 1 makes an error undefined
            deleted_residuals = residuals / (1 - np.einsum("ij,ji->i", regressors, pseudoinverse))
            errors, influence = np.sqrt(pseudoinverse**2 @ deleted_residuals**2), pseudoinverse * deleted_residuals
        return RegressionResult(coefficients, errors, influence, len(target) - len(coefficients))
    clusters = np.split(np.argsort(design.groups, kind="stable"), np.bincount(design.groups).cumsum()[:-1])
    influence = np.column_stack(
        [_compute_cluster_influence(pseudoinverse[:, rows], regressors[rows], residuals[rows]) for rows in clusters]
    )
    return RegressionResult(coefficients, np.linalg.norm(influence, axis=1), influence, len(clusters) - 1)


def _compute_cluster_influence(pseudoinverse: np.ndarray, regressors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return the change in the coefficients due to one cluster, or NaN if it alone determines one of them."""
    remaining_information = np.eye(len(pseudoinverse)) - pseudoinverse @ regressors
    if abs(np.linalg.det(remaining_information)) < 1e-10:
        return np.full(len(pseudoinverse), np.nan)
    return np.linalg.solve(remaining_information, pseudoinverse @ residuals)
