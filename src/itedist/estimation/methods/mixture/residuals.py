"""The inputs of the deconvolution: the weighted residuals, and the spread of the CATE."""

import math

import numpy as np

from itedist.estimation.deconvolution.likelihood import ArmResiduals
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import compute_effective_size
from itedist.estimation.methods.debiased import DebiasedDistribution


def compute_residuals(moments: DebiasedDistribution) -> np.ndarray:
    """Return r* = y − τ*z."""
    return moments.fit.y - moments.means * moments.fit.z


def compute_row_weights(fit: ForestFit) -> np.ndarray:
    """Return the inverse propensity weights times the sampling weights."""
    return np.abs(fit.weights) * fit.design.normalize_weights(len(fit.weights))


def compute_orientation(moments: DebiasedDistribution) -> float:
    """Return ±1, whose product with an effect does not depend on the outcome's sign."""
    fit = moments.fit
    return math.copysign(1, np.sum(fit.data.treatment * compute_row_weights(fit) * compute_residuals(moments) ** 3))


def estimate_cate_sd(moments: DebiasedDistribution) -> tuple[float, float]:
    """Return the SD of τ* and its standard error."""
    design = moments.fit.design
    sd = math.sqrt(design.variance(moments.means))
    standardized = (moments.means - moments.mean.value) / (sd or 1.0)
    return sd, design.compute_standard_error(standardized * (moments.fit.scores - moments.means))


def split_residuals(moments: DebiasedDistribution) -> list[ArmResiduals]:
    """Return the residuals of the untreated arm and of the treated arm."""
    fit, residuals, weights = moments.fit, compute_residuals(moments), compute_row_weights(moments.fit)
    # The design effect of the residuals' distribution is taken to be the larger of those of its mean and variance.
    design_effect = max(1.0, *map(fit.design.compute_design_effect, (fit.scores, moments.variance_scores)))
    return [
        ArmResiduals(
            residuals[rows], weights[rows] / weights[rows].sum(), compute_effective_size(weights[rows]) / design_effect
        )
        for rows in (fit.data.treatment == arm for arm in (0, 1))
    ]
