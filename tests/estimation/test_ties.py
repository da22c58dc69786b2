import numpy as np
import pytest
from helpers import simulate_observations
from scipy import stats

from itedist.estimation.data import Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.ties import estimate_tie_probability, has_frequent_ties

DATA = simulate_observations(600)
Y, BASELINE = DATA.outcome, DATA.features[:, 1]


@pytest.mark.parametrize("spacing", [0.1, 0.5])
def test_tie_probability_matches_modal_probability_of_rounded_gaussian(spacing):
    outcome = spacing * np.round(np.random.default_rng(0).normal(0, 3, 20_000) / spacing)
    expected = 2 * stats.norm.cdf(spacing / 2) - 1
    assert estimate_tie_probability(outcome, 1.0, np.ones(20_000)) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        pytest.param(Y, False, id="continuous"),
        pytest.param(Y.round(1), False, id="fine grid"),
        pytest.param(Y.round(), True, id="coarse grid"),
        pytest.param((1000.3 - 0.7 * Y.round()).astype(np.float32).astype(float), True, id="shifted and negated"),
        pytest.param(np.where(np.arange(600) % 20, Y.round(), Y), True, id="partly imputed"),
        pytest.param(0.1 * Y.round() - 0.1 * BASELINE.round(), True, id="change score"),
        pytest.param(Y.round() - BASELINE, True, id="change from a continuous baseline"),
        pytest.param(BASELINE - Y.round(), True, id="decrease from a continuous baseline"),
        pytest.param(np.where(np.arange(600) % 5, Y, 4), True, id="frequent interior value"),
    ],
)
def test_ties_are_detected_only_on_coarse_scales(outcome, expected):
    assert has_frequent_ties(ForestFit(DATA._replace(outcome=outcome), Settings(n_estimators=60), [0])) == expected
