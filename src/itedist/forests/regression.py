"""The honest regression forest that estimates the nuisance functions."""

import numpy as np

from itedist.forests.base import BaseForest, BatchBuilder, standardize
from itedist.forests.kernels.builder import TrainingSet, TreeBuilder
from itedist.forests.kernels.ranking import RankedFeatures

MIN_NODE_SIZE = 5


class RegressionForest(BaseForest):
    """An honest forest for the conditional mean of `target`."""

    def __init__(
        self,
        features: RankedFeatures,
        target: np.ndarray,
        n_trees: int,
        seed: np.random.SeedSequence,
        n_jobs: int = 1,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(features, n_trees, seed, n_jobs, groups, weights)
        self.target = target
        self._labels = standardize(target)[features.order]

    def make_batch_builder(self) -> BatchBuilder:
        data = TrainingSet.from_features(self.features, self._labels, None, MIN_NODE_SIZE, self._clusters)
        return TreeBuilder(data, self.keys).build_batch

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        """Return the conditional mean of `target` at each row; out of bag without `X_new`."""
        return self.compute_means([self.target], X_new)[0]
