"""The effect's variance from squared residuals, with a one-step correction. It is invariant to the outcome's origin."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from itedist.estimation.data import Nuisance
from itedist.estimation.diagnostics import Heterogeneity, KappaPoint, assess_heterogeneity, compute_kappa_curve
from itedist.estimation.distributions import GaussianMixture
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import shrink_predictions
from itedist.estimation.intervals import Estimate


@dataclass
class DebiasedDistribution(GaussianMixture):
    residual_variance: np.ndarray  # q̂
    remainder_scores: np.ndarray  # g, whose mean is the variance that the CATE does not explain
    variance_scores: np.ndarray  # φ, whose mean is the total variance

    @property
    def heterogeneity(self) -> Heterogeneity:
        return assess_heterogeneity(self.fit.design, self.remainder_scores, self.variance_scores, self.sd)

    def predict_effect_variance(self, X_new: np.ndarray) -> np.ndarray:
        return self.fit.forest.compute_slopes(self.fit.residuals**2 - self.residual_variance, X_new)

    def predict_residual_variance(self, X_new: np.ndarray) -> np.ndarray:
        return self.fit.get_derived_model(_build_residual_variance_model).predict(X_new)

    def detect_variation(self) -> float:
        return float(self.heterogeneity.verdict == "found")

    def compute_kappa_curve(self, kappas: Iterable[float]) -> list[KappaPoint]:
        untreated_variance = self.fit.design.mean(self.residual_variance - self.fit.propensity * self.effect_variance)
        untreated_sd = math.sqrt(max(0.0, untreated_variance))
        return compute_kappa_curve(self.fit, self.heterogeneity, self.means, untreated_sd, kappas)


def estimate(fit: ForestFit) -> DebiasedDistribution:
    """Return the mixture of Gaussians with each row's shrunken CATE and shrunken effect variance."""
    design = fit.design
    residual_variance, effect_variance = fit.compute_row_values(_fit_squared_residuals)

    deviations = shrink_predictions(fit.cate, fit.scores, design)
    means = fit.ate.value + deviations
    residuals = fit.y - means * fit.z
    remainder_scores = effect_variance + fit.weights * (residuals**2 - residual_variance - effect_variance * fit.z)
    variance_scores = deviations**2 + 2 * deviations * fit.weights * residuals + remainder_scores

    remainder = max(0.0, design.mean(variance_scores) - design.variance(means))
    variances = (remainder + shrink_predictions(effect_variance, remainder_scores, design)).clip(0)
    variances *= remainder / (design.mean(variances) or 1.0)
    sd = Estimate(*np.sqrt(np.clip(design.estimate_mean(variance_scores), 0, None)).tolist())
    return DebiasedDistribution(
        fit, sd, means, variances, effect_variance, residual_variance, remainder_scores, variance_scores
    )


def _build_residual_variance_model(fit: ForestFit) -> Nuisance:
    return fit.nuisances.build_model("squared_residual", fit.residuals**2)


def _fit_squared_residuals(fit: ForestFit) -> tuple[np.ndarray, np.ndarray]:
    """Return q̂ and σ̃²."""
    residual_variance = _build_residual_variance_model(fit).predict()
    return residual_variance, fit.forest.compute_slopes(fit.residuals**2 - residual_variance)
