"""The error of the CATE at a new row, which includes an allowance for bias."""

import numpy as np

from itedist.estimation.data import assign_folds
from itedist.estimation.effect_learner import EffectLearner
from itedist.estimation.fit import ForestFit

_SPLIT_COUNT = 10  # each gives two half-samples
# These bound the memory of the stored models. Samples below half the rows make the interval conservative.
_LARGE_VALUE_COUNT, _LARGE_DATA_SPLIT_COUNT, _MAX_SAMPLE_ROWS = 1_000_000, 4, 50_000
_TREE_COUNT = 40
_MAX_PENALTY = 0.1  # a stronger ridge would share the fit's shrinkage, and so hide its bias
_POOLED_WEIGHT = 0.3  # of the mean over all rows, since models can agree at one row by chance
_MAX_POOLED_ROWS = 500
# A nearly linear fit shares the ridge's bias, which only the forest can reveal. Beyond this size the minimum falls,
# since the fit itself then finds most curvature.
_MIN_FOREST_WEIGHT, _SMALL_SAMPLE_ROWS = 0.4, 600


class CateErrorModel:
    """The root mean squared difference between the fit's CATE and those of a ridge and a forest on half-samples.

    A half-sample's deviation from the full sample has the variance of the full sample's estimate. A forest's own
    variance estimate stops there, and undercovers. The disagreement between models stands in for their bias.
    """

    def __init__(self, fit: ForestFit) -> None:
        rng = fit.make_rng("cate_error")
        unit_count, is_large = fit.design.count_units(len(fit.y)), fit.data.features.size > _LARGE_VALUE_COUNT
        fold_count = int(np.clip(np.ceil(len(fit.y) / _MAX_SAMPLE_ROWS), 2, unit_count))
        split_count = _LARGE_DATA_SPLIT_COUNT if is_large else _SPLIT_COUNT
        splits = [assign_folds(fit.data.treatment, fit.design, rng, fold_count) for _ in range(split_count)]
        halves = [np.flatnonzero(folds == fold) for folds in splits for fold in (0, 1)]
        self._learners = [EffectLearner(fit, rows, _TREE_COUNT, _MAX_PENALTY) for rows in halves]
        min_weight = _MIN_FOREST_WEIGHT * min(1, _SMALL_SAMPLE_ROWS / len(fit.y))
        self._forest_weight = max(min_weight, np.mean([learner.forest_weight for learner in self._learners]))
        self.degrees_of_freedom = min(len(halves), unit_count - 1)
        rows = rng.permutation(len(fit.y))[:_MAX_POOLED_ROWS]
        squares = self._compute_mean_squares(fit.data.features[rows], fit.cate[rows])
        self._pooled_square = fit.data.take(rows).design.mean(squares)

    def predict(self, X_new: np.ndarray, cate: np.ndarray) -> np.ndarray:
        """Return the error of `cate`, the fit's CATE at `X_new`."""
        squares = self._compute_mean_squares(X_new, cate)
        return np.sqrt(squares + _POOLED_WEIGHT * (self._pooled_square - squares))

    def _compute_mean_squares(self, X: np.ndarray, cate: np.ndarray) -> np.ndarray:
        squares = np.zeros((2, len(X)))
        for learner in self._learners:
            squares += (learner.intercept + learner.predict_candidates(X[:, learner.columns]) - cate) ** 2
        return np.average(squares, 0, [1 - self._forest_weight, self._forest_weight]) / len(self._learners)
