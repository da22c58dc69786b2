"""Bounds on P(ITE > 0) and P(ITE < 0) that hold for any dependence between the potential outcomes.

For any t, 1{Y0 ≤ t} − 1{Y1 ≤ t} ≤ 1{Y1 > Y0} ≤ 1 + 1{Y0 < t} − 1{Y1 ≤ t}. The best t for each x gives Makarov's sharp
bounds (Fan and Park 2010). Models only choose t, on other folds, so a poor model widens a bound but leaves it valid.
Each bound is the mean of a doubly robust score.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri
from scipy.stats import rankdata

from itedist.estimation.data import Observations, assign_folds
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign, compute_effective_size, shrink_predictions
from itedist.estimation.threads import limit_threads

_RESIDUAL_THRESHOLD_COUNT = 80
_VALUE_QUANTILE_COUNT = 33
_CDF_GRID_SIZE = 401
_BIN_COUNT = 512
_MAX_TRAINING_ROWS = 10_000
_NEWTON_STEPS = 6
_MIN_MODE_PROPORTION = 0.1
# The exact 97.5% upper limit of a Poisson mean after no event. A Wald limit has no margin in that case.
_ZERO_COUNT_UPPER_LIMIT = 3.69
# If a bound is trivial, every t is optimal. Each fold's t then fits the other folds' noise, which makes the folds'
# scores correlate, and up to doubles the variance of their mean.
_TRIVIAL_BOUND_MARGIN_FACTOR = math.sqrt(2)
_RIDGE_PENALTIES = np.logspace(-2, 2, 5)  # per training row

# It maps the features, the target and candidate penalties to the coefficients and the intercept.
type RidgeSolver = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, float]]


class Bounds(NamedTuple):
    """The lower and upper bounds of a probability, and the 95% confidence limits outside them."""

    lower: float
    upper: float
    lower_limit: float
    upper_limit: float


def estimate_bounds(fit: ForestFit) -> tuple[Bounds, Bounds]:
    """Return the bounds on P(ITE > 0) and on P(ITE < 0). With ties, the two probabilities do not sum to 1."""
    data, design = fit.data, fit.design
    effect = fit.ate.value + shrink_predictions(fit.cate, fit.scores, design)
    untreated_mean = fit.outcome_mean - fit.propensity * effect
    arm_means = np.array([untreated_mean, untreated_mean + effect])
    folds = assign_folds(data.treatment, design, fit.make_rng("bounds"))
    data = data._replace(features=fit.numeric_features, categorical_count=0)
    # Forest nuisances and stack version 1 keep the bounds with which their results were stored.
    is_revised = fit.is_stacked and fit.settings.stack_version >= 2
    fit_ridge = _fit_ridge if is_revised else _fit_sklearn_ridge
    families = (ValueThresholds(data, arm_means, fit_ridge), ResidualThresholds(data, arm_means, fit_ridge))
    with limit_threads():
        scores = np.array([_compute_scores(fit, thresholds, folds) for thresholds in families])
    positive, non_negative, negative, non_positive = (
        _select_tighter_family(bound_scores, folds, design) for bound_scores in scores.swapaxes(0, 1)
    )
    weights = np.abs(fit.weights) * design.normalize_weights(len(folds))
    min_margin = _ZERO_COUNT_UPPER_LIMIT / min(compute_effective_size(weights[data.treatment == arm]) for arm in (0, 1))
    return (
        _summarize_scores(positive, 1 - non_positive, design, min_margin, is_revised),
        _summarize_scores(negative, 1 - non_negative, design, min_margin, is_revised),
    )


def _compute_scores(fit: ForestFit, thresholds: Thresholds, folds: np.ndarray) -> np.ndarray:
    """Return the scores of the lower bounds of Y1 > Y0, Y1 ≥ Y0, Y1 < Y0 and Y1 ≤ Y0, with shape (4, rows)."""
    treatment = fit.data.treatment
    weights = np.abs(fit.weights) * fit.design.normalize_weights(len(folds))
    strict = np.arange(len(thresholds.is_single_value) + 1)
    inclusive = strict + np.append(thresholds.is_single_value, False)
    scores = np.zeros((4, len(folds)))
    for fold in np.unique(folds):
        test = np.flatnonzero(folds == fold)
        trains = [np.flatnonzero((folds != fold) & (treatment == arm)) for arm in (0, 1)]
        cdfs = [thresholds.predict_cdf(arm, train, weights[train], test) for arm, train in enumerate(trains)]
        for bound, (lower_arm, indices) in enumerate([(0, strict), (0, inclusive), (1, strict), (1, inclusive)]):
            best = (cdfs[lower_arm][:, indices] - cdfs[1 - lower_arm]).argmax(axis=1)
            for arm, index, sign in ((lower_arm, indices[best], 1), (1 - lower_arm, best, -1)):
                probability, is_below = cdfs[arm][np.arange(len(test)), index], thresholds.first_above[test] <= index
                correction = (treatment[test] == arm) * np.abs(fit.weights[test]) * (is_below - probability)
                scores[bound, test] += sign * (probability + correction)
    return scores


def _select_tighter_family(scores: np.ndarray, folds: np.ndarray, design: SamplingDesign) -> np.ndarray:
    """Select, for each fold, the row of `scores` (families, rows) that gives the tighter bound in the other folds."""
    totals = np.array([np.bincount(folds, family * design.normalize_weights(len(folds))) for family in scores])
    best_family = (totals.sum(axis=1, keepdims=True) - totals).argmax(axis=0)
    return scores[best_family[folds], np.arange(len(folds))]


def _summarize_scores(
    lower_scores: np.ndarray, upper_scores: np.ndarray, design: SamplingDesign, min_margin: float, tests_trivial: bool
) -> Bounds:
    lower_bound, upper_bound = design.estimate_mean(lower_scores), design.estimate_mean(upper_scores)
    lower, upper = lower_bound.value, upper_bound.value
    if lower > upper:  # sampling error, where the probability is almost point identified
        lower = upper = (lower + upper) / 2
    limits = [min(lower_bound.lower, lower - min_margin), max(upper_bound.upper, upper + min_margin)]
    for trivial, bound in enumerate((lower_bound, upper_bound) if tests_trivial else ()):
        if abs(bound.value - trivial) <= _TRIVIAL_BOUND_MARGIN_FACTOR * (bound.upper - bound.value):
            limits[trivial] = trivial
    return Bounds(*np.clip([lower, upper, *limits], 0, 1).tolist())


class Thresholds(ABC):
    """Candidate values of t, in ascending order. The first is below every outcome, and the last is above."""

    first_above: np.ndarray  # for each row, the index of the first threshold above its outcome
    is_single_value: np.ndarray  # for each gap between thresholds, whether it contains exactly one outcome value

    def __init__(self, features: np.ndarray, fit_ridge: RidgeSolver) -> None:
        self._fit_ridge = fit_ridge
        self._features = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-100)

    def predict_cdf(self, arm: int, train: np.ndarray, weights: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return P(Y(arm) < t | x) with shape (test rows, thresholds), fitted to that arm's `train` rows."""
        subsample = slice(None, None, 1 + len(train) // _MAX_TRAINING_ROWS)
        inner = self._predict_inner_cdf(arm, train[subsample], weights[subsample] / weights[subsample].mean(), test)
        return np.column_stack([np.zeros(len(test)), inner, np.ones(len(test))])

    @abstractmethod
    def _predict_inner_cdf(self, arm: int, train: np.ndarray, weights: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return `predict_cdf` without the first and last thresholds."""

    def _predict_trend(self, target: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Fit a ridge regression to the `train` rows' `target`, and predict all rows."""
        coefficients, intercept = self._fit_ridge(self._features[train], target, len(train) * _RIDGE_PENALTIES)
        return (self._features @ coefficients + intercept).clip(target.min(), target.max())


class ResidualThresholds(Thresholds):
    """Thresholds at fixed distances from the untreated mean, with a location-scale model of each arm."""

    def __init__(self, data: Observations, arm_means: np.ndarray, fit_ridge: RidgeSolver) -> None:
        super().__init__(data.features, fit_ridge)
        centered = (data.outcome - arm_means[0]) / (data.outcome.std() or 1.0)
        self._shifts = (arm_means - arm_means[0]) / (data.outcome.std() or 1.0)
        self._residuals = centered - data.treatment * self._shifts[1]
        self._values = np.linspace(
            np.quantile(centered, 0.001), np.quantile(centered, 0.999), _RESIDUAL_THRESHOLD_COUNT
        )
        self.first_above = np.searchsorted(self._values, centered) + 1
        self.is_single_value = np.zeros(_RESIDUAL_THRESHOLD_COUNT + 1, bool)

    def _predict_inner_cdf(self, arm: int, train: np.ndarray, weights: np.ndarray, test: np.ndarray) -> np.ndarray:
        magnitudes = np.abs(self._residuals[train])
        log_scales = self._predict_trend(np.log(magnitudes + 0.2 * magnitudes.mean() + 1e-12), train)
        scales = np.exp(log_scales - log_scales[train].mean())
        span = np.ptp(self._values) or 1.0
        residuals = (self._residuals[train] / scales[train]).clip(-span, span)
        masses, edges = np.histogram(residuals, _BIN_COUNT, (-span, span), weights=weights / len(train))
        bandwidth = max(residuals.std() * len(train) ** -0.2, span / _BIN_COUNT)
        points, has_mass = np.linspace(-1.5 * span, 1.5 * span, _CDF_GRID_SIZE), masses > 0
        cdf = ndtr((points[:, None] - (edges[:-1] + edges[1:])[has_mass] / 2) / bandwidth) @ masses[has_mass]
        return np.interp((self._values - self._shifts[arm, test, None]) / scales[test, None], points, cdf)


class ValueThresholds(Thresholds):
    """Thresholds between observed outcome values, on both sides of any frequent value.

    The CDF at each is a logistic regression on the arms' means and on the probability of the modal value.
    """

    def __init__(self, data: Observations, arm_means: np.ndarray, fit_ridge: RidgeSolver) -> None:
        super().__init__(data.features, fit_ridge)
        values, codes, counts = np.unique(data.outcome, return_inverse=True, return_counts=True)
        self._is_mode = 1.0 * (counts[codes] >= max(int(counts.max()), _MIN_MODE_PROPORTION * len(codes)))
        positions = np.arange(_VALUE_QUANTILE_COUNT) * (len(codes) - 1) / (_VALUE_QUANTILE_COUNT - 1)
        below, above = (np.sort(codes)[rounding(positions).astype(int)] for rounding in (np.floor, np.ceil))
        threshold_codes = np.unique([*below + 1, *above])  # each threshold lies just below the value with its code
        self.first_above = np.searchsorted(threshold_codes, codes, side="right")
        self.is_single_value = np.diff(threshold_codes) == 1
        # Means that differ only by rounding error are tied.
        rounded = np.round((arm_means - data.outcome.mean()) / (np.ptp(values) or 1.0), 10)
        self._normal_scores = ndtri((rankdata(rounded, axis=1) - 0.5) / len(codes))
        self._means = (rounded - rounded.mean(axis=1, keepdims=True)) / (rounded.std() or 1.0)

    def _predict_inner_cdf(self, arm: int, train: np.ndarray, weights: np.ndarray, test: np.ndarray) -> np.ndarray:
        scores = self._normal_scores[arm]
        means = self._means[[arm, 1 - arm]].T
        regressors = np.column_stack([np.ones(len(scores)), scores, scores**2 - 1, means, 0 * scores])
        if np.ptp(is_mode := self._is_mode[train]):
            regressors[:, -1] = 4 * (self._predict_trend(is_mode, train) - is_mode.mean())
        is_below = self.first_above[train, None] <= np.arange(1, len(self.is_single_value))
        return expit(regressors[test] @ _fit_logistic_regressions(regressors[train], is_below, weights))


def _fit_ridge(features: np.ndarray, target: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit a ridge regression in closed form, with the penalty that minimizes the leave-one-out error."""
    feature_means, centered = features.mean(axis=0), target - target.mean()
    left, singular_values, right = np.linalg.svd(features - feature_means, full_matrices=False)
    projections, factors = centered @ left, singular_values / (singular_values**2 + penalties[:, None])
    residuals = centered - (factors * singular_values * projections) @ left.T
    leverages = 1 / len(target) + (factors * singular_values) @ (left**2).T
    best = np.sum((residuals / (1 - leverages).clip(1e-12)) ** 2, axis=1).argmin()
    coefficients = (factors[best] * projections) @ right
    return coefficients, float(target.mean() - feature_means @ coefficients)


def _fit_sklearn_ridge(features: np.ndarray, target: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the same regression as `_fit_ridge`, with the rounding errors of scikit-learn."""
    from sklearn.linear_model import RidgeCV  # scikit-learn takes a second to import

    model = RidgeCV(penalties).fit(features, target)
    return model.coef_, model.intercept_


def _fit_logistic_regressions(regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return coefficients with shape (regressors, targets). A ridge penalty keeps them finite under separation."""
    regressor_count = regressors.shape[1]
    penalties = np.array([0.01, 1, 10, 1, 10, 1])  # strongest on the curvature and on the other arm's mean
    products = (regressors[:, :, None] * regressors[:, None, :]).reshape(len(regressors), -1) * weights[:, None]
    coefficients = np.zeros((regressor_count, targets.shape[1]))
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(regressors @ coefficients)
        gradients = (regressors.T * weights) @ (targets - probabilities) - penalties[:, None] * coefficients
        information = (probabilities * (1 - probabilities)).T @ products
        hessians = information.reshape(-1, regressor_count, regressor_count) + np.diag(penalties)
        coefficients += np.linalg.solve(hessians, gradients.T[..., None])[..., 0].T
    return coefficients
