"""Measure how the native forest scales with clusters and threads, and its peak memory. Run it on an idle machine."""

import resource
import statistics
import time

import numpy as np
from common import fit_paper_model, measure_cpu_seconds, simulate_observations
from threadpoolctl import threadpool_limits


def measure_fit_wall_seconds(data, n_jobs):
    start_time = time.monotonic()
    fit_paper_model(data, "native", n_jobs=n_jobs)
    return time.monotonic() - start_time


def measure_fit_cpu_seconds(data, repeat_count=1):
    return measure_cpu_seconds(fit_paper_model, data, "native", repeat_count=repeat_count)


def assign_clusters(data, cluster_count):
    """Return `data` with random clusters of highly unequal sizes."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(cluster_count))
    return data._replace(groups=rng.choice(cluster_count, len(data.outcome), p=probabilities))


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def main():
    measure_fit_cpu_seconds(simulate_observations(200))  # warm-up: compiles the kernels
    for n, cluster_count, repeat_count in [(230, 40, 25), (2000, 40, 7), (20_000, 200, 3)]:
        data = simulate_observations(n)
        ratio = statistics.median(
            measure_fit_cpu_seconds(assign_clusters(data, cluster_count)) / measure_fit_cpu_seconds(data)
            for _ in range(repeat_count)
        )
        print(f"n = {n}: {ratio:.2f} times as long in {cluster_count} clusters")

    for n in (20_000, 200_000):
        fit_paper_model(simulate_observations(n), "native")
        print(f"n = {n}: {get_peak_megabytes()} MB")
    data = simulate_observations(20_000)
    speedup = statistics.median(measure_fit_wall_seconds(data, 1) / measure_fit_wall_seconds(data, 2) for _ in range(3))
    print(f"two threads: {speedup:.2f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
