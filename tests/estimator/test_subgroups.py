import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations
from matplotlib.figure import Figure
from scipy.special import expit

from itedist import ExtendedCausalForest
from itedist.estimation.modifiers import Feature
from itedist.estimator.subgroups import is_derived_from_cate

Y, T, X = simulate_observations(600)[:3]
GROUPS = np.arange(600) % 40


def fit_model(y=Y, t=T, x=X, method="debiased", forest="native", nuisances=None, **design):
    return ExtendedCausalForest(forest, method, n_estimators=100, nuisances=nuisances).fit(y, t, X=x, **design)


def test_att_and_projection_match_closed_forms():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 2))
    t = rng.random(10_000) < expit(x[:, 0])
    model = fit_model(x[:, 1] + t * (1 + x[:, 0]) + rng.normal(size=10_000), t, x)
    assert model.att_ == pytest.approx(1 + x[t, 0].mean(), abs=3 * model.att_se_)
    assert model.att_ - model.ate_ > 0.3
    expected = model.att_ + model.att_se_ * np.array([0, -1.959964, 1.959964])
    assert model.summary(estimands=["ate", "att"]).loc["att"].tolist() == pytest.approx(expected)
    table = model.projection(pd.DataFrame({"x": x[:, 0], "site": np.where(x[:, 1] > 0, "b", "a")}))
    assert table["estimate"].to_dict() == pytest.approx({"intercept": 1, "x": 1, "site=b": 0}, abs=0.12)


@pytest.mark.parametrize("method", ["mixture", "debiased"])
def test_subgroups_have_estimates_or_reason(method):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(4000, 2)), rng.random(4000) < 0.5
    by = np.where(np.arange(4000) < 12, "tiny", np.where(x[:, 0] > 0, "wide", "narrow"))
    model = fit_model(rng.normal(size=4000) + t * np.where(x[:, 0] > 0, rng.normal(0, 2, 4000), 1), t, x, method)
    table = model.subgroups(by, 39, n_jobs=1, progress=False)
    assert table.loc["wide", "estimate"][:3].tolist() == pytest.approx([0, 2, 0.5], abs=0.2)
    assert table.loc[("narrow", "ate"), "estimate"] == pytest.approx(1, abs=0.15)
    assert table.loc[("narrow", "pep"), "lower"] > table.loc[("wide", "pep"), "upper"]
    assert table.loc[("narrow", "pep_bounds"), "lower"] > 0.3
    assert table.loc[("wide", "ate"), "difference_p"] < 1e-6
    assert table.loc["tiny", "lower"].isna().all()
    assert model.plot_subgroups(table, Figure().subplots()).get_yticklabels()[1].get_text() == "tiny (12)"
    assert table.loc["tiny", "reason"].str.contains("too few rows in an arm").all()


def test_difference_p_values_average_one_half_under_null():
    model, rng = fit_model(method="crf", groups=GROUPS), np.random.default_rng(0)
    p = [model.subgroups(rng.integers(3, size=600), 0)["difference_p"].max() for _ in range(25)]
    assert np.mean(p) == pytest.approx(0.5, abs=0.18)


@pytest.mark.parametrize(
    ("terms", "message"),
    [(X[:, [0, 0]], "collinear"), (X[1:], "599 rows"), (X * [np.nan, 1, 1], "only missing")],
)
def test_projection_rejects_invalid_terms(terms, message):
    with pytest.raises(ValueError, match=message):
        fit_model().projection(terms)


def test_projection_gives_missing_values_an_indicator():
    model, is_missing = fit_model(method="crf"), np.arange(600) % 7 == 0
    terms = pd.DataFrame({"x": X[:, 0], "w": X[:, 1], "site": np.where(X[:, 2], "b", "a")})
    table = model.projection(terms.mask(np.outer(is_missing, [True] * 3)))
    scores, observed = model.results_.fit.scores, np.column_stack([np.ones(600), X])[~is_missing]
    assert table.index.tolist() == ["intercept", "x", "w", "site=b", "x=(missing)"]
    assert table["estimate"].iloc[:4].tolist() == pytest.approx(np.linalg.lstsq(observed, scores[~is_missing])[0])


def test_subgroups_reject_intervals_of_cate():
    model = fit_model(method="crf")
    for by in (model.cate_ > np.median(model.cate_), pd.qcut(model.cate_, 4)):
        with pytest.raises(ValueError, match=r"derived from cate_.*estimate_gates"):
            model.subgroups(by, 0)


def test_intervals_of_one_continuous_feature_are_not_derived_from_cate():
    features = [Feature(np.array([index]), X[:, index]) for index in range(2)]
    for cate, expected in ((X[:, 0] ** 2, False), (X[:, 0] + X[:, 1], True)):
        assert is_derived_from_cate(1 * (cate > 1), cate, features) == expected


def test_subgroups_accept_feature_that_separates_cate():
    by = X[:, 2] == 1
    model = fit_model(Y + 30 * T * by, x=X[:, 2:], method="crf")
    assert model.cate_[by].min() > model.cate_[~by].max()
    assert model.subgroups(by, 0)["difference_p"].max() < 1e-6


def test_negative_effects_are_benefits_if_lower_is_better():
    model = fit_model(method="crf")
    expected = model.subgroups(X[:, 2], 0).rename({"harm_bounds": "benefit_bounds"})
    pd.testing.assert_frame_equal(model.set_params(benefit="lower").subgroups(X[:, 2], 0), expected)
