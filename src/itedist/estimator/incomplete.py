"""The selection and weighting of the rows that are fitted, when outcomes or features are incomplete."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from itedist.estimation import missingness
from itedist.estimation.data import Observations, Settings
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.overlap import describe_small_arm
from itedist.estimator.encoding import IncompleteFeature
from itedist.exceptions import FitError


class FollowUp(NamedTuple):
    """Marks the outcome as a right-censored time."""

    event: np.ndarray  # 1.0 if the event ended follow-up, 0.0 if censoring did, and NaN if that is unknown
    horizon: float


class WeightedSample:
    """Rows whose weights are adjusted step by step, until only complete rows have a positive weight."""

    def __init__(self, data: Observations, settings: Settings, seed: list[int], trim: bool) -> None:
        self.data, self._settings, self._seed, self._trim = data, settings, seed, trim
        self.factors = np.ones(len(data.outcome))  # by which the sampling weights are multiplied
        self.is_supported = np.ones(len(data.outcome), bool)
        self.description: dict[str, Any] = describe_complete_data()

    def select_complete_rows(self) -> Observations:
        """Return the rows with a positive weight."""
        is_complete, weights = self.factors > 0, self.data.weights
        if np.ptp(self.factors[is_complete]) > 0:
            weights = self.factors if weights is None else weights * self.factors
        return self.data._replace(weights=weights).take(is_complete)

    def weight_missing_outcomes(self) -> None:
        is_missing = np.isnan(self.data.outcome)
        if is_missing.any():
            if problem := describe_small_arm(self.data.take(~is_missing)):
                raise FitError(f"among the rows with an outcome there are {problem}")
            self.description["missing_outcome_count"] = int(is_missing.sum())
            self._apply(missingness.weight_missing_outcomes(self.data, self._settings, self._seed))

    def weight_censored_times(self, follow_up: FollowUp) -> None:
        """Replace the outcome by the time restricted to the horizon, and weight the rows for which that is known."""
        data, event, horizon = self.select_complete_rows(), follow_up.event[self.factors > 0], follow_up.horizon
        reweighting = missingness.weight_censored_times(data, event, horizon, self._settings, self._seed)
        self.description |= {"censored_count": int((reweighting.factors == 0).sum()), "horizon": horizon}
        self._apply(reweighting)
        self.data = self.data._replace(outcome=self.data.outcome.clip(max=horizon))
        if np.ptp(self.data.outcome[self.factors > 0]) == 0:
            raise FitError(f"no event occurs before the horizon {horizon:g}: choose a later one")

    def weight_missing_features(self, features: list[IncompleteFeature], use_weights: bool) -> None:
        """Weight the complete rows for as many of `features` as they allow. The others keep their indicators."""
        data, rows = self.select_complete_rows(), self.factors > 0
        bins = {index: feature.bins[rows] for index, feature in enumerate(features) if (feature.bins[rows] < 0).any()}
        selection = missingness.FeatureSelection([], list(bins), [])
        if bins and use_weights and data.propensity is None:  # under randomization no feature is a confounder
            selection = missingness.select_weighted_features(data, bins)
        keys = ("weighted_features", "indicator_features", "unadjusted_confounders")
        for key, indices in zip(keys, selection, strict=True):
            self.description[key] = [features[index].name for index in sorted(indices)]
        if selection.weighted:
            is_complete = np.all([bins[index] >= 0 for index in selection.weighted], axis=0)
            # These columns reveal which rows are incomplete, so the model of completeness must not see them.
            predictors = data.features.copy()
            predictors[:, np.concatenate([features[index].columns for index in selection.weighted])] = 0
            data = data._replace(features=predictors)
            self._apply(missingness.weight_missing_features(data, is_complete, self._settings, self._seed))

    def build_support_model(self) -> Nuisances | None:
        """Return a classifier of `is_supported`, as the "propensity" of that mask, or None if it is all True."""
        if self.is_supported.all():
            return None
        target = self.is_supported.astype(float)
        data = self.data._replace(outcome=target, treatment=target, propensity=None, groups=None, weights=None)
        return Nuisances(data, dataclasses.replace(self._settings, nuisances="forest"), self._seed)

    def _apply(self, reweighting: missingness.Reweighting) -> None:
        rows = np.flatnonzero(self.factors)
        self.factors[rows] *= reweighting.factors
        if self._trim:
            self.is_supported[rows[reweighting.is_unsupported]] = False
            self.factors[~self.is_supported] = 0
            if not self.factors.any():
                raise FitError("every row has almost no probability of an observed outcome in one of the arms")


def describe_complete_data() -> dict[str, Any]:
    """Return the value of `missing_data_` for data in which nothing is missing."""
    counts = {"missing_outcome_count": 0, "censored_count": 0, "horizon": None}
    return counts | {"weighted_features": [], "indicator_features": [], "unadjusted_confounders": []}
