"""The CATE as the stack with the least precision-weighted R-loss (Nie and Wager 2021), calibrated to the ATE."""

import numpy as np

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.stacking.boosting import TreeShape, fit_boosted_trees
from itedist.estimation.stacking.candidates import CandidateSet, mark_slopes
from itedist.estimation.stacking.linear import fit_ridge
from itedist.estimation.stacking.losses import SquaredLoss, standardize_target
from itedist.estimation.stacking.stacks import StackedOutcome, fit_stack_weights
from itedist.estimation.stacking.training import Inputs, TrainingSet

_SCALE_TREE = TreeShape(leaf_count=3, min_leaf_rows=50)
_EFFECT_TREE = TreeShape(leaf_count=4, min_leaf_rows=40)
# Smaller folds let the linear R-learner train on more rows, at the cost of a Cholesky solve for each.
_SUBFOLD_COUNT = 4
_MAX_SUBDIVIDED_COLUMNS = 100
_RELATIVE_SCALE_RANGE = (1 / 5, 5)
_ADMISSION_LEVEL = 0.95  # fixed, so that the level of the reported intervals cannot change an estimate


class ScaleModel(CandidateSet[np.ndarray]):
    """The residuals' relative conditional SD, from the boosted mean of √|residual|, which resists outliers."""

    def _fit_models(self, training: TrainingSet, residuals: np.ndarray) -> None:
        sizes = np.sqrt(np.abs(standardize_target(residuals, center=False)[0]))
        self._trees = fit_boosted_trees(
            training.inputs.bins, sizes, training.fitting, SquaredLoss, _SCALE_TREE, n_jobs=training.n_jobs
        )

    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        sizes, means = self._trees.compute_scores(inputs.bins).clip(0), self._trees.intercepts[:, None]
        ratios = np.divide(sizes, means, out=np.ones_like(sizes), where=means > 0)
        return (ratios**2).clip(*_RELATIVE_SCALE_RANGE)[..., None]


class LinearRLearner(CandidateSet[np.ndarray, np.ndarray]):
    """The ridge regression τ that minimizes Σ weight × (y − τ z)², which is Σ weight × z² × (y / z − τ)²."""

    def _fit_models(self, training: TrainingSet, y: np.ndarray, z: np.ndarray) -> None:
        standardized, _, self._unit = standardize_target(y, center=False)
        target = np.divide(standardized, z, out=np.zeros(len(z)), where=z != 0)
        self._fit_pseudo_outcome(training._replace(fitting=training.fitting.multiply_weights(z**2)), target)

    def _fit_pseudo_outcome(self, training: TrainingSet, target: np.ndarray) -> None:
        columns = self._get_columns(training.inputs)
        self._ridge = fit_ridge(columns, target, training.fitting, mark_slopes(columns))[0]

    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        return self._unit * (self._ridge @ self._get_columns(inputs).T)[..., None]

    def _get_columns(self, inputs: Inputs) -> np.ndarray:
        """Return the intercept and the features. Their products were selected for the nuisances, not for the CATE."""
        return inputs.columns[:, : 1 + len(inputs.bins)]


class BoostedRLearner(LinearRLearner):
    """Boosted trees that start from a linear R-learner on the features and their selected products."""

    def _get_columns(self, inputs: Inputs) -> np.ndarray:
        return inputs.columns

    def _fit_pseudo_outcome(self, training: TrainingSet, target: np.ndarray) -> None:
        super()._fit_pseudo_outcome(training, target)
        _, inputs, fitting, n_jobs = training
        offsets = self._ridge @ inputs.columns.T
        self._trees = fit_boosted_trees(inputs.bins, target, fitting, SquaredLoss, _EFFECT_TREE, offsets, n_jobs)

    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        return super()._predict_folds(inputs) + self._unit * self._trees.compute_scores(inputs.bins)[..., None]


class StackedCate:
    """Its candidates are the causal forest's slopes, the arm means' contrasts and the R-learners, in that order."""

    def __init__(
        self,
        training: TrainingSet,
        outcome: StackedOutcome,
        slopes: np.ndarray,
        y: np.ndarray,
        z: np.ndarray,
        inverse_propensity_weights: np.ndarray,
        design: SamplingDesign,
    ) -> None:
        self._outcome, self._scale = outcome, ScaleModel(training, y - slopes * z)
        scale = self._scale.predict()[:, 0]
        # A weight of 0 marks a row whose confounding level is unadjusted. The forest has learned those rows' bias.
        is_adjusted = inverse_propensity_weights != 0
        self._has_forest = bool(is_adjusted.all())
        precise = training.fitting.multiply_weights(is_adjusted * scale**-2)
        narrow = len(training.inputs.bins) < _MAX_SUBDIVIDED_COLUMNS
        subdivided = precise.subdivide_folds(_SUBFOLD_COUNT, design.groups) if narrow else precise
        self._r_learners = (
            LinearRLearner(training._replace(fitting=subdivided), y, z),
            BoostedRLearner(training._replace(fitting=precise), y, z),
        )
        columns = self._predict_candidates(slopes, None)
        self.weights = _fit_cate_weights(
            columns * z[:, None], y, design._replace(weights=precise.weights, level=_ADMISSION_LEVEL)
        )
        # The shift makes the AIPW correction 0, so the mean CATE is the ATE. It is largest where rows are noisiest.
        correction = design.mean(inverse_propensity_weights * (y - columns @ self.weights * z))
        self._shift = correction / design.mean(inverse_propensity_weights * z * scale)

    def predict(self, slopes: np.ndarray, X_new: np.ndarray | None) -> np.ndarray:
        return self._predict_candidates(slopes, X_new) @ self.weights + self._shift * self._scale.predict(X_new)[:, 0]

    def _predict_candidates(self, slopes: np.ndarray, X_new: np.ndarray | None) -> np.ndarray:
        learned = [learner.predict(X_new) for learner in self._r_learners]
        forest = [slopes] if self._has_forest else []
        return np.column_stack([*forest, self._outcome.predict_contrasts(X_new), *learned])


def _fit_cate_weights(fitted: np.ndarray, y: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """The last column, the boosted R-learner, gets a weight only if it significantly beats the linear one before it.

    Its tree count was chosen on the same loss, so a small gain is mostly noise.
    """
    if design.estimate_mean((y - fitted[:, -2]) ** 2 - (y - fitted[:, -1]) ** 2).lower > 0:
        return fit_stack_weights(fitted, y, design)
    return np.append(fit_stack_weights(fitted[:, :-1], y, design), 0.0)
