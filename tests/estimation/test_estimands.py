import numpy as np
import pytest
from scipy import stats

from itedist.estimation.distributions import EmpiricalDistribution
from itedist.estimation.estimands import ESTIMANDS, QUANTILE_LEVELS, GroundTruth, parse_estimand
from itedist.exceptions import InputError

NORMAL = stats.norm(1, 2)
DRAWS = NORMAL.ppf((np.arange(20_000) + 0.5) / 20_000)
CLOSED_FORMS = {
    "ate": 1,
    "sd": 2,
    "pep": NORMAL.sf(0),
    "below(-1)": NORMAL.cdf(-1),
    "quantile(0.1)": NORMAL.ppf(0.1),
    "distance": 0.5,
}


def test_every_estimand_has_a_closed_form():
    tested_with_fits = {"variation_found"}  # in test_methods.py, because draws alone cannot detect variation
    # These are in test_method_runner.py.
    tested_with_fits |= {"att", "cate_rmse", "cate_coverage", "cate_width", "ite_coverage", "ite_width"}
    assert {name.partition("(")[0] for name in CLOSED_FORMS} | tested_with_fits == set(ESTIMANDS)


@pytest.mark.parametrize(("name", "expected"), CLOSED_FORMS.items())
def test_estimate_and_truth_match_closed_form(name, expected):
    estimand, truth = parse_estimand(name), GroundTruth(NORMAL.ppf(QUANTILE_LEVELS) + 0.5)
    estimate = estimand.estimate(EmpiricalDistribution(DRAWS), truth)
    assert estimate.value == pytest.approx(expected, abs=0.001)
    assert estimand.compute_truth(DRAWS) == pytest.approx(
        expected if estimand.has_truth else np.nan, abs=0.001, nan_ok=True
    )
    assert np.isnan(estimand.estimate(EmpiricalDistribution(None), truth).value)


def test_parse_estimand_normalizes_key_and_keeps_name():
    text = parse_estimand("Quantile( .10 )")
    assert (text.name, text.key) == ("Quantile( .10 )", parse_estimand("quantile(0.1)").key)


@pytest.mark.parametrize(
    ("text", "message"),
    [("pepp", "did you mean 'pep'"), ("sd(1)", "no argument"), ("below", "one number"), ("quantile(10)", "between")],
)
def test_parse_estimand_rejects_invalid_text(text, message):
    with pytest.raises(InputError, match=message):
        parse_estimand(text)
