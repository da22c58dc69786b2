"""The choice between the continuous and the zero-inflated model of the effect.

Any mode near 0 mimics a point mass, so weak evidence for one is common, and would make most intervals much wider.
"""

import math
from enum import IntEnum

import numpy as np

from itedist.estimation.deconvolution.likelihood import ArmResiduals
from itedist.estimation.deconvolution.prior import MIN_CATE_T_STATISTIC
from itedist.estimation.methods.debiased import DebiasedDistribution
from itedist.estimation.methods.mixture.residuals import estimate_cate_sd
from itedist.estimation.methods.mixture.stratum import MIN_POINT_MASS

# Each row has a minimum ratio of the effect's variance beyond the CATE to the noise's, and the Bayes factors above
# which a point mass is possible and preferred. As the ratio grows, the continuous model's limits narrow and miss more.
_THRESHOLDS = ((2.0, 0.05, 3.0), (1.0, 0.7, 3.0), (0.0, 10.0, 10.0))
_MIN_ARM_SIZE = 50  # below it the ratio is imprecise, and the limits are wide anyway
_MIN_ATE_TO_CATE_SD_RATIO = 1.28  # 90% of Gaussian CATEs then have the sign of the ATE


class Support(IntEnum):
    """The support for the zero-inflated model. Each level includes those below it."""

    NONE = 0
    POSSIBLE = 1  # the lower limit allows for its zeros
    PREFERRED = 2  # it gives the estimates, and the upper limit counts its zeros as tiny effects


def assess_point_mass(
    moments: DebiasedDistribution, arms: list[ArmResiduals], response_rates: np.ndarray, log_bayes_factor: float
) -> Support:
    """Return the support for the zero-inflated model, from its posterior draws of the response rate."""
    bayes_factor, (cate_sd, cate_sd_error) = math.exp(min(log_bayes_factor, 100)), estimate_cate_sd(moments)
    support = _grade_evidence(arms, response_rates, bayes_factor)
    if cate_sd <= MIN_CATE_T_STATISTIC * cate_sd_error:
        return support
    # A varying CATE spreads the non-responders' residuals, so the model can imitate a Gaussian deviation.
    adjusted = _grade_evidence(arms, response_rates, bayes_factor * _compute_slope_likelihoods(moments, response_rates))
    # A response rate that depends on the features also contradicts that slope, but it gives the CATE one sign.
    has_one_sign = abs(moments.mean.value) > _MIN_ATE_TO_CATE_SD_RATIO * cate_sd
    return max(adjusted, min(support, Support.POSSIBLE)) if has_one_sign else adjusted


def _grade_evidence(arms: list[ArmResiduals], response_rates: np.ndarray, bayes_factors: np.ndarray | float) -> Support:
    """`bayes_factors` has one value for each draw, or one for all."""
    is_large = 1 - response_rates > MIN_POINT_MASS
    bayes_factor = np.mean(bayes_factors * is_large) / (1 - MIN_POINT_MASS)  # the prior of π is uniform
    noise_variance, effect_variance = arms[0].variance, max(0.0, arms[1].variance - arms[0].variance)
    if min(arm.effective_size for arm in arms) < _MIN_ARM_SIZE:
        effect_variance = 0.0
    thresholds = next(row[1:] for row in _THRESHOLDS if effect_variance >= row[0] * noise_variance)
    return Support(sum(bayes_factor > threshold for threshold in thresholds))


def _compute_slope_likelihoods(moments: DebiasedDistribution, response_rates: np.ndarray) -> np.ndarray:
    """Return each draw's relative likelihood that the effect's variance has a slope of π / (1 − π) or more on τ*²."""
    design, scores = moments.fit.design, moments.remainder_scores
    squares = moments.means**2 - design.mean(moments.means**2)
    # The covariance that each draw implies is compared with the estimate, since the squares may be constant.
    products = squares * (scores - design.mean(scores))
    shortfalls = (1 / response_rates - 1) * design.mean(squares**2) - design.mean(products)
    return np.exp(-0.5 * (shortfalls.clip(0) / (design.compute_standard_error(products) or math.inf)) ** 2)
