import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from itedist.estimation.bounds import _fit_ridge, _fit_sklearn_ridge, _summarize_scores, estimate_bounds
from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign

OUTCOME_DISTRIBUTIONS = {
    "gaussian": lambda x, w: (stats.norm(x, 1), stats.norm(1 + x + w, 1.5)),
    "heteroscedastic": lambda x, w: (stats.norm(x, np.exp(0.4 * w)), stats.norm(x + 0.5, np.exp(0.3 - 0.3 * w))),
    "binary": lambda x, w: (stats.bernoulli(expit(x - 0.5)), stats.bernoulli(expit(x + w))),
    "count": lambda x, w: (stats.poisson(np.exp(0.5 * x)), stats.poisson(np.exp(0.5 + 0.5 * x + 0.3 * w))),
}


def compute_makarov_bounds(first, second):
    """Return the sharp bounds on the probability that the second outcome exceeds the first."""
    t = np.arange(-10, 30, 0.125)[:, None]
    lower = (first.cdf(t) - second.cdf(t)).max(axis=0).clip(0)
    return lower.mean(), 1 + (first.cdf(t - 1e-9) - second.cdf(t)).min(axis=0).clip(None, 0).mean()


@pytest.mark.parametrize("kind", OUTCOME_DISTRIBUTIONS)
def test_bounds_converge_to_makarov_bounds(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    treated = rng.random(20_000) < expit(0.5 * X[:, 0])
    outcome = np.choose(
        treated, [distribution.rvs(random_state=rng) for distribution in OUTCOME_DISTRIBUTIONS[kind](*X.T)]
    ).astype(float)
    positive, negative = estimate_bounds(
        ForestFit(Observations(outcome, 1.0 * treated, X), Settings(n_estimators=100), [0])
    )
    distributions = OUTCOME_DISTRIBUTIONS[kind](*X[:5000].T)
    assert positive[:2] == pytest.approx(compute_makarov_bounds(*distributions), abs=0.025)
    assert negative[:2] == pytest.approx(compute_makarov_bounds(*distributions[::-1]), abs=0.025)
    assert positive.lower_limit < positive.lower < positive.upper <= positive.upper_limit


def test_limit_with_zero_events_matches_exact_binomial_limit():
    treated, X = np.arange(400) % 2, np.random.default_rng(0).normal(size=(400, 2))
    data = Observations(1.0 * (np.arange(400) == 0), 1.0 * treated, X, np.full(400, 0.5))
    positive, _ = estimate_bounds(ForestFit(data, Settings(n_estimators=60), [0]))
    assert positive.upper_limit - positive.upper == pytest.approx(
        stats.binomtest(0, 200).proportion_ci().high, abs=0.001
    )


@pytest.mark.parametrize("shape", [(200, 3), (40, 15), (20, 50)])
def test_closed_form_ridge_matches_scikit_learn(shape):
    rng = np.random.default_rng(0)
    features = 1 + rng.normal(size=shape)
    arguments = features, 2 + features[:, 0] + rng.normal(size=len(features)), len(features) * np.logspace(-2, 2, 5)
    np.testing.assert_allclose(np.append(*_fit_ridge(*arguments)), np.append(*_fit_sklearn_ridge(*arguments)))


@pytest.mark.parametrize(
    ("t_statistic", "tests_trivial", "excludes_trivial"), [(2.5, False, True), (2.5, True, False), (3, True, True)]
)
def test_limits_exclude_trivial_bounds_only_beyond_inflated_margin(t_statistic, tests_trivial, excludes_trivial):
    scores = (t_statistic + 20 * stats.zscore(np.arange(400), ddof=1)) / 100  # the standard error is 0.01
    bounds = _summarize_scores(scores, 1 - scores, SamplingDesign(), 0.0, tests_trivial)
    expected = (t_statistic - stats.norm.ppf(0.975)) / 100 if excludes_trivial else 0
    assert (bounds.lower_limit, bounds.upper_limit) == pytest.approx((expected, 1 - expected))
