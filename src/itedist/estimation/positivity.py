"""Measures of how close a propensity is to 0 or 1."""

import numpy as np

_MAX_POSITIVITY_THRESHOLD = 0.03


def compute_boundary_distance(propensity: np.ndarray) -> np.ndarray:
    """Return the distance of each propensity from the nearer of 0 and 1."""
    return np.minimum(propensity, 1 - propensity)


def compute_positivity_threshold(treatment: np.ndarray) -> float:
    """Return the boundary distance below which a propensity is extreme.

    A rare treatment is not a lack of overlap, so the threshold shrinks with the smaller arm.
    """
    return min(_MAX_POSITIVITY_THRESHOLD, float(compute_boundary_distance(treatment.mean())) / 5)


def compute_assignment_probability(treatment: np.ndarray, propensity: np.ndarray) -> np.ndarray:
    """Return each row's probability of the arm that it is in."""
    return np.where(treatment == 1, propensity, 1 - propensity)
