"""Whether treating by predicted effect is worthwhile.

GATES (Chernozhukov, Demirer, Duflo and Fernández-Val 2017) and RATE (Yadlowsky et al. 2025) both compare the AIPW
scores of rows with different priorities.
"""

from typing import NamedTuple

import numpy as np

from itedist.estimation.effect_learner import EffectLearner, assign_evaluation_folds
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.intervals import Estimate
from itedist.estimation.wald import WaldTest, compute_wald_test


class Gates(NamedTuple):
    """The sorted group average treatment effects, from the lowest predicted CATE to the highest."""

    estimates: list[Estimate]
    row_counts: np.ndarray
    difference: WaldTest  # the highest group minus the lowest


def compute_sequential_percentiles(fit: ForestFit) -> tuple[np.ndarray]:
    """Return each row's percentile of predicted CATE within its fold, which is NaN in the first fold.

    Each fold is predicted from the earlier folds alone, which keeps the folds' statistics uncorrelated under a constant
    effect (Wager 2024). Ordinary cross-fitting does not, and its tests reject too often.
    """
    folds, rng = assign_evaluation_folds(fit), fit.make_rng("tie_breaking")
    weights, percentiles = fit.design.normalize_weights(len(folds)), np.full(len(folds), np.nan)
    for fold in range(1, folds.max() + 1):
        learner, rows = EffectLearner(fit, np.flatnonzero(folds < fold)), rng.permutation(np.flatnonzero(folds == fold))
        rows = rows[np.argsort(learner.predict(fit.data.features[np.ix_(rows, learner.columns)]), kind="stable")]
        percentiles[rows] = (weights[rows].cumsum() - weights[rows] / 2) / weights[rows].sum()
    return (percentiles,)


def assign_quantile_groups(percentiles: np.ndarray, group_count: int) -> np.ndarray:
    """Return each row's group index, which is −1 where the percentile is NaN."""
    return np.nan_to_num(percentiles * group_count, nan=-1).astype(int)


def estimate_gates(scores: np.ndarray, groups: np.ndarray, design: SamplingDesign) -> Gates:
    """Return each group's effect: the ATE of all rows, plus the group's deviation among the rows that have a group."""
    is_ranked = groups >= 0
    ranked_scores = _compute_subset_scores(scores, is_ranked, design)
    group_scores = [_compute_subset_scores(scores, groups == group, design) for group in range(groups.max() + 1)]
    return Gates(
        [design.estimate_mean(scores + values - ranked_scores) for values in group_scores],
        np.bincount(groups[is_ranked]),
        compute_wald_test(group_scores[-1] - group_scores[0], design),
    )


def _compute_subset_scores(scores: np.ndarray, mask: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """Return values whose mean over all rows has the estimate and the standard error of the mean of `scores[mask]`."""
    proportion = design.mean(mask)
    mean = design.mean(mask * scores) / proportion
    return mean + mask * (scores - mean) / proportion


class TargetingCurve:
    """The targeting operator characteristic (TOC): the mean score of the top-ranked proportion, minus that of all.

    Rows with a NaN priority are left out. Rows with equal priorities share their mean score.
    """

    def __init__(self, scores: np.ndarray, priorities: np.ndarray, design: SamplingDesign) -> None:
        self._design, self._row_count = design, len(scores)
        self._rows = np.argsort(-priorities, kind="stable")[: np.count_nonzero(~np.isnan(priorities))]
        self._ties = np.unique(-priorities[self._rows], return_inverse=True)[1]
        weights = design.normalize_weights(len(scores))[self._rows]
        self._ranked_proportion, self._weights = weights.sum() / len(scores), weights / weights.sum()
        centered = scores[self._rows] - self._weights @ scores[self._rows]
        self._scores = self._average_ties(centered)
        self._tie_residuals = centered - self._scores
        self._proportions = self._weights.cumsum()
        self._toc = np.cumsum(self._weights * self._scores) / self._proportions

    def estimate_autoc(self) -> WaldTest:
        """Return the area under the TOC."""
        return self._integrate(self._weights, np.zeros(len(self._rows)))

    def estimate_qini(self) -> WaldTest:
        """Return the area under the TOC times the proportion treated, which is the Qini coefficient."""
        return self._integrate(self._weights * self._proportions, self._weights)

    def estimate_toc(self, proportion: float) -> Estimate:
        """Return the TOC at the first row that brings the proportion treated to `proportion`."""
        index = min(int(self._proportions.searchsorted(proportion - 1e-9)), len(self._rows) - 1)
        is_treated, treated_proportion = np.arange(len(self._rows)) <= index, self._proportions[index]
        # The score at the threshold is unknown, and the mean of its neighbors stands in for it.
        is_near = np.abs(self._proportions - treated_proportion) <= min(treated_proportion, 0.1) / 2
        threshold_score = np.average(self._scores[is_near], weights=self._weights[is_near])
        slopes = self._average_ties(is_treated / treated_proportion - 1)
        influence = slopes * (self._scores + self._tie_residuals - threshold_score)
        return self._test(float(self._toc[index]), influence).estimate

    def _integrate(self, masses: np.ndarray, mass_slopes: np.ndarray) -> WaldTest:
        """Return Σ `masses` × TOC. `mass_slopes` is each mass's derivative with respect to its row's proportion.

        The influence of a row is the derivative with respect to its weight (the infinitesimal jackknife).
        """
        score_slopes = _sum_suffixes(masses / self._proportions) - masses.sum()
        rank_terms = _sum_suffixes((mass_slopes - masses / self._proportions) * self._toc)
        influence = self._average_ties(score_slopes * self._scores + rank_terms + masses / self._weights * self._toc)
        return self._test(float(masses @ self._toc), influence + self._average_ties(score_slopes) * self._tie_residuals)

    def _test(self, value: float, influence: np.ndarray) -> WaldTest:
        scores = np.full(self._row_count, value)
        scores[self._rows] += (influence - self._weights @ influence) / self._ranked_proportion
        return compute_wald_test(scores, self._design)

    def _average_ties(self, values: np.ndarray) -> np.ndarray:
        return (np.bincount(self._ties, self._weights * values) / np.bincount(self._ties, self._weights))[self._ties]


def _sum_suffixes(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]
