import numpy as np
import pytest
from sklearn.linear_model import Lasso

from itedist.estimation.stacking.kernels import solve_lasso
from itedist.estimation.stacking.selection import select_terms


def test_lasso_matches_scikit_learn(rng):
    X, coefficients = rng.normal(size=(100, 20)), np.zeros(20)
    target = X[:, 0] - X[:, 1] + rng.normal(size=100)
    solve_lasso(X.T @ X, X.T @ target, np.full(20, 10.0), coefficients)
    assert coefficients == pytest.approx(Lasso(0.1, fit_intercept=False, tol=1e-10).fit(X, target).coef_, abs=1e-5)


def test_selection_finds_product_without_main_effects_in_wide_data(rng):
    X = rng.normal(size=(400, 200))
    features, pairs = select_terms(X, [X[:, 70] * X[:, 150] + rng.normal(size=400)], np.ones(400), None)
    assert [70, 150] in pairs.tolist()
    assert len(features) <= 6


def test_selection_counts_cluster_of_duplicates_as_one_row(rng):
    X, target, groups = rng.normal(size=(60, 20)), rng.normal(size=60), np.arange(60).repeat(20)
    clustered, independent = (
        select_terms(X[groups], [target[groups]], np.ones(1200), clusters)[0] for clusters in (groups, None)
    )
    assert len(clustered) <= 2 < 10 <= len(independent)
