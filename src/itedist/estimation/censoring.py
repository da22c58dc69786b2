"""The probability of remaining uncensored, from a Cox model of the censoring time in one arm."""

from typing import NamedTuple

import numpy as np

from itedist.estimation.data import Observations, Settings
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.threads import limit_threads

_MIN_EVENTS_PER_REGRESSOR = 10
_MAX_REGRESSORS = 30
_RIDGE_PENALTY = 1.0  # on standardized regressors; it keeps the coefficients finite under separation
_MAX_NEWTON_STEPS = 50
_MAX_Z_SCORE = 4.0  # regressors are clipped here, so that an outlier cannot get an extreme hazard


class _RiskSets:
    """Sums over the rows that are at risk at each distinct censoring time. At a tie, events precede censoring."""

    def __init__(self, times: np.ndarray, is_censored: np.ndarray, weights: np.ndarray) -> None:
        self.weights, self.is_censored = weights, is_censored
        self.times, indices = np.unique(times[is_censored], return_inverse=True)
        self.counts = np.bincount(indices, weights[is_censored])
        self.exposure_counts = self.times.searchsorted(times) + is_censored  # of risk sets that contain each row

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted sum of `values` (rows,) in each risk set."""
        totals = np.bincount(self.exposure_counts, self.weights * values, len(self.times) + 1)
        return totals[:0:-1].cumsum()[::-1]

    def accumulate(self, increments: np.ndarray) -> np.ndarray:
        """Return each row's sum of `increments` over the risk sets that contain it."""
        return np.append(0.0, increments.cumsum())[self.exposure_counts]


class CensoringModel(NamedTuple):
    times: np.ndarray  # at which rows were censored
    cumulative_hazard: np.ndarray  # before the first of `times`, and after each
    relative_hazards: np.ndarray  # of every row, in either arm

    def predict_survival(self, times: np.ndarray | float) -> np.ndarray:
        """Return each row's probability of not being censored before `times`."""
        return np.exp(-self.cumulative_hazard[self.times.searchsorted(times)] * self.relative_hazards)


def fit_censoring_model(
    data: Observations, is_censored: np.ndarray, arm: int, settings: Settings, seed: list[int]
) -> CensoringModel:
    """Fit the censoring hazard in `arm`, where `data.outcome` is the follow-up time, and evaluate it for all rows.

    The regressors are the features and a regression forest's risk score, which captures nonlinear dependence.
    """
    in_arm = data.treatment == arm
    arm_data = data.take(in_arm)
    risk_sets = _RiskSets(arm_data.outcome, is_censored[in_arm], arm_data.design.normalize_weights(in_arm.sum()))
    relative_hazards = np.ones(len(in_arm))
    if regressor_count := min(_MAX_REGRESSORS, is_censored[in_arm].sum() // _MIN_EVENTS_PER_REGRESSOR):
        expected_counts = risk_sets.accumulate(risk_sets.counts / risk_sets.sum(np.ones(in_arm.sum())))
        martingale_residuals = is_censored[in_arm] - expected_counts
        # As the outcome, the residuals also determine the target encoding of any level codes.
        nuisances = Nuisances(arm_data._replace(outcome=martingale_residuals), settings, seed)
        forest = nuisances.build_model("censoring", martingale_residuals)
        arm_columns, other_columns = (
            np.column_stack([forest.predict(X), nuisances.encode_features(X)]) for X in (None, data.features[~in_arm])
        )
        regressors = _standardize(
            np.vstack([arm_columns, other_columns])[np.argsort(np.argsort(~in_arm, kind="stable"))], in_arm
        )
        with limit_threads():
            associations = np.abs((risk_sets.weights * martingale_residuals) @ regressors[in_arm])
            regressors = regressors[:, np.argsort(-associations, kind="stable")[:regressor_count]]
            relative_hazards = np.exp(regressors @ _fit_cox_coefficients(regressors[in_arm], risk_sets))
    # With no regressor this is the Kaplan–Meier estimator, which unlike Breslow's is accurate for tied times.
    sizes = risk_sets.sum(np.ones(in_arm.sum()))
    increments = -np.log((1 - risk_sets.counts / sizes).clip(1e-12)) * sizes / risk_sets.sum(relative_hazards[in_arm])
    return CensoringModel(risk_sets.times, np.append(0.0, increments.cumsum()), relative_hazards)


def _standardize(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return z-scores on the scale of `rows`. Indicators are not clipped, since a rare level is not an outlier."""
    sds = columns[rows].std(axis=0)
    z_scores = (columns - columns[rows].mean(axis=0)) / np.where(sds > 0, sds, np.inf)
    return np.where(np.isin(columns, (0, 1)).all(axis=0), z_scores, z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))


def _fit_cox_coefficients(regressors: np.ndarray, risk_sets: _RiskSets) -> np.ndarray:
    """Maximize Breslow's partial likelihood, with a ridge penalty, by damped Newton steps."""
    coefficients = np.zeros(regressors.shape[1])
    for _ in range(_MAX_NEWTON_STEPS):
        hazards = np.exp(regressors @ coefficients)
        totals = risk_sets.sum(hazards)
        expected_counts = hazards * risk_sets.accumulate(risk_sets.counts / totals)
        means = np.array([risk_sets.sum(hazards * column) / totals for column in regressors.T])
        gradient = (risk_sets.weights * (risk_sets.is_censored - expected_counts)) @ regressors
        information = (regressors.T * risk_sets.weights * expected_counts) @ regressors
        information += _RIDGE_PENALTY * np.eye(len(coefficients)) - (means * risk_sets.counts) @ means.T
        step = np.linalg.solve(information, gradient - _RIDGE_PENALTY * coefficients)
        coefficients += step / max(1.0, np.linalg.norm(step))
        if np.abs(step).max() < 1e-8:
            break
    return coefficients
