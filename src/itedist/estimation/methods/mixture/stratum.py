"""Posterior draws of the effect's distribution in one stratum of the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from itedist.estimation.deconvolution.gaussians import Mixtures
from itedist.estimation.deconvolution.prior import compute_cate_multipliers
from itedist.estimation.distributions import compute_positive_probability
from itedist.estimation.methods.mixture.partition import Condition

_BISECTION_STEPS = 30
MIN_POINT_MASS = 0.2  # a smaller proportion of zeros may be the tail of a mode away from 0
_PEP_GRID_SIZE = 129
_QUANTILE_GRID_SIZE = 9


class Stratum(NamedTuple):
    """A non-responder's effect is 0. A responder's is the sum of independent draws from `cates` and `deviations`."""

    conditions: list[Condition]
    weight: float  # its proportion of the population
    means: np.ndarray  # τ* of its rows
    response_rates: np.ndarray  # one for each draw
    cates: Mixtures  # point masses at the quantiles of τ*, divided by the response rate
    deviations: Mixtures
    null_proportions: np.ndarray  # for each point mass of `cates`, the proportion of its rows in the null region
    has_point_mass: bool  # whether the data favor non-responders
    null_radius: float = 0.0  # an effect within this distance of 0 may belong to the point mass
    alternative: Stratum | None = None  # the other model's draws, if the data support both; they widen the limits

    def take_draws(self, indices: np.ndarray) -> Stratum:
        cates, deviations = self.cates.take(indices), self.deviations.take(indices)
        return self._replace(response_rates=self.response_rates[indices], cates=cates, deviations=deviations)

    def compute_tail_probabilities(self, threshold: float | np.ndarray, side: float) -> np.ndarray:
        """Return each draw's probability above `threshold`, or below it if `side` is −1, with shape (3, draws).

        The first row is that probability. The others are its minimum and maximum over both models, if the effects in
        the null region or within `null_radius` may be exactly 0, and 0 may be on either side of a `threshold` of 0.
        """
        strict, inclusive = (np.heaviside(-side * threshold, at_zero) for at_zero in (0.0, 1.0))
        responders, point_masses = self._compute_responder_tails(threshold, side), 1 - self.response_rates
        value = low = responders + point_masses * strict
        # Unless the data favor a point mass, the draws that lack one already describe tiny effects.
        high = responders + point_masses * np.where(self.has_point_mass | (self.response_rates == 0), inclusive, strict)
        radii = self.null_radius * (point_masses > MIN_POINT_MASS)
        if np.any(is_near := np.abs(threshold) < radii):
            low = np.where(is_near & (strict == 0), self._compute_responder_tails(side * radii, side), low)
            if self.has_point_mass:
                beyond = self._compute_responder_tails(-side * radii, side) + point_masses
                high = np.where(is_near & (inclusive == 1), beyond, high)
        null_proportions = self.null_proportions[:, None]
        low_if_null, high_if_null = (
            low + null_proportions * (strict - low),
            high + null_proportions * (inclusive - high),
        )
        value, *limits = (
            (probabilities * self.cates.weights).sum(axis=0)
            for probabilities in (value, low, high, low_if_null, high_if_null)
        )
        if self.alternative:
            limits.extend(self.alternative.compute_tail_probabilities(threshold, side))
        return np.array([value, np.min(limits, axis=0), np.max(limits, axis=0)])

    def compute_row_peps(self, row_means: np.ndarray) -> np.ndarray:
        """Return the posterior mean of P(ITE > 0 | x) for rows with these values of τ*."""
        weights, means, sds = self.deviations
        grid, weights = self._build_mean_grid(_PEP_GRID_SIZE), self.response_rates * weights
        peps = [
            (weights * compute_positive_probability(responder_means + means, sds)).sum(axis=0).mean()
            for responder_means in np.outer(grid, compute_cate_multipliers(self.response_rates))
        ]
        return np.interp(row_means, grid, peps).clip(0, 1)

    def compute_deviation_quantile(self, row_means: np.ndarray, level: float) -> np.ndarray:
        """Return the posterior predictive quantile of ITE − τ* for rows with these values of τ*."""
        rates, (weights, means, sds) = self.response_rates, self.deviations
        grid = self._build_mean_grid(_QUANTILE_GRID_SIZE if (rates < 1).any() else 1)
        means = means + np.outer(grid, compute_cate_multipliers(rates) - 1)[:, None]

        def compute_cdf(points: np.ndarray) -> np.ndarray:
            by_component = compute_positive_probability(points[:, None, None] - means, sds)
            return (rates * weights * by_component).sum(axis=1).mean(axis=1) + (1 - rates.mean()) * (points > -grid)

        quantiles = means + ndtri(level) * sds
        low, high = np.minimum(quantiles.min(axis=(1, 2)), -grid), np.maximum(quantiles.max(axis=(1, 2)), -grid)
        return np.interp(row_means, grid, invert_cdf(compute_cdf, level, low, high))

    def bracket_quantile(self, level: float) -> list[np.ndarray]:
        """Return values whose range includes each draw's quantile at `level`."""
        quantiles = self.deviations.means + ndtri(level) * self.deviations.sds
        low = self.cates.means.min(axis=0) + quantiles.min(axis=0)
        high = self.cates.means.max(axis=0) + quantiles.max(axis=0)
        return [low, high, np.where(self.response_rates < 1, 0, low)]

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the effect's mean and variance in each draw."""
        mean, variance = np.add(self.cates.compute_moments(), self.deviations.compute_moments())
        return self.response_rates * mean, self.response_rates * (variance + (1 - self.response_rates) * mean**2)

    def transform(self, origin: float, kernel_sd: float, step: float, frequency_count: int) -> np.ndarray:
        """Return each draw's Fourier transform of ITE − `origin`, smoothed by a Gaussian kernel."""
        rates, sds = self.response_rates[:, None], np.array(kernel_sd)
        cates, deviations, point_mass = (
            mixtures.transform(step, frequency_count)
            for mixtures in (
                Mixtures(self.cates.weights, self.cates.means - origin, sds),
                self.deviations,
                Mixtures(np.ones((1, 1)), np.array(-origin), sds),
            )
        )
        return rates * cates * deviations + (1 - rates) * point_mass

    def _compute_responder_tails(self, threshold: float | np.ndarray, side: float) -> np.ndarray:
        """Return the probability of responding beyond `threshold`, with shape (point masses of `cates`, draws)."""
        weights, means, sds = self.deviations
        by_component = compute_positive_probability(side * (self.cates.means[:, None] + (means - threshold)), sds)
        return self.response_rates * (by_component * weights).sum(axis=1)

    def _build_mean_grid(self, size: int) -> np.ndarray:
        return np.unique(np.quantile(self.means, np.linspace(0, 1, size)))


def invert_cdf(
    compute_cdf: Callable[[np.ndarray], np.ndarray], level: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the quantiles at `level` of a batch of distributions, by bisection between `low` and `high`."""
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_too_low = compute_cdf(middle) < level
        low, high = np.where(is_too_low, middle, low), np.where(is_too_low, high, middle)
    return (low + high) / 2
