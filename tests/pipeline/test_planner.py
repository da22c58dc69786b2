"""Batching, job dependencies, and the fits that a change to a study causes."""

import dataclasses
import json
import shutil

import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates
from hypothesis import given
from hypothesis import strategies as st
from in_process import count_new_fits, make_store, read_result_table, run_study

from itedist.estimation.methods.registry import METHODS
from itedist.exceptions import InputError
from itedist.pipeline import cost_model
from itedist.pipeline.jobs import method_runner
from itedist.pipeline.planner import Job, Schedule, iter_batches
from itedist.storage import digests
from itedist.storage.batches import STAGES, Batch, FitSet


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("cell"), TINY_STUDY).manifest.cells[0]


def count_fits_after_edit(directory, changes):
    return count_new_fits(directory, edit_study(TINY_STUDY, changes))


def list_required_rules(directory, study):
    return {job.rule for job in Schedule(make_store(directory, study)).jobs}


@given(
    n=st.integers(1, 10**6),
    counts=st.tuples(st.integers(1, 1200), st.integers(0, 30), st.integers(1, 600)),
    stop_early=st.booleans(),
    max_minutes=st.none() | st.integers(1, 100),
)
def test_batches_partition_fits_within_time_limit(cell, n, counts, stop_early, max_minutes):
    counts = dict(zip(("replicates", "bootstrapped", "resamples"), counts, strict=True))
    process = dataclasses.replace(cell.process, grid={"n": n})
    cell = dataclasses.replace(cell, process=process, stop_early=stop_early, **counts)
    for stage in STAGES:
        batches, covered = list(iter_batches(cell, stage, max_minutes)), FitSet()
        for batch in batches:
            covered.add(batch)
            assert Batch.from_name(batch.name) == batch
            assert cost_model.RUNTIME_SAFETY_FACTOR * cost_model.estimate_batch_cost(cell, batch).seconds <= 60 * (
                max_minutes or 1e9
            )
        assert covered.contains(cell.get_full_batch(stage))
        assert sum(batch.fit_count for batch in batches) == cell.get_full_batch(stage).fit_count


def test_schedule_rejects_fit_longer_than_time_limit(tmp_path):
    study = edit_study(TINY_STUDY, {"scenarios.main.grid.n": [10**6], "learners.quick.n_estimators": 20_000})
    with pytest.raises(InputError, match=r"one fit \(scenario = main, n = 1000000.* minutes, but the limit .* is 2$"):
        Schedule(make_store(tmp_path, study), max_minutes=2)


def test_small_cells_share_jobs_with_correct_dependencies(tmp_path):
    study = edit_study(
        TINY_STUDY, {"scenarios.main.grid.rho": [0, 0.5, 1], "bootstrap": {"resamples": 5, "stop_early": True}}
    )
    jobs = Schedule(make_store(tmp_path, study)).jobs
    assert {job.rule: {dependency.rule for dependency in dependencies} for job, dependencies in jobs.items()} == {
        "simulate": set(),
        "truth": set(),
        "fit": {"simulate"},
        "bootstrap": {"simulate", "truth", "fit"},
        "score": {"truth", "fit", "bootstrap"},
    }
    assert len(jobs) == 5
    assert all(Job.from_tasks(job.tasks) == job for job in jobs)


def test_copied_results_need_no_jobs(fitted_directory):
    assert list_required_rules(fitted_directory, TINY_STUDY) == set()


def test_renaming_reordering_comments_and_cate_cause_no_fits(fitted_directory):
    main = TINY_STUDY["scenarios"]["main"] | {"cate": "0.45 + 0.15 * sbp + 0.1 * sex"}
    study = edit_study(TINY_STUDY, {"scenarios": {"renamed": main}})
    assert count_new_fits(fitted_directory, "# a comment\n" + json.dumps(study, sort_keys=True)) == 0
    assert set(read_result_table(fitted_directory, "summary.csv")["scenario"]) == {"renamed"}


def test_code_change_causes_only_rescoring(fitted_directory, tmp_path, monkeypatch):
    package_copy = shutil.copytree(
        digests.PACKAGE_DIRECTORY, tmp_path / "itedist", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(digests, "PACKAGE_DIRECTORY", package_copy)
    monkeypatch.setattr(digests, "compute_code_digest", digests.compute_code_digest.__wrapped__)
    assert list_required_rules(fitted_directory, TINY_STUDY) == set()
    with (package_copy / "reporting/writer.py").open("a") as code:
        code.write("GRAY = 'black'\n")
    assert list_required_rules(fitted_directory, TINY_STUDY) == {"score"}


def test_new_cells_are_fitted_once_and_reverting_causes_no_fits(fitted_directory):
    original = read_estimates(fitted_directory)
    new_cells = {
        "scenarios.main.grid.rho": [0, 1],
        "scenarios.duplicate": TINY_STUDY["scenarios"]["main"] | {"grid": {"n": [100], "rho": [1]}},
    }
    assert count_fits_after_edit(fitted_directory, new_cells) == 4
    shutil.rmtree(fitted_directory / "results/tiny/store/data")  # new data must not invalidate stored fits
    assert count_fits_after_edit(fitted_directory, {"learners.second": {"n_estimators": 50}}) == 4
    assert set(read_result_table(fitted_directory, "summary.csv")["rho"]) == {0}
    assert count_fits_after_edit(fitted_directory, {}) == 0
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), original)


def test_increased_counts_add_fits_and_match_single_run(fitted_directory, unfitted_directory):
    assert count_fits_after_edit(fitted_directory, {"bootstrap": {"resamples": 3, "replicates": 2}}) == 2 * 3
    final = {"replicates": 6, "bootstrap": {"resamples": 5, "replicates": 3}}
    assert count_fits_after_edit(fitted_directory, final) == 2 + (3 * 5 - 2 * 3)
    run_study(unfitted_directory, edit_study(TINY_STUDY, final))
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )
    assert (
        count_fits_after_edit(fitted_directory, {"replicates": 3, "bootstrap": {"resamples": 4, "replicates": 1}}) == 0
    )
    assert set(read_result_table(fitted_directory, "summary.csv")["replicates"]) == {3}


def test_setting_change_refits_only_affected_cells(fitted_directory):
    two_sizes = {"scenarios.main.grid.n": [100, 120]}
    assert count_fits_after_edit(fitted_directory, two_sizes) == 4
    assert (
        count_fits_after_edit(fitted_directory, two_sizes | {"learners.quick.min_node_size": {120: 2, "default": 5}})
        == 4
    )
    assert count_fits_after_edit(fitted_directory, {"seed": 2}) == 4
    assert count_fits_after_edit(fitted_directory, {"learners.quick.min_node_size": [5, 10]}) == 4
    assert list(read_result_table(fitted_directory, "summary.csv").columns[:6]) == [
        "scenario",
        "n",
        "rho",
        "learner",
        "min_node_size",
        "method",
    ]


def test_new_method_runs_alone_and_keeps_stored_files(fitted_directory, unfitted_directory, monkeypatch):
    bootstrap = {"bootstrap": {"resamples": 3, "replicates": 2}}
    run_study(unfitted_directory, edit_study(TINY_STUDY, bootstrap | {"methods": ["debiased", "crf", "extended"]}))
    count_fits_after_edit(fitted_directory, bootstrap)
    original = read_estimates(fitted_directory)
    stored = {path: path.read_bytes() for path in fitted_directory.glob("results/tiny/store/*/*/*.parquet")}
    monkeypatch.setattr(method_runner, "METHODS", {"debiased": METHODS["debiased"]})
    assert (
        count_fits_after_edit(fitted_directory, bootstrap | {"methods": ["debiased", "crf", "extended"]}) == 4 + 2 * 3
    )
    assert len(read_estimates(fitted_directory).query("method == 'debiased'")) == 4 * 3
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )
    assert stored == {path: path.read_bytes() for path in stored}
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory).query("method != 'debiased'").reset_index(drop=True),
        original,
        check_exact=True,
    )
    assert count_fits_after_edit(fitted_directory, {"methods": ["extended"]}) == 0


def test_new_estimand_is_resampled_only_if_required(fitted_directory, unfitted_directory):
    study = {"bootstrap": {"resamples": 3, "replicates": 2}, "estimands": ["ate", "sd", "pep"]}
    count_fits_after_edit(fitted_directory, study)
    original = read_estimates(fitted_directory)
    study["estimands"] += ["cate_rmse", "distance"]
    assert count_fits_after_edit(fitted_directory, study) == 4
    study["estimands"] += ["quantile(.1)"]
    assert count_fits_after_edit(fitted_directory, study) == 4 + 2 * 3
    unchanged = read_estimates(fitted_directory).query("estimand in ['ate', 'sd', 'pep']").reset_index(drop=True)
    pd.testing.assert_frame_equal(unchanged, original, check_exact=True)
    run_study(unfitted_directory, edit_study(TINY_STUDY, study))
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )
    assert count_fits_after_edit(fitted_directory, study | {"estimands": ["quantile(0.10)", "distance"]}) == 0
    assert (
        count_fits_after_edit(fitted_directory, study | {"scenarios.main.cate": "0.45 + 0.15 * sbp + 0.1 * sex"}) == 4
    )


def test_truncated_fit_file_is_reported_and_refitted_after_deletion(fitted_directory):
    original, path = read_estimates(fitted_directory), min(fitted_directory.glob("results/tiny/store/fits/*/*.parquet"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=f"{path.parent.name}/0-4.parquet: the file is damaged"):
        run_study(fitted_directory, TINY_STUDY)
    path.unlink()
    assert count_new_fits(fitted_directory, TINY_STUDY) == 4
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), original, check_exact=True)
