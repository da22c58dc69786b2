"""The contract of every registered causal forest."""

import numpy as np
import pytest
from forests.reference_tree import find_leaf_members
from helpers import simulate_observations

from itedist.exceptions import FitError
from itedist.forests import base, causal
from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.registry import FORESTS

Y, TREATMENT, X = simulate_observations(200)[:3]
Z = TREATMENT - np.linspace(0.3, 0.5, len(Y))
TARGET = np.random.default_rng(1).normal(size=len(Y))
X_NEW = simulate_observations(7, seed=2).features


@pytest.fixture(params=FORESTS)
def forest_name(request):
    return request.param


def build_forest(forest_name, tree_count=40, n_jobs=1, X=X, y=Y, z=Z):
    forest_class = FORESTS[forest_name].load()
    return forest_class(RankedFeatures.from_matrix(X), y, z, tree_count, 2, np.random.SeedSequence(0), n_jobs)


def find_reference_leaves(forest, X_new):
    """Return each tree's map from a row to the estimation rows in its leaf, computed without the kernels."""
    order = forest.features.order
    if not hasattr(forest, "grf"):
        return [find_leaf_members(X[order], base.standardize(Y)[order], Z[order], 2, key, X_new) for key in forest.keys]
    trees = []
    for tree, subsample in zip(forest.grf.estimators_, forest.grf.get_subsample_inds(), strict=True):
        estimation_rows, leaves = subsample[tree.get_train_test_split_inds()[1]], tree.apply(forest.X)
        if X_new is None:
            leaf_by_row = {row: leaves[row] for row in set(range(len(Y))) - set(subsample)}
        else:
            leaf_by_row = dict(enumerate(tree.apply(1.0 * forest.features.rank(X_new).T)))
        trees.append({row: estimation_rows[leaves[estimation_rows] == leaf] for row, leaf in leaf_by_row.items()})
    return trees


@pytest.mark.parametrize("X_new", [None, X_NEW], ids=["out of bag", "new rows"])
def test_slopes_match_least_squares_with_explicit_forest_weights(forest_name, X_new):
    forest = build_forest(forest_name)
    order = forest.features.order
    weights = np.zeros((len(X if X_new is None else X_new), len(X)))
    for tree in find_reference_leaves(forest, X_new):
        for row, members in tree.items():
            weights[order[row] if X_new is None else row, order[list(members)]] += 1 / len(members)
    expected = [np.polyfit(Z, TARGET, 1, w=np.sqrt(row_weights))[0] for row_weights in weights]
    assert forest.compute_slopes(TARGET, X_new) == pytest.approx(expected, abs=1e-9)


def test_slopes_are_exact_for_linear_target(forest_name):
    assert build_forest(forest_name).compute_slopes(7 - 3 * Z) == pytest.approx(-3)


def test_oob_slope_excludes_own_row(forest_name):
    forest, perturbed = build_forest(forest_name), TARGET.copy()
    perturbed[5] = 1000
    assert forest.compute_slopes(perturbed)[5] == pytest.approx(forest.compute_slopes(TARGET)[5], abs=1e-9)


def test_slopes_are_bit_identical_across_thread_counts(forest_name):
    y, treatment, features = simulate_observations(4000)[:3]
    serial, parallel = (
        build_forest(forest_name, 160, n_jobs, features, y, treatment - 0.4).compute_slopes(y) for n_jobs in (1, 3)
    )
    assert np.array_equal(serial, parallel)


def test_slopes_are_identical_without_tree_cache(forest_name, monkeypatch):
    expected = build_forest(forest_name).compute_slopes(TARGET)
    monkeypatch.setattr(causal, "MAX_CACHED_TREE_ROWS", 0)
    assert np.array_equal(build_forest(forest_name).compute_slopes(TARGET), expected)


@pytest.mark.parametrize("X_new", [None, X_NEW], ids=["out of bag", "new rows"])
def test_joint_slopes_are_identical_to_separate_slopes(forest_name, X_new):
    expected = [build_forest(forest_name).compute_slopes(target, X_new) for target in (TARGET, Y)]
    assert np.array_equal(build_forest(forest_name).compute_joint_slopes([TARGET, Y], X_new), expected)


def test_prediction_after_fit_regrows_no_tree(forest_name, monkeypatch):
    expected, forest = build_forest(forest_name).compute_slopes(TARGET, X_NEW), build_forest(forest_name)
    forest.compute_slopes(TARGET)
    forest.clear_cache()
    monkeypatch.setattr(forest, "make_batch_builder", lambda: pytest.fail("a tree was regrown"))
    assert np.array_equal(forest.compute_slopes(TARGET.copy(), X_NEW), expected)


def test_target_mutated_in_place_misses_prediction_cache(forest_name):
    forest, target = build_forest(forest_name), TARGET.copy()
    forest.compute_slopes(target)
    target[:] = Y
    assert np.array_equal(forest.compute_slopes(target, X_NEW), build_forest(forest_name).compute_slopes(Y, X_NEW))


@pytest.mark.parametrize(("limit", "value"), [("MAX_CACHE_BYTES", 0), ("MAX_CACHE_BYTES", 1), ("MAX_CACHED_PAIRS", 2)])
def test_prediction_cache_limits_do_not_change_slopes(limit, value, monkeypatch):
    def compute_slopes():
        forest = build_forest("native", 1100)  # two batches
        return [forest.compute_slopes(target, X_NEW) for target in (TARGET, Y, TARGET)]

    expected = compute_slopes()
    monkeypatch.setattr(base, limit, value)
    assert np.array_equal(compute_slopes(), expected)


def test_slopes_are_invariant_to_monotone_feature_transforms(forest_name):
    transformed = build_forest(forest_name, X=1e-12 * np.exp(X))
    assert np.array_equal(transformed.compute_slopes(TARGET), build_forest(forest_name).compute_slopes(TARGET))


def test_constant_features_give_marginal_slope(forest_name):
    slopes = build_forest(forest_name, 300, X=np.ones((len(Y), 1))).compute_slopes(Y)
    assert slopes.mean() == pytest.approx(np.polyfit(Z, Y, 1)[0], abs=0.1)


def test_row_that_is_never_out_of_bag_raises(forest_name):
    with pytest.raises(FitError, match="out of bag in none"):
        build_forest(forest_name, tree_count=2).compute_slopes(TARGET)
