"""Version 1 of the stack, on scikit-learn. Only models that were pickled with that version use it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from itedist.estimation.data import FOLD_COUNT, Observations, assign_folds, check_arm_sizes
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.stacking.stacks import StackedOutcome, fit_stack_weights
from itedist.estimation.threads import limit_threads
from itedist.forests.kernels.ranking import RankedFeatures

type Predictor = Callable[[np.ndarray], np.ndarray]  # from features to each row's candidate predictions

_BIN_COUNT = 255
# Rounding errors would break ties between splits. Rounded to this step, the standardized outcome does not depend on
# the outcome's origin or unit.
_OUTCOME_RESOLUTION = 2.0**-16


class Candidates(ABC):
    """Cross-fitted candidate models. A new row gets the mean prediction of the folds' models."""

    def __init__(self, data: Observations, features: RankedFeatures, seed: np.random.SeedSequence, n_jobs: int) -> None:
        check_arm_sizes(data)
        self._data, self._features = data, features
        self._seed = int(seed.generate_state(1)[0])
        self._folds = assign_folds(data.treatment, data.design, np.random.default_rng(self._seed))
        with (
            limit_threads(),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # it only weakens a candidate
            ThreadPoolExecutor(n_jobs) as pool,
        ):
            self._predictors = list(pool.map(self._fit_fold, range(min(FOLD_COUNT, self._folds.max() + 1))))
            by_fold = [predict(data.features[self._folds == fold]) for fold, predict in enumerate(self._predictors)]
        self._held_out = np.concatenate(by_fold)[np.argsort(np.argsort(self._folds, kind="stable"))]

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        """Return predictions for `X_new`, or held-out predictions for the training rows."""
        if X_new is None:
            return self._held_out
        with limit_threads():
            return np.mean([predict(X_new) for predict in self._predictors], axis=0)

    def _fit_fold(self, fold: int) -> Predictor:
        with limit_threads("openmp"):
            return self._fit(self._data.take(np.flatnonzero(self._folds != fold)))

    @abstractmethod
    def _fit(self, train: Observations) -> Predictor: ...

    def _bin_features(self, X: np.ndarray) -> np.ndarray:
        return (self._features.rank(X).T.astype(np.int64) * _BIN_COUNT // (len(self._folds) + 1)).astype(float)

    def _fit_booster(self, model: Any, X: np.ndarray, target: np.ndarray, train: Observations) -> None:
        """Fit `model` with early stopping on a tenth of the rows, in whole clusters."""
        is_validation = assign_folds(train.treatment, train.design, np.random.default_rng(self._seed), 10) == 0
        arguments = {"X_val": X[is_validation], "y_val": target[is_validation]}
        if (weights := _get_sample_weights(train)) is not None:
            arguments |= {"sample_weight": weights[~is_validation], "sample_weight_val": weights[is_validation]}
        model.set_params(early_stopping=True, random_state=0)
        model.fit(X[~is_validation], target[~is_validation], **arguments)


class PropensityCandidates(Candidates):
    """Boosted trees, a logistic regression and the treated proportion. Predictions have shape (rows, candidates)."""

    def _fit(self, train: Observations) -> Predictor:
        booster = HistGradientBoostingClassifier(max_iter=200, max_leaf_nodes=6, n_iter_no_change=10)
        self._fit_booster(booster, self._bin_features(train.features), train.treatment, train)
        scaler = StandardScaler().fit(train.features)
        logistic = LogisticRegression(C=0.3, max_iter=300)
        logistic.fit(scaler.transform(train.features), train.treatment, _get_sample_weights(train))
        treated_proportion = self._data.design.mean(self._data.treatment)

        def predict(X: np.ndarray) -> np.ndarray:
            boosted, linear = booster.predict_proba(self._bin_features(X)), logistic.predict_proba(scaler.transform(X))
            return np.column_stack([boosted[:, 1], linear[:, 1], np.full(len(X), treated_proportion)])

        return predict


class ArmMeanCandidates(Candidates):
    """Boosted trees on features and arm, and a ridge in each arm. Predictions have shape (rows, arms, candidates)."""

    def _fit(self, train: Observations) -> Predictor:
        location, scale = self._data.outcome.mean(), self._data.outcome.std() or 1.0
        outcome = np.round((train.outcome - location) / scale / _OUTCOME_RESOLUTION) * _OUTCOME_RESOLUTION
        booster = HistGradientBoostingRegressor(
            max_iter=400, max_leaf_nodes=8, min_samples_leaf=10, n_iter_no_change=15
        )
        binned = np.column_stack([self._bin_features(train.features), train.treatment])
        self._fit_booster(booster, binned, outcome, train)
        scaler = StandardScaler().fit(train.features)
        ridges = [
            RidgeCV(np.logspace(-1, 4, 11)).fit(
                scaler.transform(train.features[rows]), outcome[rows], _get_sample_weights(train.take(rows))
            )
            for rows in (np.flatnonzero(train.treatment == arm) for arm in (0, 1))
        ]

        def predict(X: np.ndarray) -> np.ndarray:
            both_arms = np.column_stack([np.tile(self._bin_features(X), (2, 1)), np.repeat([0, 1], len(X))])
            scaled = scaler.transform(X)
            means = [booster.predict(both_arms).reshape(2, -1), [ridge.predict(scaled) for ridge in ridges]]
            return location + scale * np.transpose(means)

        return predict


def _get_sample_weights(data: Observations) -> np.ndarray | None:
    """Return normalized weights in single precision, so that their original scale cannot affect rounding."""
    return None if data.weights is None else data.design.normalize_weights(len(data.weights)).astype(np.float32)


class StackedCate:
    """The combination of the forest's slopes and the candidates' contrasts that minimizes the R-loss.

    The R-loss (Nie and Wager 2021) is the squared error of z · CATE as a prediction of y.
    """

    def __init__(
        self, outcome_model: StackedOutcome, slopes: np.ndarray, y: np.ndarray, z: np.ndarray, design: SamplingDesign
    ) -> None:
        self._outcome_model = outcome_model
        candidates = np.column_stack([slopes, outcome_model.predict_contrasts(None)])
        self.weights = fit_stack_weights(candidates * z[:, None], y, design)

    def predict(self, slopes: np.ndarray, X_new: np.ndarray | None) -> np.ndarray:
        return np.column_stack([slopes, self._outcome_model.predict_contrasts(X_new)]) @ self.weights
