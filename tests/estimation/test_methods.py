import numpy as np
import pytest
from helpers import simulate_observations
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itedist.estimation.data import Observations, Settings
from itedist.estimation.distributions import compute_silverman_bandwidth
from itedist.estimation.estimands import GroundTruth, parse_estimand
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods import debiased, extended
from itedist.estimation.methods.registry import METHODS
from itedist.exceptions import FitError
from itedist.forests.registry import FORESTS

SETTINGS = Settings(n_estimators=100)


@pytest.fixture(scope="module")
def large_fit():
    return ForestFit(simulate_observations(20_000), SETTINGS, [0])


@pytest.mark.parametrize("nuisances", ["forest", "blended"])
def test_planned_target_gives_identical_variance_from_one_pass_over_trees(nuisances, monkeypatch):
    data = simulate_observations(300)._replace(weights=np.linspace(1, 3, 300))
    settings = Settings(n_estimators=60, nuisances=nuisances)
    expected = extended.estimate(ForestFit(data, settings, [0]))
    fit = ForestFit(data, settings, [0], planned_targets=[extended.compute_square_residuals])
    monkeypatch.setattr(fit.forest, "make_batch_builder", lambda: pytest.fail("a tree was regrown"))
    assert np.array_equal(extended.estimate(fit).effect_variance, expected.effect_variance)
    assert np.array_equal(fit.cate, expected.fit.cate)


def test_extended_variance_is_not_noisier_with_stacking():
    """Its terms are large where the outcome's mean is, and must cancel as they do on forests alone."""
    data = simulate_observations(2000)
    data = data._replace(outcome=data.outcome + 20)
    forest_only, blended = (
        extended.estimate(ForestFit(data, Settings(n_estimators=200, nuisances=kind), [0])).effect_variance.std()
        for kind in ("forest", "blended")
    )
    assert blended < 1.2 * forest_only


@pytest.mark.parametrize(
    ("method", "sd"),
    [("crf", 1.0), ("extended", np.hypot(1, 1.4)), ("debiased", np.hypot(1, 1.4)), ("mixture", np.hypot(1, 1.4))],
)
def test_method_converges_to_closed_form(large_fit, method, sd):
    distribution = METHODS[method].estimate(large_fit)
    assert large_fit.ate.value == pytest.approx(1, abs=0.1)
    assert distribution.sd.value == pytest.approx(sd, abs=0.1)
    assert distribution.estimate_probability_above(0).value == pytest.approx(stats.norm.cdf(1 / sd), abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_density_integrates_to_one_with_point_masses(method):
    points = np.linspace(-30, 30, 6001)
    distribution = METHODS[method].estimate(ForestFit(simulate_observations(effect_sd=0), SETTINGS, [0]))
    assert np.trapezoid(distribution.density(points), points) == pytest.approx(1, abs=1e-4)


def test_crf_density_matches_gaussian_kde():
    fit, points = ForestFit(simulate_observations(), SETTINGS, [0]), np.linspace(-2, 4, 13)
    kernel = stats.gaussian_kde(fit.cate, compute_silverman_bandwidth(fit.cate) / fit.cate.std(ddof=1))
    assert METHODS["crf"].estimate(fit).density(points) == pytest.approx(kernel(points))


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("tied", [False, True])
def test_debiased_sd_is_shift_invariant_and_scale_equivariant(forest, tied):
    outcome, treatment, features = simulate_observations(600)[:3]
    if tied:
        outcome, features = outcome.round(), features.round()
    original, shifted, scaled = (
        debiased.estimate(ForestFit(Observations(y, treatment, features), Settings(forest, 100), [0])).sd.value
        for y in (outcome, outcome + 1000, outcome * 1000)
    )
    assert original > 1
    assert (shifted, scaled / 1000) == pytest.approx((original, original), abs=1e-6)


@given(n=st.integers(1, 60), treated=st.integers(0, 4), seed=st.integers(0, 999), trees=st.sampled_from([1, 8, 60]))
def test_tiny_samples_give_finite_estimates_or_fit_error(n, treated, seed, trees):
    data = simulate_observations(n, seed)._replace(treatment=1.0 * (np.arange(n) < treated))
    try:
        fit = ForestFit(data, Settings(n_estimators=trees, min_node_size=1), [seed])
        distributions = [METHODS[method].estimate(fit) for method in METHODS]
    except FitError as reason:
        assert any(cause in str(reason) for cause in ("treated row", "fewer than", "out of bag", "overlap", "one arm"))
    else:
        assert np.isfinite(
            [
                (fit.ate.value, distribution.sd.value, distribution.estimate_probability_above(0).value)
                for distribution in distributions
            ]
        ).all()


@pytest.mark.parametrize(
    ("method", "effect_sd", "expected"),
    [("debiased", 1.4, 1), ("debiased", 0, 0), ("mixture", 1.4, 1), ("mixture", 0, 0)],
)
def test_variation_found_matches_true_variation(method, effect_sd, expected):
    fit = ForestFit(simulate_observations(4000, effect_sd=effect_sd), SETTINGS, [0])
    assert parse_estimand("variation_found").estimate(METHODS[method].estimate(fit), GroundTruth()).value == expected
