"""Algorithm 1 of Post et al. (2024), which derives the effect's variance from the effect on the squared outcome."""

from dataclasses import dataclass

import numpy as np

from itedist.estimation.distributions import GaussianMixture
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate


@dataclass
class ExtendedDistribution(GaussianMixture):
    square_residuals: np.ndarray  # Y² − ĥ

    def predict_effect_variance(self, X_new: np.ndarray) -> np.ndarray:
        fit = self.fit
        square_slopes, slopes = fit.forest.compute_joint_slopes([self.square_residuals, fit.y], X_new)
        return _compute_effect_variance(
            square_slopes,
            slopes,
            fit.predict_cate(X_new),
            fit.outcome_model.predict(X_new),
            fit.nuisances.propensity_model.predict(X_new),
        )


def estimate(fit: ForestFit) -> ExtendedDistribution:
    """Return the mixture of Gaussians with each row's CATE and estimated effect variance."""
    square_residuals, variance = fit.compute_row_values(_fit_squared_outcome)
    sd = np.sqrt(max(0.0, fit.design.mean(variance + fit.cate**2) - fit.ate.value**2))
    return ExtendedDistribution(fit, Estimate(float(sd)), fit.cate, variance.clip(0), variance, square_residuals)


def _fit_squared_outcome(fit: ForestFit) -> tuple[np.ndarray, np.ndarray]:
    """Return Y² − ĥ and σ̃²."""
    residuals, square_slopes = fit.compute_target_slopes(compute_square_residuals)
    return residuals, _compute_effect_variance(square_slopes, fit.slopes, fit.cate, fit.outcome_mean, fit.propensity)


def compute_square_residuals(fit: ForestFit) -> np.ndarray:
    """Return Y² − ĥ, which does not depend on the causal forest."""
    squares, tree_count = fit.data.outcome**2, fit.settings.n_estimators
    if fit.is_stacked and fit.settings.stack_version > 1:
        # With ĥ = m̂² + Var(Y | X), the error in m̂ cancels against the same forest's slope of Y.
        variance = fit.nuisances.build_model("squared_outcome", fit.y**2, tree_count).predict()
        residuals = squares - fit.outcome_mean**2 - variance
    else:
        residuals = squares - fit.nuisances.build_model("squared_outcome", squares, tree_count).predict()
        if fit.is_stacked:
            # Version 1 obtains that cancellation by replacing the outcome forest's mean in ĥ with m̂.
            forest_mean = fit.nuisances.build_model("outcome", fit.data.outcome).predict()
            residuals = residuals + forest_mean**2 - fit.outcome_mean**2
    return residuals


def _compute_effect_variance(
    square_slopes: np.ndarray, slopes: np.ndarray, cate: np.ndarray, outcome_mean: np.ndarray, propensity: np.ndarray
) -> np.ndarray:
    untreated_mean = outcome_mean - propensity * slopes
    return square_slopes - 2 * slopes * untreated_mean - cate**2
