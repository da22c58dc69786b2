"""A slow reference implementation of an honest tree. It draws the same random numbers as the kernels."""

import math

import numpy as np

from itedist.forests.kernels.sampling import compute_candidate_quantiles


def find_leaf_members(X, y, z, min_node_size, key, X_new=None, groups=None, weights=None):
    """Map each row of `X_new`, or each out-of-bag row, to the set of estimation rows in its leaf."""
    splitting_rows, estimation_rows, oob_rows = _sample_rows(len(X), key, groups, weights)
    tree = _build_tree(X, y, z, min_node_size, splitting_rows, estimation_rows, _derive_child_key(key, 0))
    points = {int(row): X[row] for row in oob_rows} if X_new is None else dict(enumerate(X_new))
    return {row: _find_leaf(tree, x) for row, x in points.items()}


def _generate_bits(key, position):
    """Return the value at `position` of a SplitMix64 stream (Steele, Lea and Flood 2014)."""
    bits = (int(key) + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def _derive_child_key(key, side):
    return _generate_bits(key, -2 - side)


def _draw_without_replacement(key, sample_size, item_count):
    items = list(range(item_count))
    for i in range(sample_size):
        j = i + ((_generate_bits(key, i + 1) >> 32) * (item_count - i) >> 32)
        items[i], items[j] = items[j], items[i]
    return items[:sample_size]


def _sample_rows(row_count, key, groups, weights):
    """Return the splitting, estimation and out-of-bag rows."""
    groups = np.arange(row_count) if groups is None else groups
    has_weight = np.ones(row_count, bool) if weights is None else weights > 0
    units = np.array(list(dict.fromkeys(groups[has_weight])))
    sampled_units = units[_draw_without_replacement(key, len(units) // 2, len(units))]
    is_splitting, is_estimation = (np.isin(groups, half) for half in np.array_split(sampled_units, 2))
    return (
        np.flatnonzero(is_splitting & has_weight),
        np.flatnonzero(is_estimation & has_weight),
        np.flatnonzero(~is_splitting & ~is_estimation),
    )


def _find_leaf(tree, x):
    while isinstance(tree, tuple):
        feature, threshold, left, right = tree
        tree = left if x[feature] <= threshold else right
    return tree


def _build_tree(X, y, z, min_node_size, rows, estimation_rows, key):
    """Return a leaf as a frozenset of estimation rows, or a split as (feature, threshold, left, right)."""
    node_z = None if z is None else z[rows]
    split = _find_best_split(X[rows], y[rows], node_z, min_node_size, key) if len(rows) > min_node_size else None
    if split is None:
        return frozenset(estimation_rows.tolist())
    feature, threshold = split
    left, right = (
        _build_tree(
            X,
            y,
            z,
            min_node_size,
            rows[mask[rows]],
            estimation_rows[mask[estimation_rows]],
            _derive_child_key(key, side),
        )
        for side, mask in enumerate([X[:, feature] <= threshold, X[:, feature] > threshold])
    )
    return (feature, threshold, left, right) if left and right else left or right


def _compute_sum_of_squares(z):
    return np.sum((z - z.mean()) ** 2)


def _find_best_split(X, y, z, min_node_size, key):
    """Return the best (feature, threshold) by exhaustive search of the candidate features, or None."""
    labels = y - y.mean()
    if z is not None:
        if _compute_sum_of_squares(z) <= 1e-10:
            return None
        z = z - z.mean()
        labels = z * (labels - z * (z @ labels) / _compute_sum_of_squares(z))

    def is_valid_child(mask):
        if z is None:
            return mask.sum() >= max(1, math.ceil(len(y) / 20))
        has_both_arms = min(np.sum(z[mask] < 0), np.sum(z[mask] >= 0)) >= min_node_size
        return has_both_arms and _compute_sum_of_squares(z[mask]) >= 0.05 * _compute_sum_of_squares(z)

    candidate_count = int(compute_candidate_quantiles(X.shape[1])[_generate_bits(key, 0) >> 52])
    best_gain, best_split = 1e-20 * len(y), None
    for feature in _draw_without_replacement(key, candidate_count, X.shape[1]):
        for threshold in np.unique(X[:, feature])[:-1]:
            masks = [X[:, feature] <= threshold, X[:, feature] > threshold]
            gain = sum(labels[mask].sum() ** 2 / mask.sum() for mask in masks)
            if gain > best_gain * (1 + 1e-9) and all(map(is_valid_child, masks)):
                best_gain, best_split = gain, (feature, threshold)
    return best_split
