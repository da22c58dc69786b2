import numpy as np
import pytest
from scipy.special import expit

from itedist.estimation.arm_residuals import ArmResiduals
from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import FittedValues, ForestFit


def build_fit(residuals, treatment, X, propensity):
    """Return a fit whose nuisances are the true ones."""
    zeros = np.zeros(len(X))
    data = Observations(residuals, treatment, X, propensity)
    return ForestFit(data, Settings(), [0], fitted_values=FittedValues(propensity, zeros, zeros))


def test_quantiles_are_conformal_order_statistics():
    fit = build_fit(np.tile(np.arange(-19.0, 20), 2), np.repeat([0.0, 1], 39), np.ones((78, 1)), np.full(78, 0.5))
    quantiles = ArmResiduals(fit, 1).compute_quantiles(np.array([-1.959964, 0, 1.959964, 2 * 1.959964]))
    assert quantiles == pytest.approx([-19, 0, 19, 38], abs=1e-4)


def test_quantiles_represent_both_arms():
    """The residual's sign equals the feature, on which treatment depends, so only weighting balances the signs."""
    rng = np.random.default_rng(0)
    x = rng.choice([-1.0, 1], 4000)
    fit = build_fit(x * rng.random(4000), 1.0 * (rng.random(4000) < expit(1.5 * x)), x[:, None], expit(1.5 * x))
    assert ArmResiduals(fit, 1).compute_quantiles(np.array([0.0])) == pytest.approx([0], abs=0.1)


def test_scales_follow_the_noise_of_their_own_arm():
    rng = np.random.default_rng(0)
    X, treatment = rng.uniform(-1, 1, (4000, 2)), 1.0 * rng.integers(2, size=4000)
    fit = build_fit(rng.normal(size=4000) * np.where(treatment * X[:, 0] > 0, 3, 1), treatment, X, np.full(4000, 0.5))
    scales = np.array([ArmResiduals(fit, arm).predict_scales(X) for arm in (0, 1)])
    ratios = scales[:, X[:, 0] > 0].mean(axis=1) / scales[:, X[:, 0] < 0].mean(axis=1)
    assert ratios == pytest.approx([1, 3], rel=0.25)
