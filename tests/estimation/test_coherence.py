import dataclasses

import numpy as np
import pytest
from helpers import simulate_observations
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from itedist import ExtendedCausalForest
from itedist.estimation import coherence
from itedist.estimation.bounds import Bounds
from itedist.estimation.data import Observations, Settings
from itedist.estimation.estimands import parse_estimand
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.methods import debiased, mixture
from itedist.estimation.methods.registry import METHODS
from itedist.estimator.resampling import BootstrapOptions
from itedist.estimator.results import FitResults

DATA = simulate_observations(1500)
TRIVIAL_BOUNDS = Bounds(0, 1, 0, 1)
ESTIMANDS = [parse_estimand(name) for name in ("ate", "sd", "pep", "below(0)")]
EFFECTS = {
    "zero": lambda rng, X: np.zeros(len(X)),
    "constant": lambda rng, X: np.full(len(X), rng.normal()),
    "gaussian": lambda rng, X: rng.normal(rng.normal() + X[:, 1], 2),
    "non-responders": lambda rng, X: 4.0 * (rng.random(len(X)) < 0.3),
    "variance by feature": lambda rng, X: np.where(X[:, 1] > 0, 1, rng.normal(-1, 3, len(X))),
    "rare and large": lambda rng, X: np.where(rng.random(len(X)) < 0.05, -30, 2),
}
SCALES = {"linear": lambda y: y, "rounded": np.round, "floor": lambda y: y.clip(0), "skewed": lambda y: np.exp(y / 3)}


@pytest.fixture(scope="module")
def moments():
    return debiased.estimate(ForestFit(DATA, Settings(n_estimators=60), [0]))


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (TRIVIAL_BOUNDS, None),
        (Bounds(0.1, 0.4, 0, 0.5), coherence.OUTSIDE_BOUNDS_REASON),
        (Bounds(0.95, 1, 0.9, 1), coherence.OUTSIDE_BOUNDS_REASON),
    ],
)
def test_pep_outside_bounds_is_withheld(moments, bounds, expected):
    assert coherence.find_withholding_reason(moments.fit, moments, moments.heterogeneity, bounds) == expected


def test_pep_interval_that_overlaps_bounds_is_clipped(moments):
    results = FitResults(moments.fit, "mixture")
    raw = results.distribution.estimate_probability_above(0)
    limit = (raw.lower + raw.value) / 2
    results.bounds = Bounds(0, limit, 0, limit), TRIVIAL_BOUNDS
    assert results.summarize(ESTIMANDS, BootstrapOptions(0)).loc["pep"].tolist() == [limit, raw.lower, limit]
    assert results.distribution.estimate_probability_above(0) == raw


def test_zero_sd_is_withheld_if_variation_is_found(moments):
    distribution = dataclasses.replace(moments, sd=Estimate(0.0))
    results = FitResults(moments.fit, "debiased", distribution, distribution)
    assert (results.heterogeneity.verdict, results.withheld) == ("found", coherence.ZERO_SD_REASON)
    assert np.isnan(results.heterogeneity.sd).all()


def test_mean_cate_outside_ate_interval_is_withheld(moments):
    shifted = moments.fit.fitted_values._replace(cate=moments.cate + 1)
    results = FitResults(ForestFit(DATA, moments.fit.settings, [0], fitted_values=shifted), "crf")
    assert results.withheld == results.cate_withholding_reason == coherence.MEAN_CATE_REASON


@pytest.mark.parametrize(
    ("outcome", "is_identified"),
    [(DATA.outcome.round(), False), (DATA.outcome.clip(2.5), False), (DATA.outcome / (1 + 9 * DATA.treatment), True)],
    ids=["ties", "floor", "negative variance"],
)
def test_kappa_curve_is_withheld_only_if_outcome_identifies_no_sd(outcome, is_identified):
    model = ExtendedCausalForest(method="debiased", n_estimators=60).fit(outcome, DATA.treatment, X=DATA.features)
    assert "remain valid" in model.summary(0).attrs["withheld"]
    assert np.isnan(model.heterogeneity().sd).all()
    assert model.kappa_curve()[["sd", "pep"]].notna().any(axis=None) == is_identified
    assert np.isfinite([model.sd_, model.pep_]).all()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    effect=st.sampled_from(list(EFFECTS)),
    scale=st.sampled_from(list(SCALES)),
    method=st.sampled_from(["mixture", "debiased", "extended", "crf"]),
)
def test_reported_estimates_are_coherent(seed, effect, scale, method):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(100, 800), 3))
    treatment = 1.0 * (rng.random(len(X)) < expit(0.5 * X[:, 0]))
    outcome = SCALES[scale](X[:, 0] + rng.normal(0, rng.uniform(0.2, 2), len(X)) + treatment * EFFECTS[effect](rng, X))
    fit_settings = Settings(n_estimators=60, nuisances=METHODS[method].default_nuisances)
    results = FitResults(ForestFit(Observations(outcome, treatment, X), fit_settings, [seed]), method)
    ate, sd, *probabilities = (Estimate(*row) for row in results.summarize(ESTIMANDS, BootstrapOptions(0)).to_numpy())
    is_found = results.heterogeneity.verdict == "found"

    assert ate.lower < ate.value < ate.upper
    assert results.cate_withholding_reason or ate.lower <= results.fit.cate.mean() <= ate.upper
    assert not (is_found and 0 in (sd.value, results.heterogeneity.sd.value))
    if method == "mixture":  # a study scores what the estimator reports
        scored = mixture.estimate(results.fit)
        assert scored.withholding_reason == results.withheld
        assert results.withheld or scored.estimate_probability_above(0) == probabilities[0]
    if results.withheld:
        assert np.isnan([sd, *probabilities]).all()
        return
    assert scale != "rounded"
    for (value, lower, upper), bounds in zip(probabilities, results.bounds, strict=True):
        values = [bounds.lower_limit, *(v for v in (lower, value, upper) if not np.isnan(v)), bounds.upper_limit]
        assert np.isfinite(value)
        assert values == sorted(values)
