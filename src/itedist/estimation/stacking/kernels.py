"""Compiled loops of the histogram booster and the lasso.

A tree is a sequence of splits. Split k is (leaf, feature, threshold): the rows of that leaf whose bin exceeds the
threshold move to leaf k + 1. Applying a split is then one branch-free pass over a feature.
"""

import math
from typing import NamedTuple

import numpy as np

from itedist.forests.kernels.jit import compile_inline, compile_kernel, uint64

NO_SPLIT = 255  # a threshold that no bin exceeds
_L2_PENALTY = 1.0
_MIN_GAIN = 1e-12
_MAX_SWEEPS = 200
_LASSO_TOLERANCE = 1e-6


class Workspace(NamedTuple):
    """Scratch arrays of `grow_trees`. A last axis of length 2 holds a negative gradient and a Hessian."""

    derivatives: np.ndarray  # (rows, 2)
    leaves: np.ndarray  # (rows,): each row's leaf
    rows: np.ndarray  # (rows,): the training rows of one leaf
    histograms: np.ndarray  # (leaves, features, bins, 2)
    totals: np.ndarray  # (leaves, 2)
    gains: np.ndarray  # (leaves,): the gain of each leaf's best split
    best_splits: np.ndarray  # (leaves, 2): its feature and threshold
    left_totals: np.ndarray  # (leaves, 2): the totals of its left child

    @classmethod
    def allocate(cls, row_count: int, bin_counts: np.ndarray, leaf_count: int) -> Workspace:
        return cls(
            np.empty((row_count, 2)),
            np.empty(row_count, np.uint8),
            np.empty(row_count, np.uint32),
            np.empty((leaf_count, len(bin_counts), bin_counts.max(), 2)),
            np.empty((leaf_count, 2)),
            np.empty(leaf_count),
            np.empty((leaf_count, 2), np.int64),
            np.empty((leaf_count, 2)),
        )


@compile_kernel
def grow_trees(
    bins: np.ndarray,
    bin_counts: np.ndarray,
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    logistic: bool,
    min_hessian: float,
    learning_rate: float,
    scores: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
    importances: np.ndarray,
    workspace: Workspace,
) -> None:
    """Fill `splits` and `values` with trees grown best-first on `features`, and add the trees to `scores`.

    Rows of weight 0 are scored but not fitted. `importances` accumulates each feature's best gain in each leaf.
    """
    for tree in range(len(splits)):
        _compute_derivatives(target, weights, scores, logistic, workspace)
        _build_histogram(bins, bin_counts, features, weights, 0, 0, workspace)
        _find_split(bin_counts, features, 0, min_hessian, importances, workspace)
        for new in range(1, values.shape[1]):
            old = 0
            for leaf in range(new):
                if workspace.gains[leaf] > workspace.gains[old]:
                    old = leaf
            if workspace.gains[old] <= _MIN_GAIN:
                break
            feature, threshold = workspace.best_splits[old, 0], workspace.best_splits[old, 1]
            splits[tree, new - 1, 0], splits[tree, new - 1, 1], splits[tree, new - 1, 2] = old, feature, threshold
            _apply_split(bins[feature], threshold, old, new, workspace.leaves)
            for part in range(2):
                workspace.totals[new, part] = workspace.totals[old, part] - workspace.left_totals[old, part]
                workspace.totals[old, part] = workspace.left_totals[old, part]
            if new + 1 < values.shape[1]:
                _split_histogram(bins, bin_counts, features, weights, old, new, workspace)
                for leaf in (old, new):
                    _find_split(bin_counts, features, leaf, min_hessian, importances, workspace)
        for leaf in range(values.shape[1]):
            values[tree, leaf] = learning_rate * workspace.totals[leaf, 0] / (workspace.totals[leaf, 1] + _L2_PENALTY)
        for row in range(len(scores)):
            scores[row] += values[tree, workspace.leaves[row]]


@compile_kernel
def add_trees(bins: np.ndarray, splits: np.ndarray, values: np.ndarray, scores: np.ndarray, leaves: np.ndarray) -> None:
    """Add the trees' predictions to `scores`. `leaves` is scratch space."""
    for tree in range(len(splits)):
        for row in range(len(scores)):
            leaves[row] = 0
        for index in range(splits.shape[1]):
            _apply_split(
                bins[splits[tree, index, 1]], splits[tree, index, 2], splits[tree, index, 0], index + 1, leaves
            )
        for row in range(len(scores)):
            scores[row] += values[tree, leaves[row]]


@compile_kernel
def solve_lasso(gram: np.ndarray, gradient: np.ndarray, penalties: np.ndarray, coefficients: np.ndarray) -> None:
    """Coordinate descent, in place. `gradient` is Xᵀ(y − X `coefficients`), and stays so."""
    for _ in range(_MAX_SWEEPS):
        largest_step = 0.0
        for term in range(len(coefficients)):
            if gram[term, term] <= 0:
                continue
            unpenalized = gradient[term] + gram[term, term] * coefficients[term]
            updated = math.copysign(max(abs(unpenalized) - penalties[term], 0.0), unpenalized) / gram[term, term]
            step = updated - coefficients[term]
            if step != 0:
                coefficients[term] = updated
                largest_step = max(largest_step, abs(step))
                for other in range(len(coefficients)):
                    gradient[other] -= step * gram[term, other]
        if largest_step < _LASSO_TOLERANCE:
            return


@compile_inline
def _compute_derivatives(
    target: np.ndarray, weights: np.ndarray, scores: np.ndarray, logistic: bool, workspace: Workspace
) -> None:
    """Also moves every row to the root, leaf 0."""
    gradient_sum = hessian_sum = 0.0
    for row in range(len(scores)):
        mean, variance = scores[row], 1.0
        if logistic:
            mean = 1 / (1 + math.exp(-mean))
            variance = mean * (1 - mean)
        gradient, hessian = weights[row] * (target[row] - mean), weights[row] * variance
        workspace.derivatives[row, 0], workspace.derivatives[row, 1], workspace.leaves[row] = gradient, hessian, 0
        gradient_sum, hessian_sum = gradient_sum + gradient, hessian_sum + hessian
    for leaf in range(len(workspace.totals)):
        workspace.totals[leaf, 0] = workspace.totals[leaf, 1] = 0.0
    workspace.totals[0, 0], workspace.totals[0, 1] = gradient_sum, hessian_sum


@compile_inline
def _apply_split(column: np.ndarray, threshold: int, old: int, new: int, leaves: np.ndarray) -> None:
    limit, source, destination = np.uint8(threshold), np.uint8(old), np.uint8(new)
    for row in range(len(leaves)):
        leaves[row] = destination if (leaves[row] == source) & (column[row] > limit) else leaves[row]


@compile_inline
def _build_histogram(
    bins: np.ndarray,
    bin_counts: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    leaf: int,
    slot: int,
    workspace: Workspace,
) -> None:
    """Write the histogram of the training rows of `leaf` to `workspace.histograms[slot]`."""
    row_count = uint64(0)
    for row in range(len(weights)):
        workspace.rows[row_count] = row
        row_count += uint64((workspace.leaves[row] == leaf) & (weights[row] > 0))
    for position in range(len(features)):
        column, histogram = bins[features[position]], workspace.histograms[slot, position]
        for index in range(bin_counts[features[position]]):
            histogram[index, 0] = histogram[index, 1] = 0.0
        for index in range(row_count):
            member = workspace.rows[index]
            bin_index, gradient, hessian = (
                column[member],
                workspace.derivatives[member, 0],
                workspace.derivatives[member, 1],
            )
            histogram[bin_index, 0] += gradient
            histogram[bin_index, 1] += hessian


@compile_inline
def _split_histogram(
    bins: np.ndarray,
    bin_counts: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    old: int,
    new: int,
    workspace: Workspace,
) -> None:
    """Build the smaller child's histogram, and get the larger child's by subtraction from the parent's."""
    smaller, larger = (old, new) if workspace.totals[old, 1] < workspace.totals[new, 1] else (new, old)
    _build_histogram(bins, bin_counts, features, weights, smaller, new, workspace)
    for position in range(len(features)):
        parent, child = workspace.histograms[old, position], workspace.histograms[new, position]
        small, large = workspace.histograms[smaller, position], workspace.histograms[larger, position]
        for index in range(bin_counts[features[position]]):
            for part in range(2):
                small[index, part], large[index, part] = child[index, part], parent[index, part] - child[index, part]


@compile_inline
def _find_split(
    bin_counts: np.ndarray,
    features: np.ndarray,
    leaf: int,
    min_hessian: float,
    importances: np.ndarray,
    workspace: Workspace,
) -> None:
    gradient, hessian = workspace.totals[leaf, 0], workspace.totals[leaf, 1]
    unsplit = gradient**2 / (hessian + _L2_PENALTY)
    workspace.gains[leaf] = 0.0
    for position in range(len(features)):
        feature, histogram = features[position], workspace.histograms[leaf, position]
        left_gradient = left_hessian = best_gain = 0.0
        for threshold in range(bin_counts[feature] - 1):
            left_gradient += histogram[threshold, 0]
            left_hessian += histogram[threshold, 1]
            if hessian - left_hessian < min_hessian:
                break
            left, right = left_hessian + _L2_PENALTY, hessian - left_hessian + _L2_PENALTY
            gain = (left_gradient**2 * right + (gradient - left_gradient) ** 2 * left) / (left * right) - unsplit
            if left_hessian >= min_hessian:
                best_gain = max(best_gain, gain)
                if gain > workspace.gains[leaf]:
                    workspace.gains[leaf], workspace.best_splits[leaf, 0], workspace.best_splits[leaf, 1] = (
                        gain,
                        feature,
                        threshold,
                    )
                    workspace.left_totals[leaf, 0], workspace.left_totals[leaf, 1] = left_gradient, left_hessian
        importances[feature] += best_gain
