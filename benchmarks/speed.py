"""Measure the single-core CPU seconds of the paper's estimator, against R's grf.

Each fit is timed with kernels compiled for this CPU, and for a CPU that has AVX2 but not AVX-512.
"""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd
from common import (
    DATA_SHAPES,
    fit_paper_model,
    get_min_node_size,
    measure_cpu_seconds,
    measure_interleaved,
    simulate_observations,
)

from itedist.pipeline.thread_counts import SINGLE_THREAD_ENVIRONMENT

CPU_ENVIRONMENTS = {"own": {}, "AVX2": {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "+avx2"}}


def measure_grf_seconds(rscript, data, tree_count):
    """Return the median CPU seconds of grf.R's fit of `data`."""
    n = len(data.outcome)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pd.DataFrame(data.features).assign(y=data.outcome, a=data.treatment).to_csv(file.name, index=False)
        arguments = [
            Path(__file__).with_name("grf.R"),
            file.name,
            tree_count,
            get_min_node_size(n),
            3 if n < 1000 else 1,
        ]
        return float(subprocess.check_output([rscript, *map(str, arguments)]))


def measure_itedist_seconds(data, forest, tree_count):
    """Return the median CPU seconds of itedist's fit of `data`."""
    repeat_count = max(1, 10_000 // len(data.outcome)) if forest == "native" else 1
    return measure_cpu_seconds(fit_paper_model, data, forest, tree_count, repeat_count=repeat_count)


def start_worker(environment, forest):
    """Return a warmed-up one-process pool. Numba reads the CPU name once per process."""
    with mock.patch.dict(os.environ, SINGLE_THREAD_ENVIRONMENT | environment):
        pool = multiprocessing.get_context("spawn").Pool(1)
    pool.apply(measure_itedist_seconds, (simulate_observations(230), forest, 100))
    return pool


def count_rounds(n, shape="main"):
    """Return the number of interleaved rounds, which is smaller where grf is slow."""
    return 1 if shape != "main" or n > 5000 else 3 if n > 1000 else 7


def compare_timings(options, workers, n, shape):
    """Return a summary of the median timings of grf and of each worker."""
    data = simulate_observations(n, shape)
    timers = [partial(measure_grf_seconds, options.rscript, data, options.trees)]
    arguments = (data, options.forest, options.trees)
    timers += [partial(pool.apply, measure_itedist_seconds, arguments) for pool in workers.values()]
    grf_seconds, *medians = measure_interleaved(timers, count_rounds(n, shape))
    summaries = [
        f"{name} {seconds:.3g} s ({grf_seconds / seconds:.1f}×)" for name, seconds in zip(workers, medians, strict=True)
    ]
    return "; ".join([f"grf {grf_seconds:.3g} s", *summaries])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="Rscript executable of an R installation with grf")
    parser.add_argument("--forest", default="native")
    parser.add_argument("--trees", type=int, default=2000)
    parser.add_argument("--n", nargs="+", type=int, default=[200, 230, 1700, 18000])
    parser.add_argument("--shape", nargs="+", choices=DATA_SHAPES, default=DATA_SHAPES[:1])
    parser.add_argument("--processor", nargs="+", choices=CPU_ENVIRONMENTS, default=list(CPU_ENVIRONMENTS))
    options = parser.parse_args()
    workers = {name: start_worker(CPU_ENVIRONMENTS[name], options.forest) for name in options.processor}
    for n in options.n:
        for shape in options.shape:
            print(f"{options.forest}, n = {n}, {shape}: {compare_timings(options, workers, n, shape)}", flush=True)
    for pool in workers.values():
        pool.terminate()


if __name__ == "__main__":
    main()
