"""Data generation, measurement and output helpers shared by the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import itedist
from itedist.estimation.data import Observations
from itedist.simulation.sampling import draw_sample
from itedist.study.expansion import iter_processes
from itedist.study.loader import load_builtin_scenarios

ITEDIST_EXECUTABLE = str(Path(sys.executable).with_name("itedist"))
DATA_SHAPES = ("main", "30 features", "all binary", "half treated")


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def simulate_observations(n, shape="main"):
    """Return `n` rows of the main scenario at ρ = 0.5, modified according to `shape`."""
    processes = iter_processes(load_builtin_scenarios()["main"])
    sample = draw_sample(next(process for process in processes if process.grid["rho"] == 0.5), n, [7])
    outcome, treatment, X = sample.outcome, sample.treatment, np.column_stack(list(sample.features.values()))
    rng = np.random.default_rng(7)
    if shape == "30 features":
        X = np.column_stack([X, rng.normal(size=(n, 27))])
    elif shape == "all binary":
        X = 1.0 * (np.column_stack([X, rng.normal(size=(n, 7))]) > 0)
    elif shape == "half treated":
        treatment = 1.0 * (rng.random(n) < expit(0.4 * X[:, 1]))
        outcome = outcome + treatment * rng.normal(0.5, 1.4, n)
    return Observations(outcome, treatment, X)


def get_min_node_size(n):
    """Return the paper's `min_node_size` for the sample size `n`."""
    return 1 if n == 200 else 5


def fit_paper_model(data, forest, tree_count=2000, n_jobs=1):
    """Fit the paper's estimator (m̂, ê, ĥ, the causal forest and Δ̂) with `ExtendedCausalForest`."""
    min_node_size = get_min_node_size(len(data.outcome))
    model = itedist.ExtendedCausalForest(
        forest, "extended", tree_count, min_node_size, n_jobs=n_jobs, trim=False, nuisances="forest"
    )
    return model.fit(data.outcome, data.treatment, data.features, groups=data.groups)


def measure_cpu_seconds(function, *arguments, repeat_count=1):
    """Return the median CPU time of `repeat_count` calls of `function(*arguments)`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        function(*arguments)
        durations.append(time.process_time() - start_time)
    return statistics.median(durations)


def measure_after_warm_up(timers, round_count):
    """Return the median results of `timers`, after one round that imports libraries and compiles code."""
    measure_interleaved(timers, 1)
    return measure_interleaved(timers, round_count)


def measure_interleaved(timers, round_count):
    """Return the median result of each of `timers`. They take turns, so that machine load affects them equally."""
    return np.median([[timer() for timer in timers] for _ in range(round_count)], axis=0).tolist()


def measure_command(command):
    """Run `command`, and return the usage of its process tree. The peak memory is that of the largest process."""
    start_time = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"command {command} failed with exit code {os.waitstatus_to_exitcode(status)}")
    return ResourceUsage(
        round(time.monotonic() - start_time, 1), round(usage.ru_utime + usage.ru_stime, 1), usage.ru_maxrss // 1000
    )


def print_means(label, **metrics):
    """Print each metric's mean over the replicates, with its Monte Carlo standard error."""
    summaries = [
        f"{name} {np.mean(values):.3f} ± {pd.Series(values, dtype=float).sem():.3f}" for name, values in metrics.items()
    ]
    print(f"{label} (R = {len(next(iter(metrics.values())))}): {'; '.join(summaries)}", flush=True)
