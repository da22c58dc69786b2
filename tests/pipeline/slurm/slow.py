"""Tests that slow.sh runs on a SLURM with an accounting database. They wait for real time limits."""

import contextlib
import os
import signal

import pytest
from helpers import TINY_STUDY, edit_study, run_itedist, write_study
from pipeline.slurm.harness import (
    STUDY,
    UNTIL_AGGREGATE,
    GatedRun,
    assert_recovery_from_faults,
    list_jobs,
    run_slurm_command,
    set_site_option,
    wait_until,
)

from itedist.pipeline.slurm.client import query_site_limits
from itedist.pipeline.slurm.placement import Placement

OTHER_CLUSTER = ["--clusters=other"]


@contextlib.contextmanager
def set_accounting_limit(entity, limit, value):
    run_slurm_command("sacctmgr", "--immediate", "modify", *entity.split(), "set", f"{limit}={value}")
    try:
        yield
    finally:
        run_slurm_command("sacctmgr", "--immediate", "modify", *entity.split(), "set", f"{limit}=-1")


def test_run_recovers_from_faults_under_real_submit_limit(tmp_path):
    with set_accounting_limit("user root where account=lab", "MaxSubmitJobs", 1):
        assert_recovery_from_faults(GatedRun(tmp_path), "--account", "lab", *UNTIL_AGGREGATE)


def test_invalid_account_is_reported_once(tmp_path):
    output = run_itedist(tmp_path, "run", write_study(tmp_path, TINY_STUDY).name, "--account", "nobody", succeeds=False)
    assert output.count("Invalid account") == 1
    assert "Pass an --account" in output


@pytest.mark.parametrize("entity", ["qos normal", "account lab", "user root where account=lab"])
def test_site_limits_include_accounting_max_wall(entity):
    with set_accounting_limit(entity, "MaxWall", 7):
        assert query_site_limits.__wrapped__(Placement("test", "lab")) == (7, 16000)
    assert query_site_limits.__wrapped__(Placement()) == (15, 16000)


@pytest.mark.parametrize("account", ["lab", ""])
@pytest.mark.parametrize(("local_minutes", "other_minutes"), [(7, 3), (3, 7)])
def test_site_limits_use_association_of_selected_cluster(account, local_minutes, other_minutes):
    association = f"user root where account={account or 'root'}"
    with (
        set_accounting_limit(f"{association} cluster=test", "MaxWall", local_minutes),
        set_accounting_limit(f"{association} cluster=other", "MaxWall", other_minutes),
    ):
        assert query_site_limits.__wrapped__(Placement(account=account)).minutes == local_minutes
        assert query_site_limits.__wrapped__(Placement(account=account, cluster="other")).minutes == other_minutes


def test_jobs_on_sbatch_clusters_are_submitted_once_and_canceled(tmp_path):
    run, env = GatedRun(tmp_path), os.environ | {"SBATCH_CLUSTERS": "other"}
    with run.start_driver("--executor", "slurm", *UNTIL_AGGREGATE, env=env) as driver:
        interrupted = run.wait_for_blocked_job(2)
        assert " 1 running" in run.get_status()
        driver.send_signal(signal.SIGINT)
        assert driver.wait(timeout=60) != 0
    run.wait_for_state(interrupted, "CANCELLED", OTHER_CLUSTER)
    with run.start_driver("--executor", "slurm", *UNTIL_AGGREGATE, env=env):
        orphan = run.wait_for_blocked_job(4)
    assert not list_jobs(run.directory)

    with run.start_driver("--executor", "slurm", *UNTIL_AGGREGATE):  # on the local cluster
        run.wait_for_state(orphan, "CANCELLED", OTHER_CLUSTER)
        run.wait_for_success()
    assert [job.id for job in list_jobs(run.directory, "fit", OTHER_CLUSTER)] == [interrupted, orphan]
    assert len(list_jobs(run.directory, "simulate", OTHER_CLUSTER)) == 1
    assert "SLURM ended a job" not in run.read_log()
    run.assert_matches_local_run()


def test_job_held_after_reservation_ends_is_reported(tmp_path):
    run = GatedRun(tmp_path)
    reservation = ["ReservationName=course", "Users=root", "Nodes=ALL", "StartTime=now", "Duration=20"]
    run_slurm_command("scontrol", "create", *reservation)
    delay = ["--default-resources", "slurm_extra='--begin=now+600'"]
    with run.start_driver("--partition", "test", "--slurm-reservation", "course", *delay) as driver:
        try:
            wait_until(lambda: len(list_jobs(run.directory)) == 2)
        finally:
            run_slurm_command("scontrol", "update", "ReservationName=course", "EndTime=now+2")
        run.wait_for_message("SLURM holds .*: RESV_DEL_HOLD.*another --slurm-reservation")
        assert " 0 running" in run.get_status()
        driver.send_signal(signal.SIGINT)
        assert driver.wait(timeout=60) != 0
    assert {job.state for job in list_jobs(run.directory)} == {"CANCELLED"}


def test_batch_size_follows_partition_time_limit(tmp_path):
    study = edit_study(
        TINY_STUDY, {"replicates": 100, "scenarios.main.grid.n": [3000], "learners.quick.n_estimators": 8000}
    )
    job_counts = {}
    for partition in ("short", "urgent"):
        command = ["run", write_study(tmp_path, study).name, "--partition", partition, "--verbose"]
        # These requests are rejected, so the run ends at once.
        excessive_memory = ["--set-resources", "simulate:mem_mb=99999", "truth:mem_mb=99999"]
        output = run_itedist(tmp_path, *command, *excessive_memory, succeeds=False)
        (job_counts[partition],) = (int(line.split()[1]) for line in output.splitlines() if line.startswith("fit "))
    assert job_counts["short"] > 1 == job_counts["urgent"]


def test_timed_out_job_resumes_from_saved_fits_repeatedly(tmp_path):
    run = GatedRun(tmp_path, edit_study(STUDY, {"replicates": 4}))
    with run.start_driver("--partition", "short", "--retries", "0", *UNTIL_AGGREGATE):
        for fit_count in (1, 2):
            run.wait_for_state(run.wait_for_blocked_job(fit_count), "TIMEOUT")
        run.wait_for_success()
    run.assert_matches_local_run()


def test_timeout_without_saved_fits_fails_with_advice(tmp_path):
    run = GatedRun(tmp_path)
    with run.start_driver("--partition", "short", "--retries", "0") as driver:
        assert driver.wait(timeout=600) != 0
    (line,) = (line for line in run.read_log().splitlines() if "TIMEOUT" in line)
    assert "--partition" in line
    assert "fit: TIMEOUT" in run.get_status()


def test_requeued_job_is_not_resubmitted_and_canceled_job_is_retried(tmp_path):
    run = GatedRun(tmp_path)
    with run.start_driver("--partition", "requeuing", *UNTIL_AGGREGATE):
        job = run.wait_for_blocked_job(2)
        run.preempt_job()
        run.wait_for_state(job, "PENDING")
        wait_until(lambda: "BeginTime" in run_slurm_command("squeue", "--format=%r"))
        # A requeued job would otherwise be pending for two minutes.
        run_slurm_command("scontrol", "update", f"JobId={job}", "StartTime=now")
        assert run.wait_for_blocked_job(4) == job
        run_slurm_command("scancel", job)
        run.wait_for_state(job, "CANCELLED")
        run.wait_for_success()
    assert [job.state for job in list_jobs(run.directory, "fit")] == ["CANCELLED", "COMPLETED"]
    run.assert_matches_local_run()


def test_purged_job_is_recognized_by_success_marker(tmp_path):
    run = GatedRun(tmp_path)
    with (
        set_site_option("MinJobAge", 2),
        run.start_driver("--partition", "test", "--retries", "0", *UNTIL_AGGREGATE) as driver,
    ):
        run.wait_for_blocked_job(2)
        driver.send_signal(signal.SIGSTOP)
        run.set_fit_limit()
        wait_until(lambda: not list_jobs(run.directory))
        driver.send_signal(signal.SIGCONT)
        run.wait_for_success()
    run.assert_matches_local_run()
