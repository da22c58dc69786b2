"""Cross-fitted gradient boosting on binned features (Friedman 2001)."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from itedist.estimation.stacking.cross_fitting import CrossFitting
from itedist.estimation.stacking.kernels import NO_SPLIT, Workspace, add_trees, grow_trees
from itedist.estimation.stacking.losses import LogisticLoss, Loss

_LEARNING_RATE = 0.15
_TREES_PER_ROUND = 5
_MAX_ROUNDS = 80
_STOPPING_ROUNDS = 2  # consecutive rounds without improvement
_MIN_RELATIVE_IMPROVEMENT = 1e-4
_ACTIVE_FEATURE_COUNT = 10


class TreeShape(NamedTuple):
    leaf_count: int
    min_leaf_rows: int  # applied to a leaf's Hessian sum, in units of an average row's Hessian


class BoostedTrees(NamedTuple):
    intercepts: np.ndarray  # (folds,)
    splits: np.ndarray  # (folds, trees, leaves − 1, 3)
    values: np.ndarray  # (folds, trees, leaves)

    def compute_scores(self, bins: np.ndarray) -> np.ndarray:
        """Shaped (folds, rows), without the offsets. `bins` is shaped (features, rows)."""
        scores, leaves = self.intercepts[:, None].repeat(bins.shape[1], axis=1), np.empty(bins.shape[1], np.uint8)
        for splits, values, fold_scores in zip(self.splits, self.values, scores, strict=True):
            add_trees(bins, splits, values, fold_scores, leaves)
        return scores


def fit_boosted_trees(
    bins: np.ndarray,
    target: np.ndarray,
    fitting: CrossFitting,
    loss: Loss,
    shape: TreeShape,
    offsets: np.ndarray | float = 0.0,
    n_jobs: int = 1,
) -> BoostedTrees:
    """Boost all folds in step, and keep the tree count with the least pooled held-out loss.

    The scores start at a constant plus `offsets`, shaped (folds, rows). A round's first tree searches every
    feature, and its other trees search those with the largest recent gains.
    """
    weights, bin_counts = fitting.get_training_weights(), bins.max(axis=1).astype(np.int64) + 1
    offsets = np.broadcast_to(offsets, weights.shape)
    proportions = weights / weights.sum(axis=1, keepdims=True)
    intercepts = loss.apply_link(proportions @ target) - np.sum(proportions * offsets, axis=1)
    scores = np.ascontiguousarray(intercepts[:, None] + offsets)
    min_hessian = shape.min_leaf_rows * loss.compute_curvature(np.average(target, weights=fitting.weights))
    values = np.zeros((fitting.fold_count, _MAX_ROUNDS * _TREES_PER_ROUND, shape.leaf_count))
    splits = np.zeros((*values.shape[:2], shape.leaf_count - 1, 3), np.int32)
    splits[..., 2] = NO_SPLIT
    importances, all_features = np.zeros((fitting.fold_count, len(bins))), np.arange(len(bins))
    workspaces = [Workspace.allocate(len(target), bin_counts, shape.leaf_count) for _ in weights]

    def grow_round(fold: int, start: int) -> None:
        def grow_on(features: np.ndarray, trees: slice) -> None:
            inputs = (bins, bin_counts, features, target, weights[fold], loss is LogisticLoss, min_hessian)
            outputs = (scores[fold], splits[fold, trees], values[fold, trees], importances[fold])
            grow_trees(*inputs, _LEARNING_RATE, *outputs, workspaces[fold])

        importances[fold] = 0
        grow_on(all_features, slice(start, start + 1))
        active = np.argsort(-importances[fold], kind="stable")[:_ACTIVE_FEATURE_COUNT]
        grow_on(active, slice(start + 1, start + _TREES_PER_ROUND))

    def compute_held_out_loss() -> float:
        return float(np.sum(fitting.weights * loss.compute_loss(target, fitting.select_held_out(scores))))

    best_loss, best_count = compute_held_out_loss(), 0
    with ThreadPoolExecutor(n_jobs) as pool:
        map_folds = map if n_jobs == 1 else pool.map
        for start in range(0, values.shape[1], _TREES_PER_ROUND):
            if start - best_count == _STOPPING_ROUNDS * _TREES_PER_ROUND:
                break
            list(map_folds(grow_round, range(fitting.fold_count), [start] * fitting.fold_count))
            if (current := compute_held_out_loss()) < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT):
                best_loss, best_count = current, start + _TREES_PER_ROUND
    return BoostedTrees(intercepts, splits[:, :best_count].copy(), values[:, :best_count].copy())
