"""Clusters and sample weights, which all forests inherit from the base class."""

import numpy as np
import pytest
from forests.reference_tree import find_leaf_members
from helpers import simulate_observations

from itedist.exceptions import FitError
from itedist.forests.base import standardize
from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.registry import FORESTS
from itedist.forests.regression import MIN_NODE_SIZE, RegressionForest

Y, TREATMENT, X = simulate_observations(160)[:3]
Z = TREATMENT - np.linspace(0.3, 0.5, len(Y))
X_NEW = simulate_observations(7, seed=2).features
FEATURES, RNG = RankedFeatures.from_matrix(X), np.random.default_rng(3)
GROUPS = np.minimum(RNG.geometric(0.15, len(Y)), 25) - 1  # sizes from 1 to dozens, with some codes unused
WEIGHTS = RNG.exponential(size=len(Y))
WEIGHTS_WITH_ZEROS = np.where((X[:, 1] > 0.5) | (GROUPS == 2), 0, WEIGHTS)

parametrize_design = pytest.mark.parametrize(
    ("groups", "weights"),
    [(GROUPS, None), (None, WEIGHTS), (None, WEIGHTS_WITH_ZEROS), (GROUPS, WEIGHTS_WITH_ZEROS)],
    ids=["groups", "weights", "zero weights", "both"],
)
parametrize_new_rows = pytest.mark.parametrize("X_new", [None, X_NEW], ids=["out of bag", "new rows"])


def build_regression_forest(groups=None, weights=None, y=Y):
    return RegressionForest(FEATURES, y, 25, np.random.SeedSequence(0), 1, groups, weights)


def build_causal_forest(forest_name, groups=None, weights=None):
    return FORESTS[forest_name].load()(FEATURES, Y, Z, 25, 2, np.random.SeedSequence(0), 1, groups, weights)


def compute_reference_weights(forest, z, min_node_size, groups, weights, X_new):
    """Return the explicit forest weights of the reference trees, with shape (predicted rows, training rows)."""
    order = FEATURES.order
    z, groups, ordered_weights = (None if array is None else array[order] for array in (z, groups, weights))
    forest_weights = np.zeros((len(X if X_new is None else X_new), len(X)))
    for key in forest.keys:
        tree = find_leaf_members(X[order], standardize(Y)[order], z, min_node_size, key, X_new, groups, ordered_weights)
        for row, members in tree.items():
            forest_weights[order[row] if X_new is None else row, order[list(members)]] += 1 / len(members)
    return forest_weights if weights is None else forest_weights * weights


@parametrize_new_rows
@parametrize_design
def test_predictions_match_reference_weighted_means(groups, weights, X_new):
    forest = build_regression_forest(groups, weights)
    forest_weights = compute_reference_weights(forest, None, MIN_NODE_SIZE, groups, weights, X_new)
    assert forest.predict(X_new) == pytest.approx(forest_weights @ Y / forest_weights.sum(axis=1), abs=1e-9)


@parametrize_new_rows
@parametrize_design
def test_slopes_match_reference_weighted_least_squares(groups, weights, X_new):
    forest = build_causal_forest("native", groups, weights)
    forest_weights = compute_reference_weights(forest, Z, 2, groups, weights, X_new)
    expected = [np.polyfit(Z, Y, 1, w=np.sqrt(row_weights))[0] for row_weights in forest_weights]
    for _ in range(2):  # the second call reuses the cached moments of z
        assert forest.compute_slopes(Y, X_new) == pytest.approx(expected, abs=1e-9)


def test_oob_slope_excludes_own_cluster():
    forest, in_cluster = build_causal_forest("native", GROUPS), GROUPS == 0
    expected = forest.compute_slopes(Y)[in_cluster]
    assert forest.compute_slopes(Y + 1000 * in_cluster * Z)[in_cluster] == pytest.approx(expected, abs=1e-9)


def test_predictions_are_invariant_to_cluster_codes():
    assert np.array_equal(build_regression_forest(40 - GROUPS).predict(), build_regression_forest(GROUPS).predict())


def test_singleton_clusters_equal_independent_rows():
    assert build_regression_forest(np.arange(len(Y))).predict() == pytest.approx(build_regression_forest().predict())


@pytest.mark.parametrize("forest_name", FORESTS)
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_slopes_are_invariant_to_weight_scale(forest_name, scale):
    expected = build_causal_forest(forest_name, weights=WEIGHTS).compute_slopes(Y)
    assert build_causal_forest(forest_name, weights=scale * WEIGHTS).compute_slopes(Y) == pytest.approx(expected)


def test_predictions_ignore_outcomes_of_zero_weight_rows():
    perturbed = np.where(WEIGHTS_WITH_ZEROS > 0, Y, 50)
    expected = build_regression_forest(weights=WEIGHTS_WITH_ZEROS).predict()
    assert build_regression_forest(weights=WEIGHTS_WITH_ZEROS, y=perturbed).predict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("groups", "weights", "message"), [(GROUPS % 3, None, "at least 4 clusters; got 3"), (None, 0 * Y, "weight of 0")]
)
def test_too_few_sampling_units_raise(groups, weights, message):
    with pytest.raises(FitError, match=message):
        build_regression_forest(groups, weights)
