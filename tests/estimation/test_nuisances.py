import numpy as np
import pytest
from helpers import simulate_observations
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from itedist.estimation.data import Settings
from itedist.estimation.fit import ForestFit


def test_nuisances_are_sample_means_without_orthogonalization():
    data = simulate_observations()
    fit = ForestFit(data, Settings(n_estimators=100, orthogonalize=False), [0])
    assert fit.outcome_mean == pytest.approx(data.outcome.mean())
    assert fit.propensity == pytest.approx(data.treatment.mean())


def test_scikit_learn_nuisances_are_cross_fitted():
    data = simulate_observations(2000)
    models = {"outcome": KNeighborsRegressor(1), "propensity": LogisticRegression()}
    fit = ForestFit(data, Settings(n_estimators=50, models=models), [0])
    assert np.all(fit.y != 0)  # in sample, the nearest neighbour is the row itself
    assert fit.propensity == pytest.approx(1 / (1 + np.exp(0.5 - 0.5 * data.features[:, 1])), abs=0.15)
