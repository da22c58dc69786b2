"""Resampling of rows or clusters. Each resample is refitted, because resampling the scores alone undercovers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from itedist.estimation.data import Observations, Settings, classify_units, shuffle_within_arms
from itedist.estimation.fit import Dataset
from itedist.exceptions import FitError

MAX_ATTEMPTS = 50
type Sampler = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # from the units' arms to sampled indices


class Resample(NamedTuple):
    value: Any  # of the statistic
    redraws: int


def sample_with_replacement(arms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the paper's bootstrap sample. Duplicates of a row are not out of bag for each other, which biases refits."""
    return rng.integers(len(arms), size=len(arms))


def sample_half(arms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw half of each arm without replacement. The SD of a half-sample mean equals the mean's standard error."""
    return shuffle_within_arms(arms, rng)[rng.integers(2) :: 2]


class Resampler:
    """The resample numbered `index`. It depends neither on other resamples nor on the methods that use it."""

    def __init__(
        self,
        data: Observations,
        settings: Settings,
        seed: Sequence[int],
        index: int,
        sampler: Sampler = sample_with_replacement,
    ) -> None:
        self._data, self._settings, self._seed, self._sampler = data, settings, [*seed, index + 1], sampler
        self._attempts: list[Dataset] = []

    def apply(self, statistic: Callable[[Dataset], Any]) -> Resample:
        """Evaluate `statistic`, redrawing while it raises `FitError`. All statistics share each draw's fit."""
        for redraws in range(MAX_ATTEMPTS):
            if redraws == len(self._attempts):
                seed = [*self._seed, redraws + 1]
                rows = self._sample_rows(np.random.default_rng(seed))
                self._attempts.append(Dataset(self._data.take(rows), self._settings, seed, rows))
            try:
                return Resample(statistic(self._attempts[redraws]), redraws)
            except FitError as error:
                last_error = error
        raise FitError(f"{MAX_ATTEMPTS} consecutive resamples could not be fitted ({last_error})")

    def _sample_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Sample whole clusters. Copies of a cluster share one label, so they are out of bag together."""
        treatment, groups = self._data.treatment, self._data.groups
        if groups is None:
            return self._sampler(treatment, rng)
        arms = classify_units(treatment, groups)
        draw_counts = np.bincount(self._sampler(arms, rng), minlength=len(arms))
        return np.arange(len(groups)).repeat(draw_counts[groups])
