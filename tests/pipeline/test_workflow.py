"""The conventions of a Snakemake workflow, each through plain `snakemake`."""

import json
import re
import shutil

import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, write_study
from in_process import list_stored_fits, read_provenance, run_snakemake, run_study, scale_stored_estimate

from itedist.resources import SNAKEFILE
from itedist.storage.locks import acquire_run_lock

CELLS = "results/tiny/cells"
FIRST_SUMMARY = f"{CELLS}/main/n~100/rho~0/quick/summary.csv"
GRID_STUDY = edit_study(
    TINY_STUDY, {"scenarios.main.grid": {"rho": [0, 0.5], "n": [100]}, "learners.quick.min_node_size": [5, 8]}
)


def list_dag_nodes(directory):
    """Return the label and the style of each node of `--dag`."""
    nodes = re.findall(r'label = "(.*?)".*style="(.*)"', run_snakemake(directory, "--dag"))
    return {label.replace("\\n", " | "): style for label, style in nodes}


def test_dag_names_cells_and_draws_finished_jobs_with_dashes(fitted_directory, unfitted_directory):
    write_study(unfitted_directory, GRID_STUDY)
    assert set(list_dag_nodes(unfitted_directory)) >= {
        "simulate | batch: replicates~0-4_cells~2 | point: n~100/rho~0 | scenario: main",
        "fit | batch: replicates~0-4_cells~4 | learner: quick/min_node_size~5 | point: n~100/rho~0 | scenario: main",
        "summarize | learner: quick/min_node_size~8 | point: n~100/rho~0.5 | scenario: main",
    }
    run_snakemake(fitted_directory, FIRST_SUMMARY)
    dashed_rules = {label.split()[0] for label, style in list_dag_nodes(fitted_directory).items() if "dashed" in style}
    assert dashed_rules == {"simulate", "truth", "fit", "score", "summarize"}


def test_cell_summary_runs_its_cell_alone_and_logs_each_job(unfitted_directory):
    write_study(unfitted_directory, GRID_STUDY)
    cell, results = "main/n~100/rho~0.5/quick/min_node_size~8", unfitted_directory / "results/tiny"
    output = run_snakemake(unfitted_directory, f"{CELLS}/{cell}/summary.csv")
    assert "report.html" not in output
    assert len(list_stored_fits(unfitted_directory)) == 4
    assert not (results / "summary.csv").exists()
    logs = {str(path.relative_to(results / "store/logs")): path.read_text() for path in results.rglob("*.log")}
    assert "simulated the data" in logs["simulate/main/n~100/rho~0.5/replicates~0-4.log"]
    assert f"{cell}/replicates~0-4: fitted the replicates" in logs[f"fit/{cell}/replicates~0-4.log"]
    assert f"{cell}: scored" in logs[f"score/{cell}/cells~1.log"]

    run_study(unfitted_directory, GRID_STUDY)
    expected = pd.read_csv(results / "summary.csv").query("rho == 0.5 and min_node_size == 8").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(results / "cells" / cell / "summary.csv"), expected)


def test_unknown_cell_is_rejected_with_closest_cell(fitted_directory):
    output = run_snakemake(fitted_directory, FIRST_SUMMARY.replace("rho~0", "rho~0.0"), succeeds=False)
    assert "no cell 'main/n~100/rho~0.0/quick'; did you mean 'main/n~100/rho~0/quick'?" in output
    assert "Traceback" not in output


def test_config_overrides_study_and_outdates_cell_summary(fitted_directory):
    run_snakemake(fitted_directory, FIRST_SUMMARY, "--config", "replicates=3", "methods=[crf]")
    summary = pd.read_csv(fitted_directory / FIRST_SUMMARY)
    assert (set(summary["replicates"]), set(summary["method"])) == ({3}, {"crf"})
    run_snakemake(fitted_directory, FIRST_SUMMARY)  # the original scores are stored, and older than that summary
    assert set(pd.read_csv(fitted_directory / FIRST_SUMMARY)["replicates"]) == {4}
    assert "Nothing to be done" in run_snakemake(fitted_directory, FIRST_SUMMARY)


def test_config_rejects_unknown_key(fitted_directory):
    output = run_snakemake(fitted_directory, "-n", "--config", "replicate=3", succeeds=False)
    assert "unknown key 'replicate'; did you mean 'replicates'?" in output


def test_forceall_recomputes_every_step_and_changes_nothing(fitted_directory):
    fits, estimates = list_stored_fits(fitted_directory), read_estimates(fitted_directory)
    run_snakemake(fitted_directory, "-F", "--until", "aggregate")
    for rule in ("simulate", "truth", "fit", "score"):
        (log_path,) = (fitted_directory / "results/tiny/store/logs" / rule).rglob("*.log")
        assert "recomputed the stored values; differences: 0" in log_path.read_text()
    assert list_stored_fits(fitted_directory) == fits
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), estimates, check_exact=True)


def test_forcerun_fit_names_difference_and_keeps_stored_value(fitted_directory):
    path = scale_stored_estimate(fitted_directory, 1 + 1e-8)
    content = path.read_bytes()
    output = run_snakemake(fitted_directory, "--forcerun", "fit", succeeds=False)
    assert re.search(r"main/n~100/rho~0/quick/replicates~0-4: replicate 2, \w+, sd value: stored \d", output)
    assert "(relative): 1. The stored values were kept" in output
    assert path.read_bytes() == content


def test_forcing_cell_summary_recomputes_its_scores_only(fitted_directory):
    run_snakemake(fitted_directory, FIRST_SUMMARY, "--force")
    (log_path,) = fitted_directory.glob("results/tiny/store/logs/**/*.log")
    assert "main/n~100/rho~0/quick: recomputed the stored values; differences: 0" in log_path.read_text()


def test_module_runs_users_config_with_lock_handlers_and_no_repeated_work(fitted_directory):
    config = edit_study(TINY_STUDY, {"replicates": 5})
    (fitted_directory / "Snakefile").write_text(
        f"module study:\n    snakefile: {str(SNAKEFILE)!r}\n    config: {config!r}\n"
        "use rule * from study as study_*\n"
        "rule mine:\n    input: 'results/tiny/summary.csv'\n    output: 'mine.csv'\n    shell: 'cp {input} {output}'\n"
        "onsuccess:\n    print('the handler of the user')\n"
    )
    lock = acquire_run_lock(fitted_directory / "results/tiny")
    assert "another run" in run_snakemake(fitted_directory, "mine", snakefile="Snakefile", succeeds=False)
    lock.release()
    assert "the handler of the user" in run_snakemake(fitted_directory, "mine", snakefile="Snakefile")
    assert set(pd.read_csv(fitted_directory / "mine.csv")["replicates"]) == {5}
    assert read_provenance(fitted_directory)["study"]["replicates"] == 5
    assert "Nothing to be done" in run_snakemake(fitted_directory, "mine", snakefile="Snakefile")


@pytest.mark.parametrize(
    ("changes", "directive", "message"),
    [({"replicates": 2}, "", "would replace by fewer"), ({}, "    prefix: 'elsewhere'\n", "takes no `prefix`")],
)
def test_module_is_checked_before_it_runs(fitted_directory, changes, directive, message):
    shutil.rmtree(fitted_directory / "results/tiny/store")
    (fitted_directory / "Snakefile").write_text(
        f"module study:\n    snakefile: {str(SNAKEFILE)!r}\n    config: {edit_study(TINY_STUDY, changes)!r}\n"
        f"{directive}use rule * from study\n"
    )
    assert message in run_snakemake(fitted_directory, snakefile="Snakefile", succeeds=False)


def test_no_job_requests_more_than_max_minutes(unfitted_directory):
    write_study(unfitted_directory, edit_study(TINY_STUDY, {"replicates": 500, "learners.quick.n_estimators": 90_000}))
    runtimes = re.findall(
        r"runtime=(\d+)", run_snakemake(unfitted_directory, "-n", "--config", "itedist_max_minutes=5")
    )
    assert len(runtimes) > 4
    assert max(map(int, runtimes)) == 5


def test_job_that_parses_snakefile_again_runs_submitted_plan(unfitted_directory):
    """Executors other than SLURM's start each job with `--mode remote`."""
    store = run_study(unfitted_directory, TINY_STUDY, max_jobs=1)
    manifest_path = store.get_manifest_path(store.directory)
    plan = {"run": "abc", "manifest": str(manifest_path), "forced_rules": [], "forced_cells": []}
    plan["jobs"] = {"fit/main/n~100/rho~0/quick/replicates~0-4": ["fit", "0.0-4"]}
    (store.root / "jobs").mkdir()
    (store.root / "jobs/jobs.json").write_text(json.dumps(plan))
    write_study(unfitted_directory, edit_study(TINY_STUDY, {"seed": 9}))  # an edit during the run
    job = "fit:scenario=main,point=n~100/rho~0,learner=quick,batch=replicates~0-4"
    options = ["--target-jobs", job, "--allowed-rules", "fit", "--mode", "remote", "--force", "--no-hooks"]
    run_snakemake(unfitted_directory, *options)
    assert (store.root / "jobs/abc/fit/main/n~100/rho~0/quick/replicates~0-4.done").exists()
    assert len(list_stored_fits(unfitted_directory)) == 4
