"""Tests that the mean of one or several scores is 0, for rows that may be clustered and weighted."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc, ndtr, stdtr

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.intervals import Estimate


class WaldTest(NamedTuple):
    estimate: Estimate
    standard_error: float
    p_value: float  # two-sided, so it is below 1 − level if and only if the interval excludes 0


def compute_wald_test(scores: np.ndarray, design: SamplingDesign) -> WaldTest:
    """Test whether the mean of `scores` is 0."""
    estimate, error = design.estimate_mean(scores), design.compute_standard_error(scores)
    statistic = abs(estimate.value) / error if error else 0.0
    tail = ndtr(-statistic) if design.groups is None else stdtr(design.groups.max(), -statistic)
    return WaldTest(estimate, error, float(2 * tail))


def compute_joint_p_value(scores: np.ndarray, design: SamplingDesign) -> float:
    """Return the p-value of Hotelling's test that each column of `scores` has mean 0, or NaN with too few units."""
    totals = scores * design.normalize_weights(len(scores))[:, None]
    if design.groups is not None:
        totals = np.column_stack([np.bincount(design.groups, column) for column in totals.T])
    # Hotelling's statistic is a monotone function of the uncentered R² of the regression of 1 on the totals.
    coefficients, _, rank, _ = np.linalg.lstsq(totals, np.ones(len(totals)), rcond=1e-8)
    if not 0 < rank < len(totals):
        return math.nan
    return float(betaincc(rank / 2, (len(totals) - rank) / 2, np.clip(np.mean(totals @ coefficients), 0, 1)))


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Return p-values that control the family-wise error rate (Holm 1979). NaN does not count as a test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
