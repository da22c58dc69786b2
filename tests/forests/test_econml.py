"""The EconML forest, against EconML's own predictions and trees."""

import numpy as np
import pytest
from econml.dml import CausalForestDML
from helpers import simulate_observations

from itedist.exceptions import InputError
from itedist.forests import econml
from itedist.forests.kernels.ranking import RankedFeatures

Y, TREATMENT, X = simulate_observations(200)[:3]
Z = TREATMENT - np.linspace(0.3, 0.5, len(Y))
FEATURES = RankedFeatures.from_matrix(X)


def build_forest(**design):
    return econml.EconMLForest(FEATURES, Y, Z, 40, 2, np.random.SeedSequence(0), **design)


def test_outcome_slopes_match_econml_oob_predictions():
    forest = build_forest()
    expected = forest.grf.oob_predict(forest.X).ravel() * Y.std()
    assert forest.compute_slopes(Y)[FEATURES.order] == pytest.approx(expected, abs=1e-6)


def test_fast_subclass_grows_same_trees_as_causal_forest_dml(monkeypatch):
    target = np.random.default_rng(1).normal(size=len(Y))
    actual = build_forest().compute_slopes(target)
    monkeypatch.setattr(econml, "_FastCausalForestDML", CausalForestDML)
    assert np.array_equal(actual, build_forest().compute_slopes(target))


def test_weighted_slopes_match_least_squares_on_econml_leaves():
    sample_weights = np.where(X[:, 1] > 0.5, 0, np.random.default_rng(3).exponential(size=len(Y)))
    forest, order = build_forest(weights=sample_weights), FEATURES.order
    fitted_rows, weights = np.flatnonzero(sample_weights[order]), np.zeros((len(X), len(X)))
    for tree, subsample in zip(forest.grf.estimators_, forest.grf.get_subsample_inds(), strict=True):
        estimation_rows, leaves = fitted_rows[subsample[tree.get_train_test_split_inds()[1]]], tree.apply(forest.X)
        for row in np.setdiff1d(np.arange(len(X)), fitted_rows[subsample]):
            members = order[estimation_rows[leaves[estimation_rows] == leaves[row]]]
            weights[order[row], members] += sample_weights[members] / len(members)
    expected = [np.polyfit(Z, Y, 1, w=np.sqrt(row_weights))[0] for row_weights in weights]
    assert forest.compute_slopes(Y) == pytest.approx(expected, abs=1e-9)


def test_groups_raise_error_that_names_native_forest():
    assert not econml.EconMLForest.supports_clusters
    with pytest.raises(InputError, match="use the forest 'native'"):
        build_forest(groups=np.arange(len(Y)) // 10)
