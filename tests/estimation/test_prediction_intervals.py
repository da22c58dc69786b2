import numpy as np
import pytest
from helpers import simulate_observations

from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods.registry import METHODS

X_NEW = simulate_observations(200, seed=1).features


@pytest.fixture(scope="module")
def fit():
    return ForestFit(simulate_observations(2000), Settings(n_estimators=100, nuisances="blended"), [0])


def test_crf_takes_cate_interval_for_individual_effect(fit):
    distribution = METHODS["crf"].estimate(fit)
    expected = distribution.predict_cate_interval(X_NEW, 0.9)
    assert distribution.predict_ite_interval(X_NEW, 0.9) == pytest.approx(expected)
    assert (expected[0] < fit.predict_cate(X_NEW)).all()


@pytest.mark.parametrize("method", ["mixture", "debiased"])
def test_methods_use_assumption_4_at_requested_level(fit, method):
    lower, upper = METHODS[method].estimate(fit).predict_ite_interval(X_NEW, 0.8)
    assert np.mean(upper - lower) == pytest.approx(2 * 1.2816 * 1.4, rel=0.15)


def test_cate_interval_allows_for_bias_of_nearly_linear_fit():
    """The CATE is that of setup D of Nie and Wager (2021), of which 500 rows reveal only the linear part."""
    coverages = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, treatment = rng.normal(size=(800, 6)), 1.0 * (rng.random(800) < 0.3)
        cate = X[:, :3].sum(axis=1).clip(0) - X[:, 3:5].sum(axis=1).clip(0)
        outcome = (treatment - 0.5) * cate + rng.normal(size=800)
        data = Observations(outcome[:500], treatment[:500], X[:500])
        distribution = METHODS["crf"].estimate(ForestFit(data, Settings(n_estimators=100, nuisances="blended"), [seed]))
        lower, upper = distribution.predict_cate_interval(X[500:], 0.95)
        coverages.append(np.mean((lower < cate[500:]) & (cate[500:] < upper)))
    assert np.mean(coverages) > 0.9
