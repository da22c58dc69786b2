"""The prior on the effect's distribution in one stratum, as a map from independent standard normals.

A proportion π of the effects is exactly 0. The responders' effects are τ*(x) / (1 − π) + D, so the CATE is still τ*.
D is a mixture of Gaussians. The continuous model has π = 0 or the sharp null, π = 1. In the zero-inflated model, π is
uniform.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from itedist.estimation.deconvolution.gaussians import Mixtures

_COMPONENT_COUNT = 5
# The row indices of the scalar parameters among the normals. The components' parameters follow them.
_MEAN, _SD, _RESPONSE_RATE, _SMOOTHNESS, _ORIGIN = _SCALAR_INDICES = range(5)
DIMENSION = len(_SCALAR_INDICES) + 3 * _COMPONENT_COUNT

# The probability of π = 1 is lower in a small sample, where it would otherwise decide the PEP's limits by itself.
_MAX_SHARP_NULL_PROBABILITY, _SHARP_NULL_PROBABILITY_PER_ROW = 0.04, 3e-4
MIN_CATE_T_STATISTIC = 3.0  # for the CATE's SD to be significant; the likelihood ignores this evidence against π = 1
_ZERO_SD_PROBABILITY = 0.2  # that D is constant in every stratum
_MAX_SD = 1.5  # of D times the square root of the response rate, since that is what the arm's variance limits
_MIN_SCALING_RATE = 0.1
_LOG_WEIGHT_SD = 1.7
_RARE_COMPONENT_EXPONENT = 0.15  # a rare component may lie further from the mean
_MEDIAN_COMPONENT_SD = 0.24
# A factor common to all components' SDs gives prior mass both to smooth shapes and to narrow peaks.
_COMMON_LOG_SD_SCALE, _COMPONENT_LOG_SD_SCALE = 1.2, 0.6


class Prior(NamedTuple):
    """The estimates on which the prior depends, in units of the larger arm SD."""

    ate: float
    ate_error: float
    origin_error: float  # the standard error of the point mass's location among the treated residuals
    cate_sd: float
    cate_sd_error: float
    arm_size: float  # the effective size of the smaller arm
    stratum_count: int
    is_zero_inflated: bool

    @property
    def _sharp_null_probability(self) -> float:
        if self.cate_sd > MIN_CATE_T_STATISTIC * self.cate_sd_error:
            return 0.0
        return min(_MAX_SHARP_NULL_PROBABILITY, _SHARP_NULL_PROBABILITY_PER_ROW * self.arm_size)

    def compute_parameters(self, normals: np.ndarray) -> tuple[np.ndarray, Mixtures]:
        """Return the response rate 1 − π and the distribution of D for each column of `normals`."""
        levels = ndtr(normals[_RESPONSE_RATE])
        response_rates = levels if self.is_zero_inflated else 1.0 * (levels >= self._sharp_null_probability)
        multipliers = compute_cate_multipliers(response_rates)
        shifts = 3 * self.ate_error * normals[_MEAN] * multipliers
        zero_sd_probability = _ZERO_SD_PROBABILITY ** (1 / self.stratum_count)
        max_sds = _MAX_SD * np.sqrt(multipliers.clip(max=1 / _MIN_SCALING_RATE))
        total_sds = max_sds * (ndtr(normals[_SD]) - zero_sd_probability).clip(0) / (1 - zero_sd_probability)
        weights, means, sds = _compute_standardized_shapes(normals)
        return response_rates, Mixtures(weights, shifts + total_sds * means, total_sds * sds)

    def compute_residual_mixtures(self, normals: np.ndarray) -> Mixtures:
        """Return the distribution of ITE − τ* for each column of `normals`, taking τ* to be Gaussian."""
        response_rates, (weights, means, sds) = self.compute_parameters(normals)
        slopes = compute_cate_multipliers(response_rates) - 1  # of a responder's ITE − τ* on τ*
        return Mixtures(
            np.vstack([response_rates * weights, 1 - response_rates]),
            np.vstack([means + slopes * self.ate, self.origin_error * normals[_ORIGIN] - self.ate]),
            np.vstack([np.sqrt(sds**2 + (slopes * self.cate_sd) ** 2), np.full_like(slopes, self.cate_sd)]),
        )


def compute_cate_multipliers(response_rates: np.ndarray) -> np.ndarray:
    """Return the ratio of the responders' mean effect to the CATE, or 1 where there is no responder."""
    return 1 / np.where(response_rates > 0, response_rates, 1)


def _compute_standardized_shapes(normals: np.ndarray) -> Mixtures:
    """Return mixtures with mean 0 and SD 1."""
    weight_normals, mean_normals, sd_normals = normals[len(_SCALAR_INDICES) :].reshape(3, _COMPONENT_COUNT, -1)
    weights = np.exp(_LOG_WEIGHT_SD * weight_normals)
    weights /= weights.sum(axis=0)
    means = mean_normals / (weights + 0.01) ** _RARE_COMPONENT_EXPONENT
    means -= (weights * means).sum(axis=0)
    log_factors = _COMMON_LOG_SD_SCALE * normals[_SMOOTHNESS] + _COMPONENT_LOG_SD_SCALE * sd_normals
    sds = _MEDIAN_COMPONENT_SD * np.exp(log_factors)
    total_sds = np.sqrt((weights * (means**2 + sds**2)).sum(axis=0))
    return Mixtures(weights, means / total_sds, sds / total_sds)
