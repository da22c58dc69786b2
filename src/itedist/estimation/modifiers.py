"""Which features modify the effect: permutation importance, and a test and a profile for each feature."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from itedist.estimation.effect_learner import EffectLearner, assign_evaluation_folds
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.threads import limit_threads
from itedist.estimation.wald import compute_joint_p_value

_MAX_PERMUTED_ROWS = 2000  # of each fold
_POLYNOMIAL_DEGREE = 3
_MIN_UNITS_PER_TERM = 5
_MAX_TERMS = 50


class Feature(NamedTuple):
    """One input column, which may have several encoded columns."""

    columns: np.ndarray  # their indices
    values: np.ndarray  # each row's number, which is NaN if it is missing, or else its level index
    levels: list[str] | None = None  # None for a number


def compute_importances(fit: ForestFit, features: Sequence[Feature]) -> np.ndarray:
    """Return each feature's proportion of the increase in held-out R-loss when its columns are permuted together.

    A decrease counts as 0. If no feature increases the loss, all have the same importance.
    """
    folds, rng = assign_evaluation_folds(fit), fit.make_rng("importance")
    weights, increases = fit.design.normalize_weights(len(folds)), np.zeros(len(features))
    for fold in range(folds.max() + 1):
        learner = EffectLearner(fit, np.flatnonzero(folds != fold))
        rows = rng.permutation(np.flatnonzero(folds == fold))[:_MAX_PERMUTED_ROWS]
        X, z = fit.data.features[np.ix_(rows, learner.columns)], fit.z[rows]
        masks = np.array([np.isin(learner.columns, feature.columns) for feature in features])
        is_used = masks.any(axis=1)
        # The rows are in random order, so a shift by one row is a random permutation with no fixed point.
        variants = np.concatenate([X, *(np.where(mask, np.roll(X, 1, axis=0), X) for mask in masks[is_used])])
        cates = learner.intercept + learner.predict(variants).reshape(-1, len(rows))
        losses = ((fit.y[rows] - z * cates) ** 2 * weights[rows]).sum(axis=1)
        increases[is_used] += losses[1:] - losses[0]
    increases = increases.clip(0) if increases.max() > 0 else np.ones(len(features))
    return increases / increases.sum()


def compute_modifier_p_value(scores: np.ndarray, feature: Feature, design: SamplingDesign) -> float:
    """Test whether the mean of `scores` varies with `feature`, not adjusted for the other features.

    The variance is estimated under the null hypothesis, so that a rare level cannot cause a false rejection.
    """
    terms = _build_terms(feature, int(np.clip(design.count_units(len(scores)) // _MIN_UNITS_PER_TERM, 1, _MAX_TERMS)))
    terms = terms[:, np.ptp(terms, axis=0) > 0]
    if not terms.size:
        return math.nan
    centered = terms - np.average(terms, axis=0, weights=design.weights)
    with limit_threads("blas"):
        return compute_joint_p_value(centered * (scores - design.mean(scores))[:, None], design)


def _build_terms(feature: Feature, max_term_count: int) -> np.ndarray:
    """Return indicators of the most frequent levels, or a polynomial in the ranks and an indicator of missingness."""
    if feature.levels is not None:
        frequent_levels = np.argsort(-np.bincount(feature.values), kind="stable")[:max_term_count]
        return (feature.values[:, None] == frequent_levels).astype(float)
    is_missing = np.isnan(feature.values)
    _, codes, counts = np.unique(feature.values, return_inverse=True, return_counts=True)
    ranks = (2 * counts.cumsum() - counts)[codes] / (np.count_nonzero(~is_missing) or 1) - 1
    polynomials = legvander(np.where(is_missing, 0, ranks), min(_POLYNOMIAL_DEGREE, max_term_count))[:, 1:]
    return np.column_stack([polynomials, is_missing])


def assign_profile_bins(feature: Feature, bin_count: int, design: SamplingDesign) -> np.ndarray:
    """Return each row's level index or quantile bin index, which is −1 for a missing number."""
    if feature.levels is not None:
        return feature.values
    is_observed = ~np.isnan(feature.values)
    values, bins = feature.values[is_observed], np.full(len(is_observed), -1)
    if len(edges := np.unique(values)) > bin_count:
        weights = None if design.weights is None else design.weights[is_observed]
        edges = SamplingDesign(weights=weights).quantiles(values, np.arange(1, bin_count) / bin_count)
    bins[is_observed] = edges.searchsorted(values)
    return bins
