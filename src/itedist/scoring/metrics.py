"""Bias, MSE and coverage, each with its Monte Carlo standard error (Morris, White and Crowther 2019)."""

import math
from typing import Any

import numpy as np
import pandas as pd

from itedist.estimation.intervals import Z_95


def compute_performance(
    estimates: pd.DataFrame, truth: float, limits: tuple[float, float] = (-math.inf, math.inf)
) -> dict[str, float]:
    """Return the performance metrics of one method for one estimand, by their column names in `summary.csv`.

    `estimates` has a row for each replicate, with the columns `estimate`, `lower` and `upper` (NaN if missing) and
    optionally `stopped`. If `truth` is NaN, so are bias, MSE and coverage. `limits` is the range to which estimates
    are clipped.
    """
    estimates = estimates[estimates["estimate"].notna()]
    values, lower, upper = (estimates[column].to_numpy(float) for column in ("estimate", "lower", "upper"))
    errors, is_covered = values - truth, compute_coverage_indicators(lower, upper, truth)
    is_covered, widths = is_covered[~np.isnan(is_covered)], (upper - lower)[~np.isnan(upper - lower)]
    coverage = _compute_mean(is_covered)
    # Early stopping depends on the confidence limits, so the widths of the unstopped intervals are biased too.
    any_stopped = "stopped" in estimates and estimates["stopped"].any()
    return {
        "bias": _compute_mean(errors),
        "mse": _compute_mean(errors**2),
        "coverage": coverage,
        "coverage_replicates": len(is_covered),
        "bias_mcse": _compute_mcse(errors),
        "mse_mcse": _compute_mcse(errors**2),
        "coverage_mcse": _compute_proportion_mcse(coverage, len(is_covered)),
        "mean": _compute_mean(values),
        "mean_mcse": _compute_mcse(values),
        "empirical_se": _compute_mcse(values) * math.sqrt(len(values)),
        "interval_width": math.nan if any_stopped else _compute_mean(widths),
        "at_boundary": _compute_mean((values <= limits[0]) | (values >= limits[1])),
    }


def compute_interval_rates(estimates: pd.DataFrame, has_null_test: bool) -> dict[str, float]:
    """Return the rejection rate, if `has_null_test`, and the coverage of the mean estimate, each with its MCSE.

    Both are NaN if a bootstrap stopped early, because its interval then decides only whether it covers the true value.
    """
    values, lower, upper = (estimates[column].to_numpy(float) for column in ("estimate", "lower", "upper"))
    indicators = {
        "rejection_rate": 1 - compute_coverage_indicators(lower, upper, 0.0 if has_null_test else math.nan),
        "bias_eliminated_coverage": compute_coverage_indicators(lower, upper, _compute_mean(values)),
    }
    rates = {}
    for name, outcomes in indicators.items():
        outcomes = outcomes[~np.isnan(outcomes)]
        rates[name] = math.nan if estimates["stopped"].any() else _compute_mean(outcomes)
        rates[f"{name}_mcse"] = _compute_proportion_mcse(rates[name], len(outcomes))
    return rates


def compute_coverage_indicators(lower: Any, upper: Any, truth: Any) -> np.ndarray:
    """Return 1 where the interval covers `truth`, 0 where it does not, and NaN where an input is NaN."""
    return np.where(np.isnan(lower) | np.isnan(upper) | np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))


def compute_wilson_interval(proportion: Any, count: Any) -> tuple[Any, Any]:
    """Return the 95% Wilson interval of `proportion`. Unlike Wald's, it has positive width at 0 and 1."""
    center = (proportion * count + Z_95**2 / 2) / (count + Z_95**2)
    margin = Z_95 * np.sqrt(count * proportion * (1 - proportion) + Z_95**2 / 4) / (count + Z_95**2)
    return np.minimum(proportion, center - margin), np.maximum(proportion, center + margin)


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _compute_proportion_mcse(proportion: float, count: int) -> float:
    return math.sqrt(proportion * (1 - proportion) / max(1, count))


def _compute_mcse(values: np.ndarray) -> float:
    """Return the standard error of the mean of `values`, or NaN if there are fewer than two or one is infinite."""
    return (
        float(values.std(ddof=1) / math.sqrt(len(values)))
        if len(values) > 1 and np.isfinite(values).all()
        else math.nan
    )
