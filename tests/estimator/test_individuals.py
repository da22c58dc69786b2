import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from itedist import ExtendedCausalForest

Z_975, Z_9875 = 1.959964, 2.241403


def simulate(seed, row_count=3000):
    """Return Y, T, X and the effect. Y0 has SD 1, and the effect has mean 1 + x0 and an independent SD of 2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    treatment, effect = rng.random(row_count) < expit(X[:, 1] / 2), rng.normal(1 + X[:, 0], 2)
    return X[:, 1] + rng.normal(size=row_count) + treatment * effect, treatment, X, effect


Y, T, X, _ = simulate(0)
X_NEW, EFFECT = simulate(1, 1000)[2:]


def fit_model(y=Y, t=T, x=X, method="debiased", **design):
    return ExtendedCausalForest(method=method, n_estimators=100, nuisances="blended").fit(y, t, X=x, **design)


def compute_coverage(limits, truth):
    return np.mean((limits[0] <= truth) & (truth <= limits[1]))


def compute_width(limits):
    return np.mean(limits[1] - limits[0])


@pytest.fixture(scope="module")
def model():
    return fit_model(method="mixture")


@pytest.mark.parametrize(
    ("dependence", "half_width"),
    [("any", Z_9875 * (1 + 5**0.5)), ("independent_outcomes", Z_975 * 6**0.5), ("independent_effect", Z_975 * 2)],
)
def test_ite_intervals_match_gaussian_closed_forms(model, dependence, half_width):
    limits = model.predict_ite_interval(X_NEW, dependence=dependence)
    assert compute_width(limits) == pytest.approx(2 * half_width, rel=0.08)
    assert compute_coverage(limits, EFFECT) > 0.93
    assert compute_width(model.predict_ite_interval(X_NEW, 0.5, dependence)) < 0.6 * compute_width(limits)


def test_cate_interval_covers_cate_but_not_effect(model):
    limits = model.effect_interval(X_NEW)
    assert np.mean(limits, axis=0) == pytest.approx(model.effect(X_NEW))
    assert compute_coverage(limits, 1 + X_NEW[:, 0]) > 0.9
    assert compute_coverage(limits, EFFECT) < 0.3


def test_cate_interval_widens_with_clusters():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 100
    y = X[:, 1] + rng.normal(size=3000) + 2 * T * rng.normal(size=30)[groups]
    widths = [compute_width(fit_model(y, groups=labels).effect_interval(X_NEW)) for labels in (None, groups)]
    assert widths[1] > 2 * Z_975 * 2 / 30**0.5 > widths[0]


def test_sample_weights_select_the_noise():
    is_noisy = np.arange(3000) < 1500
    y = np.random.default_rng(0).normal(size=3000) * np.where(is_noisy, 5, 1)
    limits = fit_model(y, sample_weight=np.where(is_noisy, 1e-4, 1)).predict_ite_interval(X_NEW)
    assert compute_width(limits) == pytest.approx(4 * Z_9875, rel=0.15)


def test_table_matches_methods_after_pickling_and_row_by_row(model):
    table = pickle.loads(pickle.dumps(model)).predict_individuals(pd.DataFrame(X_NEW, index=range(5, 1005)))
    assert table.index[0] == 5
    assert (table["status"] == "ok").all()
    rows = X_NEW[:3]
    expected = [model.effect(rows), *model.effect_interval(rows), *model.predict_ite_interval(rows)]
    for dependence in ("independent_outcomes", "independent_effect"):
        expected += model.predict_ite_interval(rows, dependence=dependence)
    assert table.iloc[:3, :-1].to_numpy() == pytest.approx(np.transpose([*expected, model.predict_pep(rows)]))


def test_crf_does_not_take_cate_interval_for_assumption_4():
    limits = fit_model(method="crf").predict_ite_interval(X_NEW, dependence="independent_effect")
    assert compute_coverage(limits, EFFECT) > 0.9


def test_binary_limits_are_possible_effects():
    x = np.random.default_rng(0).integers(3, size=(3000, 1))
    risks = np.array([[0.5, 0.5], [0.001, 0.5], [0.001, 0.999]])[x[:, 0], 1 * T]
    model = fit_model(np.random.default_rng(1).random(3000) < risks, x=x)
    for dependence in ("any", "independent_outcomes"):
        limits = model.predict_ite_interval([[0], [1], [2]], 0.2, dependence)
        assert np.transpose(limits).tolist() == [[-1, 1], [0, 1], [1, 1]]
    with pytest.raises(ValueError, match="withheld"):
        model.predict_ite_interval(x, dependence="independent_effect")
    table = model.predict_individuals(x[:2])
    assert table.columns[table.isna().all()].tolist() == ["independent_effect_lower", "independent_effect_upper", "pep"]


def test_censored_limits_stay_within_horizon():
    rng = np.random.default_rng(0)
    times, censoring_times = rng.exponential(1 + T), rng.exponential(5, 3000)
    model = fit_model(np.minimum(times, censoring_times), event=times < censoring_times, horizon=2)
    assert np.abs(model.predict_ite_interval(X_NEW)).max() == 2


def test_trimmed_rows_have_no_interval():
    treatment = np.random.default_rng(0).random(3000) < expit(4 * X[:, 1])
    with pytest.warns(UserWarning, match="Overlap is poor"):
        model = fit_model(t=treatment)
    rows = np.array([[0, 0, 0], [0, 2.5, 0]])
    assert np.isnan([model.effect_interval(rows), model.predict_ite_interval(rows)]).sum(axis=(0, 1)).tolist() == [0, 4]
    assert model.predict_individuals(rows)["status"].tolist() == ["ok", "outside the overlap population"]


def test_status_names_unsupported_values():
    features = pd.DataFrame({"depth": 1 + 6 * expit(X[:, 0]), "age": X[:, 1], "site": np.where(X[:, 2] > 0, "a", "b")})
    model = fit_model(np.where(np.arange(3000) % 10, Y, np.nan), x=features)
    rows = pd.DataFrame({"depth": [7.5, 35, 3, 3, -9], "age": [0, 0, np.nan, 0, np.nan], "site": list("aaaca")})
    table = model.predict_individuals(rows)
    assert table["status"].tolist() == [
        "ok",
        "outside the training range: depth",
        "imputed: age",
        "unknown level: site",
        "outside the training range: depth; imputed: age",
    ]
    assert table.isna().sum(axis=1).tolist() == [0, 10, 0, 10, 10]
    with pytest.warns(UserWarning, match="'depth' is far outside its training range in 1 of 2 rows"):
        model.effect(rows[:2])


@pytest.mark.parametrize("alpha", [0, 1, 95, np.nan, "0.05"])
def test_invalid_alpha_is_rejected(model, alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        model.effect_interval(X_NEW, alpha=alpha)


def test_unknown_dependence_is_rejected(model):
    with pytest.raises(ValueError, match="unknown dependence 'independent'"):
        model.predict_ite_interval(X_NEW, dependence="independent")


@pytest.mark.parametrize("name", ["default", "many_levels"])
def test_format_2_model_has_intervals_and_modifiers(name):
    archive = Path(__file__).parent / "format_2/models.pickle.xz"
    new_rows, models = pickle.loads(lzma.decompress(archive.read_bytes()))
    model = pickle.loads(models[name][0])
    features = pd.DataFrame(new_rows[name]["columns"])
    table = model.predict_individuals(features).query("status == 'ok'")
    assert len(table) > 0
    assert table.eval("ite_lower < cate_lower < cate < cate_upper < ite_upper").all()
    assert set(model.rank_modifiers().index) == set(model.feature_names_in_)
