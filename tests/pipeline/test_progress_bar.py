"""The output of `itedist run`."""

import contextlib
import os
import pty
import re
import subprocess

import pytest
from helpers import ITEDIST, TINY_STUDY, edit_study, run_itedist, write_study

from itedist.pipeline.fit_counter import FitCounter, read_fit_count
from itedist.pipeline.progress_bar import estimate_remaining_seconds


def run_in_terminal(directory, *arguments):
    controller, terminal = pty.openpty()
    with subprocess.Popen([ITEDIST, *arguments], cwd=directory, stdout=terminal, stderr=terminal):
        os.close(terminal)
        output = b""
        with contextlib.suppress(OSError):  # Linux raises this once the process has exited
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    return output.decode()


def test_terminal_shows_one_bar_and_no_missing_report(unfitted_directory):
    write_study(unfitted_directory, TINY_STUDY)
    bar, message = (
        run_in_terminal(unfitted_directory, "run", "--config", "replicates=6", "--until", "fit", "study.yaml")
        .removesuffix("\r\n")
        .split("\r\n")
    )
    assert re.match(r"  0% \|.*\| 0/6 fits, about [\d.]+ seconds left", bar)
    assert re.match(r"100% \|.*\| 6/6 fits, took", bar.rpartition("\r")[2])
    assert "report.html" not in message
    assert "results/tiny/store" in message


def test_verbose_restores_scheduler_messages(unfitted_directory):
    write_study(unfitted_directory, edit_study(TINY_STUDY, {"replicates": 2}))
    output = run_itedist(unfitted_directory, "run", "study.yaml", "--verbose", "--until", "simulate")
    assert "wildcards: scenario=main, point=n~100/rho~0, batch=replicates~0-2" in output
    assert "% |" not in output


def test_running_job_reports_its_fits(tmp_path):
    assert read_fit_count(tmp_path / "job.done") == 0
    FitCounter(tmp_path / "job.done").add_fit()
    assert read_fit_count(tmp_path / "job.done") == 1


def test_remaining_time_moves_from_cost_model_to_measured_speed():
    assert estimate_remaining_seconds(1000, 0, 0, slot_count=4) == pytest.approx(250)
    assert estimate_remaining_seconds(1000, 500, 1500, slot_count=1) == pytest.approx(1500, rel=0.05)
