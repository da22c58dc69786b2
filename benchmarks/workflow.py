"""Measure the workflow's overhead, and the savings from stopping bootstraps early."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import ITEDIST_EXECUTABLE, measure_after_warm_up, measure_command

from itedist.fileio import write_text
from itedist.pipeline.planner import iter_batches
from itedist.pipeline.preflight import build_manifest
from itedist.resources import find_study
from itedist.scoring.metrics import compute_coverage_indicators
from itedist.storage.batches import STAGES
from itedist.storage.index import REQUEST_FILE
from itedist.storage.parquet import FIT_SCHEMA
from itedist.storage.store import Store

# The 80 fits of docs/tutorials/add-a-scenario.md.
SMALL_STUDY = """
name: responders
replicates: 20
learners:
  native: {n_estimators: 200}
scenarios:
  responders:
    grid: {n: [500, 2000], share: [0.3, 0.7]}
    variables:
      age: normal(0, 1)
      responds: bernoulli(share)
    features: [age]
    propensity: expit(0.5 * age)
    baseline: age + normal(0, 1)
    effect: where(responds, 2, -1)
"""
STOPPING_STUDY = """
name: stopping
seed: 2  # the rule was chosen on the data of seed 1
replicates: 400
methods: [crf, extended]
bootstrap: {resamples: 1000, stop_early: %s}
learners: {native: {min_node_size: 1, n_estimators: 100}}  # 2000 would take hours
scenarios:
  main: {extends: main, grid: {n: [200], rho: [0.75]}}
"""


def read_fits(stage):
    """Return one row per stored fit of `stage`; the store has one per method and estimand."""
    files = Path("results").glob(f"*/store/{stage}/*/*.parquet")
    return pd.concat(pd.read_parquet(path, columns=["fitted_at", "cpu_seconds"]) for path in files).drop_duplicates()


def measure_small_study(executables, cores=1, repeat_count=3):
    """Return the median CPU seconds of `SMALL_STUDY`, child processes included, for each of the `executables`.

    They take turns, each time in an empty directory. An untimed first round fills the caches of compiled code.
    """

    def measure_run(executable):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            Path("study.yaml").write_text(SMALL_STUDY)
            return measure_command([executable, "run", "study.yaml", "--cores", str(cores)]).cpu_seconds

    return measure_after_warm_up([partial(measure_run, executable) for executable in executables], repeat_count)


def benchmark_small_study(options):
    """Time the tutorial's study, side by side with the command `--baseline` if it is given."""
    executables = [ITEDIST_EXECUTABLE, *filter(None, [options.baseline])]
    cpu_seconds = measure_small_study(executables, options.cores, options.repeats)
    for executable, seconds in zip(executables, cpu_seconds, strict=True):
        print(f"{executable}: {seconds:.1f} CPU seconds")
    if options.baseline:
        print(f"ratio to the baseline: {cpu_seconds[0] / cpu_seconds[1]:.2f}")


def benchmark_early_stopping(options):
    """Compare the cost and coverage of early-stopped bootstraps with the same bootstraps run to completion."""
    indicators = []
    for stop_early in ("true", "false"):
        Path("study.yaml").write_text(STOPPING_STUDY % stop_early)
        measure_command([ITEDIST_EXECUTABLE, "run", "study.yaml", "--cores", options.cores, "--until", "aggregate"])
        summary = pd.read_csv("results/stopping/summary.csv").dropna(subset="resamples_drawn")
        estimates = pd.read_parquet("results/stopping/estimates.parquet").merge(
            summary[["method", "estimand", "truth"]]
        )
        indicators.append(compute_coverage_indicators(estimates["lower"], estimates["upper"], estimates["truth"]))
        resample_fits = read_fits("bootstraps")
        cpu_seconds = resample_fits["cpu_seconds"].sum()
        print(f"stop_early: {stop_early}: {len(resample_fits):,} resamples, {cpu_seconds:.0f} CPU seconds")
        print(summary[["method", "estimand", "coverage", "coverage_mcse", "resamples_drawn"]], flush=True)
    print(f"{np.sum(indicators[0] != indicators[1])} of {len(indicators[0])} coverage indicators changed")


def benchmark_full_size_study(options):
    """Time a large study's dry run, the jobs downstream of synthetic fits, and an up-to-date rerun."""
    study = find_study(options.study).resolve()
    print("dry run:", measure_command([ITEDIST_EXECUTABLE, "run", study, "-n"]), flush=True)
    store = Store.from_manifest(build_manifest(study))
    for cell in store.manifest.cells:
        for stage in STAGES:
            for method in cell.list_methods(stage):
                request = cell.get_request(stage, method)
                write_text(store.get_fit_directory(stage, cell, method) / REQUEST_FILE, json.dumps(request._asdict()))
                for batch in iter_batches(cell, stage):
                    pq.write_table(
                        build_synthetic_fits(batch, request.estimands), store.get_fit_path(cell, method, batch)
                    )
    print(
        "score to report, as jobs:",
        measure_command([ITEDIST_EXECUTABLE, "run", study, "--cores", options.cores]),
        flush=True,
    )
    print("nothing to do:", measure_command([ITEDIST_EXECUTABLE, "run", study]))
    print("itedist report:", measure_command([ITEDIST_EXECUTABLE, "report", store.directory]))
    Path("Snakefile").write_text("rule all:\n    input: []\n")
    print("an empty Snakefile:", measure_command([sys.executable, "-m", "snakemake", "--cores", "1"]))


def build_synthetic_fits(batch, estimands):
    """Return a table of random estimates for `batch`, in the schema of the store."""
    replicate, resample, estimand = np.meshgrid(batch.replicates, batch.resample_indices, estimands, indexing="ij")
    row_count = replicate.size
    columns = {"replicate": replicate.ravel(), "resample": resample.ravel(), "estimand": estimand.ravel()}
    columns |= {"value": np.random.default_rng(0).random(row_count), "fitted_at": (1e4 * replicate + resample).ravel()}
    columns |= {"redraws": np.zeros(row_count, int), "made_by": ['{"versions": {}, "commit": null}'] * row_count}
    return pa.table({name: columns.get(name, pa.nulls(row_count)) for name in FIT_SCHEMA.names}).cast(FIT_SCHEMA)


if __name__ == "__main__":
    checks = {
        "small": benchmark_small_study,
        "stopping": benchmark_early_stopping,
        "full_size": benchmark_full_size_study,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--cores", default="all")
    parser.add_argument("--baseline", type=os.path.abspath, help="for small: the path of another release's `itedist`")
    parser.add_argument("--repeats", type=int, default=3, help="for small: the number of timed runs")
    parser.add_argument("--study", default="paper", help="for full_size: a built-in study, or an absolute path")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        checks[options.check](options)
