import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from causaldata import nhefs_complete
from helpers import simulate_observations
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from itedist import ExtendedCausalForest, OverlapWarning
from itedist.estimation.methods.registry import METHODS
from itedist.forests.registry import FORESTS

Y, T, X = simulate_observations(500)[:3]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def fit_model(y=Y, t=T, x=X, **parameters):
    return ExtendedCausalForest(**{"n_estimators": 100, "method": "debiased"} | parameters).fit(y, t, X=x)


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("method", METHODS)
def test_estimator_follows_scikit_learn_conventions(forest, method):
    model = fit_model(x=FRAME, forest=forest, method=method)
    cloned = clone(model)
    with pytest.raises(NotFittedError):
        cloned.effect(X)
    assert cloned.fit(Y, T.astype(bool), X=X).sd_ == model.sd_
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    restored = pickle.loads(pickle.dumps(model))
    assert restored.effect(FRAME[:9]) == pytest.approx(cloned.effect(X)[:9], abs=1e-12)
    assert np.array_equal(restored.effect_variance(FRAME[:9]), cloned.effect_variance(X)[:9])
    assert (
        restored.heterogeneity().remainder
        == fit_model(forest=forest, nuisances=METHODS[method].default_nuisances).heterogeneity().remainder
    )
    with pytest.raises(ValueError, match="feature names"):
        model.effect(FRAME[["b", "a", "c"]])


@pytest.mark.parametrize("method", ["extended", "debiased"])
@pytest.mark.parametrize("nuisances", ["forest", "blended"])
def test_predictions_approximate_true_effect_and_variance(method, nuisances):
    model = fit_model(*simulate_observations(10_000)[:3], method=method, nuisances=nuisances)
    new = simulate_observations(300, seed=1).features
    assert np.abs(model.effect(new) - 1 - new[:, 0]).mean() < 0.25
    assert model.effect_variance(new).mean() == pytest.approx(1.4**2, abs=0.4)


def test_summary_bootstraps_on_request_independently_of_n_jobs():
    model = fit_model()
    assert model.summary(resamples=0)["lower"].isna().to_dict() == {"ate": False, "sd": False, "pep": True}
    model.summary(39, n_jobs=1)
    table = model.summary(45, n_jobs=1)
    pd.testing.assert_frame_equal(table, fit_model(n_jobs=2).summary(45, n_jobs=2))
    assert table.loc["pep", "lower"] < model.pep_ < table.loc["pep", "upper"]


@pytest.mark.parametrize("resamples", [1, 38, -1, 39.5])
def test_summary_rejects_invalid_resample_count(resamples):
    with pytest.raises(ValueError, match=">= 39"):
        fit_model().summary(resamples)


def test_pep_interval_covers_true_value_of_one():
    """Resamples with duplicate rows invent variation, and put this interval near 0.9."""
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(10_000, 3)), rng.random(10_000) < 0.2
    estimate, lower, upper = fit_model(0.5 * t + rng.normal(0, 1.5, 10_000), t, x).summary(39).loc["pep"]
    assert lower <= estimate <= upper
    assert upper > 0.99


def test_text_and_missing_features_drop_no_row():
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME.index % 9 == 0), c=np.where(X[:, 2], "yes", None))
    model = fit_model(x=frame)
    assert np.isfinite(model.cate_).all()
    assert np.corrcoef(model.cate_, fit_model().cate_)[0, 1] > 0.8


def test_new_rows_use_category_order_from_fit():
    frame = FRAME.assign(a=pd.qcut(FRAME["a"], 3, labels=["low", "middle", "high"]))
    model = fit_model(x=frame)
    assert np.array_equal(model.effect(frame.astype({"a": str})), model.effect(frame))


def test_binary_outcome_has_only_ate_and_cate():
    model = fit_model(y=Y > 3)
    assert model.summary()["estimate"].notna().to_dict() == {"ate": True, "sd": False, "pep": False}
    assert np.isnan(model.effect_variance_).all()
    with pytest.raises(ValueError, match="only two values"):
        model.kappa_curve()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("outcome", "reason"),
    [(np.where(T, 0.1, 3) * X[::-1, 0], "significantly smaller"), (Y.clip(2), "floor"), (Y.clip(None, 5), "ceiling")],
)
def test_summary_withholds_estimates_that_attributes_keep(method, outcome, reason):
    model = fit_model(outcome, method=method, nuisances="forest")
    summary = model.summary()
    assert summary.notna().sum(axis=1).to_dict() == {"ate": 3, "sd": 0, "pep": 0}
    assert reason in summary.attrs["withheld"]
    assert np.isfinite([model.sd_, model.pep_, *model.pep_bounds()]).all()
    with pytest.raises(ValueError, match=reason):
        model.cdf(0)


@pytest.mark.parametrize("method", METHODS)
def test_row_pep_increases_with_mean_and_quantile_inverts_cdf(method):
    model = fit_model(method=method)
    assert np.corrcoef(model.effect_mean_, model.row_pep_)[0, 1] > 0.5
    assert not ((model.effect_mean_ < -0.5) & (model.row_pep_ > 0.6)).any()
    assert model.cdf(0) == pytest.approx(1 - model.pep_)
    assert model.cdf(model.quantile([0.1, 0.5])) == pytest.approx([0.1, 0.5], abs=0.01)


def test_default_is_stacked_mixture_without_bootstrap():
    model = ExtendedCausalForest(n_estimators=100).fit(Y, T, X=X)
    summary = model.summary(estimands=["pep", "quantile(0.1)", "below(-1)"])
    assert summary.attrs["resamples"] == 0
    assert ((summary["lower"] < summary["estimate"]) & (summary["estimate"] < summary["upper"])).all()
    assert model.sd_ == fit_model(method="mixture", nuisances="blended", n_jobs=2).sd_
    lower, upper = model.density_band([0, 1])
    assert ((lower < model.density([0, 1])) & (model.density([0, 1]) < upper)).all()


@pytest.mark.parametrize("outcome", [Y, Y.round()], ids=["continuous", "tied"])
@pytest.mark.parametrize(("shift", "scale"), [(1000, 1), (0, 1e-4), (3, -7)])
def test_estimates_are_equivariant_to_shift_scale_and_sign(outcome, shift, scale):
    original, transformed = (fit_model(y, method="mixture") for y in (outcome, shift + scale * outcome))
    order = [0, 1, 2] if scale > 0 else [0, 2, 1]
    ate, sd, pep = original.summary(estimands=["ate", "sd", "pep" if scale > 0 else "below(0)"]).to_numpy()
    expected = np.array([scale * ate[order], abs(scale) * sd, pep])
    assert transformed.summary().to_numpy() == pytest.approx(expected, rel=1e-6, nan_ok=True)
    quantile = original.results_.distribution.quantile(0.2 if scale > 0 else 0.8).value
    assert transformed.results_.distribution.quantile(0.2).value == pytest.approx(scale * quantile, rel=1e-5)
    assert transformed.density([scale]) == pytest.approx(original.density([1]) / abs(scale), rel=1e-5)
    assert transformed.pep_bounds() == pytest.approx(
        original.pep_bounds() if scale > 0 else original.harm_bounds(), abs=1e-6
    )
    assert transformed.cate_ == pytest.approx(scale * original.cate_, rel=1e-6)


@pytest.mark.parametrize("nuisances", ["forest", "blended"])
def test_poor_overlap_is_trimmed_with_warning(nuisances):
    y, t, x = simulate_observations(3000)[:3]
    never = x[:, 1] > 0.8
    with pytest.warns(OverlapWarning, match="overlap population"):
        model = fit_model(y, t * ~never, x, n_estimators=400, nuisances=nuisances)
    assert model.in_overlap_[never].mean() < 0.05 < 0.95 < model.in_overlap_[~never].mean()
    assert np.array_equal(np.isnan(model.cate_), ~model.in_overlap_)
    assert np.isnan(model.effect([[0, 2, 0], [0, 0, 0]])).tolist() == [True, False]


def test_kappa_curve_recovers_true_sd_at_true_kappa():
    rng = np.random.default_rng(0)
    x, t, (untreated, other) = rng.normal(size=(20_000, 2)), rng.integers(2, size=20_000), rng.normal(size=(2, 20_000))
    model = fit_model(untreated + t * 0.5 * (-0.8 * untreated + 0.6 * other), t, x)
    assert model.heterogeneity().verdict == "against assumptions"
    curve = model.kappa_curve([-0.8, 0]).set_index(["kappa", "root"])["sd"]
    assert curve[-0.8].to_dict() == pytest.approx({"smaller": 0.5, "larger": 1.1}, abs=0.1)
    assert curve[0].index.tolist() == ["none"]


@pytest.mark.parametrize(("effect_sd", "verdict"), [(1.4, "found"), (0, "not detected")])
def test_heterogeneity_verdict_matches_true_variation(effect_sd, verdict):
    assert fit_model(*simulate_observations(4000, effect_sd=effect_sd)[:3]).heterogeneity().verdict == verdict


def test_plots_draw_on_given_axes():
    model = fit_model()
    plots = (model.plot_densities, model.plot_kappa_curve, model.plot_propensities)
    for plot, ax in zip(plots, Figure().subplots(3), strict=True):
        assert plot(ax=ax) is ax
        assert ax.has_data()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"t": T * 2}, "0/1"),
        ({"t": T * 0}, "one arm only"),
        ({"t": np.arange(500) < 3}, "too few rows in an arm"),
        ({"t": X[:, 2]}, "do not overlap"),
        ({"y": Y * 0}, "constant"),
        ({"y": np.where(T, np.nan, Y)}, "with an outcome there are too few rows in an arm"),
        ({"t": np.where(T, np.nan, T)}, "treatment contains missing values"),
        ({"trim": "false"}, "trim must be True or False"),
        ({"benefit": "low"}, "did you mean 'lower'"),
        ({"y": Y[1:]}, "499, 500 and 500 rows"),
        ({"y": pd.Series(Y)[::-1], "x": FRAME}, "different orders"),
        ({"x": X[:, 0]}, "a column for each feature"),
        ({"x": np.where(X > 2, np.inf, X)}, "infinite"),
        ({"n_estimators": 2}, "out of bag in none"),
        ({"t": X[:, 2], "method": "mixture"}, "do not overlap"),
        ({"nuisances": "blend"}, "did you mean 'blended'"),
        ({"forest": "natve"}, "did you mean 'native'"),
    ],
)
def test_fit_rejects_invalid_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_model(**arguments)


@pytest.mark.parametrize("forest", FORESTS)
def test_nhefs_estimates_match_grf(forest):
    """grf 2.6.1's means over ten seeds."""
    data = nhefs_complete.load_pandas().data
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
    models = [
        ExtendedCausalForest(forest, "extended", random_state=seed).fit(
            data.wt82_71, data.qsmk, X=data[names].astype(float)
        )
        for seed in range(5)
    ]
    assert all(model.in_overlap_.all() for model in models)
    means = np.mean([(model.ate_, model.ate_se_, model.sd_, model.pep_) for model in models], axis=0)
    print(forest, means)
    assert np.all(np.abs(means - [3.475, 0.475, 4.06, 0.825]) < [0.1, 0.02, 0.2, 0.02]), means


@pytest.mark.parametrize("features", [pa.table(FRAME), FRAME.rename(columns={"b": 1})], ids=["pyarrow", "mixed names"])
def test_other_tables_keep_column_names(features):
    model = fit_model(x=features)
    assert model.ate_ == fit_model().ate_
    assert model.feature_names_in_[[0, 2]].tolist() == model.projection(features).index[[1, 3]].tolist() == ["a", "c"]
    assert np.isfinite(model.effect(features)).all()


def test_lower_benefit_swaps_bounds_and_sign_of_nnt():
    higher, lower = (fit_model(y=Y > 3, benefit=benefit) for benefit in ("higher", "lower"))
    assert higher.pep_bounds() == lower.pep_bounds() == higher.benefit_bounds() == lower.harm_bounds()
    assert higher.harm_bounds() == lower.benefit_bounds() != lower.pep_bounds()
    nnts = [model.summarize_arms().loc["nnt", "estimate"] for model in (higher, lower)]
    assert nnts == pytest.approx([1 / higher.ate_, -1 / higher.ate_])
