"""The output of `itedist status`."""

import dataclasses
import os
import re

import pytest
from helpers import TINY_STUDY, edit_study, run_itedist, run_to_scores, write_study
from in_process import run_study

from itedist.pipeline import status
from itedist.pipeline.preflight import build_manifest
from itedist.pipeline.progress import Progress
from itedist.pipeline.slurm import client
from itedist.pipeline.slurm.run_record import RunRecord
from itedist.storage.locks import acquire_run_lock
from itedist.storage.store import Store

RECORD = RunRecord("login1", 0, slurm=True, clusters=[], jobs=20, done=5, begun=4, failed=["fit: TIMEOUT"] * 2)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store.from_manifest(build_manifest(write_study(tmp_path, TINY_STUDY)))


def test_status_of_new_study_creates_no_directory(store):
    assert re.search(r"no active run\nFits: 0 of 4 done.*\nTime left: about", status.format_status(store))
    assert not store.directory.exists()


def test_status_of_active_run_counts_its_jobs_and_remaining_time(store, monkeypatch):
    suffix = client.compute_job_suffix(store.directory)
    queue = [("RUNNING", suffix), ("RUNNING", suffix), ("RUNNING", "other"), ("PENDING", suffix), ("COMPLETED", suffix)]
    squeue_output = "".join(f"1|{state}|node|main|itedist_{name}|Priority\n" for state, name in queue)
    monkeypatch.setattr(client, "run_slurm_command", lambda *_: squeue_output)
    monkeypatch.setattr(status, "measure_progress", lambda _: Progress(1000, 250, 3, remaining_seconds=12 * 3600))
    RECORD.write(store.directory)
    lock = acquire_run_lock(store.directory)
    assert status.format_status(store).splitlines()[1:] == [
        "Fits: 250 of 1,000 done; replicates with a failure: 3",
        "Jobs of the run: 5 done, 2 running, 11 waiting, 2 failed",
        "  2 failed: fit: TIMEOUT",
        "  1 in SLURM's queue: Priority",
        "Time left: about 6.0 hours on these 2 cores (about 12 hours on one core)",
    ]
    dataclasses.replace(RECORD, slurm=False).write(store.directory)
    assert "5 done, 4 running, 9 waiting" in status.format_status(store)
    RECORD.write(store.directory)
    lock.release()
    assert "Orphaned SLURM jobs of the last run: 3" in status.format_status(store)


def test_status_of_active_run_ignores_later_study_edits(store, tmp_path):
    run_study(tmp_path, TINY_STUDY)
    dataclasses.replace(RECORD, slurm=False).write(store.directory)
    edited_store = Store.from_manifest(build_manifest(write_study(tmp_path, edit_study(TINY_STUDY, {"replicates": 9}))))
    lock = acquire_run_lock(store.directory)
    assert "4 of 4 done" in status.format_status(edited_store)
    lock.release()
    assert "4 of 9 done" in status.format_status(edited_store)


def test_results_copied_from_cluster_run_locally(store, tmp_path):
    RECORD.write(store.directory)
    (tmp_path / "squeue").write_text("#!/bin/sh\necho no controller >&2\nexit 1\n")
    (tmp_path / "squeue").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "no controller" in run_itedist(tmp_path, "status", "study.yaml", env=env)
    run_to_scores(tmp_path, TINY_STUDY, env=env)
    assert re.search(r"4 of 4 done.*\n.*: [1-9] done, 0 running, 0 not done, 0 failed", status.format_status(store))
