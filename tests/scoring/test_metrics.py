import numpy as np
import pandas as pd
import pytest
from scipy import stats

from itedist.scoring.metrics import compute_interval_rates, compute_performance, compute_wilson_interval


def test_compute_performance_matches_manual_calculation():
    table = pd.DataFrame({"estimate": [1.0, 2, 6], "lower": [0, 2.5, np.nan], "upper": [2, 3, np.nan]})
    assert compute_performance(table, 2.0, (1, np.inf)) == pytest.approx(
        {
            "bias": 1,
            "bias_mcse": np.sqrt(7 / 3),
            "mse": 17 / 3,
            "mse_mcse": np.std([1, 0, 16], ddof=1) / np.sqrt(3),
            "coverage": 0.5,
            "coverage_replicates": 2,
            "coverage_mcse": np.sqrt(0.125),
            "mean": 3,
            "mean_mcse": np.sqrt(7 / 3),
            "empirical_se": np.sqrt(7),
            "interval_width": 1.25,
            "at_boundary": 1 / 3,
        }
    )


def test_interval_rates_match_the_definitions_of_rsimsum():
    """rsimsum defines power and bias-eliminated coverage from each estimate's standard error."""
    rng = np.random.default_rng(0)
    values, margins = rng.normal(0.4, 0.3, 200), stats.norm.ppf(0.95) * rng.uniform(0.1, 0.4, 200)
    table = pd.DataFrame({"estimate": values, "lower": values - margins, "upper": values + margins, "stopped": False})
    power, coverage = np.mean(np.abs(values) >= margins), np.mean(np.abs(values - values.mean()) <= margins)
    assert compute_interval_rates(table, has_null_test=True) == pytest.approx(
        {
            "rejection_rate": power,
            "rejection_rate_mcse": np.sqrt(power * (1 - power) / 200),
            "bias_eliminated_coverage": coverage,
            "bias_eliminated_coverage_mcse": np.sqrt(coverage * (1 - coverage) / 200),
        }
    )
    assert np.isnan(compute_interval_rates(table, has_null_test=False)["rejection_rate"])
    assert np.isnan(list(compute_interval_rates(table.assign(stopped=True), has_null_test=True).values())).all()


def test_coverage_is_nan_without_intervals():
    assert np.isnan(
        compute_performance(pd.DataFrame({"estimate": [1.0], "lower": np.nan, "upper": np.nan}), 0)["coverage"]
    )


def test_nan_truth_gives_mean_but_no_error_metrics():
    metrics = compute_performance(pd.DataFrame({"estimate": [1.0, np.nan, 3], "lower": 0.0, "upper": 4.0}), np.nan)
    assert (metrics["mean"], metrics["interval_width"], metrics["coverage_replicates"]) == (2, 4, 0)
    assert np.isnan([metrics[name] for name in ("bias", "mse", "coverage", "bias_mcse", "coverage_mcse")]).all()


def test_stopped_bootstrap_gives_nan_width_and_keeps_coverage():
    table = pd.DataFrame({"estimate": 1.0, "lower": [0.0, 2], "upper": 3.0, "stopped": [False, True]})
    assert np.isnan(compute_performance(table, 1)["interval_width"])
    assert compute_performance(table, 1)["coverage"] == 0.5
    assert compute_performance(table.assign(stopped=False), 1)["interval_width"] == 2


@pytest.mark.parametrize("success_count", [0, 7, 20])
def test_wilson_interval_matches_scipy(success_count):
    assert compute_wilson_interval(success_count / 20, 20) == pytest.approx(
        stats.binomtest(success_count, 20).proportion_ci(method="wilson")
    )
