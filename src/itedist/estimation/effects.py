"""Doubly robust averages other than the ATE."""

import math

import numpy as np

from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate


def estimate_att(fit: ForestFit) -> tuple[float, float]:
    """Return the doubly robust average effect on the treated and its standard error."""
    design, treatment = fit.design, fit.data.treatment
    odds = np.divide(fit.propensity, 1 - fit.propensity, out=np.zeros(len(treatment)), where=treatment == 0)
    treated_weights, untreated_weights = treatment / design.mean(treatment), odds / design.mean(odds)
    plug_in = design.mean(treated_weights * fit.cate)
    correction = (treated_weights - untreated_weights) * fit.residuals
    # The residuals have mean 0 given the CATE, so the two terms are uncorrelated.
    plug_in_error = design.compute_standard_error(treated_weights * (fit.cate - plug_in))
    return plug_in + design.mean(correction), math.hypot(plug_in_error, design.compute_standard_error(correction))


def compute_arm_scores(fit: ForestFit) -> np.ndarray:
    """Return the AIPW scores of E[Y0] and E[Y1], with shape (2, rows). Their difference is the ATE's score."""
    untreated_means = fit.outcome_mean - fit.propensity * fit.cate
    untreated_scores = untreated_means - (1 - fit.data.treatment) * fit.weights * fit.residuals
    return np.array([untreated_scores, untreated_scores + fit.scores])


def estimate_arm_means(fit: ForestFit, is_binary: bool) -> list[Estimate]:
    """Return the mean outcome if nobody were treated, and if everybody were."""
    estimates = [fit.design.estimate_mean(scores) for scores in compute_arm_scores(fit)]
    limits = (fit.data.outcome.min(), fit.data.outcome.max()) if is_binary else (-math.inf, math.inf)
    return [Estimate(*np.clip(estimate, *limits).tolist()) for estimate in estimates]


def estimate_mean_ratio(fit: ForestFit) -> Estimate:
    """Return E[Y1] / E[Y0], with limits by the delta method on the log scale. It is NaN unless both are positive."""
    untreated_scores, treated_scores = compute_arm_scores(fit)
    untreated_mean, treated_mean = fit.design.mean(untreated_scores), fit.design.mean(treated_scores)
    if fit.data.outcome.min() < 0 or min(untreated_mean, treated_mean) <= 0:
        return Estimate(math.nan)
    influence = treated_scores / treated_mean - untreated_scores / untreated_mean
    margin = fit.design.critical_value * fit.design.compute_standard_error(influence)
    return Estimate(*(treated_mean / untreated_mean * np.exp([0, -margin, margin])).tolist())


def compute_number_needed_to_treat(risk_reduction: Estimate) -> Estimate:
    """Return the reciprocal of a benefit in risk. The upper limit is infinite if the benefit's interval includes 0.

    A negative number is the number needed to harm. The other limit is then infinite, for the same reason.
    """
    value, lower, upper = risk_reduction
    if lower > 0 or upper < 0:
        return Estimate(1 / value, 1 / upper, 1 / lower)
    if value < 0:
        return Estimate(1 / value, -math.inf, 1 / lower)
    return Estimate(1 / value if value else math.inf, 1 / upper if upper else math.inf, math.inf)
