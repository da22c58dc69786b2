"""Intervals for the CATE and the individual effect of new rows. Each has shape (2, rows): lower and upper limits.

Their coverage is an average over rows like those of the fit. It does not hold at every value of the features.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from itedist.estimation.arm_residuals import ArmResiduals
from itedist.estimation.cate_error import CateErrorModel
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import compute_limit_probabilities

# Maps new rows and probabilities to quantiles of the effect given the features, with shape (probabilities, rows).
type QuantilePredictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SIGNS = np.array([[-1.0], [1.0]])
_NORMAL_SCORES = np.linspace(-6, 6, 121)
_SCALE_PROPORTIONS = np.linspace(0, 1, 11)


class NewRows:
    """The intervals of the rows `X_new` at one `level`. They share their predictions, and `fit` caches the models."""

    def __init__(self, fit: ForestFit, X_new: np.ndarray, level: float) -> None:
        self.fit, self.X_new, self.level = fit, X_new, level
        self.cate = fit.predict_cate(X_new)

    def compute_cate_limits(self) -> np.ndarray:
        """Return the confidence limits of the CATE."""
        return self.cate + _SIGNS * self._cate_margins

    def compute_independent_effect_limits(self, predict_quantiles: QuantilePredictor) -> np.ndarray:
        """Return the limits under assumption 4: a method's quantiles, widened in quadrature by the CATE's error."""
        quantiles = predict_quantiles(self.X_new, np.array([0.5, *compute_limit_probabilities(self.level)]))
        return quantiles[0] + _SIGNS * np.hypot(quantiles[1:] - quantiles[0], self._cate_margins)

    def compute_union_limits(self) -> np.ndarray:
        """Return the limits for any dependence, by the union bound over both tails of both arms' residuals."""
        untreated, treated = self.fit.get_derived_model(_fit_arm_residuals)
        normal_scores = ndtri((1 - self.level) / 4) * np.array([1, -1])
        treated_limits = np.outer(treated.compute_quantiles(normal_scores), self._scales[1])
        return self.cate + treated_limits - np.outer(untreated.compute_quantiles(-normal_scores), self._scales[0])

    def compute_independent_outcome_limits(self) -> np.ndarray:
        """Return the limits if the two arms' residuals are independent."""
        table = _tabulate_difference_quantiles(*self.fit.get_derived_model(_fit_arm_residuals), self.level)
        total_scales = self._scales.sum(axis=0)
        proportions = self._scales[1] / total_scales
        return self.cate + total_scales * [np.interp(proportions, _SCALE_PROPORTIONS, limits) for limits in table]

    def compute_binary_limits(self, is_independent: bool) -> np.ndarray:
        """Return the limits for a binary outcome. Each is 0, or plus or minus the outcome's range."""
        fit, outcome = self.fit, self.fit.data.outcome
        propensity = fit.nuisances.propensity_model.predict(self.X_new)
        means = fit.outcome_model.predict(self.X_new) + np.array([-propensity, 1 - propensity]) * self.cate
        min_risks = 1 / (2 + np.bincount(fit.data.treatment.astype(int)))[:, None]  # Laplace's rule for no events
        risks = ((means - outcome.min()) / np.ptp(outcome)).clip(min_risks, 1 - min_risks)
        # The first row is for an effect of −1, which needs Y0 = 1 and Y1 = 0, and the second is for +1.
        events, non_events = risks, 1 - risks[::-1]
        max_probabilities = events * non_events if is_independent else np.minimum(events, non_events)
        min_probabilities = max_probabilities if is_independent else events + non_events - 1
        tail = (1 - self.level) / 2
        steps = (max_probabilities > tail).astype(float) - (min_probabilities[::-1] >= 1 - tail)
        return _SIGNS * steps * np.ptp(outcome) + 0.0  # adding 0 turns −0 into 0

    @functools.cached_property
    def _cate_margins(self) -> np.ndarray:
        model = self.fit.get_derived_model(CateErrorModel)
        critical_value = stdtrit(model.degrees_of_freedom, compute_limit_probabilities(self.level)[1])
        return critical_value * model.predict(self.X_new, self.cate)

    @functools.cached_property
    def _scales(self) -> np.ndarray:
        return np.array([arm.predict_scales(self.X_new) for arm in self.fit.get_derived_model(_fit_arm_residuals)])


def _fit_arm_residuals(fit: ForestFit) -> tuple[ArmResiduals, ArmResiduals]:
    return ArmResiduals(fit, 0), ArmResiduals(fit, 1)


def _tabulate_difference_quantiles(untreated: ArmResiduals, treated: ArmResiduals, level: float) -> np.ndarray:
    """Return the limits of p·R1 − (1 − p)·R0 for independent residuals, with a column for each proportion p."""
    masses = np.exp(-np.add.outer(_NORMAL_SCORES**2, _NORMAL_SCORES**2).ravel() / 2)
    untreated_values, treated_values = (arm.compute_quantiles(_NORMAL_SCORES) for arm in (untreated, treated))
    differences = [
        np.subtract.outer(p * treated_values, (1 - p) * untreated_values).ravel() for p in _SCALE_PROPORTIONS
    ]
    return np.quantile(differences, compute_limit_probabilities(level), axis=1, method="inverted_cdf", weights=masses)
