import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from itedist.estimation.stacking.boosting import TreeShape, fit_boosted_trees
from itedist.estimation.stacking.losses import LogisticLoss, SquaredLoss


@pytest.mark.parametrize("loss", [SquaredLoss, LogisticLoss])
def test_boosted_trees_match_scikit_learn(rng, make_cross_fitting, loss):
    bins, fitting = rng.integers(12, size=(3, 3000), dtype=np.uint8), make_cross_fitting(3000)
    signal = np.sin(bins[0]) + (bins[1] > 5) * (bins[2] / 4 - 1)
    target = signal + rng.normal(size=3000) if loss is SquaredLoss else 1.0 * (rng.random(3000) < expit(signal))
    trees = fit_boosted_trees(bins, target, fitting, loss, TreeShape(4, 1e-3))
    model = (HistGradientBoostingRegressor if loss is SquaredLoss else HistGradientBoostingClassifier)(
        learning_rate=0.15, max_iter=trees.values.shape[1], max_leaf_nodes=4, min_samples_leaf=1, l2_regularization=1
    )
    rows = fitting.folds != 0
    model.fit(bins.T[rows], target[rows], fitting.weights[rows])
    expected = model.predict(bins.T) if loss is SquaredLoss else model.decision_function(bins.T)
    assert trees.values.shape[1] >= 20
    assert trees.compute_scores(bins)[0] == pytest.approx(expected, abs=1e-5)
