"""The checks of a fit's estimates against each other, and the reasons for withholding those that fail.

An estimate that needs fewer assumptions takes precedence. A reason contains no estimate, because studies count the
withheld replicates by its text.
"""

import math

import numpy as np

from itedist.estimation.bounds import Bounds
from itedist.estimation.diagnostics import Heterogeneity
from itedist.estimation.distributions import FittedDistribution
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.ties import has_frequent_ties

_MIN_BOUNDARY_PROPORTION = 0.1  # of rows at the outcome's minimum or maximum, for a floor or ceiling
_NEGLIGIBLE_SD_RATIO = 0.01  # of an SD to the smallest that the test for variation allows

_REMAIN_VALID = "The ATE and the bounds do not need assumption 4, and remain valid."
BINARY_OUTCOME_REASON = (
    "The outcome takes only two values, so each arm’s variance follows from its mean, and says nothing of how "
    f"individual effects vary. {_REMAIN_VALID}"
)
CENSORED_OUTCOME_REASON = (
    "The outcome is a time restricted to the horizon, which is a ceiling, so a person’s effect cannot be independent "
    f"of their untreated outcome. {_REMAIN_VALID}"
)
TIED_OUTCOME_REASON = (
    "The outcome lies on a coarse grid or has a frequent value, so a person’s two potential outcomes are often tied, "
    f"which a continuous model of the effect cannot represent. {_REMAIN_VALID}"
)
NEGATIVE_VARIANCE_REASON = (
    "Given the features, the outcome’s variance is significantly smaller in the treated than in the untreated. An "
    f"effect that is independent of the untreated outcome can only increase it. {_REMAIN_VALID}"
)
MEAN_CATE_REASON = (
    "The mean of the estimated CATEs lies outside the ATE’s confidence interval, so the CATE model is miscalibrated. "
    "The ATE and the bounds are doubly robust, and remain valid if the propensity model is accurate."
)
ZERO_SD_REASON = (
    "The test finds variation in effects beyond the CATE, but the method estimates an SD of 0, so its model of the "
    "effect’s distribution does not fit. The ATE and the bounds do not depend on that model, and remain valid."
)
OUTSIDE_BOUNDS_REASON = (
    "The estimated PEP lies outside the confidence limits of its bounds, so assumption 4 or the model of the effect’s "
    "distribution does not hold. The ATE and the bounds depend on neither, and remain valid."
)


def find_withholding_reason(
    fit: ForestFit, distribution: FittedDistribution, heterogeneity: Heterogeneity, pep_bounds: Bounds
) -> str | None:
    """Return the reason for withholding the estimates that need assumption 4, or None if they pass every check."""
    return (
        explain_non_identification(fit)
        or explain_cate_disagreement(fit, fit.cate)
        or explain_incoherence(fit, distribution, heterogeneity, pep_bounds)
    )


def explain_non_identification(fit: ForestFit) -> str | None:
    """Return the reason why the outcome's scale does not identify the effect's distribution, or None."""
    return explain_boundary(fit.data.outcome) or (TIED_OUTCOME_REASON if has_frequent_ties(fit) else None)


def explain_boundary(outcome: np.ndarray) -> str | None:
    """Return the reason if `outcome` is binary or has a floor or a ceiling, or else None."""
    if is_binary(outcome):
        return BINARY_OUTCOME_REASON
    for boundary, value in (("lowest value, a floor", outcome.min()), ("highest value, a ceiling", outcome.max())):
        if np.mean(outcome == value) >= _MIN_BOUNDARY_PROPORTION:
            return (
                f"The outcome has at least {_MIN_BOUNDARY_PROPORTION:.0%} of its rows at its {boundary}, so a person’s "
                f"effect cannot be independent of their untreated outcome. {_REMAIN_VALID}"
            )
    return None


def explain_cate_disagreement(fit: ForestFit, cate: np.ndarray) -> str | None:
    """Return the reason if the mean of `cate` lies outside the ATE's interval, or else None."""
    mean_cate = fit.design.mean(cate)
    agrees = fit.ate.lower <= mean_cate <= fit.ate.upper or math.isclose(mean_cate, fit.ate.value)
    return None if agrees else MEAN_CATE_REASON


def explain_negative_variance(heterogeneity: Heterogeneity) -> str | None:
    """Return the reason if the effect's variance beyond the CATE is significantly negative, or else None."""
    return NEGATIVE_VARIANCE_REASON if heterogeneity.verdict == "against assumptions" else None


def explain_incoherence(
    fit: ForestFit, distribution: FittedDistribution, heterogeneity: Heterogeneity, pep_bounds: Bounds
) -> str | None:
    """Return the reason if `distribution` contradicts the test for variation, the ATE or the bounds, or else None."""
    if reason := explain_negative_variance(heterogeneity) or explain_cate_disagreement(fit, distribution.means):
        return reason
    if contradicts_variation(distribution.sd, heterogeneity):
        return ZERO_SD_REASON
    pep = distribution.estimate_probability_above(0.0)  # without an interval, the point estimate decides
    is_disjoint = np.nanmax(pep) < pep_bounds.lower_limit or np.nanmin(pep) > pep_bounds.upper_limit
    return OUTSIDE_BOUNDS_REASON if is_disjoint else None


def contradicts_variation(sd: Estimate, heterogeneity: Heterogeneity) -> bool:
    """Return True if variation was found, but `sd` is practically 0."""
    is_found = heterogeneity.verdict == "found"
    return is_found and sd.value <= _NEGLIGIBLE_SD_RATIO * math.sqrt(heterogeneity.remainder.lower)


def clip_to_bounds(probability: Estimate, bounds: Bounds) -> Estimate:
    """Return `probability` and its limits, clipped to the confidence limits of `bounds`. NaN stays NaN."""
    return Estimate(*np.clip(probability, bounds.lower_limit, bounds.upper_limit).tolist())


def is_binary(outcome: np.ndarray) -> bool:
    return bool(((outcome == outcome.min()) | (outcome == outcome.max())).all())
