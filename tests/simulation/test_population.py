import numpy as np
import pytest
from simulation.scenarios import build_process, compute_true_values

from itedist.estimation.estimands import UserEstimand
from itedist.exceptions import InputError
from itedist.simulation.population import draw_population, draw_test_rows, is_converged
from itedist.simulation.sampling import draw_sample

pytestmark = pytest.mark.usefixtures("reduced_truth_rows")


def test_att_matches_closed_form(tmp_path):
    process = build_process(tmp_path, {"x": "uniform(0.001, 0.999)"}, propensity="x", effect="x")
    assert compute_true_values(process, "ate", "att") == pytest.approx([1 / 2, 2 / 3], abs=0.002)


def test_treated_outcome_gives_exact_potential_outcomes(tmp_path):
    outcomes = {"baseline": "0.1 + 0.6 * bernoulli(0.2)", "treated_outcome": "0.1 + 0.6 * bernoulli(0.3)"}
    process = build_process(tmp_path, effect=None, cate=0.06, **outcomes)
    assert compute_true_values(process, "ate", "pep", "below(0)") == pytest.approx([0.06, 0.24, 0.14], abs=0.002)
    assert set(draw_sample(process, 1000, [0]).outcome) == {0.1, 0.1 + 0.6}
    with pytest.raises(InputError, match="treated_outcome: specify either it or `effect`"):
        build_process(tmp_path, **outcomes)


def test_treated_outcome_can_use_baseline(tmp_path):
    process = build_process(tmp_path, effect=None, treated_outcome="baseline + 0.3 * (x > 0)")
    assert compute_true_values(process, "ate", "below(0.3)") == pytest.approx([0.15, 0.5], abs=0.002)


def test_treated_outcome_works_with_covariates(tmp_path):
    (tmp_path / "cohort.csv").write_text("age\n" + "\n".join(map(str, range(20, 41))))
    process = build_process(tmp_path, covariates="cohort.csv", effect=None, treated_outcome="baseline + age")
    assert compute_true_values(process, "ate") == pytest.approx([30], abs=0.03)


def test_test_rows_are_new_and_reproducible(tmp_path):
    process = build_process(tmp_path, effect="2 * x + normal()", cate="2 * x")
    rows, training = draw_test_rows(process, 300, [1, 300, 0]), draw_sample(process, 300, [1, 300, 0])
    assert not np.isin(rows.features, training.features["x"]).any()
    assert not np.isin(rows.features, draw_test_rows(process, 300, [1, 300, 1]).features).any()
    np.testing.assert_array_equal(rows.y1, draw_test_rows(process, 300, [1, 300, 0]).y1)
    np.testing.assert_array_equal(rows.cate, 2 * rows.features[:, 0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda rows: np.median(rows.y0 / rows.features[:, 0]), True),
        (lambda rows: np.mean(rows.y1 - rows.y0), True),
        (lambda rows: np.mean(rows.y0 > 3.5), True),
        (lambda rows: np.mean(rows.y0 / rows.features[:, 0]), False),
    ],
    ids=["median", "constant", "rare_event", "cauchy_mean"],
)
def test_only_a_nonexistent_value_fails_to_converge(tmp_path, function, expected):
    estimand = UserEstimand("mine", "mine.py:compute", {})
    estimand.truth_function = function
    assert is_converged(estimand, draw_population(build_process(tmp_path), 1_000_000, [0])) == expected
