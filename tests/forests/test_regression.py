import numpy as np
import pytest
from helpers import simulate_observations

from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.regression import RegressionForest


def test_predict_recovers_single_feature_signal():
    X, X_new = simulate_observations(2000).features, simulate_observations(7, seed=2).features
    forest = RegressionForest(RankedFeatures.from_matrix(X), 5.0 * X[:, 2], 100, np.random.SeedSequence(0))
    assert forest.predict() == pytest.approx(5 * X[:, 2], abs=0.7)
    assert forest.predict(X_new) == pytest.approx(5 * X_new[:, 2], abs=0.7)
