"""Checkpoints and early stopping. A fast user-defined method replaces the forests in long bootstraps."""

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates
from in_process import count_new_fits, list_stored_fits, make_store, read_result_table, run_study
from scipy import stats

from itedist.estimation.intervals import compute_percentile_interval
from itedist.pipeline.job_main import run_job
from itedist.pipeline.jobs.fitter import Fitter
from itedist.pipeline.jobs.report import rebuild_report
from itedist.pipeline.planner import Schedule
from itedist.pipeline.progress import measure_progress
from itedist.scoring.early_stopping import STOPPING_CHECKPOINTS, count_required_resamples

METHOD_SOURCE = """
def estimate(data, shift):
    treated = data.treatment == 1
    return {"ate": data.outcome[treated].mean() - data.outcome[~treated].mean() + shift}
"""

SMALL_BIAS_METHOD = {"name": "near", "python": "mine.py:estimate", "params": {"shift": 0.8}}
LARGE_BIAS_METHOD = {"name": "far", "python": "mine.py:estimate", "params": {"shift": 9}}

STUDY = edit_study(
    TINY_STUDY, {"methods": [SMALL_BIAS_METHOD], "replicates": 6, "bootstrap": {"resamples": 200, "stop_early": True}}
)


@pytest.fixture(autouse=True)
def _write_method_source(fitted_directory, unfitted_directory):
    for directory in (fitted_directory, unfitted_directory):
        (directory / "mine.py").write_text(METHOD_SOURCE)


def test_interrupted_job_saves_fits_for_report_and_resume(unfitted_directory, monkeypatch):
    results, compute_rows = unfitted_directory / "results/tiny", Fitter.compute_rows

    def interrupt_third_replicate(self, replicate, *arguments):
        if replicate == 2:
            raise KeyboardInterrupt
        return compute_rows(self, replicate, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fitter, "compute_rows", interrupt_third_replicate)
        run_study(unfitted_directory, TINY_STUDY)
    saved_fits = list_stored_fits(unfitted_directory)
    assert len(saved_fits) == measure_progress(make_store(unfitted_directory, TINY_STUDY)).completed_count == 2
    assert rebuild_report(results).results.unfinished_cell_count == 1
    assert "| 2\\* |" in (results / "tables/table1.md").read_text()
    assert list_stored_fits(unfitted_directory) == saved_fits
    assert count_new_fits(unfitted_directory, TINY_STUDY) == 2
    assert not list(results.rglob("*.progress.parquet"))
    assert pd.read_csv(results / "summary.csv")["finished"].all()


def test_duplicate_job_changes_no_fits(unfitted_directory):
    jobs = list(Schedule(make_store(unfitted_directory, TINY_STUDY)).jobs)
    store = run_study(unfitted_directory, TINY_STUDY)
    before = list_stored_fits(unfitted_directory)
    for job in jobs:
        run_job(store, *job)
    assert list_stored_fits(unfitted_directory) == before


def test_early_stopping_is_independent_of_batching(fitted_directory, unfitted_directory):
    resample_count = count_new_fits(fitted_directory, STUDY) - 6
    assert 6 * 39 < resample_count < 6 * 200
    assert read_result_table(fitted_directory, "summary.csv")["resamples_drawn"][0] == pytest.approx(resample_count / 6)

    jobs = Schedule(make_store(unfitted_directory, STUDY), max_minutes=0.5).jobs
    assert any(dependency.rule == job.rule == "bootstrap" for job in jobs for dependency in jobs[job])
    fit_count = count_new_fits(unfitted_directory, STUDY, max_minutes=0.5, max_jobs=len(jobs) // 2) + count_new_fits(
        unfitted_directory, STUDY, max_minutes=0.8
    )
    assert fit_count == 6 + resample_count
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )


def test_early_stopping_is_independent_between_methods(fitted_directory, unfitted_directory):
    run_study(fitted_directory, STUDY)
    run_study(unfitted_directory, edit_study(STUDY, {"methods": [SMALL_BIAS_METHOD, LARGE_BIAS_METHOD]}))
    pd.testing.assert_frame_equal(
        read_estimates(unfitted_directory).query("method == 'near'"), read_estimates(fitted_directory), check_exact=True
    )
    far = read_result_table(unfitted_directory, "summary.csv").query("method == 'far'").iloc[0]
    assert (far["resamples"], far["resamples_drawn"], far["coverage"], far["finished"]) == (200, 39, 0, True)
    assert np.isnan(far["interval_width"])


def test_toggling_early_stopping_fits_only_missing_resamples(fitted_directory):
    initial_count = count_new_fits(fitted_directory, STUDY)
    stopped = read_estimates(fitted_directory)
    assert (
        initial_count + count_new_fits(fitted_directory, edit_study(STUDY, {"bootstrap.stop_early": False}))
        == 6 + 6 * 200
    )
    assert not read_estimates(fitted_directory)["stopped"].any()
    assert count_new_fits(fitted_directory, STUDY) == 0
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), stopped, check_exact=True)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.gamma(4, -2, 0.5)], ids=["normal", "skewed"])
@pytest.mark.parametrize("bias", [0, -3])
def test_early_stopping_saves_three_quarters_and_rarely_changes_coverage(distribution, bias):
    rng = np.random.default_rng(0)
    values = rng.normal(bias, 1 - bias / 3, (2000, 1, 1)) + distribution.rvs((2000, 1, 1000), random_state=rng)
    required_counts = count_required_resamples(values, np.full(2000, 1000), np.zeros(1))
    assert {39, 59} <= set(required_counts) <= {*STOPPING_CHECKPOINTS, 1000}
    early = np.array(
        [
            compute_percentile_interval(row[0, :resample_count])
            for row, resample_count in zip(values, required_counts, strict=True)
        ]
    )
    full = compute_percentile_interval(values[:, 0]).T
    assert np.mean((early.prod(axis=1) < 0) != (full.prod(axis=1) < 0)) < 0.01
    assert required_counts.mean() < 250
