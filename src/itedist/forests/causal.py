"""The causal forest interface, and its native implementation of grf's algorithm."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from itedist.exceptions import FitError, InputError
from itedist.forests.base import BaseForest, BatchBuilder, standardize
from itedist.forests.kernels.builder import TrainingSet, TreeBuilder
from itedist.forests.kernels.prediction import TreeBatch
from itedist.forests.kernels.ranking import RankedFeatures

# Cached trees take 3 bytes per row and tree. Above this value of rows × trees, each call regrows them.
MAX_CACHED_TREE_ROWS = 500_000_000
_MIN_VARIANCE = 1e-12


class CausalForest(BaseForest):
    """A forest grown on the outcome residuals `y` and the treatment residuals `z`."""

    supports_clusters: ClassVar[bool] = True
    _prefills_cache = True

    def __init__(
        self,
        features: RankedFeatures,
        y: np.ndarray,
        z: np.ndarray,
        n_trees: int,
        min_node_size: int,
        seed: np.random.SeedSequence,
        n_jobs: int = 1,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        caches_trees: bool = True,
    ) -> None:
        self.check_groups(groups)
        super().__init__(features, n_trees, seed, n_jobs, groups, weights)
        self.z = z
        self.min_node_size = min_node_size
        self._ordered_y, self._ordered_z = standardize(y)[features.order], z[features.order]
        self._caches_trees = caches_trees and len(z) * n_trees <= MAX_CACHED_TREE_ROWS
        self._tree_cache: dict[range, TreeBatch] = {}
        self._oob_z_moments: np.ndarray | None = None

    @classmethod
    def check_groups(cls, groups: np.ndarray | None) -> None:
        """Raise InputError if `groups` is given and this forest does not support clusters."""
        if groups is not None and not cls.supports_clusters:
            raise InputError("this forest cannot draw whole clusters: use the forest 'native'")

    def compute_slopes(self, target: np.ndarray, X_new: np.ndarray | None = None) -> np.ndarray:
        """Return the forest-weighted least-squares slope of `target` on `z` at each row; out of bag without `X_new`."""
        return self.compute_joint_slopes([target], X_new)[0]

    def compute_joint_slopes(self, targets: Sequence[np.ndarray], X_new: np.ndarray | None = None) -> np.ndarray:
        """Return `compute_slopes` of each target, with shape (targets, rows), from one pass over the trees."""
        variables = []
        for target in targets:
            centered = target - target.mean()
            variables += [centered, centered * self.z]
        if X_new is None and self._oob_z_moments is not None:
            means, z_moments = self.compute_means(variables, None), self._oob_z_moments
        else:
            means = self.compute_means([*variables, self.z, self.z**2], X_new)
            means, z_moments = means[:-2], means[-2:].copy()
        if X_new is None:
            self._oob_z_moments = z_moments
        variance = z_moments[1] - z_moments[0] ** 2
        if (variance < _MIN_VARIANCE).any():
            raise FitError("the treatment does not vary among some rows' neighbors: too few rows in one arm")
        return (means[1::2] - means[::2] * z_moments[0]) / variance

    def clear_cache(self) -> None:
        """Free the cached trees. The next out-of-bag call regrows them; the prediction cache is kept."""
        self._tree_cache = {}

    def _make_batch_loader(self) -> BatchBuilder:
        """Return a batch builder that caches its trees, if `caches_trees` is set and the forest is small enough."""
        build_batch = super()._make_batch_loader()
        if not self._caches_trees:
            return build_batch

        def load_batch(tree_indices: range) -> TreeBatch:
            if tree_indices not in self._tree_cache:
                self._tree_cache[tree_indices] = build_batch(tree_indices).copy()
            return self._tree_cache[tree_indices]

        return load_batch


class NativeForest(CausalForest):
    """A causal forest grown by this package's Numba kernels."""

    def make_batch_builder(self) -> BatchBuilder:
        data = TrainingSet.from_features(
            self.features, self._ordered_y, self._ordered_z, self.min_node_size, self._clusters
        )
        return TreeBuilder(data, self.keys).build_batch
