"""Print the table of docs/explanation/performance.md, as Markdown. Run it on an idle machine."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import warnings
from functools import partial
from typing import NamedTuple

from causaldata import nhefs_complete
from common import (
    ITEDIST_EXECUTABLE,
    fit_paper_model,
    measure_after_warm_up,
    measure_command,
    measure_cpu_seconds,
    measure_interleaved,
    simulate_observations,
)
from econml.dml import CausalForestDML
from scaling import measure_fit_cpu_seconds
from speed import count_rounds, measure_grf_seconds, measure_itedist_seconds
from stacking import FIRST_SEED, draw_sample, simulate_sparse_wide
from threadpoolctl import threadpool_limits

from itedist import ExtendedCausalForest
from itedist.pipeline.thread_counts import SINGLE_THREAD_ENVIRONMENT
from workflow import measure_small_study

ROUND_COUNT = 3
TREE_COUNT = 2000
NHEFS_FEATURES = "sex,race,age,education,smokeintensity,smokeyrs,exercise,active,wt71"


class Row(NamedTuple):
    task: str
    peer: str
    seconds: float
    peer_seconds: float | None = None  # None if the peer is absent

    def format_markdown(self):
        comparison = "peer not available | "
        if self.peer_seconds is not None:
            ratio = self.peer_seconds / self.seconds
            description = f"{ratio:.1f}× as fast" if ratio >= 1 else f"{1 / ratio:.1f}× as long"
            comparison = f"{self.peer_seconds:.3g} | {description}"
        return f"| {self.task} | {self.seconds:.3g} | {self.peer} | {comparison} |"


def compare_default_fit(n, feature_count, options):
    simulate = partial(simulate_sparse_wide, n=n, feature_count=feature_count)
    outcome, treatment, X, _ = draw_sample(simulate, FIRST_SEED)
    models = [ExtendedCausalForest(), CausalForestDML(discrete_treatment=True, n_jobs=1)]
    timers = [partial(measure_cpu_seconds, partial(model.fit, outcome, treatment, X=X)) for model in models]
    return Row(f"The default `fit`, {n:,} × {feature_count}", "EconML", *measure_after_warm_up(timers, ROUND_COUNT))


def list_executables(options):
    return [ITEDIST_EXECUTABLE, *filter(None, [options.baseline])]


def compare_analyze_command(options):
    def measure_analyze(executable):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            nhefs_complete.load_pandas().data.to_csv("nhefs.csv", index=False)
            arguments = f"analyze nhefs.csv --outcome wt82_71 --treatment qsmk --features {NHEFS_FEATURES} --out out"
            return measure_command([executable, *arguments.split()]).cpu_seconds

    timers = [partial(measure_analyze, executable) for executable in list_executables(options)]
    return Row("`itedist analyze` on NHEFS", "The baseline release", *measure_after_warm_up(timers, ROUND_COUNT))


def compare_small_study(options):
    seconds = measure_small_study(list_executables(options), repeat_count=ROUND_COUNT)
    return Row("`itedist run` on 80 small fits", "The baseline release", *seconds)


def has_grf(rscript):
    command = [rscript, "-e", "loadNamespace('grf')"]
    return bool(shutil.which(rscript)) and subprocess.run(command, capture_output=True, check=False).returncode == 0


def compare_paper_fit(n, options):
    data = simulate_observations(n)
    timers = [partial(measure_itedist_seconds, data, "native", TREE_COUNT)]
    if has_grf(options.rscript):
        timers.append(partial(measure_grf_seconds, options.rscript, data, TREE_COUNT))
    return Row(f"The paper's fit, {n:,} rows", "grf", *measure_interleaved(timers, count_rounds(n)))


def compare_sample_sizes(n, options):
    """Time the paper's fit at `10 * n` rows, and at `n` rows both before and after it."""
    measure_small_fit = partial(measure_fit_cpu_seconds, simulate_observations(n), ROUND_COUNT)
    seconds_before = measure_small_fit()
    large_seconds = measure_fit_cpu_seconds(simulate_observations(10 * n))
    small_seconds = statistics.mean([seconds_before, measure_small_fit()])
    return Row(f"The paper's fit, {10 * n:,} rows", f"The same fit, {n:,} rows", large_seconds, small_seconds)


ROWS = {
    **{
        f"default-{n}x{feature_count}": partial(compare_default_fit, n, feature_count)
        for n, feature_count in [(600, 12), (2500, 40), (450, 300)]
    },
    "analyze": compare_analyze_command,
    "study": compare_small_study,
    **{f"grf-{n}": partial(compare_paper_fit, n) for n in (230, 1700, 18_000)},
    "scaling": partial(compare_sample_sizes, 20_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS, help="the rows to measure (default: all)")
    parser.add_argument("--rscript", default="Rscript", help="Rscript executable of an R installation with grf")
    parser.add_argument("--baseline", type=os.path.abspath, help="the path of another release's `itedist` command")
    options = parser.parse_args()
    if options.baseline and not shutil.which(options.baseline):
        parser.error(f"--baseline must be an executable file; got {options.baseline}")
    fit_paper_model(simulate_observations(200), "native")  # warm-up: compiles the kernels
    print("| Task | CPU seconds | Peer | Peer's CPU seconds | Ratio |\n|---|--:|---|--:|--:|")
    for name in options.rows or ROWS:
        print(ROWS[name](options).format_markdown(), flush=True)


if __name__ == "__main__":
    os.environ |= SINGLE_THREAD_ENVIRONMENT  # for child processes, and for libraries that are not yet loaded
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
