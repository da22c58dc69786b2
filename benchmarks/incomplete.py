"""Simulate the ATE's bias and coverage with incomplete data and many levels, and compare censoring with grf."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import measure_command, print_means
from scipy.special import expit

from itedist import ExtendedCausalForest

HORIZON = 2.0


def simulate_missing_outcomes(rng, n):
    """Return the arguments of `fit` and the true ATE. Follow-up depends on the arm and on two features."""
    X = rng.normal(size=(n, 4))
    T, effect = rng.random(n) < expit(0.5 * X[:, 0]), 0.5 + X[:, 1] + rng.normal(size=n)
    Y = X[:, 0] + X[:, 1] + T * effect + rng.normal(size=n)
    is_observed = rng.random(n) < expit(1.3 - 0.6 * T + 0.4 * X[:, 0] + 0.8 * T * X[:, 1])
    return {"Y": np.where(is_observed, Y, np.nan), "T": T, "X": X}, 0.5


def simulate_censoring(rng, n):
    """Exponential times that treatment lengthens by 40%. Censoring depends on the arm and on a prognostic feature."""
    X = rng.uniform(-1, 1, (n, 4))
    T = rng.random(n) < expit(0.8 * X[:, 0])
    times = rng.exponential(1.5 * np.exp(0.6 * X[:, 0]) * (1 + 0.4 * T))
    censoring_times = rng.exponential(5 * np.exp(-0.6 * T - 0.7 * X[:, 0]))
    means = 1.5 * np.outer([1, 1.4], np.exp(0.6 * np.linspace(-1, 1, 10_001)))
    ate = np.diff((means * -np.expm1(-HORIZON / means)).mean(axis=1))[0]
    follow_up = {"event": times <= censoring_times, "horizon": HORIZON}
    return {"Y": np.minimum(times, censoring_times), "T": T, "X": X} | follow_up, ate


def simulate_incomplete_confounder(rng, n, depends_on_outcome=False):
    """A strong confounder is missing in 9% of rows at random, or in about 25% depending on the arm and the outcome."""
    X = rng.normal(size=(n, 4))
    T = rng.random(n) < expit(1.2 * X[:, 0])
    Y = 3 * X[:, 0] + 0.5 * T + rng.normal(size=n)
    X[rng.random(n) < (expit(-1.4 + 0.4 * T + 0.2 * Y) if depends_on_outcome else 0.09), 0] = np.nan
    return {"Y": Y, "T": T, "X": X}, 0.5


def simulate_many_sites(rng, n, site_count=150):
    sites = rng.integers(site_count, size=n)
    site_effects = rng.normal(size=site_count)[sites]
    T = rng.random(n) < expit(site_effects)
    X = pd.DataFrame({"x": rng.normal(size=n), "site": pd.Categorical(sites)})
    return {"Y": 2 * site_effects + 0.5 * T + rng.normal(size=n), "T": T, "X": X}, 0.5


SCENARIOS = {
    "missing_outcomes": simulate_missing_outcomes,
    "censoring": simulate_censoring,
    "incomplete_confounder": simulate_incomplete_confounder,
    "confounder_missing_by_outcome": lambda rng, n: simulate_incomplete_confounder(rng, n, depends_on_outcome=True),
    "many_sites": simulate_many_sites,
}


def simulate_coverage(name, options):
    """Print the ATE's bias, mean standard error and coverage. The ATE does not depend on the method, so crf is used."""
    errors, standard_errors, failure_count = [], [], 0
    for replicate in range(options.replicates):
        arguments, ate = SCENARIOS[name](np.random.default_rng([1, replicate]), options.rows)
        model = ExtendedCausalForest(method="crf", nuisances="blended", n_estimators=options.trees)
        try:
            model.set_params(random_state=replicate).fit(**arguments)
        except ValueError:
            failure_count += 1
            continue
        errors.append(model.ate_ - ate)
        standard_errors.append(model.ate_se_)
    coverage = np.abs(errors) <= 1.96 * np.array(standard_errors)
    print_means(f"{name}, {failure_count} failures", bias=errors, se=standard_errors, coverage=coverage)


def compare_with_grf():
    """Print both estimates of the difference in restricted mean survival time. It needs R with grf and survival."""
    with tempfile.TemporaryDirectory() as directory:
        arguments, _ = simulate_censoring(np.random.default_rng(1), 4000)
        simulated = pd.DataFrame(arguments["X"]).add_prefix("x")
        simulated = simulated.assign(time=arguments["Y"], event=1 * arguments["event"], arm=1 * arguments["T"])
        simulated.to_csv(Path(directory, "simulated.csv"), index=False)
        subprocess.run(["Rscript", Path(__file__).with_name("survival.R").resolve()], cwd=directory, check=True)
        for name, horizon, grf_ate, grf_se in pd.read_csv(Path(directory, "grf.csv")).itertuples(index=False):
            data = pd.read_csv(Path(directory, f"{name}.csv"))
            X = data.drop(columns=["time", "event", "arm"])
            model = ExtendedCausalForest().fit(data["time"], data["arm"], X, event=data["event"], horizon=horizon)
            print(f"{name}: {model.ate_:.3f} (SE {model.ate_se_:.3f}); grf {grf_ate:.3f} (SE {grf_se:.3f})")


def measure_many_levels():
    """Print the CPU time and peak memory of a default fit to 100,000 rows, without and with a 1,000-level feature."""
    script = (
        "import numpy, incomplete, itedist; "
        "data, _ = incomplete.simulate_many_sites(numpy.random.default_rng(1), 100_000, 1000); "
        "X = data.pop('X').assign(z=numpy.arange(100_000) % 7); "
        "itedist.ExtendedCausalForest(n_estimators=500).fit(X=X[{}], **data)"
    )
    with contextlib.chdir(Path(__file__).parent):
        for columns in (["x", "z"], ["x", "z", "site"]):
            print(columns, measure_command([sys.executable, "-c", script.format(columns)]))


COMPARISONS = {"grf": compare_with_grf, "levels": measure_many_levels}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*SCENARIOS, *COMPARISONS])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--trees", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.names:
        COMPARISONS[name]() if name in COMPARISONS else simulate_coverage(name, options)
