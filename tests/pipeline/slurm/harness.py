"""Helpers that run a study on the SLURM of with-slurm.sh and inject faults."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from helpers import ITEDIST, read_estimates, run_itedist, run_to_scores, write_study

UNTIL_AGGREGATE = ("--until", "aggregate")
REPLICATE_COUNT = 12
STUDY = {
    "name": "tiny",
    "replicates": REPLICATE_COUNT,
    "methods": ["extended", {"name": "gated", "python": "gated.py:estimate"}],
    "learners": {"quick": {"n_estimators": 40}},
    "scenarios": {
        "cohort": {
            "covariates": "cohort.csv",
            "grid": {"n": [100]},
            "features": ["age", "smoker"],
            "propensity": "expit(0.03 * (age - 50))",
            "baseline": "age / 10 + normal(0, 1)",
            "effect": "2 - smoker_yes + normal(0, 1)",
        }
    },
}
# In a SLURM job this method appends each fit to `fit_log`, and blocks once the line count reaches `fit_limit`.
GATED_METHOD_SOURCE = """
import os
import time
from pathlib import Path


def estimate(data):
    if job := os.environ.get("SLURM_JOB_ID"):
        while len(Path("fit_log").read_text().splitlines()) >= int(Path("fit_limit").read_text() or 0):
            Path("blocked_job").write_text(job)
            time.sleep(0.2)
        with open("fit_log", "a") as fit_log:
            print(data.outcome.sum(), file=fit_log)
    difference = data.outcome[data.treatment == 1].mean() - data.outcome[data.treatment == 0].mean()
    return {"ate": (difference, difference - 1, difference + 1)}
"""


class Job(NamedTuple):
    id: str
    state: str
    minutes: int
    megabytes: int
    comment: str


def run_slurm_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout


def list_jobs(directory, rule="", options=()):
    """Return the jobs submitted from `directory`, oldest first."""
    output = run_slurm_command("squeue", *options, "-h", "--states=all", "--sort=i", "--format=%i|%T|%l|%m|%k|%Z")
    return [
        Job(job_id, state, int(limit.split(":")[-2]), int(memory.rstrip("M")), comment)
        for job_id, state, limit, memory, comment, working_directory in (
            line.split("|") for line in output.splitlines()
        )
        if working_directory == str(directory) and comment.startswith(f"rule_{rule}")
    ]


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def wrap_command(directory, command, lines=""):
    """Return an environment whose `command` first runs the shell `lines`, and logs each call in `directory/calls`."""
    wrapper = directory / "bin" / command
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/bash\necho "$*" >>"{directory}/calls"\n{lines}\n{shutil.which(command)} "$@"\n')
    wrapper.chmod(0o755)
    return os.environ | {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}


@contextlib.contextmanager
def set_site_option(name, value):
    """Set an option in slurm.conf for the duration of the block."""
    path = Path(os.environ["SLURM_CONF"])
    original_text = path.read_text()
    try:
        path.write_text(re.sub(f"(?m)^{name}=.*", "", original_text) + f"{name}={value}\n")
        run_slurm_command("scontrol", "reconfigure")
        yield
    finally:
        path.write_text(original_text)
        run_slurm_command("scontrol", "reconfigure")


class GatedRun:
    def __init__(self, root, study=STUDY):
        self.directory, self._local_directory, self._study = root / "on $lurm's nodes", root / "local", study
        rng = np.random.default_rng(0)
        cohort = pd.DataFrame({"age": rng.normal(50, 10, 200).round(1), "smoker": rng.choice(["no", "yes"], 200)})
        for directory in (self.directory, self._local_directory):
            directory.mkdir()
            write_study(directory, study)
            cohort.to_csv(directory / "cohort.csv", index=False)
            (directory / "gated.py").write_text(GATED_METHOD_SOURCE)
        (self.directory / "fit_log").touch()
        self.set_fit_limit(0)

    @contextlib.contextmanager
    def start_driver(self, *options, env=None):
        """Yield the `itedist run` process. It is killed on exit, which orphans its jobs."""
        with (
            (self.directory / "log").open("a") as log,
            subprocess.Popen(
                [ITEDIST, "run", *options, "study.yaml"],
                cwd=self.directory,
                stdout=log,
                stderr=log,
                env=env,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores Ctrl-C
            ) as self._driver,
        ):
            try:
                yield self._driver
            finally:
                self._driver.kill()

    def read_log(self):
        return (self.directory / "log").read_text()

    def get_status(self):
        return run_itedist(self.directory, "status", "study.yaml")

    def read_fit_log(self):
        return (self.directory / "fit_log").read_text().splitlines()

    def set_fit_limit(self, fit_count=10**6):
        (self.directory / "fit_limit").write_text(str(fit_count))

    def wait_for_blocked_job(self, fit_count):
        self.set_fit_limit(fit_count)
        marker_path = Path(self.directory, "blocked_job")

        def get_blocked_job_id():
            assert self._driver.poll() is None, self.read_log()
            return len(self.read_fit_log()) == fit_count and marker_path.exists() and marker_path.read_text()

        wait_until(get_blocked_job_id)
        marker_path.unlink()  # a previous job may have written it
        return wait_until(get_blocked_job_id)

    def wait_for_state(self, job_id, state, options=()):
        wait_until(lambda: (job_id, state) in {job[:2] for job in list_jobs(self.directory, options=options)})

    def wait_for_message(self, pattern):
        """Return the match of the regular expression `pattern` in the driver's output."""

        def search_log():
            assert self._driver.poll() is None, self.read_log()
            return re.search(pattern, self.read_log())

        return wait_until(search_log)

    def preempt_job(self):
        run_slurm_command("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")

    def wait_for_success(self):
        self.set_fit_limit()
        assert self._driver.wait(timeout=600) == 0, self.read_log()

    def assert_matches_local_run(self):
        assert len(self.read_fit_log()) == len(set(self.read_fit_log())) == self._study["replicates"]
        run_to_scores(self._local_directory, self._study)
        assert set(read_estimates(self.directory)["method"]) == {"extended", "gated"}
        pd.testing.assert_frame_equal(
            read_estimates(self.directory), read_estimates(self._local_directory), check_exact=True
        )


def assert_recovery_from_faults(run, *options, env=None):
    """Inject a preemption, a timeout and a killed driver, on a site with a submit limit of one job."""
    with run.start_driver(*options, env=env):
        job = run.wait_for_blocked_job(2)
        status = run.get_status()
        assert "running on" in status
        assert " 1 running" in status
        run.preempt_job()
        run.wait_for_state(job, "PREEMPTED")

        job = run.wait_for_blocked_job(4)
        run_slurm_command("scontrol", "update", f"JobId={job}", "EndTime=now+2")
        run.wait_for_state(job, "TIMEOUT")

        job = run.wait_for_blocked_job(6)
    assert "Orphaned SLURM jobs of the last run: 1" in run.get_status()
    for message in ("temporarily not accepting jobs", ": PREEMPTED", ": TIMEOUT"):
        assert run.read_log().count(message) == 1, run.read_log()

    with run.start_driver(*options, env=env):
        run.wait_for_state(job, "CANCELLED")
        run.wait_for_success()
    preempted, timed_out, orphan, last = list_jobs(run.directory, "fit")
    assert timed_out.megabytes == preempted.megabytes  # the attempt count is unchanged
    assert 2 * preempted.minutes > orphan.minutes == 15  # the partition's MaxTime
    assert orphan.megabytes == 2 * timed_out.megabytes
    assert last.state == "COMPLETED"
    assert f"{REPLICATE_COUNT} of {REPLICATE_COUNT} done" in run.get_status()
    run.assert_matches_local_run()
