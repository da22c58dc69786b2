"""The rows' folds and weights, which all models of a stack share."""

from typing import NamedTuple

import numpy as np


class CrossFitting(NamedTuple):
    """Model k is trained on the rows outside fold k. Scores of all the models have the shape (folds, rows)."""

    folds: np.ndarray
    weights: np.ndarray  # with a mean of about 1
    fold_count: int

    @classmethod
    def create(cls, folds: np.ndarray, weights: np.ndarray | None) -> CrossFitting:
        """The weights are rounded to single precision, so that their scale cannot change a result."""
        relative = np.ones(len(folds)) if weights is None else weights / weights.mean()
        return cls(folds, relative.astype(np.float32).astype(float), int(folds.max()) + 1)

    def multiply_weights(self, factors: np.ndarray) -> CrossFitting:
        return self.create(self.folds, self.weights * factors)

    def subdivide_folds(self, count: int, groups: np.ndarray | None) -> CrossFitting:
        """Split each fold into `count` folds that keep each cluster of `groups` whole."""
        units = np.arange(len(self.folds)) if groups is None else groups
        return self._replace(folds=self.folds * count + units % count, fold_count=self.fold_count * count)

    def take_rows(self, rows: np.ndarray) -> CrossFitting:
        return self._replace(folds=self.folds[rows], weights=self.weights[rows])

    def get_training_weights(self) -> np.ndarray:
        """Shaped (folds, rows), and 0 for each fold's own rows."""
        return self.weights * (self.folds != np.arange(self.fold_count)[:, None])

    def select_held_out(self, scores: np.ndarray) -> np.ndarray:
        """Each row's entry from the model that was not trained on it."""
        return scores[self.folds, np.arange(len(self.folds))]
