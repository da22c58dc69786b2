import numpy as np
import pytest
from scipy import stats

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.wald import adjust_holm, compute_joint_p_value, compute_wald_test

SCORES = np.random.default_rng(0).normal(0.2, size=(60, 3))


def test_clustered_tests_match_t_test_of_cluster_means():
    design = SamplingDesign(np.arange(60) // 5)
    expected = stats.ttest_1samp(SCORES[:, 0].reshape(-1, 5).mean(axis=1), 0).pvalue
    assert compute_wald_test(SCORES[:, 0], design).p_value == pytest.approx(expected)
    assert compute_joint_p_value(SCORES[:, :1], design) == pytest.approx(expected)


def test_joint_test_is_hotellings_and_ignores_collinear_columns():
    t_squared = 60 * SCORES.mean(axis=0) @ np.linalg.solve(np.cov(SCORES.T), SCORES.mean(axis=0))
    expected = stats.f.sf(t_squared * 57 / (3 * 59), 3, 57)
    assert compute_joint_p_value(SCORES[:, [0, 1, 2, 2]], SamplingDesign()) == pytest.approx(expected)


def test_holm_adjustment_is_monotone_and_skips_nan():
    adjusted = adjust_holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)
