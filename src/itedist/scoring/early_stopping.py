"""The early stopping rule of a study's bootstrap: stop once it is clear whether each interval covers the true value."""

import functools
import math
from statistics import NormalDist

import numpy as np

from itedist.estimation.intervals import (
    DEFAULT_LEVEL,
    MIN_RESAMPLES,
    compute_limit_probabilities,
    compute_percentile_interval,
    count_min_resamples,
)

STOPPING_CHECKPOINTS = range(MIN_RESAMPLES, 999, 20)  # the resample counts at which the rule is evaluated
_MARGIN_IN_STANDARD_ERRORS = 4  # of a confidence limit; three are too few for heavy tails
# The accepted probability that the full bootstrap decides otherwise, divided by the square root of the resample
# count. The probability grows with the count because each further resample is less informative.
_ERROR_RATE_FACTOR = 0.001


def can_stop(values: np.ndarray, truths: np.ndarray, total: int, level: float = DEFAULT_LEVEL) -> np.ndarray:
    """Return whether the coverage of all estimands is decided, for a bootstrap of `total` resamples.

    `values` has shape (..., estimands, resamples so far), `truths` (estimands,), and the result (...).
    An estimand with NaN in `values` or `truths` has no coverage, so it counts as decided.
    """
    drawn_count = values.shape[-1]
    if drawn_count < count_min_resamples(level):
        return np.zeros(values.shape[:-2], bool)
    lower, upper = compute_percentile_interval(values, level)
    tail_probability = compute_limit_probabilities(level)[0]
    # An interval covers the true value if enough resamples lie on each side of that value.
    # Unlike a confidence limit, this count is robust to an outlier.
    tail_counts = np.minimum((values <= truths[:, None]).sum(axis=-1), (values >= truths[:, None]).sum(axis=-1))
    miss_probability = _compute_miss_probabilities(drawn_count, total, tail_probability)[tail_counts]
    # The counts alone would need a hundred resamples to establish that a distant true value is not covered.
    distance = np.maximum(lower - truths, truths - upper)
    margin = _MARGIN_IN_STANDARD_ERRORS * _compute_quantile_error(tail_probability)
    is_distant = distance > margin * values.std(axis=-1, ddof=1) * math.sqrt(1 / drawn_count - 1 / total)
    error_rate = _ERROR_RATE_FACTOR * math.sqrt(drawn_count)
    is_decided = np.where(
        distance <= 0, miss_probability < error_rate, is_distant | (miss_probability > 1 - error_rate)
    )
    return (is_decided | np.isnan(distance)).all(axis=-1)


def _compute_quantile_error(probability: float) -> float:
    """Return the asymptotic standard error of a normal quantile from one draw, in SDs: 2.67 for 0.025."""
    normal = NormalDist()
    return round(math.sqrt(probability * (1 - probability)) / normal.pdf(normal.inv_cdf(probability)), 2)


@functools.cache
def _compute_miss_probabilities(drawn_count: int, total: int, tail_probability: float) -> np.ndarray:
    """Return, for each tail count from 0 to `drawn_count`, the probability that it ends too low to cover.

    The tail probability has a uniform prior, so the count among the remaining resamples is beta-binomial.
    """
    from scipy.stats import betabinom  # slow to import, and most jobs do not stop early

    required_count = round(tail_probability * (total + 1))
    counts = np.arange(drawn_count + 1)
    return betabinom.cdf(required_count - 1 - counts, total - drawn_count, counts + 1, drawn_count - counts + 1)


def count_required_resamples(
    values: np.ndarray, available_counts: np.ndarray, truths: np.ndarray, level: float = DEFAULT_LEVEL
) -> np.ndarray:
    """Return for each replicate the first checkpoint at which it stops, or else the total number of resamples.

    `values` has shape (replicates, estimands, resamples). Replicate i has its first `available_counts[i]` resamples.
    """
    total = values.shape[-1]
    required_counts = np.full(len(values), total)
    for checkpoint in STOPPING_CHECKPOINTS:
        active = np.flatnonzero((required_counts == total) & (available_counts >= checkpoint))
        if checkpoint < total and len(active):
            required_counts[active[can_stop(values[active, :, :checkpoint], truths, total, level)]] = checkpoint
    return required_counts
