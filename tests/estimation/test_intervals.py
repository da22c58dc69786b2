import numpy as np
import pytest
from helpers import simulate_observations

from itedist.estimation.data import Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import compute_percentile_interval, count_min_resamples
from itedist.estimation.methods.registry import METHODS


def test_percentile_interval_uses_weibull_plotting_positions():
    assert compute_percentile_interval(np.arange(1.0, 40)) == pytest.approx([1, 39])
    assert compute_percentile_interval(np.arange(1.0, 80)) == pytest.approx([2, 78])
    assert compute_percentile_interval(np.arange(1.0, 40), level=0.9) == pytest.approx([2, 38])


def test_min_resamples_follow_the_level():
    assert [count_min_resamples(level) for level in (0.8, 0.9, 0.95, 0.99)] == [9, 19, 39, 199]


def test_level_sets_wald_and_credible_intervals():
    data = simulate_observations()
    wide, narrow = (
        METHODS["mixture"].estimate(ForestFit(data, Settings(n_estimators=60, level=level), [0]))
        for level in (0.95, 0.8)
    )
    assert narrow.mean.value == wide.mean.value
    assert np.ptp(narrow.mean) / np.ptp(wide.mean) == pytest.approx(1.2815516 / 1.959964)
    assert np.ptp(narrow.sd) < np.ptp(wide.sd)
    assert np.ptp(narrow.cdf(0)) < np.ptp(wide.cdf(0))
