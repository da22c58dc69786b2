"""The stacks of the propensity and of the outcome: convex combinations with the least held-out squared error."""

import numpy as np
from scipy.optimize import nnls

from itedist.estimation.data import Nuisance, Observations
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.positivity import compute_positivity_threshold


def fit_stack_weights(predictions: np.ndarray, target: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """Return the least-squares weights of the columns of `predictions` that are non-negative and sum to 1."""
    errors = (predictions - target[:, None]) * np.sqrt(design.normalize_weights(len(target)))[:, None]
    errors /= np.linalg.norm(errors) or 1.0
    # An extra row penalizes a sum other than 1. The remaining shortfall only scales the solution.
    weights = nnls(np.vstack([errors, np.ones(predictions.shape[1])]), np.append(np.zeros(len(target)), 1.0))[0]
    return weights / weights.sum()


class StackedPropensity:
    def __init__(self, forest: Nuisance | None, candidates: Nuisance, data: Observations) -> None:
        self._forest, self._candidates = forest, candidates
        self._min_probability = compute_positivity_threshold(data.treatment) / 3
        predictions = self._predict_candidates(None)
        self.weights = fit_stack_weights(predictions, data.treatment, data.design)
        self._held_out = self._combine(predictions)

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        return self._held_out if X_new is None else self._combine(self._predict_candidates(X_new))

    def _predict_candidates(self, X_new: np.ndarray | None) -> np.ndarray:
        return _prepend_forest(self._forest, self._candidates.predict(X_new), X_new)

    def _combine(self, predictions: np.ndarray) -> np.ndarray:
        return (predictions @ self.weights).clip(self._min_probability, 1 - self._min_probability)


class StackedOutcome:
    def __init__(
        self,
        forest: Nuisance | None,
        arm_means: Nuisance,
        propensity_model: Nuisance,
        propensity: np.ndarray,
        data: Observations,
    ) -> None:
        self._forest, self._arm_means, self._propensity_model = forest, arm_means, propensity_model
        observed_arm_means = arm_means.predict()[np.arange(len(propensity)), data.treatment.astype(int)]
        pilot_cate = self.predict_contrasts(None) @ fit_stack_weights(observed_arm_means, data.outcome, data.design)
        # Subtracting a pilot estimate of the effect removes noise that would mask the candidates' errors.
        target = data.outcome - (data.treatment - propensity) * pilot_cate
        predictions = self._predict_candidates(None, propensity)
        self.weights = fit_stack_weights(predictions, target, data.design)
        self._held_out = predictions @ self.weights

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        if X_new is None:
            return self._held_out
        return self._predict_candidates(X_new, self._propensity_model.predict(X_new)) @ self.weights

    def predict_contrasts(self, X_new: np.ndarray | None) -> np.ndarray:
        """Return each candidate's CATE, with shape (rows, candidates)."""
        return np.diff(self._arm_means.predict(X_new), axis=1)[:, 0]

    def _predict_candidates(self, X_new: np.ndarray | None, propensity: np.ndarray) -> np.ndarray:
        untreated, treated = np.moveaxis(self._arm_means.predict(X_new), 1, 0)
        return _prepend_forest(self._forest, untreated + propensity[:, None] * (treated - untreated), X_new)


def _prepend_forest(forest: Nuisance | None, predictions: np.ndarray, X_new: np.ndarray | None) -> np.ndarray:
    return predictions if forest is None else np.column_stack([forest.predict(X_new), predictions])
