"""Measure the CPU seconds of each feature of an interface, at several sample sizes, and commands' peak memory."""

import argparse
import json
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import ITEDIST_EXECUTABLE, measure_command, measure_cpu_seconds, simulate_observations

from itedist import ExtendedCausalForest

MAIN_SCENARIO = {"extends": "main", "label": "Main"}
PLASMODE_SCENARIO = {
    "covariates": "data.csv",
    "features": ["x0", "x1", "x2"],
    "propensity": "expit(0.4 * x1 - 1)",
    "baseline": "x0 + x1 + normal(0, 1)",
    "effect": "x2 + normal(0, 1)",
}
USER_METHOD_SOURCE = """
def estimate(data):
    return {"effects": data.outcome[data.treatment == 1] - data.outcome[data.treatment == 0].mean()}
"""


def benchmark_estimator(row_count, tree_count):
    """Return the CPU seconds of each method of `ExtendedCausalForest`."""
    y, t, X = simulate_observations(row_count)[:3]
    model, rng = ExtendedCausalForest(n_estimators=tree_count), np.random.default_rng(0)

    def make_fit_call(parameters=None, **arguments):
        estimator = ExtendedCausalForest(n_estimators=tree_count, **parameters or {})
        return lambda: estimator.fit(**{"Y": y, "T": t, "X": X} | arguments)

    is_missing, censoring_times = rng.random(row_count) < 0.2, rng.uniform(0, 30, row_count)
    sites = pd.Categorical(rng.integers(row_count // 10, size=row_count))
    times, X_new = np.abs(y), simulate_observations(1000).features
    steps = {
        "fit, debiased on forests": make_fit_call({"method": "debiased"}),
        "fit, the default": lambda: model.fit(y, t, X=X),
        "fit with clusters": make_fit_call(groups=sites.codes),
        "fit with weights": make_fit_call(sample_weight=rng.uniform(1, 3, row_count)),
        "fit with 30 features": make_fit_call(X=simulate_observations(row_count, "30 features").features),
        "fit with n/10 levels": make_fit_call(X=pd.DataFrame(X).add_prefix("x").assign(site=sites)),
        "fit with missing outcomes": make_fit_call(Y=np.where(is_missing, np.nan, y)),
        "fit with a missing feature": make_fit_call(X=np.where(np.outer(is_missing, [0, 1, 0]), np.nan, X)),
        "fit with censoring": make_fit_call(
            Y=times.clip(max=censoring_times), event=times < censoring_times, horizon=7
        ),
        "summary and bounds": lambda: (model.summary(), model.pep_bounds()),
        "two subgroups": lambda: model.subgroups(X[:, 0]),
        "modifiers, GATES and RATE": lambda: (model.rank_modifiers(), model.estimate_gates(), model.estimate_rate()),
        "effect of 1,000 rows": lambda: model.effect(X_new),
        "effect_interval, first call": lambda: model.effect_interval(X_new),
        "predict_ite_interval, first call": lambda: model.predict_ite_interval(X_new),
        "predict_ite_interval, later call": lambda: model.predict_ite_interval(X_new),
    }
    return {name: measure_cpu_seconds(function) for name, function in steps.items()}


def describe_usage(command):
    """Run `command`, and return its CPU time and peak memory as text."""
    usage = measure_command(command)
    return f"{usage.cpu_seconds} s, {usage.peak_megabytes} MB"


def write_data(row_count):
    y, t, X = simulate_observations(row_count)[:3]
    rng = np.random.default_rng(0)
    design = {"school": rng.integers(row_count // 10, size=row_count), "weight": rng.uniform(1, 3, row_count)}
    pd.DataFrame(X).add_prefix("x").assign(y=y, ill=1 * (y > 6), t=t, **design).to_csv("data.csv", index=False)


def benchmark_analyze_command(row_count, tree_count):
    """Return the usage of `itedist analyze`, from reading the file to writing the report, by option."""
    write_data(row_count)
    command = [ITEDIST_EXECUTABLE, "analyze", "data.csv", "--treatment", "t", "--features", "x0,x1,x2"]
    command += ["--trees", str(tree_count)]
    flags = {
        "the default": "--outcome y",
        "on forests alone": "--outcome y --nuisances forest",
        "a binary outcome": "--outcome ill",
        "clusters": "--outcome y --cluster school",
        "weights": "--outcome y --weights weight",
        "two subgroups": "--outcome y --subgroups x0",
        "new rows": "--outcome y --predict data.csv",
    }
    return {name: describe_usage([*command, "--out", "out", *arguments.split()]) for name, arguments in flags.items()}


def benchmark_study(row_count, tree_count):
    """Return the usage of two-replicate studies, from an empty store to the report."""
    write_data(row_count)
    Path("mine.py").write_text(USER_METHOD_SOURCE)

    def measure_study(name, method="debiased", scenario=MAIN_SCENARIO, **learner):
        grid = {"n": [row_count], "rho": [0.5]} if "extends" in scenario else {"n": [row_count]}
        study = {"name": f"{name}{row_count}", "replicates": 2, "methods": [method]}
        study |= {
            "learners": {"one": {"n_estimators": tree_count, **learner}},
            "scenarios": {"s": scenario | {"grid": grid}},
        }
        Path("study.yaml").write_text(json.dumps(study))
        return describe_usage([ITEDIST_EXECUTABLE, "run", "study.yaml", "--cores", "1"])

    return {
        "debiased on forests": measure_study("forests"),
        "mixture, blended": measure_study("mixture", "mixture", nuisances="blended"),
        "clusters": measure_study("clusters", scenario=MAIN_SCENARIO | {"cluster_size": "1 + poisson(9)"}),
        "a user's method": measure_study("own", {"name": "own", "python": "mine.py:estimate"}),
        "plasmode": measure_study("plasmode", scenario=PLASMODE_SCENARIO),
    }


if __name__ == "__main__":
    interfaces = {"class": benchmark_estimator, "command": benchmark_analyze_command, "study": benchmark_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interface", choices=interfaces)
    parser.add_argument("rows", nargs="*", type=int, default=[600, 2000, 20_000])
    parser.add_argument("--trees", type=int, default=2000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    benchmark_estimator(600, 60)  # warm-up, to exclude imports and compilation from the timings
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        results = {row_count: interfaces[options.interface](row_count, options.trees) for row_count in options.rows}
    print(pd.DataFrame(results).round(3).to_string())
