"""Estimated distributions of the individual effect."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from itedist.estimation.intervals import Estimate
from itedist.estimation.predictions import IntervalPredictor

if TYPE_CHECKING:
    from itedist.estimation.fit import ForestFit
    from itedist.estimation.prediction_intervals import NewRows

_CHUNK_SIZE = 256
_BISECTION_STEPS = 50
_CDF_GRID_SIZE = 257


class EffectDistribution(Protocol):
    """The result of any method. An estimate has NaN limits if the method gives no interval for it."""

    sd: Estimate

    @property
    def mean(self) -> Estimate: ...

    def estimate_probability_above(self, threshold: float) -> Estimate:
        """Return P(ITE > threshold)."""

    def estimate_probability_below(self, threshold: float) -> Estimate:
        """Return P(ITE < threshold)."""

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return quantiles of the distribution that `density` describes."""

    def density(self, points: np.ndarray) -> np.ndarray: ...

    def quantile(self, level: float) -> Estimate:
        return Estimate(float(self.quantiles(np.array([level]))[0]))

    def cdf(self, threshold: float) -> Estimate:
        value, lower, upper = self.estimate_probability_above(threshold)
        return Estimate(1 - value, 1 - upper, 1 - lower)

    def detect_variation(self) -> float:
        """Return 1 if effects vary beyond the CATE, 0 if that is not detected, and NaN if the method has no test."""
        return math.nan


class FittedDistribution(EffectDistribution, IntervalPredictor, Protocol):
    """The result of a built-in method, which also describes each row."""

    fit: ForestFit
    means: np.ndarray  # the mean of each row's effect, from which its PEP follows
    effect_variance: np.ndarray  # σ̃², not clipped at 0

    @property
    def cate(self) -> np.ndarray: ...

    @property
    def row_peps(self) -> np.ndarray: ...

    def predict_effect_variance(self, X_new: np.ndarray) -> np.ndarray: ...

    @property
    def unchecked(self) -> FittedDistribution:
        """The method's raw result, without any coherence check that it applies itself."""
        return self

    def predict_means(self, cate: np.ndarray, X_new: np.ndarray) -> np.ndarray:
        """Return `means` for the rows `X_new`, whose CATE is `cate`."""
        return extrapolate_means(cate, np.asarray(self.cate), self.means)

    def predict_effect_quantiles(self, X_new: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return quantiles of ITE given x, with shape (probabilities, rows). They exclude the CATE's error."""

    def predict_pep(self, X_new: np.ndarray) -> np.ndarray:
        """Return P(ITE > 0 | x) for new rows."""

    def compute_density_band(self, points: np.ndarray) -> np.ndarray:
        """Return pointwise confidence limits with shape (2, points), which are NaN if the method gives none."""
        return np.full((2, len(points)), np.nan)

    def predict_cate_interval(self, X_new: np.ndarray, level: float) -> np.ndarray:
        return self._build_new_rows(X_new, level).compute_cate_limits()

    def predict_ite_interval(self, X_new: np.ndarray, level: float) -> np.ndarray:
        """Return the limits under the method's assumptions. If the effect is the CATE, they are the CATE's limits."""
        return self._build_new_rows(X_new, level).compute_independent_effect_limits(self.predict_effect_quantiles)

    def _build_new_rows(self, X_new: np.ndarray, level: float) -> NewRows:
        from itedist.estimation.prediction_intervals import NewRows  # it imports Numba, which planning does not need

        return NewRows(self.fit, X_new, level)


@dataclass
class GaussianMixture(FittedDistribution):
    """A mixture with one Gaussian component for each row."""

    fit: ForestFit
    sd: Estimate
    means: np.ndarray
    variances: np.ndarray  # non-negative; 0 is a point mass
    effect_variance: np.ndarray

    @property
    def mean(self) -> Estimate:
        return self.fit.ate

    @property
    def cate(self) -> np.ndarray:
        return self.fit.cate

    @property
    def row_peps(self) -> np.ndarray:
        return compute_positive_probability(self.means, np.sqrt(self.variances))

    def predict_effect_variance(self, X_new: np.ndarray) -> np.ndarray:
        return np.zeros(len(X_new))

    def predict_pep(self, X_new: np.ndarray) -> np.ndarray:
        means = self.predict_means(self.fit.predict_cate(X_new), X_new)
        return compute_positive_probability(means, self.predict_sds(X_new))

    def predict_effect_quantiles(self, X_new: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        means = self.predict_means(self.fit.predict_cate(X_new), X_new)
        return means + np.outer(ndtri(probabilities), self.predict_sds(X_new))

    def predict_sds(self, X_new: np.ndarray) -> np.ndarray:
        """Return the component SDs of new rows. `variances` is a monotone function of `effect_variance`."""
        order = np.argsort(self.effect_variance)
        return np.sqrt(
            np.interp(self.predict_effect_variance(X_new), self.effect_variance[order], self.variances[order])
        )

    def estimate_probability_above(self, threshold: float) -> Estimate:
        probabilities = compute_positive_probability(self.means - threshold, np.sqrt(self.variances))
        return Estimate(self.fit.design.mean(probabilities))

    def estimate_probability_below(self, threshold: float) -> Estimate:
        probabilities = compute_positive_probability(threshold - self.means, np.sqrt(self.variances))
        return Estimate(self.fit.design.mean(probabilities))

    def quantile(self, level: float) -> Estimate:
        if not self.variances.any():
            return Estimate(float(self.fit.design.quantiles(self.means, np.array([level]))[0]))
        row_quantiles = self.means + ndtri(level) * np.sqrt(self.variances)
        low, high = float(row_quantiles.min()), float(row_quantiles.max())
        for _ in range(_BISECTION_STEPS):  # point masses make the CDF discontinuous, so faster solvers do not help
            middle = (low + high) / 2
            low, high = (middle, high) if self.cdf(middle).value < level else (low, middle)
        return Estimate(high)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        if not self.variances.any():
            return self.fit.design.quantiles(self.means, levels)
        points = np.linspace(self.quantile(levels.min()).value, self.quantile(levels.max()).value, _CDF_GRID_SIZE)
        return np.interp(levels, [self.cdf(point).value for point in points], points)

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return the density. Each SD is at least the CATE's kernel bandwidth, so point masses keep their weight."""
        sds = np.sqrt(self.variances).clip(compute_silverman_bandwidth(self.fit.cate))
        return _compute_mixture_density(self.means, sds, points, self.fit.design.normalize_weights(len(sds)))


class EmpiricalDistribution(EffectDistribution):
    """The distribution of the draws that a user's method returns. Without draws, every estimate is NaN."""

    def __init__(self, draws: np.ndarray | None) -> None:
        self._draws = np.full(2, math.nan) if draws is None else draws
        self.sd = Estimate(float(self._draws.std(ddof=1)) if len(self._draws) > 1 else 0.0)

    @property
    def mean(self) -> Estimate:
        return Estimate(float(self._draws.mean()))

    def estimate_probability_above(self, threshold: float) -> Estimate:
        return Estimate(float(np.heaviside(self._draws - threshold, 0).mean()))

    def estimate_probability_below(self, threshold: float) -> Estimate:
        return Estimate(float(np.heaviside(threshold - self._draws, 0).mean()))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.quantile(self._draws, levels, method="inverted_cdf")

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return a Gaussian kernel density estimate."""
        draws = self._draws if len(self._draws) > 1 else self._draws.repeat(2)
        ones = np.ones(len(draws))
        return _compute_mixture_density(draws, compute_silverman_bandwidth(draws) * ones, points, ones)


def _compute_mixture_density(means: np.ndarray, sds: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the density of a Gaussian mixture whose `weights` have a mean of 1."""
    total = np.zeros(len(points))
    for start in range(0, len(sds), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        z_scores = (points - means[rows, None]) / sds[rows, None]
        total += (np.exp(-0.5 * z_scores**2) / (sds[rows] / weights[rows])[:, None]).sum(axis=0)
    return total / (len(sds) * np.sqrt(2 * np.pi))


def extrapolate_means(cate: np.ndarray, training_cate: np.ndarray, training_means: np.ndarray) -> np.ndarray:
    """Evaluate at `cate` the non-decreasing linear function that maps `training_cate` to `training_means`."""
    slope = np.ptp(training_means) / (np.ptp(training_cate) or 1.0)
    return training_means[0] + slope * (cate - training_cate[0])


def compute_positive_probability(means: np.ndarray, sds: np.ndarray | float) -> np.ndarray:
    """Return the probability that each Gaussian is positive. An SD of 0 is a point mass."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(sds > 0, ndtr(means / sds), means > 0)


def compute_silverman_bandwidth(values: np.ndarray) -> float:
    """Return Silverman's rule of thumb, with the fallbacks of R's `bw.nrd0` for constant values."""
    sd = values.std(ddof=1)
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    scale = min(sd, (upper_quartile - lower_quartile) / 1.34) or sd or abs(values[0]) or 1.0
    return float(0.9 * scale * len(values) ** -0.2)
