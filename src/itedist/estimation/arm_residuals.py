"""The distribution of a potential outcome around its predicted mean: a scale for each row, times one shape."""

import numpy as np
from scipy.special import ndtri

from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import compute_effective_size
from itedist.forests import MIN_CLUSTERS
from itedist.forests.regression import RegressionForest

_TREE_COUNT = 200
_EXPONENTS = np.linspace(0, 2, 21)
_MIN_RELATIVE_SCALE = 0.05


class ArmResiduals:
    """The out-of-bag residuals of one arm, weighted to represent all rows (Lei and Candès 2021)."""

    def __init__(self, fit: ForestFit, arm: int) -> None:
        data, is_in_arm = fit.data, fit.data.treatment == arm
        sampling_weights = fit.design.normalize_weights(len(is_in_arm)) * is_in_arm
        weights, residuals = (sampling_weights * np.abs(fit.weights))[is_in_arm], fit.residuals[is_in_arm]
        self.effective_size = compute_effective_size(weights)
        self._mean_size, self._exponent = np.average(np.abs(residuals), weights=weights), 0.0
        if self._mean_size and data.take(np.flatnonzero(is_in_arm)).design.count_units(len(weights)) >= MIN_CLUSTERS:
            sizes, seed = np.abs(fit.residuals) / self._mean_size, fit.nuisances.spawn_seed(f"scale_{arm}")
            self._forest = RegressionForest(
                fit.nuisances.features, sizes, _TREE_COUNT, seed, fit.settings.n_jobs, data.groups, sampling_weights
            )
            scales = self._forest.predict()[is_in_arm].clip(_MIN_RELATIVE_SCALE)
            self._exponent = _fit_exponent(scales, sizes[is_in_arm], weights)
            residuals = residuals / scales**self._exponent

        order = np.argsort(residuals)
        self._residuals, weights = residuals[order], weights[order] / weights.sum()
        # With equal weights these are the conformal levels k / (n + 1), which leave room for the new row.
        midpoints = weights.cumsum() - weights / 2
        self._normal_scores = ndtri((self.effective_size * midpoints + 0.5) / (self.effective_size + 1))

    def predict_scales(self, X_new: np.ndarray) -> np.ndarray:
        """Return the factor by which each row's residual exceeds that of `compute_quantiles`."""
        if not self._exponent:
            return np.ones(len(X_new))
        return self._forest.predict(X_new).clip(_MIN_RELATIVE_SCALE) ** self._exponent

    def compute_quantiles(self, normal_scores: np.ndarray) -> np.ndarray:
        """Return the scaled residual's quantiles at the levels Φ(`normal_scores`).

        Beyond the most extreme residual, the normal Q-Q plot continues along its chord from the median.
        """
        bounded = normal_scores.clip(self._normal_scores[0], self._normal_scores[-1])
        quantiles, median = (np.interp(x, self._normal_scores, self._residuals) for x in (bounded, 0.0))
        factors = np.divide(normal_scores, bounded, out=np.ones(len(bounded)), where=bounded != normal_scores)
        return median + (quantiles - median) * factors


def _fit_exponent(scales: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> float:
    """Return the power of `scales` with the greatest Laplace likelihood. It is near 0 if `scales` are noise."""
    log_scales = np.log(scales) - np.average(np.log(scales), weights=weights)
    losses = [np.sum(weights * sizes * np.exp(-exponent * log_scales)) for exponent in _EXPONENTS]
    return float(_EXPONENTS[np.argmin(losses)]) if np.ptp(scales) > 1e-9 else 0.0
