"""Inverse probability weights for missing outcomes, censored times and missing confounders.

Each function takes weighted rows, and returns the factors by which their weights are multiplied: 0 for an incomplete
row, and the inverse probability of being complete for a complete row. The complete rows then represent all rows.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from itedist.estimation.censoring import fit_censoring_model
from itedist.estimation.data import Observations, Settings
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.overlap import MAX_EXTREME_PROPORTION, MIN_ROWS_PER_ARM, describe_small_arm
from itedist.exceptions import FitError

_MIN_PROBABILITY = 0.02  # weights are capped at its inverse
_POSITIVITY_THRESHOLD = 0.04  # below it, a row has almost no complete counterpart
_SIGNIFICANCE_LEVEL = 0.05
# Weighting discards the incomplete rows. These are the proportions of each arm that must remain complete when a feature
# is added that appears to be a confounder, and when any other is.
_MIN_COMPLETE_FOR_CONFOUNDER = 0.1
_MIN_COMPLETE_FOR_OTHER = 0.75
_MIN_COMPLETE_ROWS_PER_ARM = 3 * MIN_ROWS_PER_ARM


class Reweighting(NamedTuple):
    factors: np.ndarray
    is_unsupported: np.ndarray  # True for rows whose features leave almost no probability of a complete row


class FeatureSelection(NamedTuple):
    """The incomplete features, by their position, according to how they are handled."""

    weighted: list[int]
    indicated: list[int]  # by the median and an indicator
    unadjusted_confounders: list[int]  # those of `indicated` that appear to be confounders


def weight_missing_outcomes(data: Observations, settings: Settings, seed: list[int]) -> Reweighting:
    """Weight for NaN outcomes, which are assumed to be missing at random given the features and the arm."""
    is_observed = ~np.isnan(data.outcome)
    by_arm = np.array(
        [_predict_probability(data, is_observed, data.treatment == arm, settings, seed) for arm in (0, 1)]
    )
    return _invert_probabilities(is_observed, np.choose(data.treatment.astype(int), by_arm), by_arm.min(axis=0))


def weight_censored_times(
    data: Observations, event: np.ndarray, horizon: float, settings: Settings, seed: list[int]
) -> Reweighting:
    """Weight for follow-up that ends before both the event and `horizon`, independently given features and arm."""
    is_censored = (event == 0) & (data.outcome < horizon)
    for arm, label in enumerate(("untreated", "treated")):
        times = np.sort(data.outcome[data.treatment == arm])
        if is_censored[data.treatment == arm].any() and (count := (times >= horizon).sum()) < MIN_ROWS_PER_ARM:
            raise FitError(
                f"only {count} {label} rows are followed up to the horizon {horizon:g}, and each arm needs "
                f"{MIN_ROWS_PER_ARM}: choose a horizon of at most {times[-MIN_ROWS_PER_ARM:][0]:g}"
            )
    models = [fit_censoring_model(data, is_censored, arm, settings, seed) for arm in (0, 1)]
    by_arm = [model.predict_survival(data.outcome.clip(max=horizon)) for model in models]
    at_horizon = np.min([model.predict_survival(horizon) for model in models], axis=0)
    return _invert_probabilities(~is_censored, np.choose(data.treatment.astype(int), by_arm), at_horizon)


def weight_missing_features(
    data: Observations, is_complete: np.ndarray, settings: Settings, seed: list[int]
) -> Reweighting:
    """Weight for features that are missing at random given the arm, the outcome and the columns of `data.features`.

    Where a value is missing by design, as pack-years are for non-smokers, no complete row can stand in. Those rows keep
    their weight and their indicator.
    """
    # On a fixed grid, the standardized outcome gives the same model whatever its origin and unit.
    outcome = np.round((data.outcome - data.outcome.mean()) / (data.outcome.std() or 1.0), 6)
    data = data._replace(features=np.column_stack([outcome, data.features]))
    probabilities = np.empty(len(outcome))
    for in_arm in (data.treatment == 0, data.treatment == 1):
        subset = data.take(in_arm)
        probabilities[in_arm] = _predict_probability(subset, is_complete[in_arm], in_arm[in_arm], settings, seed)
    factors, is_structural = _invert_probabilities(is_complete, probabilities, probabilities)
    return Reweighting(np.where(is_structural, 1.0, factors), np.zeros(len(outcome), bool))


def select_weighted_features(data: Observations, bins: Mapping[int, np.ndarray]) -> FeatureSelection:
    """Choose the incomplete features to weight for, strongest confounder first, while enough rows remain complete.

    `bins` gives each incomplete feature's value as a small integer, or −1 where it is missing.
    """
    arms = data.treatment.astype(int)
    arm_sizes = np.bincount(arms)
    residuals = data.outcome - (np.bincount(arms, data.outcome) / arm_sizes)[arms]
    p_values = {
        position: max(_test_association(codes, target) for target in (data.treatment, residuals))
        for position, codes in bins.items()
    }
    selection, is_complete = FeatureSelection([], [], []), np.ones(len(arms), bool)
    for position in sorted(bins, key=p_values.__getitem__):
        is_present, is_confounder = bins[position] >= 0, p_values[position] < _SIGNIFICANCE_LEVEL
        counts = np.bincount(arms[is_complete & is_present], minlength=2)
        proportion = _MIN_COMPLETE_FOR_CONFOUNDER if is_confounder else _MIN_COMPLETE_FOR_OTHER
        min_counts = np.maximum(proportion * arm_sizes, np.minimum(_MIN_COMPLETE_ROWS_PER_ARM, 0.75 * arm_sizes))
        # If a feature has a single value, as a checkbox does, its absence is its other value.
        has_values = len(np.unique(bins[position][is_present])) > 1
        if has_values and (counts >= np.maximum(min_counts, MIN_ROWS_PER_ARM)).all():
            selection.weighted.append(position)
            is_complete &= is_present
        else:
            selection.indicated.append(position)
            selection.unadjusted_confounders.extend([position] * is_confounder)
    return selection


def _test_association(codes: np.ndarray, target: np.ndarray) -> float:
    """Return the p-value of a one-way analysis of variance of `target` by the non-negative `codes`."""
    codes, target = codes[codes >= 0], target[codes >= 0]
    counts = np.bincount(codes)
    if np.count_nonzero(counts) < 2 or not target.var():
        return 1.0
    between_sum_of_squares = np.sum(np.bincount(codes, target - target.mean()) ** 2 / counts.clip(1))
    return float(chdtrc(np.count_nonzero(counts) - 1, between_sum_of_squares / target.var()))


def _predict_probability(
    data: Observations, indicator: np.ndarray, is_training: np.ndarray, settings: Settings, seed: list[int]
) -> np.ndarray:
    """Return P(indicator | features) for all rows, from the propensity's stack cross-fitted to the training rows."""
    target = indicator.astype(float)
    training = data._replace(outcome=target, treatment=target, propensity=None).take(is_training)
    probabilities = np.full(len(indicator), training.design.mean(training.treatment))
    if describe_small_arm(training):  # one class is too rare to be modeled
        return probabilities
    model = Nuisances(training, dataclasses.replace(settings, nuisances="blended"), seed).propensity_model
    probabilities[is_training] = model.predict()
    if not is_training.all():
        probabilities[~is_training] = model.predict(data.features[~is_training])
    return probabilities


def _invert_probabilities(is_complete: np.ndarray, probabilities: np.ndarray, worst_case: np.ndarray) -> Reweighting:
    """Return inverse probability weights. `worst_case` is each row's lowest probability over arms and outcomes."""
    # A generally low probability is not a failure of positivity, so the limits shrink with the mean.
    scale = min(1.0, 4 * float(np.mean(worst_case)))
    is_unsupported = worst_case < scale * _POSITIVITY_THRESHOLD
    if is_unsupported.mean() <= MAX_EXTREME_PROPORTION:
        is_unsupported[:] = False
    return Reweighting(is_complete / probabilities.clip(scale * _MIN_PROBABILITY + 1e-12), is_unsupported)
