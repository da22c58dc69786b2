"""Argument parsing of `itedist run`, and recovery from interruptions."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from helpers import ITEDIST, TINY_STUDY, edit_study, read_estimates, run_itedist, run_to_scores, write_study
from in_process import list_stored_fits, run_study
from snakemake import cli

from itedist.exceptions import InputError
from itedist.pipeline.runner import can_fork_jobs, split_study_argument

PARSER = cli.get_argument_parser()

LONG_STUDY = edit_study(
    TINY_STUDY, {"replicates": 60, "scenarios.main.grid.rho": [0, 1], "bootstrap": {"replicates": 20, "resamples": 20}}
)


@pytest.mark.parametrize(
    ("line", "study", "options"),
    [
        ("a.yaml --cores 1", "a.yaml", "--cores 1"),
        ("--cores 1 a.yaml", "a.yaml", "--cores 1"),
        ("-c1 paper -n", "paper", "-c1 -n"),
        ("--cores=1 A.YML", "A.YML", "--cores=1"),
        ("--until aggregate a.yaml", "a.yaml", "--until aggregate"),
        ("--quiet paper", "paper", "--quiet"),
        ("--default-resources note=b.yaml a.yaml", "a.yaml", "--default-resources note=b.yaml"),
        ("--profile default paper", "paper", "--profile default"),
        ("-n paper --prof mine.yaml", "paper", "-n --prof mine.yaml"),
        ("--cores 1 papr", "papr", "--cores 1"),
        ("--cores 1 1", "1", "--cores 1"),
        ("--configfile a.yaml --cores 1 aggregate", None, "--configfile a.yaml --cores 1 aggregate"),
        ("--cores 1 results/default/summary.csv", None, "--cores 1 results/default/summary.csv"),
        ("--until aggregate", None, "--until aggregate"),
        ("", None, ""),
    ],
)
def test_split_study_argument_accepts_any_position(line, study, options):
    assert split_study_argument(line.split(), PARSER) == (study, options.split())


def test_split_study_argument_rejects_two_studies():
    with pytest.raises(InputError, match="a study is one file"):
        split_study_argument(["a.yaml", "-n", "b.yaml"], PARSER)


def test_only_local_jobs_without_user_code_are_forked():
    study = TINY_STUDY | {"estimands": ["ate"]}
    assert can_fork_jobs(study, None) == can_fork_jobs(study, "local") == (sys.platform == "linux")
    assert not can_fork_jobs(study, "slurm")
    assert not can_fork_jobs(study | {"methods": [{"name": "mine", "python": "mine.py:estimate"}]}, None)


def test_slurm_dry_run_keeps_user_resources_without_slurm_installed(tmp_path):
    options = ["--default-resources", "constraint=fast", "--partition", "0123", "-n"]
    output = run_itedist(tmp_path, "run", *options, write_study(tmp_path, TINY_STUDY).name)
    assert "results/tiny/" in output
    assert "constraint=fast" in output
    assert "slurm_partition=0123" in output


@contextlib.contextmanager
def start_run(directory, replicate_count):
    """Start LONG_STUDY, yield the process once its jobs have started, and kill its process group on exit."""
    command = [
        ITEDIST,
        "run",
        write_study(directory, edit_study(LONG_STUDY, {"replicates": replicate_count})).name,
        "--until",
        "aggregate",
    ]
    with subprocess.Popen(
        command,
        cwd=directory,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell would ignore Ctrl-C
    ) as process:
        assert any("fits, about" in line for line in process.stderr)  # the progress bar
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_results_are_identical_after_sigint_and_sigkill(fitted_directory, unfitted_directory):
    with start_run(fitted_directory, 50) as process:
        process.send_signal(signal.SIGSTOP)  # so that it cannot finish first
        assert "another run of this study is alive" in run_to_scores(fitted_directory, LONG_STUDY, succeeds=False)
        process.send_signal(signal.SIGCONT)
        while process.poll() is None:  # Snakemake drops a SIGINT that arrives while it prints
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            time.sleep(0.5)
        process.communicate(timeout=120)
        assert process.returncode != 0
    rng = random.Random(0)
    for replicate_count in range(58, 61):  # increasing, so that even a fast machine has work to interrupt
        stored_fits = list_stored_fits(fitted_directory)
        with start_run(fitted_directory, replicate_count):
            time.sleep(rng.uniform(0.5, 3))
        assert stored_fits <= list_stored_fits(fitted_directory)
    run_to_scores(fitted_directory, LONG_STUDY)
    run_study(unfitted_directory, LONG_STUDY)
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )


def test_failed_write_leaves_no_partial_file(fitted_directory):
    original, study = read_estimates(fitted_directory), edit_study(TINY_STUDY, {"replicates": 40})
    output = run_to_scores(
        fitted_directory,
        study,
        succeeds=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
    )
    assert "0-40.parquet: File too large" in output
    assert not [*fitted_directory.glob("results/**/0-40.parquet"), *fitted_directory.glob("results/**/.*.unfinished")]
    run_study(fitted_directory, study)
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory).query("replicate < 4").reset_index(drop=True), original
    )


def test_account_keeps_default_resources_and_config_of_profile(tmp_path):
    (tmp_path / "site").mkdir()
    profile = "default-resources: {slurm_partition: long, constraint: fast}\nconfig: {replicates: 7}\n"
    (tmp_path / "site/config.yaml").write_text(profile)
    study = write_study(tmp_path, TINY_STUDY).name
    output = run_itedist(tmp_path, "run", study, "--profile", "site", "--account", "lab", "-n")
    for expected in ("slurm_partition=long", "constraint=fast", "slurm_account=lab", "replicates~0-7"):
        assert expected in output
