"""The candidates of the stack: boosted trees, a ridge regression and a refit of the terms that the lassos selected.

Level effects are fitted first, and are an offset of every candidate.
"""

from abc import ABC, abstractmethod

import numpy as np

from itedist.estimation.stacking.boosting import TreeShape, fit_boosted_trees
from itedist.estimation.stacking.levels import fit_level_effects
from itedist.estimation.stacking.linear import fit_glm, fit_ridge
from itedist.estimation.stacking.losses import LogisticLoss, SquaredLoss, standardize_target
from itedist.estimation.stacking.training import Inputs, TrainingSet
from itedist.estimation.threads import limit_threads

CLASSIFICATION_TREE = TreeShape(leaf_count=6, min_leaf_rows=20)
REGRESSION_TREE = TreeShape(leaf_count=8, min_leaf_rows=10)
_SELECTED_LOGIT_PENALTY = 1.0  # keeps the coefficients finite under separation
# The shrinkage that predicts best leaves part of each level's effect in the residuals, where it biases the ATE.
_OUTCOME_LEVEL_PENALTY_FACTOR = 0.05


class CandidateSet[*Targets](ABC):
    """Predictions have a row for each observation, and a last axis for the candidates."""

    def __init__(self, training: TrainingSet, *targets: *Targets) -> None:
        self._preprocessor = training.preprocessor
        with limit_threads():
            self._fit_models(training, *targets)
            self._held_out = training.fitting.select_held_out(self._predict_folds(training.inputs))

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        """The mean over the folds' models for new rows, or held out for the training rows."""
        if X_new is None:
            return self._held_out
        with limit_threads():
            return self._predict_folds(self._preprocessor.transform_features(X_new)).mean(axis=0)

    @abstractmethod
    def _fit_models(self, training: TrainingSet, *targets: *Targets) -> None: ...

    @abstractmethod
    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        """With a first axis for the folds."""


class ProbabilityCandidates(CandidateSet[np.ndarray]):
    """P(target = 1 | features) by boosted trees, a ridge logit, a logit on the selected terms and a constant."""

    def _fit_models(self, training: TrainingSet, target: np.ndarray) -> None:
        preprocessor, inputs, fitting, n_jobs = training
        self._mean = float(np.average(target, weights=fitting.weights))
        columns, selected, slopes = inputs.columns, inputs.selected_columns, mark_slopes(inputs.columns)
        self._levels = fit_level_effects(
            columns, slopes, inputs.indicators, preprocessor.level_counts, target, fitting, LogisticLoss, 1.0
        )
        offsets = inputs.sum_level_effects(self._levels)
        # The first Newton step of a logistic regression is a least-squares fit, which is cheap to cross-validate.
        penalties = fit_ridge(columns, target, fitting, slopes)[1] * LogisticLoss.compute_curvature(self._mean)
        self._ridge = fit_glm(columns, target, fitting, LogisticLoss, penalties, offsets)
        penalties = _SELECTED_LOGIT_PENALTY * mark_slopes(selected)
        self._selection = fit_glm(selected, target, fitting, LogisticLoss, penalties, offsets)
        self._trees = fit_boosted_trees(
            inputs.bins, target, fitting, LogisticLoss, CLASSIFICATION_TREE, offsets, n_jobs
        )

    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        offsets = inputs.sum_level_effects(self._levels)
        scores = (
            self._trees.compute_scores(inputs.bins),
            self._ridge @ inputs.columns.T,
            self._selection @ inputs.selected_columns.T,
        )
        probabilities = [LogisticLoss.invert_link(offsets + score) for score in scores]
        return np.stack([*probabilities, np.full(offsets.shape, self._mean)], axis=-1)


class ArmCandidates(CandidateSet[np.ndarray, np.ndarray]):
    """E[outcome | features, arm], shaped (rows, arm, candidate).

    The trees take the arm as a feature, and the ridge regression is fitted in each arm. The selected terms have
    unpenalized main effects, and shrunken interactions with the arm.
    """

    def _fit_models(self, training: TrainingSet, outcome: np.ndarray, treatment: np.ndarray) -> None:
        preprocessor, inputs, fitting, n_jobs = training
        target, self._origin, self._unit = standardize_target(outcome)
        self._treated_proportion = float(np.average(treatment, weights=fitting.weights))
        columns, selected, slopes = inputs.columns, inputs.selected_columns, mark_slopes(inputs.columns)
        self._levels = fit_level_effects(
            np.column_stack([columns, treatment]),
            np.append(slopes, False),
            inputs.indicators,
            preprocessor.level_counts,
            target,
            fitting,
            SquaredLoss,
            _OUTCOME_LEVEL_PENALTY_FACTOR,
        )
        offsets = inputs.sum_level_effects(self._levels)
        self._ridges = [
            fit_ridge(columns[rows], (target - offsets)[:, rows], fitting.take_rows(rows), slopes)[0]
            for rows in (treatment == 0, treatment == 1)
        ]
        penalized = np.append(np.zeros(selected.shape[1], bool), mark_slopes(selected))
        regressors = self._add_interactions(selected, treatment)
        self._selection = fit_ridge(regressors, target - offsets, fitting, penalized)[0]
        bins = _append_arm(inputs.bins, treatment)
        self._trees = fit_boosted_trees(bins, target, fitting, SquaredLoss, REGRESSION_TREE, offsets, n_jobs)

    def _predict_folds(self, inputs: Inputs) -> np.ndarray:
        means, selected = [], inputs.selected_columns
        for arm, ridge in enumerate(self._ridges):
            treatment = np.full(len(selected), arm)
            scores = (
                self._trees.compute_scores(_append_arm(inputs.bins, treatment)),
                ridge @ inputs.columns.T,
                self._selection @ self._add_interactions(selected, treatment).T,
            )
            means.append(np.stack(scores, axis=-1) + inputs.sum_level_effects(self._levels)[..., None])
        return self._origin + self._unit * np.stack(means, axis=2)

    def _add_interactions(self, columns: np.ndarray, treatment: np.ndarray) -> np.ndarray:
        return np.hstack([columns, columns * (treatment - self._treated_proportion)[:, None]])


def mark_slopes(columns: np.ndarray) -> np.ndarray:
    """True for every column but the first, the intercept."""
    return np.arange(columns.shape[1]) > 0


def _append_arm(bins: np.ndarray, treatment: np.ndarray) -> np.ndarray:
    return np.vstack([bins, treatment.astype(np.uint8)])
