"""Tests that run.sh runs on a SLURM without accounting, which must need no option."""

import os
import re
import signal
import subprocess

import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, run_itedist, run_to_scores, write_study
from pipeline.slurm.harness import (
    UNTIL_AGGREGATE,
    GatedRun,
    assert_recovery_from_faults,
    list_jobs,
    run_slurm_command,
    set_site_option,
    wrap_command,
)

from itedist.pipeline.slurm.client import query_site_limits
from itedist.pipeline.slurm.placement import Placement

# A real submit limit needs the accounting database of slow.py; this copies its messages. It also forbids accounts.
SUBMIT_LIMIT_SCRIPT = """
case " $* " in *" -A "* | *" --account"*) echo "sbatch: error: accounts are forbidden" >&2 && exit 1 ;; esac
exec 9>"$0.lock" && flock 9
if squeue --noheader --partition test | grep -q .; then
  echo "sbatch: error: AssocMaxSubmitJobLimit" >&2
  echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" \\
    "(job submit limit, user's size and/or time limits)" >&2
  exit 1
fi
"""
SCANCEL_BEFORE_22_05_SCRIPT = """case " $* " in *" --me "*) echo "scancel: unrecognized option" >&2 && exit 1 ;; esac"""
LONG_NAME = "".join(map(chr, range(0x4E00, 0x4E2D)))  # 135 bytes, so two of them exceed the limit of a file name
USER_CODE_STUDY = {
    "name": "tiny",
    "replicates": 3,
    "methods": [{"name": "scaled", "python": "mine.py:estimate", "inputs": ["factor.txt"]}],
    "estimands": ["ate", "cate_rmse", {"name": "mean_ratio", "python": "mine.py:compute_mean_ratio"}],
    "learners": {LONG_NAME: {}},
    "scenarios": {LONG_NAME: {"python": "mine.py:simulate", "grid": {"n": [100], "shift": [2]}}},
}
USER_CODE_SOURCE = """
from pathlib import Path

import numpy as np


def simulate(n, rng, shift):
    features = rng.normal(size=(n, 2))
    y0 = 4 + features[:, 0] + rng.normal(size=n)
    y1 = y0 + shift * rng.exponential(size=n)
    return {"features": features, "propensity": np.full(n, 0.5), "y0": y0, "y1": y1, "cate": np.full(n, shift)}


def compute_mean_ratio(population):
    return population.y1.mean() / population.y0.mean()


def estimate(data):
    factor = float(Path(__file__).with_name("factor.txt").read_text())
    treated, untreated = (data.outcome[data.treatment == arm].mean() for arm in (1, 0))
    test_cate = np.zeros(len(data.test_features))
    return {"ate": factor * (treated - untreated), "mean_ratio": treated / untreated, "test_cate": test_cate}
"""


def test_run_matches_local_results_after_preemption_timeout_and_kill(tmp_path):
    run = GatedRun(tmp_path)
    assert_recovery_from_faults(run, "--partition", "test", env=wrap_command(tmp_path, "sbatch", SUBMIT_LIMIT_SCRIPT))
    assert (run.directory / "results/tiny/report.html").exists()


def test_python_scenario_estimand_and_method_inputs_match_local_run(tmp_path):
    for name, options in {"cluster": ["--partition", "test"], "local": []}.items():
        (directory := tmp_path / name).mkdir()
        (directory / "mine.py").write_text(USER_CODE_SOURCE)
        (directory / "factor.txt").write_text("100")
        run_to_scores(directory, USER_CODE_STUDY, *options)
    assert [job.state for job in list_jobs(tmp_path / "cluster", "fit")] == ["COMPLETED"]
    summary = pd.read_csv(tmp_path / "cluster/results/tiny/summary.csv", index_col="estimand")
    assert summary["truth"].drop("cate_rmse").to_dict() == pytest.approx({"ate": 2, "mean_ratio": 1.5}, rel=0.02)
    assert summary["mean"].drop("cate_rmse").to_dict() == pytest.approx({"ate": 200, "mean_ratio": 1.5}, rel=0.4)
    assert summary["mean"]["cate_rmse"] == pytest.approx(2)
    pd.testing.assert_frame_equal(
        read_estimates(tmp_path / "cluster"), read_estimates(tmp_path / "local"), check_exact=True
    )


@pytest.mark.parametrize(
    ("options", "reason", "advice"),
    [
        ("--partition test --set-resources simulate:mem_mb=99999 truth:mem_mb=99999", "Memory specification", "mem_mb"),
        ("--partition nowhere", "Invalid partition name", "sinfo"),
        ("--partition small", "MaxMemPerLimit|PartitionConfig", "more memory"),  # accepted, but never scheduled
    ],
)
def test_rejection_is_reported_once_and_not_retried(tmp_path, options, reason, advice):
    study, env = write_study(tmp_path, TINY_STUDY).name, wrap_command(tmp_path, "sbatch")
    output = run_itedist(tmp_path, "run", study, *options.split(), succeeds=False, env=env)
    (line,) = (line for line in output.splitlines() if re.search(reason, line))
    assert advice in line
    calls = (tmp_path / "calls").read_text()
    assert max(calls.count("--comment rule_simulate"), calls.count("--comment rule_truth")) == 1
    assert "PENDING" not in {job.state for job in list_jobs(tmp_path)}
    assert re.search(f"failed: .*({reason})", run_itedist(tmp_path, "status", study))


def test_fit_longer_than_partition_limit_is_rejected_before_submission(tmp_path):
    study = edit_study(TINY_STUDY, {"scenarios.main.grid.n": [200_000], "learners.quick.n_estimators": 20_000})
    output = run_itedist(tmp_path, "run", write_study(tmp_path, study).name, "--partition", "short", succeeds=False)
    assert "one fit" in output
    assert "Traceback" not in output
    assert not list_jobs(tmp_path)


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        (["--slurm-array-jobs", "fit"], {}, "--slurm-array-jobs is not supported; got 'fit'"),
        ([], {"SBATCH_CLUSTERS": "test,other"}, "one SLURM cluster; got 'test,other'"),
    ],
)
def test_unsupported_setting_is_rejected_before_submission(tmp_path, options, variables, message):
    arguments = [write_study(tmp_path, TINY_STUDY).name, "--partition", "test", *options]
    output = run_itedist(tmp_path, "run", *arguments, succeeds=False, env=os.environ | variables)
    assert message in output
    assert "Traceback" not in output
    assert not list_jobs(tmp_path)


@pytest.mark.parametrize(("enforcement", "expected_minutes"), [("ANY", 15), ("ALL", 1)])
def test_time_limit_of_several_partitions_is_largest_that_sbatch_accepts(enforcement, expected_minutes):
    def is_accepted(minutes):
        command = ["sbatch", "--test-only", "--partition=short,test", f"--time={minutes}", "--mem=10", "--wrap=true"]
        return subprocess.run(command).returncode == 0

    with set_site_option("EnforcePartLimits", enforcement):
        assert query_site_limits.__wrapped__(Placement("short,test")).minutes == expected_minutes
        assert is_accepted(expected_minutes)
        assert not is_accepted(expected_minutes + 1)


def test_sigint_cancels_jobs_with_old_scancel_and_sbatch_partition(tmp_path):
    run = GatedRun(tmp_path)
    env = wrap_command(tmp_path, "scancel", SCANCEL_BEFORE_22_05_SCRIPT) | {"SBATCH_PARTITION": "requeuing"}
    run_slurm_command("scontrol", "update", "PartitionName=requeuing", "State=DOWN")
    try:
        with run.start_driver("--executor", "slurm", env=env) as driver:
            run.wait_for_message("A SLURM job is pending: PartitionDown")
            driver.send_signal(signal.SIGINT)
            assert driver.wait(timeout=60) != 0
    finally:
        run_slurm_command("scontrol", "update", "PartitionName=requeuing", "State=UP")
    assert {job.state for job in list_jobs(run.directory)} == {"CANCELLED"}


def test_held_job_is_reported_with_commands_that_end_hold(tmp_path):
    run = GatedRun(tmp_path)
    with run.start_driver("--partition", "test", *UNTIL_AGGREGATE):
        job = run.wait_for_blocked_job(2)
        run_slurm_command("scontrol", "requeuehold", job)
        run_slurm_command(*run.wait_for_message("holds 1 job: .*(?:held state|REQUEUE_HOLD).*?`(.*?)`")[1].split())
        run_slurm_command("scontrol", "update", f"JobId={job}", "StartTime=now")  # skips a delay of two minutes

        assert run.wait_for_blocked_job(4) == job
        run_slurm_command("scontrol", "requeuehold", "State=SpecialExit", job)
        cancel_command = run.wait_for_message("holds 1 job: SPECIAL_EXIT.*`(scancel .*?)`")[1]
        status = run.get_status()
        assert " 0 running" in status
        assert cancel_command in status
        run_slurm_command(*cancel_command.split())
        run.wait_for_success()
    assert run.read_log().count("SLURM holds") == 2
    run.assert_matches_local_run()
