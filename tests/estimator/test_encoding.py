import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations
from scipy.special import expit

from itedist import ExtendedCausalForest
from itedist.estimator.encoding import FeatureEncoder
from itedist.exceptions import InputError


def encode_column(training_values, new=None):
    return FeatureEncoder.from_features(pd.DataFrame({"x": training_values})).transform(
        pd.DataFrame({"x": training_values if new is None else new})
    )


def test_features_are_encoded_as_documented():
    frame = pd.DataFrame(
        {
            "size": [1, np.nan, 4],
            "sex": ["m", "F", "m"],
            "genotype": ["AA", "Aa", "aa"],
            "grade": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
            "seen": pd.to_datetime(["1970-01-01", "1970-01-02", "1970-01-01"]),
        }
    )
    expected = [[1, 0, 1, 1, 0, 0, 0, 0], [2.5, 1, 0, 0, 1, 0, 1, 86400], [4, 0, 1, 0, 0, 1, 0, 0]]
    assert FeatureEncoder.from_features(frame).transform(frame).tolist() == expected


def test_pandas_na_keeps_column_numeric():
    assert encode_column(pd.Series([1.5, -999, 3.5]).replace(-999, pd.NA)).tolist() == [[1.5, 0], [2.5, 1], [3.5, 0]]


@pytest.mark.parametrize(("training_values", "new"), [([1, 2, 3, None], [1, 2, 3]), ([1, 2, 3], [1, 2, 3, None])])
@pytest.mark.parametrize("dtype", ["category", None])
@pytest.mark.filterwarnings("ignore:The feature .x. has a level")
def test_integer_levels_match_their_float_spellings(training_values, new, dtype):
    training_values = pd.Series(training_values).astype("category")
    assert (
        encode_column(training_values, pd.Series(new, dtype=dtype))[:3].tolist()
        == encode_column(training_values)[:3].tolist()
    )


def test_new_rows_are_parsed_like_training_rows():
    assert encode_column(["0,5 kg", "1.200,5 kg"], ["1.200 kg", "7 kg"]).tolist() == [[1200], [7]]
    assert encode_column([1, 2, 6], [np.nan, 5]).tolist() == [[2], [5]]
    assert encode_column([1, np.nan, 3], [5]).tolist() == [[5, 0]]
    assert encode_column([True, False, False], [True, None]).tolist() == [[1], [0]]
    with pytest.raises(InputError, match="the unit 'lb'"):
        encode_column(["1 kg", "2 kg"], ["3 lb"])
    with pytest.raises(InputError, match="must contain numbers"):
        encode_column([1.0, 2.0], ["high"])


def test_unit_suffix_leaves_ate_unchanged():
    Y, T, X = simulate_observations(200)[:3]
    clean = pd.DataFrame(X.round(2), columns=["a", "b", "c"])
    with_units = clean.assign(b=clean["b"].map("{} mmol/L".format))
    first, second = (ExtendedCausalForest(n_estimators=40).fit(Y, T, X=frame) for frame in (clean, with_units))
    assert first.ate_ == second.ate_


def test_error_names_every_ambiguous_feature():
    frame = pd.DataFrame({"crp": [0.4, "<0.1", 2.5], "grade": ["1", "2", "other"]})
    with pytest.raises(InputError, match=r"'crp', row 1: '<0.1'.*'grade', row 2: 'other'.*astype"):
        FeatureEncoder.from_features(frame)
    assert FeatureEncoder.from_features(frame.astype("category")).transform(frame).shape == (3, 6)


def simulate_sites():
    """Return Y, T and X with an effect of 0.5, confounded by 150 sites in the first column."""
    rng = np.random.default_rng(0)
    sites = rng.integers(150, size=1500)
    site_effects = rng.normal(size=150)[sites]
    T = rng.random(1500) < expit(site_effects)
    X = pd.DataFrame({"site": pd.Categorical(sites), "x": rng.normal(size=1500)})
    return 2 * site_effects + 0.5 * T + rng.normal(size=1500), T, X


@pytest.mark.parametrize("method", ["mixture", "debiased"])
def test_every_level_of_a_confounder_is_adjusted_for(method):
    Y, T, X = simulate_sites()
    model = ExtendedCausalForest(method=method, n_estimators=100).fit(Y, T, X=X)
    assert model.ate_ == pytest.approx(0.5, abs=3 * model.ate_se_)
    assert model.ate_se_ < 0.08
    assert np.array_equal(pickle.loads(pickle.dumps(model)).effect(X), model.effect(X), equal_nan=True)
    assert set(model.rank_modifiers().index) == {"site", "x"}
    with pytest.warns(UserWarning, match="did not see: 'new'"):
        assert np.isfinite(model.effect(X[:1].assign(site="new"))).all()


def test_many_levels_combine_with_missing_values_and_censoring():
    Y, T, X = simulate_sites()
    rng = np.random.default_rng(1)
    times, censoring_times = np.where(rng.random(1500) < 0.1, np.nan, Y + 10), rng.uniform(5, 60, 1500)
    X["site"] = X["site"].mask(rng.random(1500) < 0.05)
    follow_up = {"event": ~(times > censoring_times), "horizon": 12}
    model = ExtendedCausalForest(n_estimators=100).fit(np.minimum(times, censoring_times), T, X=X, **follow_up)
    untreated_times = (Y + 10 - 0.5 * T)[model.in_overlap_]
    assert model.ate_ == pytest.approx(
        np.mean((untreated_times + 0.5).clip(max=12) - untreated_times.clip(max=12)), abs=3 * model.ate_se_
    )
    assert model.ate_se_ < 0.1


def test_level_codes_come_last_and_have_a_limit():
    frame = pd.DataFrame({"site": pd.Categorical(range(10_001)), "x": 0.5})
    assert FeatureEncoder.from_features(frame[:60]).transform(frame[:2]).tolist() == [[0.5, 0], [0.5, 1]]
    with pytest.raises(InputError, match="'site' has 10,001 levels, beyond the limit of 10,000"):
        FeatureEncoder.from_features(frame)
