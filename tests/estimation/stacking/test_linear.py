import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from itedist.estimation.stacking.levels import build_indicators
from itedist.estimation.stacking.linear import fit_glm, fit_ridge
from itedist.estimation.stacking.losses import LogisticLoss


def test_ridge_from_shared_gram_matrices_matches_scikit_learn(rng, make_cross_fitting):
    X, fitting = rng.normal(size=(200, 30)), make_cross_fitting(200)
    target, rows = 1 + 0.3 * X[:, :10].sum(axis=1) + rng.normal(size=200), fitting.folds != 2
    coefficients, penalties = fit_ridge(np.column_stack([np.ones(200), X]), target, fitting, np.arange(31) > 0)
    expected = Ridge(penalties[1]).fit(X[rows], target[rows], fitting.weights[rows])
    assert coefficients[2] == pytest.approx([expected.intercept_, *expected.coef_], abs=1e-4)


def test_logistic_regression_with_indicators_matches_scikit_learn(rng, make_cross_fitting):
    X, fitting = rng.normal(size=(500, 2)), make_cross_fitting(500)
    indicators = build_indicators(rng.integers(20, size=(500, 2)), np.array([20, 20]))
    target, rows = 1.0 * (rng.random(500) < expit(X[:, 0] + indicators @ rng.normal(size=40))), fitting.folds != 1
    columns, penalties = np.column_stack([np.ones(500), X]), 2.0 * (np.arange(43) > 0)
    coefficients = fit_glm(columns, target, fitting, LogisticLoss, penalties, indicators=indicators)
    expected = LogisticRegression(C=0.5, tol=1e-10)
    expected.fit(np.hstack([X, indicators.toarray()])[rows], target[rows], fitting.weights[rows])
    assert coefficients[1] == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=5e-3)
