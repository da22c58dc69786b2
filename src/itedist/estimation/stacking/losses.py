"""The two losses of the stack's models, as functions of a score on the link scale."""

import numpy as np
from scipy.special import expit, logit

_GRID = 2.0**-16
_MIN_PROBABILITY = 1e-6


class SquaredLoss:
    @staticmethod
    def compute_loss(target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (target - scores) ** 2 / 2

    @staticmethod
    def apply_link(means: np.ndarray) -> np.ndarray:
        return means

    @staticmethod
    def invert_link(scores: np.ndarray) -> np.ndarray:
        return scores

    @staticmethod
    def compute_curvature(mean: float) -> float:
        return 1.0


class LogisticLoss:
    @staticmethod
    def compute_loss(target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - target * scores

    @staticmethod
    def apply_link(means: np.ndarray) -> np.ndarray:
        return logit(np.clip(means, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    @staticmethod
    def invert_link(scores: np.ndarray) -> np.ndarray:
        return expit(scores)

    @staticmethod
    def compute_curvature(mean: float) -> float:
        return max(mean * (1 - mean), _MIN_PROBABILITY)


type Loss = type[SquaredLoss | LogisticLoss]


def standardize_target(target: np.ndarray, center: bool = True) -> tuple[np.ndarray, float, float]:
    """Return (values, origin, unit), where `target` is about origin + unit × values.

    The values have the same bits whatever the target's origin, unit and sign, so rounding errors cannot change a
    discrete choice such as a split: they lie on a grid, and the first nonzero one is positive.
    """
    origin = float(target.mean()) if center else 0.0
    unit = float(np.sqrt(np.mean((target - origin) ** 2))) or 1.0
    values = np.round((target - origin) / unit / _GRID) * _GRID
    sign = float(np.sign(values[np.argmax(values != 0)])) or 1.0
    return sign * values, origin, sign * unit
