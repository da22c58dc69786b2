import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

from itedist.scoring.comparisons import compute_comparisons, is_significant

KEY_COLUMNS = ["scenario", "n", "rho", "learner", "size", "method", "estimand"]
TRUTHS = {"known": 0.3, "unknown": np.nan}
POINTS = [("a", 50, 0.5), ("a", 90, 0.5), ("b", 50, np.nan)]
LEARNERS = [("first", 5.0), ("first", 20.0), ("second", np.nan)]


def make_synthetic_results(seed):
    """Return a summary and the estimates of each row, with random replicate indices and some missing intervals."""
    rng = np.random.default_rng(seed)
    summary, estimates = [], {}
    for point, learner, method, estimand in itertools.product(POINTS, LEARNERS, "xyz", TRUTHS):
        keys = dict(zip(KEY_COLUMNS, (*point, *learner, method, estimand), strict=True))
        summary.append(keys | {"truth": TRUTHS[estimand]})
        replicates = np.sort(rng.choice(30, 22, replace=False))
        value = rng.normal(size=22)
        half_width = np.where(rng.random(22) < 0.8, 1.0, np.nan)
        columns = {"replicate": replicates, "estimate": value, "lower": value - half_width, "upper": value + half_width}
        estimates[point, learner, method, estimand] = pd.DataFrame(keys | columns)
    return pd.DataFrame(summary), estimates


def compute_expected_differences(compared_estimates, baseline_estimates, truth):
    """Return the expected paired differences, computed one replicate at a time."""
    compared_estimates, baseline_estimates = (
        {row.replicate: row for row in table.itertuples()} for table in (compared_estimates, baseline_estimates)
    )
    pairs = [
        (compared_estimates[replicate], baseline_estimates[replicate])
        for replicate in compared_estimates
        if replicate in baseline_estimates
    ]
    differences = {"mean": [a.estimate - b.estimate for a, b in pairs]}
    if not np.isnan(truth):
        differences["bias"] = differences["mean"]
        differences["mse"] = [(a.estimate - truth) ** 2 - (b.estimate - truth) ** 2 for a, b in pairs]
        differences["coverage"] = [
            int(a.lower <= truth <= a.upper) - int(b.lower <= truth <= b.upper)
            for a, b in pairs
            if not np.isnan(a.lower + b.lower)
        ]
    expected = {"replicates": len(pairs), "coverage_replicates": len(differences.get("coverage", []))}
    for name in ("mean", "bias", "mse", "coverage"):
        expected[f"{name}_difference"] = np.mean(differences[name]) if name in differences else np.nan
        expected[f"{name}_difference_mcse"] = stats.sem(differences[name]) if name in differences else np.nan
    return expected


@pytest.mark.parametrize("seed", [0, 1])
def test_comparisons_match_reference_implementation(seed):
    summary, estimates = make_synthetic_results(seed)
    comparisons = compute_comparisons(summary, pd.concat(estimates.values()).sample(frac=1, random_state=seed), "y")
    expected = [
        ("method", "y", compared_estimates, estimates[point, learner, "y", estimand], estimand)
        for (point, learner, method, estimand), compared_estimates in estimates.items()
        if method != "y"
    ] + [
        ("learner", "first, size=5", compared_estimates, estimates[point, LEARNERS[0], method, estimand], estimand)
        for (point, learner, method, estimand), compared_estimates in estimates.items()
        if learner is not LEARNERS[0]
    ]
    for row, (compared, against, compared_estimates, baseline_estimates, estimand) in zip(
        comparisons.to_dict("records"), expected, strict=True
    ):
        keys = compared_estimates[KEY_COLUMNS].iloc[0].to_dict() | {"compared": compared, "against": against}
        assert row == pytest.approx(
            keys | compute_expected_differences(compared_estimates, baseline_estimates, TRUTHS[estimand]), nan_ok=True
        )


def test_identical_learners_with_unequal_replicate_counts_have_zero_difference():
    value = np.random.default_rng(0).normal(size=1000)
    keys = pd.DataFrame({"scenario": "a", "learner": ["many", "few"], "method": "x", "estimand": "e", "truth": 0.0})
    counts = pd.DataFrame({"learner": ["many"] * 1000 + ["few"] * 10, "replicate": [*range(1000), *range(10)]})
    estimates = keys.drop(columns="truth").merge(counts).assign(estimate=[*value, *value[:10]], lower=-1.0, upper=1.0)
    (row,) = compute_comparisons(keys, estimates, "x").to_dict("records")
    assert (row["against"], row["replicates"], row["bias_difference"], row["mse_difference"]) == ("many", 10, 0, 0)


def test_empty_comparisons_keep_columns():
    summary, estimates = make_synthetic_results(0)
    all_estimates = pd.concat(estimates.values())
    for comparisons in (
        compute_comparisons(summary[:2], all_estimates, "x"),
        compute_comparisons(summary, all_estimates[:0], "x"),
    ):
        assert comparisons.empty
        assert list(comparisons) == list(compute_comparisons(summary, all_estimates, "x"))


@pytest.mark.parametrize(
    ("gain_count", "loss_count", "concordant_count"), [(3, 0, 0), (5, 0, 0), (5, 0, 200), (20, 9, 70), (20, 10, 70)]
)
def test_is_significant_matches_mcnemar_test(gain_count, loss_count, concordant_count):
    differences = np.repeat([1, -1, 0], [gain_count, loss_count, concordant_count])
    statistic = mcnemar([[concordant_count, gain_count], [loss_count, 0]], exact=False, correction=False).statistic
    assert is_significant(differences.mean(), stats.sem(differences), len(differences)) == (statistic > 4)
