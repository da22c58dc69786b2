"""Job scripts."""

import signal
import subprocess
import sys

import pytest

from itedist.pipeline.slurm.executor import append_success_marker, build_job_script


@pytest.mark.parametrize(("command", "succeeds"), [('test "$OMP_NUM_THREADS" = 1', True), ("false | cat", False)])
def test_success_marker_is_created_only_on_success(tmp_path, command, succeeds):
    process = subprocess.run(["sh", "-c", append_success_marker(build_job_script(command, 1), tmp_path / "a $marker")])
    assert (process.returncode == 0) == (tmp_path / "a $marker").exists() == succeeds


def test_job_script_waits_for_command_after_sigterm(tmp_path):
    slow_program = "import pathlib, time; print(flush=True); time.sleep(0.5); pathlib.Path('saved').touch()"
    script = build_job_script(f'{sys.executable} -c "{slow_program}" | cat', 1)
    with subprocess.Popen(["sh", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGTERM)
        assert job.wait() != 0
        assert (tmp_path / "saved").exists()
