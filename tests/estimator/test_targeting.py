import numpy as np
import pytest
from helpers import simulate_observations
from matplotlib.figure import Figure

from itedist import ExtendedCausalForest

Y, T, X = simulate_observations(3000, effect_sd=0.5)[:3]


def fit_model(y=Y, benefit="higher"):
    return ExtendedCausalForest(method="crf", n_estimators=100, benefit=benefit).fit(y, T, X=X)


@pytest.fixture(scope="module")
def model():
    return fit_model()


def test_gates_match_quartile_means_of_normal_cate(model):
    table = model.estimate_gates()
    assert table["estimate"].tolist() == pytest.approx(1 + np.array([-1.271, -0.325, 0.325, 1.271]), abs=0.25)
    assert table["estimate"].mean() == pytest.approx(model.ate_, abs=0.005)
    assert table.attrs["difference"][0] == pytest.approx(table["estimate"][4] - table["estimate"][1])
    assert table["difference_p"].max() < 1e-10


def test_rate_matches_closed_form_of_normal_cate(model):
    for table in (model.estimate_rate(), model.estimate_rate(X[:, 0])):
        assert (abs(table["estimate"] - [0.9032, 0.5 / np.sqrt(np.pi)]) < 3 * table["se"]).all()
    assert (model.estimate_rate(-X[:, 0])["upper"] < 0).all()


def test_lower_benefit_targets_lowest_effects(model):
    rate = fit_model(-Y, "lower").estimate_rate()
    assert rate["estimate"].tolist() == pytest.approx(model.estimate_rate()["estimate"].tolist(), abs=0.02)


def test_missing_outcomes_need_no_priority():
    model = fit_model(np.where(np.arange(3000) % 4, Y, np.nan))
    assert model.estimate_gates(2)["rows"].sum() == 0.8 * 2250
    assert model.estimate_rate(np.where(model.in_fit_, X[:, 0], np.nan)).loc["autoc", "lower"] > 0.6


def test_plots_show_tables(model):
    axes = Figure().subplots(2)
    assert model.plot_gates(axes[0], 3).lines[0].get_ydata() == pytest.approx(model.estimate_gates(3)["estimate"])
    assert model.plot_rate(axes[1]).lines[0].get_ydata()[9] == pytest.approx(np.sqrt(2 / np.pi), abs=0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.estimate_gates(1), "group_count must be an integer >= 2"),
        (lambda model: model.estimate_gates(500), "use fewer groups"),
        (lambda model: model.estimate_gates(10**12), "use fewer groups"),
        (lambda model: model.estimate_rate(X), "must have shape"),
        (lambda model: model.estimate_rate(np.full(3000, np.nan)), "no missing value"),
        (lambda model: model.estimate_rate(-model.cate_), "derived from cate_"),
    ],
)
def test_invalid_arguments_are_rejected(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
