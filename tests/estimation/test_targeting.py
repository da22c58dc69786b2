import numpy as np
import pytest
from helpers import simulate_observations

from itedist.estimation.data import Settings
from itedist.estimation.effect_learner import assign_evaluation_folds
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.targeting import TargetingCurve, compute_sequential_percentiles, estimate_gates

INDEX = np.arange(1, 601)
PRIORITIES = np.sin(1.7 * INDEX)
SCORES = PRIORITIES + 2 * np.sin(INDEX**2) + np.sin(2.3 * (INDEX % 60))
WEIGHTS = 1.5 + np.cos(0.9 * INDEX)


@pytest.mark.parametrize(
    ("priorities", "design", "expected_estimates", "expected_errors"),
    [
        (PRIORITIES, SamplingDesign(), [0.5902869031, 0.2040257403], [0.06365, 0.01906]),
        (PRIORITIES.round(), SamplingDesign(), [0.5126473351, 0.1840024207], [0.05288, 0.01754]),
        (PRIORITIES, SamplingDesign(weights=WEIGHTS), [0.6019062172, 0.2123043641], [0.07392, 0.02179]),
        (PRIORITIES, SamplingDesign(groups=INDEX % 60), [0.5902869031, 0.2040257403], [0.05683, 0.01691]),
    ],
    ids=["plain", "ties", "weights", "clusters"],
)
def test_rate_matches_grf(priorities, design, expected_estimates, expected_errors):
    """grf 2.6.1's `rank_average_treatment_effect.fit`. Its 2,000 half-samples leave a 1.6% error in the SE."""
    curve = TargetingCurve(SCORES, priorities, design)
    tests = curve.estimate_autoc(), curve.estimate_qini()
    assert [test.estimate.value for test in tests] == pytest.approx(expected_estimates, abs=1e-9)
    assert [test.standard_error for test in tests] == pytest.approx(expected_errors, rel=0.05)


def test_toc_matches_grf_and_ends_at_zero():
    curve = TargetingCurve(SCORES, PRIORITIES, SamplingDesign())
    assert curve.estimate_toc(0.3).value == pytest.approx(0.86582271)
    assert curve.estimate_toc(1.0) == pytest.approx((0, 0, 0), abs=1e-12)


def test_rows_without_priority_are_left_out():
    masked = TargetingCurve(SCORES, np.where(INDEX > 200, PRIORITIES, np.nan), SamplingDesign()).estimate_autoc()
    subset = TargetingCurve(SCORES[200:], PRIORITIES[200:], SamplingDesign()).estimate_autoc()
    assert masked.estimate == pytest.approx(subset.estimate, rel=1e-3)


def test_constant_priorities_have_no_gain():
    assert TargetingCurve(SCORES, np.ones(600), SamplingDesign()).estimate_qini().estimate == pytest.approx([0] * 3)


def test_gates_are_weighted_group_means():
    gates = estimate_gates(SCORES, INDEX % 3, SamplingDesign(weights=WEIGHTS))
    expected = [np.average(SCORES, weights=WEIGHTS * (group == INDEX % 3)) for group in range(3)]
    assert [estimate.value for estimate in gates.estimates] == pytest.approx(expected)
    assert gates.difference.estimate.value == pytest.approx(expected[2] - expected[0])


def test_percentiles_depend_only_on_earlier_folds():
    fit = ForestFit(simulate_observations(300)._replace(groups=np.arange(300) // 5), Settings(n_estimators=50), [0])
    folds, (before,) = assign_evaluation_folds(fit), compute_sequential_percentiles(fit)
    fit.y = np.where(folds >= 2, -fit.y, fit.y)
    (after,) = compute_sequential_percentiles(fit)
    assert np.array_equal(np.isnan(before), folds == 0)
    np.testing.assert_array_equal(before[folds <= 2], after[folds <= 2])
    assert (before != after)[folds > 2].mean() > 0.8
    assert not np.ptp(folds.reshape(-1, 5), axis=1).any()
