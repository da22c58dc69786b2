"""EconML's CATE estimators, as comparators in a simulation study. Each function fits one of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from econml.dml import LinearDML
from econml.dr import DRLearner
from econml.metalearners import SLearner, TLearner, XLearner
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from itedist.estimation.fit import Dataset
from itedist.estimation.intervals import Estimate
from itedist.estimation.predictions import IntervalPredictor
from itedist.estimation.threads import limit_threads

_FOLD_COUNT = 2  # EconML's default
_MIN_PROPENSITY = 0.02


def _build_regressor(seed: int) -> HistGradientBoostingRegressor:
    """Return boosted trees whose number is chosen on a held-out fifth of the rows."""
    return HistGradientBoostingRegressor(
        max_iter=300,
        max_depth=3,
        min_samples_leaf=20,
        max_features=0.5,
        max_bins=32,
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=5,
        random_state=seed,
    )


def _build_classifier() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression())


def fit_s_learner(data: Dataset) -> SLearner:
    # The treatment is one feature among many, so feature subsampling and an early stop would shrink its effect.
    regressor = _build_regressor(data.seed).set_params(max_features=1.0, n_iter_no_change=10)
    return SLearner(overall_model=regressor).fit(data.outcome, data.treatment, X=data.features)


def fit_t_learner(data: Dataset) -> TLearner:
    return TLearner(models=_build_regressor(data.seed)).fit(data.outcome, data.treatment, X=data.features)


def fit_x_learner(data: Dataset) -> XLearner:
    model = XLearner(models=_build_regressor(data.seed), propensity_model=_build_classifier())
    return model.fit(data.outcome, data.treatment, X=data.features)


def fit_dr_learner(data: Dataset) -> DRLearner:
    model = DRLearner(
        model_propensity=_build_classifier(),
        model_regression=_build_regressor(data.seed),
        model_final=_build_regressor(data.seed),
        min_propensity=_MIN_PROPENSITY,
        cv=_FOLD_COUNT,
        random_state=data.seed,
    )
    return model.fit(data.outcome, data.treatment, X=data.features, groups=data.groups, inference=None)


def fit_linear_dml(data: Dataset) -> LinearDML:
    model = LinearDML(
        model_y=_build_regressor(data.seed),
        model_t=_build_classifier(),
        discrete_treatment=True,
        cv=_FOLD_COUNT,
        random_state=data.seed,
    )
    return model.fit(data.outcome, data.treatment, X=data.features, groups=data.groups)


class ComparatorFit(IntervalPredictor):
    """The estimator that `fit_model` fits to `data`. Only `LinearDML` has intervals, and only without clusters."""

    def __init__(self, fit_model: Callable[[Dataset], Any], data: Dataset) -> None:
        with limit_threads():
            self._model = fit_model(data)
        self._has_intervals = isinstance(self._model, LinearDML) and data.groups is None

    def predict_cate(self, X_new: np.ndarray) -> np.ndarray:
        with limit_threads():
            return self._model.effect(X_new)

    def predict_cate_interval(self, X_new: np.ndarray, level: float) -> np.ndarray:
        if not self._has_intervals:
            return super().predict_cate_interval(X_new, level)
        return np.array(self._model.effect_interval(X_new, alpha=1 - level))

    def estimate_mean_effect(self, X: np.ndarray, level: float) -> Estimate:
        """Return the mean CATE of the rows `X`."""
        limits = self._model.ate_interval(X, alpha=1 - level) if self._has_intervals else ()
        return Estimate(float(self.predict_cate(X).mean()), *map(float, limits))
