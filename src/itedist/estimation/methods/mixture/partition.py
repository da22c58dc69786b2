"""A partition of the rows into strata, within which the treated residuals do not detectably depend on the features.

A treated residual is the sum of the noise and the deviation, so the test detects a dependence of either.
"""

from typing import NamedTuple

import numpy as np

from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import compute_effective_size
from itedist.estimation.methods import debiased
from itedist.estimation.methods.debiased import DebiasedDistribution
from itedist.estimation.methods.mixture.residuals import compute_orientation, compute_residuals, compute_row_weights

_MAX_DEPTH = 2
_SPLIT_LEVELS = np.array([0.2, 0.35, 0.5, 0.65, 0.8])
_MIN_T_STATISTIC = 3.3  # for the largest of up to 30 correlated tests
_MIN_ARM_SIZE = 75
_MIN_ARM_CLUSTER_COUNT = 10

# The rows in which sign · predictor > threshold, as (predictor, sign, threshold). Predictors are named as in
# `get_predictors`.
type Condition = tuple[str, float, float]


class Leaf(NamedTuple):
    conditions: list[Condition]
    moments: DebiasedDistribution  # estimated on the leaf's rows alone


def get_predictors(moments: DebiasedDistribution) -> dict[str, np.ndarray]:
    """Return the out-of-bag predictions on which the rows may be split."""
    return {name: getattr(moments, name) for name in ("cate", "effect_variance", "residual_variance")}


def select_rows(conditions: list[Condition], predictors: dict[str, np.ndarray]) -> np.ndarray:
    """Return the mask of the rows that satisfy all `conditions`."""
    mask = np.ones(len(predictors["cate"]), bool)
    for name, sign, threshold in conditions:
        mask &= sign * predictors[name] > threshold
    return mask


def partition_rows(moments: DebiasedDistribution, max_depth: int = _MAX_DEPTH) -> list[Leaf]:
    """Return the leaves of a tree of significant binary splits."""
    if not max_depth or not (split := _find_split(moments)):
        return [Leaf([], moments)]
    name, sign, threshold = split
    leaves = []
    for condition in ((name, -sign, float(np.nextafter(-threshold, -np.inf))), split):  # the first is the complement
        rows = np.flatnonzero(select_rows([condition], get_predictors(moments)))
        children = partition_rows(debiased.estimate(moments.fit.subset(rows)), max_depth - 1)
        leaves += [Leaf([condition, *child.conditions], child.moments) for child in children]
    return leaves


def _find_split(moments: DebiasedDistribution) -> Condition | None:
    """Return the most significant split, or None if no split is significant."""
    fit, design, shape_scores = moments.fit, moments.fit.design, _compute_shape_scores(moments)
    best_split, best_statistic = None, _MIN_T_STATISTIC
    for name, values in get_predictors(moments).items():
        sign = compute_orientation(moments) if name == "cate" else 1.0
        for threshold in design.quantiles(sign * values, _SPLIT_LEVELS).tolist():
            mask = sign * values > threshold
            if not (_has_enough_rows(fit, mask) and _has_enough_rows(fit, ~mask)):
                continue
            for scores in shape_scores:
                products = scores * (mask - _compute_treated_mean(fit, mask))
                covariance, error = abs(design.mean(products)), design.compute_standard_error(products)
                if covariance > best_statistic * error > 0:
                    best_split, best_statistic = (name, sign, threshold), covariance / error
    return best_split


def _compute_shape_scores(moments: DebiasedDistribution) -> list[np.ndarray]:
    """Return bounded, centered scores of the treated residuals' scale and asymmetry, which are 0 if untreated."""
    fit, residuals = moments.fit, compute_residuals(moments)
    standardized = residuals / (_compute_treated_mean(fit, np.abs(residuals)) or 1.0)
    return [
        fit.data.treatment * (scores - _compute_treated_mean(fit, scores))
        for scores in (np.tanh(np.abs(standardized) / 2), np.tanh(2 * standardized))
    ]


def _compute_treated_mean(fit: ForestFit, values: np.ndarray) -> float:
    return fit.design.mean(fit.data.treatment * values) / fit.design.mean(fit.data.treatment)


def _has_enough_rows(fit: ForestFit, mask: np.ndarray) -> bool:
    """Return True if each arm of `mask` has the minimum effective numbers of rows and of clusters."""
    weights, groups = compute_row_weights(fit), fit.data.groups
    for rows in (np.flatnonzero(mask & (fit.data.treatment == arm) & (weights > 0)) for arm in (0, 1)):
        if not len(rows) or compute_effective_size(weights[rows]) < _MIN_ARM_SIZE:
            return False
        if groups is None:
            continue
        if compute_effective_size(np.bincount(groups[rows], weights[rows])) < _MIN_ARM_CLUSTER_COUNT:
            return False
    return True
