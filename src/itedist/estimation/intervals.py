"""Estimates with confidence intervals."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

DEFAULT_LEVEL = 0.95
Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A point estimate and its confidence limits, which are NaN if there is no interval."""

    value: float
    lower: float = np.nan
    upper: float = np.nan


def compute_limit_probabilities(level: float) -> tuple[float, float]:
    """Return the quantile levels of an equal-tailed interval, rounded so that 0.95 gives exactly 0.025 and 0.975."""
    return round((1 - level) / 2, 12), round((1 + level) / 2, 12)


def compute_normal_critical_value(level: float) -> float:
    """Return the multiplier of the standard error in a two-sided Wald interval."""
    # `inv_cdf` differs from `Z_95` in the last digits, which would change stored results.
    return Z_95 if level == DEFAULT_LEVEL else NormalDist().inv_cdf(compute_limit_probabilities(level)[1])


def count_min_resamples(level: float) -> int:
    """Return the fewest resamples whose plotting positions include both limits of a percentile interval."""
    return math.ceil(1 / compute_limit_probabilities(level)[0]) - 1


MIN_RESAMPLES = count_min_resamples(DEFAULT_LEVEL)


def compute_percentile_interval(resampled_values: np.ndarray, level: float = DEFAULT_LEVEL) -> np.ndarray:
    """Return the lower and upper limits over the last axis, at the plotting positions k / (B + 1)."""
    return np.quantile(resampled_values, compute_limit_probabilities(level), axis=-1, method="weibull")
