import math

import numpy as np
import pytest
from scipy.special import expit
from statsmodels.stats.contingency_tables import Table2x2

from itedist.estimation.data import Observations, Settings
from itedist.estimation.effects import compute_number_needed_to_treat, estimate_arm_means, estimate_mean_ratio
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate


def test_adjusted_arm_means_match_true_risks_under_confounding():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 2))
    treatment, risks = 1.0 * (rng.random(10_000) < expit(X[:, 0])), expit(X[:, 0] - [[1], [0]])
    outcome = 1.0 * (rng.random(10_000) < np.choose(treatment.astype(int), risks))
    means = estimate_arm_means(ForestFit(Observations(outcome, treatment, X), Settings(n_estimators=200), [0]), True)
    assert [mean.value for mean in means] == pytest.approx(risks.mean(axis=1), abs=0.025)


def test_risk_ratio_without_confounding_matches_statsmodels():
    rng = np.random.default_rng(0)
    treatment = np.arange(4000) % 2
    outcome = rng.random(4000) < 0.2 + 0.1 * treatment
    data = Observations(1.0 * outcome, 1.0 * treatment, rng.normal(size=(4000, 1)), np.full(4000, 0.5))
    ratio = estimate_mean_ratio(ForestFit(data, Settings(n_estimators=200, min_node_size=50), [0]))
    table = Table2x2([np.bincount(outcome[treatment == arm])[::-1] for arm in (1, 0)])
    assert ratio == pytest.approx([table.riskratio, *table.riskratio_confint()], rel=0.03)


@pytest.mark.parametrize(
    ("risk_reduction", "expected"),
    [
        ((0.1, 0.05, 0.2), (10, 5, 20)),
        ((0.1, -0.05, 0.25), (10, 4, math.inf)),
        ((-0.1, -0.2, -0.05), (-10, -20, -5)),
        ((-0.1, -0.25, 0.05), (-10, -math.inf, -4)),
    ],
)
def test_number_needed_to_treat_inverts_interval(risk_reduction, expected):
    assert compute_number_needed_to_treat(Estimate(*risk_reduction)) == pytest.approx(expected)
