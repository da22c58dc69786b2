"""The tree builder, against the reference implementation."""

import numpy as np
import pytest
from forests.reference_tree import find_leaf_members
from hypothesis import given
from hypothesis import strategies as st

from itedist.forests.base import build_clusters, standardize
from itedist.forests.kernels.builder import TrainingSet, TreeBuilder
from itedist.forests.kernels.prediction import compute_new_row_sums
from itedist.forests.kernels.ranking import RankedFeatures


@st.composite
def generate_training_data(draw):
    """Draw tiny samples, ties, constant features, discrete outcomes, rare treatments and unbalanced clusters."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([4, 5, 9, 30, 101, 250, 400]))
    level_counts = draw(st.lists(st.sampled_from([1, 2, 5, 10**9]), min_size=1, max_size=5))
    X = np.column_stack([rng.integers(count, size=n) for count in level_counts]).astype(float)
    y = rng.integers(draw(st.sampled_from([1, 2, 10**9])), size=n).astype(float)
    z = (rng.random(n) < draw(st.sampled_from([0, 0.03, 0.5]))) - draw(st.sampled_from([0, 0.2])) * rng.random(n)
    groups = draw(st.sampled_from([None, np.r_[0:4, rng.geometric(0.2, n - 4)], np.r_[0:4, np.zeros(n - 4, int)]]))
    return X, standardize(y), z if draw(st.booleans()) else None, draw(st.sampled_from([1, 2, 5])), groups


def extract_leaf_members(batch, new_ranks):
    """Map each new row, or each out-of-bag row, to the set of estimation rows in its leaf of a one-tree `batch`."""
    members = [frozenset(batch.estimation_rows[start:stop].tolist()) for start, stop, _ in batch.leaf_offsets]
    leaf_indices = np.arange(len(members), dtype=float).repeat(2).reshape(-1, 2)
    if new_ranks is None:
        leaves = batch.compute_oob_sums(leaf_indices)[:, 0]
        return {int(row): members[int(leaves[row])] for row in np.flatnonzero(batch.oob_counts)}
    leaves = compute_new_row_sums(batch.splits, 1, new_ranks, [leaf_indices])[0, :, 0]
    return {row: members[int(leaf)] for row, leaf in enumerate(leaves)}


def build_trees(data, keys):
    return TreeBuilder(data, keys).build_batch(range(len(keys)))


def build_single_leaf_trees(keys):
    features = RankedFeatures.from_matrix(np.zeros((20, 1)))
    return build_trees(TrainingSet.from_features(features, np.zeros(20), None, 5), keys)


@pytest.mark.parametrize("use_new_rows", [False, True])
@given(training_data=generate_training_data(), key=st.integers(0, 2**64 - 1))
def test_build_trees_matches_reference_tree(use_new_rows, training_data, key):
    X, y, z, min_node_size, groups = training_data
    features = RankedFeatures.from_matrix(X)
    clusters = build_clusters(groups, None, features.order)
    X, y, z, groups = (None if array is None else array[features.order] for array in (X, y, z, groups))
    X_new = np.vstack([X[::3], X[::4] + 0.5, X[:1] - 1e12]) if use_new_rows else None
    batch = build_trees(TrainingSet.from_features(features, y, z, min_node_size, clusters), np.array([key], np.uint64))
    actual = extract_leaf_members(batch, features.rank(X_new) if use_new_rows else None)
    assert actual == find_leaf_members(X, y, z, min_node_size, np.uint64(key), X_new, groups)


def test_reused_buffers_give_same_batches_as_new_buffers():
    rng, keys = np.random.default_rng(0), np.arange(9, dtype=np.uint64)
    features = RankedFeatures.from_matrix(rng.normal(size=(3000, 2)))
    data = TrainingSet.from_features(features, rng.normal(size=3000), None, 5)
    builder = TreeBuilder(data, keys)
    for tree_indices in (range(2), range(2, 6), range(6, 9)):
        expected = build_trees(data, keys[tree_indices])
        actual = builder.build_batch(tree_indices)
        for name in ("estimation_rows", "oob_rows", "leaf_offsets", "oob_counts"):
            assert np.array_equal(getattr(actual, name), getattr(expected, name))


def test_bounds_checks_are_enabled_in_tests():
    batch = build_single_leaf_trees(np.ones(1, np.uint64))
    with pytest.raises(IndexError):
        batch.compute_leaf_means(np.ones((2, 2)))


def test_each_row_is_out_of_bag_in_half_of_trees_and_estimation_row_in_quarter():
    keys = np.random.SeedSequence(0).generate_state(20_000, np.uint64)
    batch = build_single_leaf_trees(keys)
    assert batch.oob_counts / len(keys) == pytest.approx(0.5, abs=0.015)
    assert np.bincount(batch.estimation_rows) / len(keys) == pytest.approx(0.25, abs=0.015)
