import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

from itedist import ExtendedCausalForest

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "noise": RNG.normal(size=2000),
        "site": RNG.choice(["a", "b", "$c$"], 2000),
        "constant": 1.0,
        "dose": RNG.uniform(-2, 2, 2000),
        "weight": np.where(RNG.random(2000) < 0.1, np.nan, RNG.normal(size=2000)),
        "visit": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(3, size=2000), "D"),
    }
)
T = RNG.integers(2, size=2000)
Y = 2 * X["noise"] + T * (X["dose"] ** 2 + 1.5 * (X["site"] == "b")) + RNG.normal(size=2000)


def fit_model(y=Y, x=X, **design):
    return ExtendedCausalForest(method="crf", n_estimators=100).fit(y, T, X=x, propensity=0.5, **design)


@pytest.fixture(scope="module")
def model():
    return fit_model()


def test_nonlinear_and_categorical_modifiers_rank_first(model):
    table = model.rank_modifiers()
    assert table.index[:2].tolist() == table.index[table["adjusted_p_value"] < 0.01].tolist() == ["dose", "site"]
    assert table.loc["constant"].tolist() == pytest.approx([0, np.nan, np.nan], nan_ok=True)
    assert model.feature_importances_ == pytest.approx(table["importance"][X.columns].to_numpy())
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_profile_has_levels_dates_and_missing_values(model):
    sites = model.summarize_modifier("site")
    assert sites["estimate"].to_dict() == pytest.approx({"$c$": 4 / 3, "a": 4 / 3, "b": 4 / 3 + 1.5}, abs=0.3)
    assert model.summarize_modifier("weight", 3)["rows"].tail(1).to_dict() == {"(missing)": X["weight"].isna().sum()}
    assert model.summarize_modifier("visit").index.tolist() == ["2020-01-01", "2020-01-02", "2020-01-03"]
    with pytest.raises(ValueError, match="unknown column 'dos'"):
        model.summarize_modifier("dos")


def test_plots_show_tables(model):
    axes = Figure().subplots(3)
    assert model.plot_importances(axes[0]).get_yticklabels()[0].get_text() == "dose"
    expected = model.summarize_modifier("dose")[["median", "estimate"]].to_numpy()
    assert model.plot_modifier("dose", axes[1]).lines[0].get_xydata() == pytest.approx(expected)
    assert [label.get_text() for label in model.plot_modifier("site", axes[2]).get_yticklabels()] == ["$c$", "a", "b"]


def test_ranking_survives_pickling_and_is_reset_by_fit():
    model = fit_model()
    expected = model.rank_modifiers()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).rank_modifiers(), expected)
    assert model.fit(Y, T, X=X[["noise", "dose"]].to_numpy()).rank_modifiers().index.tolist() == [1, 0]
    with pytest.raises(NotFittedError):
        ExtendedCausalForest().rank_modifiers()


def test_weights_select_the_population():
    is_first = np.arange(2000) < 1000
    y = RNG.normal(size=2000) + 2 * T * np.where(is_first, X["dose"], X["noise"])
    assert fit_model(y, sample_weight=np.where(is_first, 1, 0.01)).rank_modifiers().index[0] == "dose"
    assert fit_model(y, sample_weight=np.where(is_first, 0.01, 1)).rank_modifiers().index[0] == "noise"


def test_cluster_effects_are_not_attributed_to_cluster_features():
    rng, groups = np.random.default_rng(1), np.arange(2000) // 50
    y, x = rng.normal(size=2000) + 2 * T * rng.normal(size=40)[groups], rng.normal(size=(40, 10))[groups]
    assert fit_model(y, x).rank_modifiers()["p_value"].median() < 0.001
    assert fit_model(y, x, groups=groups).rank_modifiers()["p_value"].median() > 0.1


def test_modifier_is_found_among_more_columns_than_the_learner_uses():
    x = np.column_stack([np.random.default_rng(2).normal(size=(2000, 80)), X["dose"], X["noise"]])
    assert fit_model(x=x).feature_importances_.argmax() == 80


def test_modifier_with_many_levels_ranks_first():
    rng = np.random.default_rng(3)
    sites = rng.integers(100, size=2000)
    model = fit_model(rng.normal(size=2000) + T * rng.normal(size=100)[sites], X.assign(site=pd.Categorical(sites)))
    assert model.rank_modifiers()["adjusted_p_value"].head(1).to_dict() == {"site": pytest.approx(0, abs=1e-4)}
    assert model.estimate_rate().loc["qini", "lower"] > 0
