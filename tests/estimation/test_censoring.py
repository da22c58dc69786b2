import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from itedist.estimation import censoring
from itedist.estimation.data import Observations, Settings


def test_cox_coefficients_match_statsmodels(monkeypatch):
    monkeypatch.setattr(censoring, "_RIDGE_PENALTY", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    times, is_censored = rng.exponential(np.exp(-X @ [1, -0.5])), rng.random(300) < 0.7
    coefficients = censoring._fit_cox_coefficients(X, censoring._RiskSets(times, is_censored, np.ones(300)))
    assert coefficients == pytest.approx(PHReg(times, X, is_censored).fit().params, rel=1e-6)


def test_model_without_regressors_matches_kaplan_meier():
    times = np.tile([1.0, 1, 2, 2, 2, 3, 4, 4, 5, 5, 5, 5], 2)
    is_censored = times < 5
    data = Observations(times, np.repeat([0.0, 1.0], 12), np.zeros((24, 1)))
    model = censoring.fit_censoring_model(data, is_censored, 0, Settings(), [0])
    expected = SurvfuncRight(times[:12], is_censored[:12]).surv_prob
    assert [model.predict_survival(time)[0] for time in (1, 2, 3, 4, 5)] == pytest.approx([1, *expected])
