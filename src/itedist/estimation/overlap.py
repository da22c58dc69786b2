"""Checks of the propensity, and trimming to the overlap population (Crump, Hotz, Imbens and Mitnik 2009)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from itedist.estimation.data import Observations, Settings, classify_units
from itedist.estimation.inference import compute_effective_size
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.positivity import (
    compute_assignment_probability,
    compute_boundary_distance,
    compute_positivity_threshold,
)
from itedist.exceptions import FitError, InputError

MIN_ROWS_PER_ARM = 10
MIN_CLUSTERS_PER_ARM = 6
MAX_TRIMMING_ROUNDS = 5
MAX_EXTREME_PROPORTION = 0.02  # overlap is poor if more of the rows have an extreme propensity
_MAX_STANDARD_ERRORS = 4
_RELATIVE_TOLERANCE = 0.1  # of the smaller arm: in a large trial, a little dropout amounts to many standard errors


class TrimmingRound(NamedTuple):
    nuisances: Nuisances  # of the rows that were left before this round
    cutoff: float


@dataclass
class Overlap:
    mask: np.ndarray  # True for the rows of the overlap population
    initial_propensity: np.ndarray  # fitted to all rows
    rounds: list[TrimmingRound]
    # If rows were trimmed because their outcome is almost never observed, its "propensity" is that of being kept.
    support_model: Nuisances | None = None

    @property
    def is_trimmed(self) -> bool:
        return bool(self.rounds or self.support_model)

    def contains(self, X_new: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `X_new` that every round would keep."""
        mask = np.ones(len(X_new), bool)
        if self.support_model:
            mask = self.support_model.propensity_model.predict(X_new) >= 0.5
        for nuisances, cutoff in self.rounds:
            mask &= compute_boundary_distance(nuisances.propensity_model.predict(X_new)) >= cutoff
        return mask


def find_overlap(data: Observations, settings: Settings, seed: Sequence[int], trim: bool) -> tuple[Overlap, Nuisances]:
    """Trim until overlap is adequate, and return the remaining rows' nuisances. A known propensity trims no row."""
    trim = trim and data.propensity is None
    mask = np.ones(len(data.treatment), bool)
    rounds: list[TrimmingRound] = []
    propensities = []
    while True:
        subset = data.take(np.flatnonzero(mask))
        if problem := describe_small_arm(subset):
            raise FitError(f"the arms do not overlap: after trimming there are {problem}" if rounds else problem)
        nuisances = Nuisances(subset, settings, seed)
        propensities.append(propensity := nuisances.propensity)
        is_poor = has_poor_overlap(propensity, subset.treatment)
        if trim and not is_poor and _are_arms_separated(propensities[0][mask], subset.treatment):
            raise FitError("the arms do not overlap: the features almost determine the treatment")
        if not (trim and is_poor):
            return Overlap(mask, propensities[0], rounds), nuisances
        if len(rounds) == MAX_TRIMMING_ROUNDS:
            raise FitError(
                f"the arms do not overlap: propensities stay near 0 or 1 after {len(rounds)} rounds of trimming"
            )
        rounds.append(TrimmingRound(nuisances, cutoff := compute_crump_cutoff(propensity)))
        mask[mask] = compute_boundary_distance(propensity) >= cutoff


def describe_small_arm(data: Observations) -> str | None:
    """Return a message if an arm has too few rows or clusters, and otherwise None."""
    for unit, groups, minimum in (("rows", None, MIN_ROWS_PER_ARM), ("clusters", data.groups, MIN_CLUSTERS_PER_ARM)):
        arms = classify_units(data.treatment, groups)
        treated_count, untreated_count = int((arms > 0).sum()), int((arms < 1).sum())
        if min(treated_count, untreated_count) < minimum:
            counts = f"{treated_count} treated and {untreated_count} untreated"
            return f"too few {unit} in an arm: {counts}, and each arm needs {minimum}"
    if data.weights is not None:
        effective_size = min(compute_effective_size(data.weights[data.treatment == arm]) for arm in (0, 1))
        if effective_size < MIN_ROWS_PER_ARM / 2:
            return f"too few rows in an arm: its uneven weights give an effective sample size of {effective_size:.1f}"
    return None


def has_poor_overlap(propensity: np.ndarray, treatment: np.ndarray) -> bool:
    """Return True if many propensities are extreme, or if one row has an extreme inverse-propensity weight."""
    threshold = compute_positivity_threshold(treatment)
    extreme_proportion = np.mean(compute_boundary_distance(propensity) < threshold)
    min_probability = compute_assignment_probability(treatment, propensity).min()
    return bool(extreme_proportion > MAX_EXTREME_PROPORTION or min_probability < threshold / 6)


def _are_arms_separated(propensity: np.ndarray, treatment: np.ndarray) -> bool:
    """Detect separation, which a forest conceals by shrinking propensities away from 0 and 1."""
    return bool(np.quantile(propensity[treatment == 1], 0.03) > np.quantile(propensity[treatment == 0], 0.97))


def compute_crump_cutoff(propensity: np.ndarray) -> float:
    """Return the α for which the rows with α ≤ ê ≤ 1 − α give the most precise ATE."""
    distances = np.sort(compute_boundary_distance(propensity))[::-1].clip(1e-9)
    variances = np.cumsum(1 / (distances * (1 - distances))) / np.arange(1, len(distances) + 1) ** 2
    return float(distances[variances.argmin()])


def check_known_propensity(data: Observations) -> None:
    """Raise `InputError` if a given propensity is inconsistent with the treated proportion.

    The rows below and above the median are checked separately, which detects a propensity of the wrong arm.
    """
    if data.propensity is None:
        return
    sides = np.sign(data.propensity - np.median(data.propensity))
    for rows in map(np.flatnonzero, (np.ones(len(sides)), sides < 0, sides > 0)):
        subset, propensity = data.take(rows), data.propensity[rows]
        design = subset.design
        if len(rows) < 2 or design.count_units(len(rows)) < 2:
            continue
        expected, observed = design.mean(propensity), design.mean(subset.treatment)
        variance = np.sum(design.normalize_weights(len(rows)) ** 2 * propensity * (1 - propensity))
        error = max(np.sqrt(variance) / len(rows), design.compute_standard_error(subset.treatment - propensity))
        smaller_arm = compute_boundary_distance(np.array(expected))
        if abs(observed - expected) > max(_MAX_STANDARD_ERRORS * error, _RELATIVE_TOLERANCE * smaller_arm):
            raise InputError(
                f"the propensity is inconsistent with the data: its mean is {expected:.3g} in {len(rows):,} rows, of "
                f"which {observed:.1%} are treated; give the probability of the treated arm, or omit it"
            )
