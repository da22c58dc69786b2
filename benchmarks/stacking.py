"""Simulate the ATE's coverage and the CATE's error with stacked nuisances, on data that forests alone fit poorly.

The fits go through `ExtendedCausalForest`, so each is trimmed, and scored on the rows that it keeps. To compare
with another release, run this script there with `--output`, and pass that file to `--baseline`. It imports only the
public API for that reason.
"""

import argparse
import functools
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softplus

from itedist import ExtendedCausalForest, OverlapWarning

FIRST_SEED = 60_000  # lower seeds were used to design the stack


class Population(NamedTuple):
    X: np.ndarray | pd.DataFrame
    propensity: np.ndarray | float
    untreated_outcome: np.ndarray
    cate: np.ndarray | float
    deviation: np.ndarray | float = 0.0  # the individual effect minus the CATE


def simulate_main(rng, n=2000):
    """The main scenario at ρ = 0."""
    sex, sbp, unrelated = rng.integers(2, size=n), rng.normal(size=n), rng.normal(0, 2.8, n)
    return Population(
        np.column_stack([sex, sbp, unrelated]),
        expit(0.4 * sbp - 0.1 * sex - 1.7),
        rng.normal(5.9 + 0.8 * sex + 0.5 * sbp, 1.6),
        0.45 + 0.1 * sex + 0.15 * sbp,
        rng.normal(0, 1.4, n),
    )


def simulate_interaction_confounder(rng, n=1500):
    X = rng.normal(size=(n, 4))
    confounder = X[:, :2].prod(axis=1)
    return Population(X, expit(4 * confounder), rng.normal(confounder), 0.5)


def simulate_sparse_wide(rng, n=300, feature_count=400):
    X = rng.normal(size=(n, feature_count))
    confounder = X[:, :5].sum(axis=1)
    return Population(X, expit(confounder / 2), rng.normal(confounder), 0.5, rng.normal(size=n))


def simulate_convex_baseline(rng, n=6000):
    income = rng.lognormal(np.log(33), 0.55, n).clip(10, 200)
    noise = income / 2 * (rng.lognormal(0, 1.2, n) - np.exp(1.2**2 / 2))
    propensity = np.clip(0.42 + np.log(income / 33) / 4, 0.15, 0.65)
    X = np.column_stack([income, rng.normal(size=n)])
    return Population(X, propensity, 0.007 * income**2 + noise, 1 + 0.005 * income**2)


def simulate_nie_wager(rng, setup, n=2000):
    """Setups A to D of Nie and Wager (2021), with 6 features and standard normal noise."""
    X = rng.random((n, 6)) if setup == "A" else rng.normal(size=(n, 6))
    x1, x2, x3, x4, x5, _ = X.T
    match setup:
        case "A":
            wave = np.sin(np.pi * x1 * x2)
            propensity, mean, cate = wave.clip(0.1, 0.9), wave + 2 * (x3 - 0.5) ** 2 + x4 + x5 / 2, (x1 + x2) / 2
        case "B":
            propensity, mean, cate = 0.5, np.maximum(x1 + x2, x3).clip(0) + (x4 + x5).clip(0), x1 + softplus(x2)
        case "C":
            propensity, mean, cate = expit(-x2 - x3), 2 * softplus(x1 + x2 + x3), 1.0
        case "D":
            treated_mean, untreated_mean = (x1 + x2 + x3).clip(0), (x4 + x5).clip(0)
            propensity = 1 / (1 + np.exp(-x1) + np.exp(-x2))
            mean, cate = (treated_mean + untreated_mean) / 2, treated_mean - untreated_mean
    return Population(X, propensity, rng.normal(mean - cate / 2), cate)


def simulate_comorbidities(rng, n=1200):
    """30 correlated diagnoses, which confound through their count and through one pair."""
    X = 1.0 * (0.6 * rng.normal(size=(n, 1)) + rng.normal(size=(n, 30)) > 0.8)
    burden = np.sqrt(X[:, :12].sum(axis=1)) + X[:, 12] * X[:, 13]
    return Population(X, expit(0.7 * burden - 1.2), rng.normal(burden), 0.3 + 0.6 * X[:, 0])


def simulate_seasonal(rng, n=1500):
    """Periodic and V-shaped confounding, with heavy-tailed noise."""
    X = rng.uniform(-1, 1, (n, 8))
    season, distance = np.cos(2 * np.pi * X[:, 0]), np.abs(X[:, 1])
    untreated_outcome = season + 2 * distance + rng.standard_t(4, n)
    return Population(X, expit(0.7 * season + distance - 0.5), untreated_outcome, 0.5 + np.tanh(3 * X[:, 2]) / 2)


def simulate_correlated_wide(rng, n=500, feature_count=100):
    """Autocorrelated features whose coefficients decay, so that no small subset removes all confounding."""
    indices = np.arange(feature_count)
    X = rng.normal(size=(n, feature_count)) @ np.linalg.cholesky(0.6 ** np.abs(indices - indices[:, None])).T
    confounder = X @ (1 / (1 + indices))
    return Population(X, expit(0.4 * confounder), rng.normal(confounder), 1 + X[:, 50] / 2)


def simulate_guideline(rng, n=2000):
    """Treatment follows a guideline's thresholds on age and a skewed biomarker, and risk is U-shaped in BMI."""
    age, bmi, biomarker = rng.uniform(40, 85, n), rng.normal(27, 4, n), rng.lognormal(0, 0.7, n)
    X = np.column_stack([age, bmi, biomarker, rng.integers(2, size=(n, 4)), rng.normal(size=(n, 5))])
    propensity = expit(0.9 * (age > 65) + 0.8 * (biomarker > 1.5) + 0.08 * (bmi - 27) - 1)
    risk = np.exp((age - 60) / 25) + ((bmi - 25) / 6) ** 2 + np.log(biomarker) / 2
    return Population(X, propensity, rng.normal(risk), 0.2 + 0.4 * np.sqrt(biomarker))


def simulate_sites(rng, level_count, n=1500):
    """A categorical confounder with `level_count` levels."""
    site, x = rng.integers(level_count, size=n), rng.normal(size=n)
    site_effect = rng.normal(size=level_count)[site]
    X = pd.DataFrame({"x": x, "site": pd.Categorical(np.char.add("site ", site.astype(str)))})
    return Population(X, expit(site_effect + 0.3 * x), rng.normal(2 * site_effect + x), 0.5)


SCENARIOS = {
    "main": simulate_main,
    "interaction_confounder": simulate_interaction_confounder,
    "sparse_wide": simulate_sparse_wide,
    "convex_baseline": simulate_convex_baseline,
    **{setup: functools.partial(simulate_nie_wager, setup=setup) for setup in "ABCD"},
    "seasonal": simulate_seasonal,
    **{f"{count}_sites": functools.partial(simulate_sites, level_count=count) for count in (150, 400, 1200)},
    # These three played no part in the design of the stack.
    "comorbidities": simulate_comorbidities,
    "correlated_wide": simulate_correlated_wide,
    "guideline": simulate_guideline,
}


def draw_sample(simulate, seed):
    """Return the outcome, the treatment, the features and the true CATE of one replicate."""
    rng = np.random.default_rng(seed)
    X, propensity, untreated_outcome, cate, deviation = simulate(rng)
    treatment = (rng.random(len(X)) < propensity).astype(int)
    return untreated_outcome + treatment * (cate + deviation), treatment, X, np.broadcast_to(cate, len(X))


def score_replicate(scenario, seed, tree_count):
    """Fit one replicate, and return its errors in the overlap population."""
    outcome, treatment, X, cate = draw_sample(SCENARIOS[scenario], seed)
    model = ExtendedCausalForest(method="crf", nuisances="blended", n_estimators=tree_count)
    try:
        model.fit(outcome, treatment, X=X)
    except ValueError:
        return {"scenario": scenario, "seed": seed, "failed": 1}
    is_kept = model.in_overlap_
    estimated, cate = model.cate_[is_kept], cate[is_kept]
    error = model.ate_ - cate.mean()
    return {
        "scenario": scenario,
        "seed": seed,
        "failed": 0,
        "kept": is_kept.mean(),
        "bias": error,
        "standard_error": model.ate_se_,
        "coverage": float(abs(error) <= ndtri(0.975) * model.ate_se_),
        "cate_rmse": np.sqrt(np.mean((estimated - cate) ** 2)),
        "wrong_sign": np.mean(estimated * cate < 0),
    }


def format_rmse_ratio(scores, baseline):
    """Return the ratio of the mean RMSEs on the common seeds, with its delta-method standard error."""
    pairs = pd.concat([scores["cate_rmse"], baseline["cate_rmse"]], axis=1).dropna()
    if pairs.empty:
        return "no common replicate"
    current, previous = pairs.to_numpy().T
    ratio = current.mean() / previous.mean()
    return f"{ratio:.3f} ± {pd.Series(current - ratio * previous).sem() / previous.mean():.3f} (R = {len(pairs)})"


def run_simulations(options):
    tables = []
    for scenario in options.scenarios:
        seeds = range(FIRST_SEED, FIRST_SEED + options.replicates)
        scores = pd.DataFrame([score_replicate(scenario, seed, options.trees) for seed in seeds])
        scores = scores.set_index(["scenario", "seed"])
        summaries = [f"{name} {values.mean():.3f} ± {values.sem():.3f}" for name, values in scores.items()]
        if options.baseline:
            baseline = pd.read_csv(options.baseline, index_col=["scenario", "seed"])
            summaries.append(f"RMSE ratio {format_rmse_ratio(scores, baseline)}")
        print(f"{scenario} (R = {len(scores)}): {'; '.join(summaries)}", flush=True)
        tables.append(scores)
        if options.output:
            pd.concat(tables).to_csv(options.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--output", help="CSV file to write each replicate's scores to")
    parser.add_argument("--baseline", help="the --output of another release")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        run_simulations(options)
