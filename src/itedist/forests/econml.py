"""A causal forest grown by EconML's `CausalForestDML`, configured to match grf as closely as possible."""

from typing import Any

import numpy as np
from econml import grf
from econml.dml import CausalForestDML
from econml.grf._base_grftree import GRFTree
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyRegressor

from itedist.forests.base import BatchBuilder
from itedist.forests.causal import CausalForest
from itedist.forests.kernels.prediction import TreeBatch

# EconML's minimum leaf size counts the rows of both arms together, and grf's the rows of each arm.
_LEAF_SIZE_FACTOR = 1.3
# EconML lets rounding break ties. Rounded to this step, y does not depend on the outcome's location and scale.
_OUTCOME_STEP = 2.0**-26


class _FastCausalForest(grf.CausalForest):
    """EconML's forest, with the same trees, constructed without `sklearn.clone`."""

    def _make_estimator(self, append: bool, random_state: np.random.RandomState) -> GRFTree:
        # Cloning inspects the tree's signature five times, which takes half of a small fit's time.
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        return GRFTree(**parameters | {"random_state": random_state.randint(np.iinfo(np.int32).max)})


class _FastCausalForestDML(CausalForestDML):
    """`CausalForestDML`, with the same trees, without the steps whose results are unused here."""

    def _gen_model_final(self) -> grf.MultiOutputGRF:
        return grf.MultiOutputGRF(_FastCausalForest(**super()._gen_model_final().estimator.get_params()))

    def _fit_final(self, Y: np.ndarray, T: np.ndarray, X: np.ndarray, nuisances: Any, **_: Any) -> None:
        # The base method also scores the fit, which evaluates every tree on every row.
        self._ortho_learner_model_final.fit(Y, T, X=X, nuisances=nuisances)


class _PrecomputedPropensity(ClassifierMixin, BaseEstimator):
    """A classifier that reads the out-of-bag propensity from the last column of `X`."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> _PrecomputedPropensity:
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - X[:, -1], X[:, -1]])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (X[:, -1] > 0.5).astype(int)


class EconMLForest(CausalForest):
    """A causal forest whose trees EconML grows at construction, and this package's kernels evaluate."""

    supports_clusters = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        rows = np.arange(len(self.z)) if self._weights is None else np.flatnonzero(self._weights)
        z = self._ordered_z[rows]
        is_treated = z > 0
        minority_fraction = max(1, min(is_treated.sum(), (~is_treated).sum())) / len(is_treated)
        min_leaf_size = round(_LEAF_SIZE_FACTOR * self.min_node_size / minority_fraction)
        # Ranks replace the values, because EconML treats values within 1e-7 of each other as ties.
        self.X = np.ascontiguousarray(self.features.ranks.T, dtype=float)
        estimator = _FastCausalForestDML(
            model_y=DummyRegressor(strategy="constant", constant=0.0),
            model_t=_PrecomputedPropensity(),
            cv=1,
            discrete_treatment=True,
            criterion="het",
            n_estimators=len(self.keys),
            min_samples_leaf=min_leaf_size,
            min_samples_split=2 * min_leaf_size,
            max_samples=0.5,
            inference=False,
            subforest_size=1,
            drate=False,
            n_jobs=self.n_jobs,
            random_state=int(self.keys[0] >> np.uint64(33)),
        )
        y = np.round(self._ordered_y[rows] / _OUTCOME_STEP) * _OUTCOME_STEP
        estimator.fit(y, is_treated.astype(int), X=self.X[rows], W=(is_treated - z)[:, None], inference=None)
        self.grf = estimator.model_cate.estimators_[0]
        self._subsamples = [rows[indices].astype(np.uint32) for indices in self.grf.get_subsample_inds()]

    def make_batch_builder(self) -> BatchBuilder:
        return self._convert_trees

    def _convert_trees(self, tree_indices: range) -> TreeBatch:
        """Return EconML's fitted trees at `tree_indices` as a `TreeBatch`."""
        estimation_rows, oob_rows, node_sizes = [], [], []
        oob_counts = np.zeros(len(self.X), np.int32)
        rng = np.random.RandomState()
        for index in tree_indices:
            tree, subsample = self.grf.estimators_[index], self._subsamples[index]
            is_oob = np.ones(len(self.X), bool)
            is_oob[subsample] = False
            oob_counts += is_oob
            rng.seed(tree.random_seed_)  # reproduces `get_train_test_split_inds` without constructing a generator
            estimation_half = rng.permutation(subsample)[len(subsample) // 2 :]
            tree_estimation_rows, estimation_sizes = _group_by_leaf(tree, self.X, estimation_half)
            tree_oob_rows, oob_sizes = _group_by_leaf(tree, self.X, np.flatnonzero(is_oob))
            estimation_rows.append(tree_estimation_rows)
            oob_rows.append(tree_oob_rows)
            node_sizes.append(np.array([estimation_sizes, oob_sizes]))
        sizes = np.hstack(node_sizes)
        estimation_sizes, oob_sizes = sizes[:, sizes[0] > 0]
        estimation_stops = estimation_sizes.cumsum()
        leaf_offsets = np.column_stack([estimation_stops - estimation_sizes, estimation_stops, oob_sizes.cumsum()])
        return TreeBatch(
            np.concatenate(estimation_rows).astype(np.uint32),
            np.concatenate(oob_rows).astype(np.uint32),
            leaf_offsets.astype(np.uint32),
            oob_counts,
            _convert_splits([self.grf.estimators_[index].tree_ for index in tree_indices]),
        )


def _convert_splits(trees: list[Any]) -> np.ndarray:
    """Return EconML's nodes in the layout of `TreeBatch.splits`. Every EconML leaf has estimation rows."""
    node_counts = np.array([tree.node_count for tree in trees])
    roots = node_counts.cumsum() - node_counts
    feature, threshold, left, right = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "children_left", "children_right")
    )
    is_split = left >= 0
    links = np.where(is_split, len(trees) + is_split.cumsum() - 1, -(~is_split).cumsum())
    left, right = (links[(children + roots.repeat(node_counts))[is_split]] for children in (left, right))
    splits = np.column_stack([feature[is_split], np.floor(threshold[is_split]), left, right])
    return np.vstack([np.tile(links[roots, None], 4), splits]).astype(np.int32)


def _group_by_leaf(tree: Any, X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `rows` sorted by leaf, and the number of them that end in each node."""
    node_count = tree.tree_.node_count
    leaves = tree.tree_.apply(X.take(rows, axis=0)).astype(np.min_scalar_type(node_count))  # small dtypes sort fastest
    return rows[leaves.argsort(kind="stable")], np.bincount(leaves, minlength=node_count)
