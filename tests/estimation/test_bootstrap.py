import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itedist.estimation.bootstrap import Resampler, sample_half
from itedist.estimation.data import Observations, Settings, assign_folds

SETTINGS = Settings(n_estimators=100)


def test_resampler_redraws_and_counts_single_arm_resamples():
    data = simulate_observations(40)._replace(treatment=np.eye(40)[0], propensity=np.linspace(0.01, 0.05, 40))
    redraws = [Resampler(data, SETTINGS, [0], index).apply(lambda dataset: dataset.fit).redraws for index in range(100)]
    assert np.mean(np.array(redraws) > 0) == pytest.approx(np.exp(-1), abs=0.15)


@given(treated=st.lists(st.booleans(), min_size=2, max_size=200), seed=st.integers(0, 999))
def test_sample_half_draws_half_of_each_arm_without_replacement(treated, seed):
    treatment = np.array(treated, float)
    rows = sample_half(treatment, np.random.default_rng(seed))
    assert len(set(rows)) == len(rows)
    for arm in (0, 1):
        assert abs((treatment[rows] == arm).sum() - (treatment == arm).sum() / 2) <= 0.5


def test_half_sample_sd_equals_standard_error():
    data, rng = simulate_observations(1001), np.random.default_rng(0)
    values = data.features[:, 0]
    means = [values[sample_half(data.treatment, rng)].mean() for _ in range(2000)]
    assert np.std(means) == pytest.approx(stats.sem(values), rel=0.06)


@given(st.integers(0, 999))
def test_folds_and_resamples_keep_clusters_whole(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(20).repeat(rng.integers(1, 9, 20)))
    data = Observations(rng.normal(size=len(groups)), 1.0 * (groups % 2), groups[:, None], groups=groups)
    folds = pd.Series(assign_folds(data.treatment, data.design, rng)).groupby(groups)
    assert (folds.nunique() == 1).all()
    assert (pd.crosstab(folds.first(), np.arange(20) % 2) == 2).all(axis=None)
    half = Resampler(data, Settings(), [seed], 0, sample_half).apply(lambda dataset: dataset.rows).value
    assert sorted(half) == np.flatnonzero(np.isin(groups, groups[half])).tolist()
    assert len(set(groups[half])) == 10
