"""The half-sample bootstrap of one data set, in parallel."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs
from tqdm.auto import tqdm

from itedist.estimation.bootstrap import Resample, Resampler, sample_half
from itedist.estimation.data import Observations
from itedist.estimation.fit import Dataset, ForestFit

# From this row count on, the threads share one resample's trees, so that memory does not grow with the core count.
_MIN_ROWS_FOR_TREE_THREADS = 20_000


class BootstrapOptions(NamedTuple):
    resamples: int
    n_jobs: int = -1
    progress: bool = True


def choose_resample_count(data: Observations) -> int:
    value_count = data.features.size
    return 199 if value_count <= 100_000 else 79 if value_count <= 1_000_000 else 39


def run_bootstrap(
    fit: ForestFit, statistic: Callable[[Dataset], Any], options: BootstrapOptions, start: int = 0
) -> list[Resample]:
    """Evaluate `statistic` on the half-samples numbered from `start` to `options.resamples`."""
    core_count = effective_n_jobs(options.n_jobs)
    tree_jobs, resample_jobs = (core_count, 1) if len(fit.y) >= _MIN_ROWS_FOR_TREE_THREADS else (1, core_count)
    settings = dataclasses.replace(fit.settings, n_jobs=tree_jobs)
    # The native kernels release the GIL; the many small steps of EconML and of boosting do not.
    releases_gil = settings.forest == "native" and settings.nuisances == "forest"
    parallel = Parallel(resample_jobs, prefer="threads" if releases_gil else "processes", return_as="generator")
    indices = range(start, options.resamples)
    resamplers = (Resampler(fit.data, settings, fit.nuisances.seed, index, sample_half) for index in indices)
    results = parallel(delayed(resampler.apply)(statistic) for resampler in resamplers)
    return list(tqdm(results, "Bootstrap", len(indices), unit="resample", mininterval=1, disable=not options.progress))
