"""The inputs of a fit, and their division into folds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from itedist.estimation import STACK_VERSION
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.intervals import DEFAULT_LEVEL
from itedist.exceptions import FitError

FOLD_COUNT = 5
_MIN_UNITS_PER_ARM = 3  # for cross-fitting: one for the test fold and two for training


class Observations(NamedTuple):
    """Finite arrays with one row for each person. `treatment` is 0.0 or 1.0."""

    outcome: np.ndarray
    treatment: np.ndarray
    features: np.ndarray
    propensity: np.ndarray | None = None  # if it is known; otherwise it is estimated
    groups: np.ndarray | None = None  # clusters, numbered consecutively from 0
    weights: np.ndarray | None = None  # positive sampling weights
    categorical_count: int = 0  # the number of last columns of `features` that hold level codes, as integers from 0

    @property
    def design(self) -> SamplingDesign:
        """The rows of a level enter each other's nuisances, so their scores correlate and inflate a mean's variance."""
        if not self.categorical_count:
            return SamplingDesign(self.groups, self.weights)
        codes = self.features[:, -self.categorical_count :].astype(np.int64)
        level_count = sum(int(np.count_nonzero(np.bincount(column))) for column in codes.T)
        inflation = 1 + 2 * level_count / (len(codes) + 2 * level_count or 1)
        return SamplingDesign(self.groups, self.weights, variance_inflation=inflation)

    def take(self, rows: np.ndarray) -> Observations:
        """Return the given rows, with their clusters renumbered."""
        arrays: list[Any] = [value[rows] if isinstance(value, np.ndarray) else value for value in self]
        subset = Observations(*arrays)
        if subset.groups is None:
            return subset
        return subset._replace(groups=np.unique(subset.groups, return_inverse=True)[1])


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of a fit."""

    forest: str = "native"
    n_estimators: int = 2000
    min_node_size: int = 5
    orthogonalize: bool = True
    models: Mapping[str, Any] = field(default_factory=dict)  # scikit-learn estimators, by the nuisance that they fit
    n_jobs: int = 1
    nuisances: str = "forest"  # or "blended"
    stack_version: int = STACK_VERSION  # a pickled model keeps the version that it was fitted with
    level: float = DEFAULT_LEVEL  # of every interval


class Nuisance(Protocol):
    """A fitted model of a conditional mean."""

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        """Return predictions for `X_new`, or held-out predictions for the training rows."""


def classify_units(treatment: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the arm of each cluster, or else each row: 0 if untreated, 1 if treated, and 0.5 if it has both."""
    if groups is None:
        return treatment
    treated_proportions = np.bincount(groups, treatment) / np.bincount(groups)
    return np.where((treated_proportions == 0) | (treated_proportions == 1), treated_proportions, 0.5)


def check_arm_sizes(data: Observations) -> None:
    """Raise `FitError` if an arm has too few rows or clusters for cross-fitting."""
    arms = classify_units(data.treatment, data.groups)
    if min((arms > 0).sum(), (arms < 1).sum()) < _MIN_UNITS_PER_ARM:
        raise FitError(f"fewer than {_MIN_UNITS_PER_ARM} {'rows' if data.groups is None else 'clusters'} in one arm")


def shuffle_within_arms(arms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return unit indices sorted by arm, in random order within each arm."""
    permutation = rng.permutation(len(arms))
    return permutation[np.argsort(arms[permutation], kind="stable")]


def assign_folds(
    treatment: np.ndarray, design: SamplingDesign, rng: np.random.Generator, fold_count: int = FOLD_COUNT
) -> np.ndarray:
    """Return each row's fold index, stratified by `treatment` and grouped by cluster."""
    folds = np.argsort(shuffle_within_arms(classify_units(treatment, design.groups), rng)) % fold_count
    return folds if design.groups is None else folds[design.groups]
