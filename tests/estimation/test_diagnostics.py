import numpy as np
import pytest
import statsmodels.api as sm
from helpers import simulate_observations
from scipy import stats

from itedist.estimation.data import Settings
from itedist.estimation.diagnostics import compute_calibration
from itedist.estimation.fit import ForestFit

SETTINGS = Settings(n_estimators=100)


def test_calibration_matches_statsmodels():
    fit = ForestFit(simulate_observations(), SETTINGS, [0])
    design = np.column_stack([fit.z * fit.cate.mean(), fit.z * (fit.cate - fit.cate.mean())])
    ols = sm.OLS(fit.y, design).fit(cov_type="HC3", use_t=True)
    expected = np.column_stack([ols.params, ols.bse, stats.t.sf(ols.tvalues, ols.df_resid)])
    assert tuple(compute_calibration(fit)) == pytest.approx(expected.ravel())
