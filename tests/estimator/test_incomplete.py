"""Missing outcomes, censored times and missing confounders, on processes whose true effects have closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from itedist import ExtendedCausalForest, OverlapWarning

ROW_COUNT = 3000


def fit_model(Y, T, X, missing_features="auto", **arguments):
    return ExtendedCausalForest(n_estimators=100, missing_features=missing_features).fit(Y, T, X=X, **arguments)


def simulate_confounded(seed=0):
    """Return a generator, and Y, T and X with a constant effect of 0.5 and a strong confounder in column 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, 3))
    T = rng.random(ROW_COUNT) < expit(0.8 * X[:, 0])
    return rng, 3 * X[:, 0] + 0.5 * T + rng.normal(size=ROW_COUNT), T, X


def simulate_censored():
    """Return exponential times with mean 1 (untreated) or 1.5 (treated) times exp(x / 2), for a binary x."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=ROW_COUNT), rng.normal(size=ROW_COUNT)])
    T = rng.integers(2, size=ROW_COUNT)
    times = rng.exponential((1 + 0.5 * T) * np.exp(X[:, 0] / 2))
    censoring_times = rng.exponential(6 * np.exp(-0.7 * T - 0.7 * X[:, 0]))
    return np.minimum(times, censoring_times), T, X, times <= censoring_times


def test_weighting_removes_bias_from_missing_outcomes():
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(ROW_COUNT, 2)), rng.integers(2, size=ROW_COUNT)
    Y = 2 * T * X[:, 0] + rng.normal(size=ROW_COUNT)
    Y[rng.random(ROW_COUNT) > expit(0.5 + X[:, 0] + 0.5 * T)] = np.nan
    model = fit_model(Y, T, X)
    assert abs(model.ate_) < 3 * model.ate_se_ < 0.3
    assert model.pep_ == pytest.approx(0.5, abs=0.06)
    assert model.estimate_complete_case_ate().lower > 0.4
    assert model.missing_data_["missing_outcome_count"] == np.isnan(Y).sum() == (~model.in_fit_).sum()
    assert model.population() == "all 3,000 rows"
    assert np.abs(model.cate_ - 2 * X[:, 0]).mean() < 0.3
    assert np.corrcoef(model.row_pep_[~model.in_fit_], X[~model.in_fit_, 0])[0, 1] > 0.7


def test_rows_whose_outcome_is_never_observed_are_trimmed():
    _, Y, T, X = simulate_confounded()
    with pytest.warns(OverlapWarning, match="outcome can be observed"):
        model = fit_model(np.where(T & (X[:, 1] > 0.7), np.nan, Y), T, X)
    assert model.in_overlap_[X[:, 1] > 0.9].mean() < 0.05 < 0.9 < model.in_overlap_[X[:, 1] < 0.5].mean()
    restored = pickle.loads(pickle.dumps(model))
    assert np.isnan(restored.effect([[0, 2, 0], [0, 0, 0]])).tolist() == [True, False]


def test_censored_estimates_match_exponential_closed_forms():
    times, T, X, event = simulate_censored()
    model = pickle.loads(pickle.dumps(fit_model(times, T, X, event=event, horizon=2)))
    means = np.outer([1, 1.5], np.exp([0, 0.5]))
    risks = 1 - np.exp(-2 / means)
    restricted_means = (means * risks).mean(axis=1)
    assert model.ate_ == pytest.approx(np.diff(restricted_means)[0], abs=3 * model.ate_se_)
    assert model.summarize_arms()["estimate"][:2].tolist() == pytest.approx(restricted_means, abs=0.06)
    assert model.summarize_risks()["estimate"][:2].tolist() == pytest.approx(risks.mean(axis=1), abs=0.04)
    assert model.estimate_complete_case_ate().upper < model.ate_
    assert "horizon" in model.summary().attrs["withheld"]
    assert np.isfinite(model.cate_).all()


@pytest.mark.parametrize("mechanism", ["random", "outcome"])
@pytest.mark.parametrize("is_categorical", [False, True])
def test_weighting_removes_bias_from_missing_confounder(mechanism, is_categorical):
    rng, Y, T, X = simulate_confounded()
    features = pd.DataFrame(X, columns=["a", "b", "c"])
    if is_categorical:
        features["a"] = np.where(X[:, 0] > 0, "high", "low")
        Y += 3 * np.sign(X[:, 0]) - 3 * X[:, 0]
    is_missing = rng.random(ROW_COUNT) < (0.3 if mechanism == "random" else expit(-1.3 + 0.2 * Y * (2 * T - 1)))
    features["a"] = features["a"].mask(is_missing)
    model = fit_model(Y, T, features)
    assert model.ate_ == pytest.approx(0.5, abs=3 * model.ate_se_)
    assert model.ate_se_ < 0.08
    assert model.missing_data_["weighted_features"] == ["a"]
    assert np.isfinite(model.cate_[is_missing]).all()
    assert fit_model(Y, T, features, "indicator").ate_ > 0.9


def test_indicators_are_used_where_weighting_cannot_help():
    rng, Y, T, X = simulate_confounded()
    features = pd.DataFrame(X, columns=["a", "b", "c"]).assign(checkbox=np.where(X[:, 1] > -1, "yes", None))
    features["c"] = features["c"].mask(rng.random(ROW_COUNT) < 0.5)
    model = fit_model(Y, T, features)
    assert model.in_fit_.all()
    assert model.missing_data_["indicator_features"] == ["c", "checkbox"]
    features["a"] = features["a"].mask(rng.random(ROW_COUNT) < 0.95)
    assert fit_model(Y, T, features).missing_data_["unadjusted_confounders"] == ["a"]
    assert fit_model(Y, T, features[["a", "b"]], propensity=expit(0.8 * X[:, 0])).in_fit_.all()


def test_structurally_missing_values_keep_their_rows():
    rng = np.random.default_rng(0)
    is_smoker, pack_years = rng.random(ROW_COUNT) < 0.5, rng.normal(size=ROW_COUNT)
    T = rng.random(ROW_COUNT) < expit(is_smoker * 0.7 * pack_years)
    Y = 2 * is_smoker * pack_years + 2 * T * is_smoker + rng.normal(size=ROW_COUNT)
    model = fit_model(Y, T, np.column_stack([is_smoker, np.where(is_smoker, pack_years, np.nan)]))
    assert model.ate_ == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": None}, "must be given together"),
        ({"horizon": -1}, "horizon must be a positive number"),
        ({"horizon": 50}, "only 0 untreated rows are followed up to the horizon 50.*at most"),
        ({"horizon": 1e-9}, "no event occurs before the horizon"),
        ({"event": np.full(ROW_COUNT, 2)}, "event, row 0 holds '2'"),
    ],
)
def test_invalid_follow_up_is_rejected(arguments, message):
    times, T, X, event = simulate_censored()
    with pytest.raises(ValueError, match=message):
        fit_model(times, T, X, **{"event": event, "horizon": 2} | arguments)
