import dataclasses
import pickle

import numpy as np
import pytest
from helpers import simulate_observations
from scipy import stats

from itedist import ExtendedCausalForest
from itedist.estimation.data import Observations, Settings
from itedist.estimation.estimands import QUANTILE_LEVELS
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods import debiased, mixture
from itedist.estimation.methods.mixture.null_region import find_null_region


@pytest.fixture(scope="module")
def bimodal_fit():
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(6000, 2)), 1.0 * (rng.random(6000) < 0.5)
    effects = np.where(rng.random(6000) < 0.15, -4, 1.5) + 0.3 * rng.normal(size=6000)
    outcome = X[:, 0] + rng.normal(size=6000) + treated * effects
    return ForestFit(Observations(outcome, treated, X), Settings(n_estimators=100), [0]), effects


def test_mixture_recovers_bimodal_effect(bimodal_fit):
    fit, effects = bimodal_fit
    distribution, gaussian = mixture.estimate(fit), debiased.estimate(fit)
    assert gaussian.estimate_probability_above(0).value < 0.7
    assert distribution.estimate_probability_above(0) == pytest.approx([0.85] * 3, abs=0.05)
    assert distribution.estimate_probability_below(-2).value == pytest.approx(0.15, abs=0.02)
    assert distribution.quantile(0.07).value == pytest.approx(-4, abs=0.3)
    assert distribution.sd.lower < effects.std() < distribution.sd.upper
    assert np.abs(distribution.quantiles(QUANTILE_LEVELS) - np.quantile(effects, QUANTILE_LEVELS)).mean() < 0.2


def test_density_integrates_to_tail_probability(bimodal_fit):
    distribution, points = mixture.estimate(bimodal_fit[0]), np.linspace(-30, -1, 3000)
    assert np.trapezoid(distribution.density(points), points) == pytest.approx(
        distribution.estimate_probability_below(-1).value, abs=0.005
    )


def test_row_peps_match_gaussian_closed_form():
    distribution = mixture.estimate(ForestFit(simulate_observations(5000), Settings(n_estimators=100), [0]))
    assert np.abs(distribution.row_peps - stats.norm.cdf(distribution.means / 1.4)).mean() < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_row_peps_average_to_posterior_mean_of_pep(seed):
    # The reported PEP is the posterior median, which differs from the mean in small samples.
    distribution = mixture.estimate(ForestFit(simulate_observations(300), Settings(n_estimators=60), [seed]))
    pep_draws = distribution._compute_tail_probabilities(0, 1)[0]
    assert distribution.row_peps.mean() == pytest.approx(pep_draws.mean(), abs=0.02)


def simulate_trial(draw_effects, noise_sd=1.0, row_count=3000):
    """Return a trial whose effects are `draw_effects(rng, X)`, and those effects."""
    rng = np.random.default_rng(0)
    X, treatment = rng.normal(size=(row_count, 2)), 1.0 * (rng.random(row_count) < 0.5)
    effects = draw_effects(rng, X)
    return Observations(X[:, 0] + noise_sd * rng.normal(size=row_count) + treatment * effects, treatment, X), effects


def fit_trial(draw_effects):
    data, effects = simulate_trial(draw_effects)
    return ForestFit(data, Settings(n_estimators=100), [0]), effects


def test_non_responders_count_in_upper_limit_but_not_in_estimate():
    fit, effects = fit_trial(lambda rng, X: 4.0 * (rng.random(len(X)) < 0.3))
    distribution, points = mixture.estimate(fit), np.linspace(-10, 2, 3000)
    assert distribution.estimate_probability_above(0) == pytest.approx((0.3, 0.3, 1), abs=0.05)
    assert distribution.estimate_probability_below(0) == pytest.approx((0, 0, 0.7), abs=0.05)
    assert distribution.row_peps.mean() == pytest.approx(0.3, abs=0.1)
    assert distribution.sd.value == pytest.approx(effects.std(), abs=0.1)
    assert np.trapezoid(distribution.density(points), points) == pytest.approx(0.7, abs=0.04)
    assert distribution.quantile(0.3).value == pytest.approx(0, abs=1e-6)
    quantiles = distribution.predict_effect_quantiles(fit.data.features[:200], np.array([0.35, 0.85]))
    assert np.median(quantiles, axis=1) == pytest.approx([0, 4], abs=0.4)


def draw_mixed_effects(rng, X):
    """Return effects of which 40% are 0, 40% are positive and 20% are negative."""
    return rng.choice([0, 2.5, -2], len(X), p=[0.4, 0.4, 0.2]) * rng.normal(1, 0.2, len(X))


@pytest.mark.parametrize(
    "draw_effects",
    [
        pytest.param(lambda rng, X: 2.0 * (X[:, 1] > 0.3), id="null subgroup"),
        pytest.param(lambda rng, X: (rng.random(len(X)) < 0.5) * rng.normal(2, 1, len(X)), id="dispersed responders"),
        pytest.param(draw_mixed_effects, id="helped, harmed or unaffected"),
        pytest.param(lambda rng, X: (rng.random(len(X)) < 0.5) * (1 + 2 * X[:, 1]), id="responders vary by feature"),
        pytest.param(lambda rng, X: (rng.random(len(X)) < 0.2) * rng.normal(1, 4, len(X)), id="rare large effects"),
    ],
)
def test_pep_interval_covers_true_value_with_exact_zeros(draw_effects):
    fit, effects = fit_trial(draw_effects)
    pep = mixture.estimate(fit).estimate_probability_above(0)
    assert np.mean(effects > 0) - 0.2 < pep.lower <= np.mean(effects > 0) <= pep.upper


def test_alternative_model_widens_limits_and_survives_pickling():
    data, effects = simulate_trial(draw_mixed_effects)
    model = ExtendedCausalForest(n_estimators=100, random_state=0).fit(data.outcome, data.treatment, X=data.features)
    distribution = pickle.loads(pickle.dumps(model)).results_.distribution
    strata = [stratum._replace(alternative=None) for stratum in distribution.strata]
    preferred = dataclasses.replace(distribution, strata=strata)
    for method in ("estimate_probability_above", "estimate_probability_below"):
        expected = getattr(model.results_.distribution, method)(0)
        assert getattr(distribution, method)(0) == expected
        assert getattr(preferred, method)(0).value == expected.value
    assert distribution.estimate_probability_below(0).lower < np.mean(effects < 0)
    assert distribution.estimate_probability_above(0).lower < preferred.estimate_probability_above(0).lower - 0.05


@pytest.mark.parametrize("intercept", [0, 1])
def test_linear_cate_has_no_null_region(intercept):
    fit, _ = fit_trial(lambda rng, X: intercept + X[:, 1])
    assert not find_null_region(debiased.estimate(fit)).any()


@pytest.fixture(scope="module")
def stratified_model():
    """A model of an effect that is 1 if x1 > 0, and N(−1, 3²) otherwise."""
    data, _ = simulate_trial(lambda rng, X: np.where(X[:, 1] > 0, 1, rng.normal(-1, 3, len(X))), noise_sd=0.3)
    return ExtendedCausalForest(n_estimators=100, random_state=0).fit(data.outcome, data.treatment, X=data.features)


def test_deviation_may_depend_on_features(stratified_model):
    assert stratified_model.pep_ == pytest.approx((1 + stats.norm.cdf(-1 / 3)) / 2, abs=0.03)
    assert stratified_model.effect_mean_.mean() == pytest.approx(stratified_model.ate_)


def test_new_rows_are_assigned_to_strata(stratified_model):
    X_new = np.column_stack([np.linspace(-1, 1, 200), np.tile([1, -1], 100) * np.linspace(0.5, 1.5, 200)])
    distribution = stratified_model.results_.distribution
    means = distribution.predict_means(stratified_model.effect(X_new), X_new)
    ranges = np.diff(distribution.predict_effect_quantiles(X_new, stats.norm.cdf([-1, 1])), axis=0)
    peps, means, ranges = (
        np.mean(np.reshape(v, (100, 2)), 0) for v in (distribution.predict_pep(X_new), means, ranges)
    )
    assert peps == pytest.approx([1, stats.norm.cdf(-1 / 3)], abs=0.08)
    assert means == pytest.approx([1, -1], abs=0.35)
    assert ranges == pytest.approx([0, 6], abs=0.7)


def test_pickle_keeps_strata(stratified_model):
    restored, X_new = pickle.loads(pickle.dumps(stratified_model)), np.array([[0.0, 1.0], [0.0, -1.0]])
    assert len(restored.results_.distribution.strata) > 1
    assert restored.summary().equals(stratified_model.summary())
    assert np.array_equal(restored.predict_pep(X_new), stratified_model.predict_pep(X_new))
