import numpy as np
import pytest
from scipy.special import expit

from itedist.estimation.bounds import estimate_bounds
from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit

SETTINGS = Settings(n_estimators=60, nuisances="blended")


def simulate_sites(rng, level_count=150, confounding=1.0, row_count=1500):
    """The ATE is 0.5, and the CATE is 0.5 plus the first feature."""
    site, x = rng.integers(level_count, size=row_count), rng.normal(size=row_count)
    site_effect = confounding * rng.normal(size=level_count)[site]
    treatment = 1.0 * (rng.random(row_count) < expit(site_effect))
    outcome = 2 * site_effect + x + treatment * (0.5 + x) + rng.normal(size=row_count)
    return Observations(outcome, treatment, np.column_stack([x, site]), categorical_count=1)


@pytest.mark.parametrize("level_count", [150, 1200])
def test_categorical_confounder_is_adjusted_for(rng, level_count):
    """Without adjustment the bias is about 1.6."""
    fits = [ForestFit(simulate_sites(rng, level_count), SETTINGS, [0]) for _ in range(5)]
    assert np.mean([fit.ate.value for fit in fits]) == pytest.approx(0.5, abs=0.15)
    assert fits[0].cate.mean() == pytest.approx(fits[0].ate.value)


def test_single_row_levels_have_zero_weight_only_if_feature_confounds(rng):
    confounded, unconfounded = (simulate_sites(rng, 1200, confounding) for confounding in (1, 0))
    codes = confounded.features[:, 1].astype(int)
    assert np.array_equal(ForestFit(confounded, SETTINGS, [0]).weights == 0, np.bincount(codes)[codes] == 1)
    assert ForestFit(unconfounded, SETTINGS, [0]).weights.all()


@pytest.mark.parametrize("level_count", [150, 600])
def test_restored_fit_predicts_known_and_unknown_levels_identically(rng, level_count):
    fit, X_new = ForestFit(simulate_sites(rng, level_count), SETTINGS, [0]), np.array([[1.0, 3], [1, -1], [1, 999]])
    restored = ForestFit(Observations(**fit.data._asdict()), SETTINGS, [0], fitted_values=fit.fitted_values)
    cate = restored.predict_cate(X_new)
    assert restored.ate == fit.ate
    assert np.array_equal(cate, fit.predict_cate(X_new))
    assert cate[1] == cate[2] == pytest.approx(1.5, abs=0.4)


def test_results_are_equivariant_and_independent_of_threads_and_weight_scale(rng):
    data = simulate_sites(rng)._replace(weights=np.linspace(1, 3, 1500), groups=np.arange(1500) // 3)
    expected = ForestFit(data, SETTINGS, [0]).cate
    assert np.array_equal(ForestFit(data, Settings(n_estimators=60, nuisances="blended", n_jobs=2), [0]).cate, expected)
    transformed = data._replace(outcome=1000 - 7 * data.outcome, weights=0.37 * data.weights)
    assert ForestFit(transformed, SETTINGS, [0]).cate == pytest.approx(-7 * expected, rel=1e-6)


def test_numeric_features_encode_levels_for_fit_and_subset(rng):
    fit = ForestFit(simulate_sites(rng), SETTINGS, [0])
    x, treatment_encoding, outcome_encoding = fit.numeric_features.T
    rows = np.flatnonzero(x > 0)
    assert np.array_equal(x, fit.data.features[:, 0])
    assert np.corrcoef(treatment_encoding, fit.data.treatment)[0, 1] > 0.2
    assert abs(np.corrcoef(outcome_encoding, fit.data.outcome)[0, 1]) > 0.5
    assert np.array_equal(fit.subset(rows).numeric_features, fit.numeric_features[rows])
    bounds = estimate_bounds(fit.subset(rows))[0]  # every effect in this subset is positive
    assert 0.3 < bounds.lower < bounds.upper_limit == 1
