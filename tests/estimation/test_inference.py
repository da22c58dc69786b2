import numpy as np
import pytest
import statsmodels.api as sm
from helpers import simulate_observations

from itedist.estimation.inference import SamplingDesign, regress

Y, T, X = simulate_observations(600)[:3]
GROUPS = np.arange(600) % 40
WEIGHTS = np.random.default_rng(1).uniform(0.5, 3, 600)


def test_clustered_weighted_mean_matches_statsmodels():
    wls = sm.WLS(Y, np.ones(600), WEIGHTS).fit(cov_type="cluster", cov_kwds={"groups": GROUPS}, use_t=True)
    assert SamplingDesign(GROUPS, WEIGHTS).estimate_mean(Y) == pytest.approx([wls.params[0], *wls.conf_int()[0]])


def test_clustered_hc3_matches_cluster_jackknife():
    columns = sm.add_constant(X)
    full, *parts = (sm.WLS(Y[k != GROUPS], columns[k != GROUPS], WEIGHTS[k != GROUPS]).fit() for k in range(-1, 40))
    errors = np.sqrt(sum((part.params - full.params) ** 2 for part in parts))
    assert regress(Y, columns, SamplingDesign(GROUPS, WEIGHTS)).standard_errors == pytest.approx(errors)
