"""Posterior draws of the effect's distribution, which is a mixture over strata of the rows."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft

from itedist.estimation import coherence
from itedist.estimation.bounds import Bounds, estimate_bounds
from itedist.estimation.distributions import FittedDistribution, compute_silverman_bandwidth, extrapolate_means
from itedist.estimation.intervals import Estimate, compute_limit_probabilities
from itedist.estimation.methods.debiased import DebiasedDistribution
from itedist.estimation.methods.mixture.partition import get_predictors, select_rows
from itedist.estimation.methods.mixture.stratum import Stratum, invert_cdf

_FREQUENCY_COUNT = 256
_DENSITY_GRID_SIZE = 1024
_DENSITY_RANGE_IN_SDS = 20


def estimate_sd(strata: list[Stratum], level: float) -> Estimate:
    """Return the effect's SD, by the law of total variance in each draw."""
    weights = np.array([stratum.weight for stratum in strata])
    means, variances = np.swapaxes([stratum.compute_moments() for stratum in strata], 0, 1)
    return _summarize_draws(np.sqrt(weights @ (variances + (means - weights @ means) ** 2)), level)


def _summarize_draws(draws: np.ndarray, level: float) -> Estimate:
    """Return the posterior median and the equal-tailed credible interval."""
    return Estimate(*np.quantile(draws, [0.5, *compute_limit_probabilities(level)]).tolist())


@dataclass
class Posterior(FittedDistribution):
    """Posterior draws of the effect's distribution. An estimate is a posterior median, and the density is the mean."""

    moments: DebiasedDistribution  # of the same fit
    sd: Estimate
    strata: list[Stratum]

    def __post_init__(self) -> None:
        self.fit = self.moments.fit
        self.means, self.effect_variance = np.empty(len(self.cate)), self.moments.effect_variance
        self._training_masks = [
            select_rows(stratum.conditions, get_predictors(self.moments)) for stratum in self.strata
        ]
        for stratum, mask in zip(self.strata, self._training_masks, strict=True):
            self.means[mask] = stratum.means

    @property
    def mean(self) -> Estimate:
        return self.moments.mean

    @property
    def cate(self) -> np.ndarray:
        return self.moments.cate

    @property
    def row_peps(self) -> np.ndarray:
        peps = np.empty(len(self.means))
        for stratum, mask in zip(self.strata, self._training_masks, strict=True):
            peps[mask] = stratum.compute_row_peps(stratum.means)
        return peps

    def predict_means(self, cate: np.ndarray, X_new: np.ndarray) -> np.ndarray:
        return self._predict_by_stratum(cate, X_new, lambda stratum, means: means)

    def predict_pep(self, X_new: np.ndarray) -> np.ndarray:
        return self._predict_by_stratum(self.fit.predict_cate(X_new), X_new, Stratum.compute_row_peps)

    def predict_effect_quantiles(self, X_new: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        def compute_quantiles(stratum: Stratum, means: np.ndarray) -> np.ndarray:
            return means + np.array([stratum.compute_deviation_quantile(means, level) for level in probabilities])

        return self._predict_by_stratum(self.fit.predict_cate(X_new), X_new, compute_quantiles)

    def predict_effect_variance(self, X_new: np.ndarray) -> np.ndarray:
        return self.moments.predict_effect_variance(X_new)

    def detect_variation(self) -> float:
        return self.moments.detect_variation()

    def estimate_probability_above(self, threshold: float) -> Estimate:
        return self._estimate_tail_probability(threshold, 1)

    def estimate_probability_below(self, threshold: float) -> Estimate:
        return self._estimate_tail_probability(threshold, -1)

    def quantile(self, level: float) -> Estimate:
        brackets = np.concatenate([stratum.bracket_quantile(level) for stratum in self.strata])
        low, high = brackets.min(axis=0), brackets.max(axis=0)
        draws = invert_cdf(lambda points: self._compute_tail_probabilities(points, -1)[0], level, low, high)
        return _summarize_draws(draws, self.fit.design.level)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        grid, densities = self._density_table
        masses = densities.mean(axis=0)
        return np.interp(levels, (masses.cumsum() - masses / 2) / masses.sum(), grid)

    def density(self, points: np.ndarray) -> np.ndarray:
        grid, densities = self._density_table
        return np.interp(points, grid, densities.mean(axis=0), left=0, right=0)

    def compute_density_band(self, points: np.ndarray) -> np.ndarray:
        grid, densities = self._density_table
        limits = np.quantile(densities, compute_limit_probabilities(self.fit.design.level), axis=0)
        return np.array([np.interp(points, grid, limit, left=0, right=0) for limit in limits])

    def _predict_by_stratum(
        self, cate: np.ndarray, X_new: np.ndarray, function: Callable[[Stratum, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Assign new rows to strata, and return `function` of each stratum and its rows' τ*, in the rows' order."""
        names = {name for stratum in self.strata for name, _, _ in stratum.conditions} - {"cate"}
        predictors = {"cate": cate} | {name: getattr(self.moments, f"predict_{name}")(X_new) for name in names}
        indices, values = [], []
        for stratum, training_mask in zip(self.strata, self._training_masks, strict=True):
            indices.append(rows := np.flatnonzero(select_rows(stratum.conditions, predictors)))
            values.append(function(stratum, extrapolate_means(cate[rows], self.cate[training_mask], stratum.means)))
        return np.concatenate(values, axis=-1)[..., np.argsort(np.concatenate(indices))]

    def _estimate_tail_probability(self, threshold: float, side: int) -> Estimate:
        """Return the strict probability, with limits that allow a zero effect to be a tiny one of either sign."""
        strict, minimum, maximum = (
            _summarize_draws(draws, self.fit.design.level)
            for draws in self._compute_tail_probabilities(threshold, side)
        )
        return Estimate(strict.value, minimum.lower, maximum.upper)

    def _compute_tail_probabilities(self, threshold: float | np.ndarray, side: int) -> np.ndarray:
        terms = [stratum.weight * stratum.compute_tail_probabilities(threshold, side) for stratum in self.strata]
        return np.sum(terms, axis=0).round(12)  # so that a certain event has a probability of exactly 1

    @functools.cached_property
    def _density_table(self) -> tuple[np.ndarray, np.ndarray]:
        """A regular grid and each draw's density on it, smoothed so that point masses keep their weight."""
        bandwidth = compute_silverman_bandwidth(self.cate)
        width = _DENSITY_RANGE_IN_SDS * math.hypot(self.sd.upper, bandwidth, self.mean.upper - self.mean.value)
        start, step = self.mean.value - width / 2, 2 * math.pi / width
        kernel_sd = max(bandwidth, 4.5 / (step * _FREQUENCY_COUNT))
        terms = [
            stratum.weight * stratum.transform(start, kernel_sd, step, _FREQUENCY_COUNT) for stratum in self.strata
        ]
        grid = start + width * np.arange(_DENSITY_GRID_SIZE) / _DENSITY_GRID_SIZE
        return grid, irfft(np.sum(terms, axis=0), _DENSITY_GRID_SIZE).clip(0) * (_DENSITY_GRID_SIZE / width)


class CheckedPosterior(Posterior):
    """A posterior that applies the coherence checks itself, so that a study scores what the estimator would report."""

    @functools.cached_property
    def unchecked(self) -> Posterior:
        return Posterior(self.moments, self.sd, self.strata)

    @functools.cached_property
    def withholding_reason(self) -> str | None:
        return coherence.find_withholding_reason(self.fit, self.unchecked, self.moments.heterogeneity, self._bounds[0])

    @functools.cached_property
    def _bounds(self) -> tuple[Bounds, Bounds]:
        return estimate_bounds(self.fit)

    def _estimate_tail_probability(self, threshold: float, side: int) -> Estimate:
        estimate = super()._estimate_tail_probability(threshold, side)
        return coherence.clip_to_bounds(estimate, self._bounds[side < 0]) if threshold == 0 else estimate
