import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.methods import debiased, extended
from itedist.estimation.overlap import find_overlap
from itedist.estimation.stacking.stacks import fit_stack_weights
from itedist.forests.registry import FORESTS
from itedist.forests.regression import RegressionForest

SETTINGS = Settings(n_estimators=60, nuisances="blended")


@given(st.integers(0, 999))
def test_fit_stack_weights_matches_constrained_optimizer(seed):
    rng = np.random.default_rng(seed)
    columns, weights = rng.normal(size=(40, 3)), rng.uniform(0.1, 3, 40)
    target = columns @ rng.normal(size=3)
    solved = minimize(
        lambda stack_weights: np.average((columns @ stack_weights - target) ** 2, weights=weights),
        [1 / 3] * 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda stack_weights: stack_weights.sum() - 1},
        tol=1e-12,
    )
    assert fit_stack_weights(columns, target, SamplingDesign(weights=weights)) == pytest.approx(solved.x, abs=1e-4)


@pytest.mark.parametrize("forest", FORESTS)
def test_stacking_removes_bias_from_many_weak_confounders(forest):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1500, 20)), rng.normal(size=(200, 20))
    treated = 1.0 * (rng.random(1500) < expit(0.2 * X.sum(axis=1)))
    data = Observations(X.sum(axis=1) + treated * (1 + X[:, 0]) + rng.normal(size=1500), treated, X)
    forest_only, blended = (
        ForestFit(data, Settings(forest, 60, nuisances=kind), [0]) for kind in ("forest", "blended")
    )
    assert forest_only.ate.value > 2
    assert blended.ate.value == pytest.approx(1, abs=0.2)
    assert not debiased.estimate(blended).detect_variation()
    assert np.abs(blended.predict_cate(new) - 1 - new[:, 0]).mean() < 0.4


def test_stacked_propensity_is_not_inflated_for_rare_treatment():
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(8000, 2)), 1.0 * (rng.random(8000) < 0.005)
    fit = ForestFit(Observations(X[:, 0] + treated, treated, X), Settings(n_estimators=60, nuisances="blended"), [0])
    assert fit.propensity.mean() == pytest.approx(treated.mean(), rel=0.1)


@pytest.mark.parametrize(
    ("shape", "compute_confounder", "slope", "tolerance"),
    [
        pytest.param((1500, 4), lambda X: X[:, 0] * X[:, 1], 4, 0.1, id="product"),
        pytest.param((300, 400), lambda X: X[:, :5].sum(axis=1), 0.5, 0.2, id="sparse and wide"),
        pytest.param((1500, 8), lambda X: np.cos(3 * X[:, 0]), 1, 0.08, id="periodic"),
    ],
)
def test_ate_is_unbiased_under_nonlinear_or_sparse_confounding(rng, shape, compute_confounder, slope, tolerance):
    """`tolerance` is about 3 standard errors of the mean of 5 estimates."""
    estimates = []
    for _ in range(5):
        X = rng.normal(size=shape)
        confounder = compute_confounder(X)
        treatment = 1.0 * (rng.random(len(X)) < expit(slope * confounder))
        data = Observations(rng.normal(confounder + 0.5 * treatment), treatment, X)
        nuisances = find_overlap(data, SETTINGS, [0], trim=True)[1]
        estimates.append(ForestFit(nuisances.data, SETTINGS, [0], nuisances).ate.value)
    assert np.mean(estimates) == pytest.approx(0.5, abs=tolerance)


def test_cate_has_correct_sign_and_mean_with_convex_baseline_and_skewed_noise(rng):
    wrong_sign_proportions = []
    for _ in range(3):
        income = rng.lognormal(3.5, 0.55, 4000).clip(10, 200)
        treatment = 1.0 * (rng.random(4000) < (0.4 + np.log(income / 33) / 4).clip(0.15, 0.65))
        outcome = 0.007 * income**2 + income / 2 * rng.lognormal(0, 1.2, 4000) + treatment * (1 + 0.005 * income**2)
        fit = ForestFit(Observations(outcome, treatment, np.column_stack([income, rng.random(4000)])), SETTINGS, [0])
        assert fit.cate.mean() == pytest.approx(fit.ate.value)
        wrong_sign_proportions.append(np.mean(fit.cate < 0))
    assert np.mean(wrong_sign_proportions) < 0.1


def test_extended_method_builds_each_nuisance_forest_once(rng, monkeypatch):
    targets = []

    def build_forest(features, target, *arguments):
        targets.append(target.tobytes())
        return RegressionForest(features, target, *arguments)

    monkeypatch.setattr("itedist.estimation.nuisances.RegressionForest", build_forest)
    data = Observations(rng.normal(size=200), np.arange(200.0) % 2, rng.normal(size=(200, 3)))
    extended.estimate(ForestFit(data, SETTINGS, [0]))
    assert len(targets) == len(set(targets)) == 3  # the treatment, the outcome and the squared residual


def test_stacked_fit_does_not_import_scikit_learn():
    """Stored keys do not hash its version for stacked fits."""
    program = """
import sys, numpy as np
from itedist.estimation.fit import ForestFit, Observations, Settings
X = np.random.default_rng(0).normal(size=(100, 3))
ForestFit(Observations(X[:, 0], np.arange(100.0) % 2, X), Settings(n_estimators=50, nuisances="blended"), [0])
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
