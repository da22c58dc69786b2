"""The fork server and its client, as real processes. The jobs are Python statements."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from itedist.pipeline.fork_client import ADDRESS_VARIABLE
from itedist.pipeline.thread_counts import SINGLE_THREAD_ENVIRONMENT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")

DRIVER = f"""
import os, signal, sys, time
from itedist.pipeline.fork_server import start_fork_server
from itedist.pipeline.interpreter import raise_on_interrupt

def run_job(arguments):
    raise_on_interrupt()
    exec(arguments[0], globals())

signal.signal(signal.SIGINT, signal.default_int_handler)
preloaded = []
with start_fork_server(preloaded.append, run_job):
    print(os.environ["{ADDRESS_VARIABLE}"], flush=True)
    sys.stdin.read()
"""
CLIENT = """
import signal, sys
from itedist.pipeline.fork_client import request_job
signal.signal(signal.SIGINT, signal.default_int_handler)
status = request_job(sys.argv[1:])
sys.exit("not forked" if status is None else status)
"""
SAVING_JOB = """
try:
    print(os.getppid(), flush=True)
    for _ in range(6000):  # a signal just before one long sleep would not end it
        time.sleep(0.01)
except KeyboardInterrupt:
    time.sleep(0.3)
    print("saved")
    sys.exit(130)
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def driver(monkeypatch):
    """The process that starts the server. It leads a process group, and leaves the context when its stdin closes."""
    with subprocess.Popen([sys.executable, "-c", DRIVER], stdin=subprocess.PIPE, process_group=0, **PIPES) as process:
        for name, value in (SINGLE_THREAD_ENVIRONMENT | {ADDRESS_VARIABLE: process.stdout.readline().strip()}).items():
            monkeypatch.setenv(name, value)
        yield process
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def start_client(statement, **options):
    return subprocess.Popen([sys.executable, "-c", CLIENT, statement], **PIPES, **options)


def wait_for_client(client):
    """Return the exit status, stdout and stderr. The streams end only when the job has ended too."""
    stdout, stderr = client.communicate(timeout=30)
    return client.returncode, stdout, stderr


def test_job_has_directory_environment_streams_and_exit_status_of_client(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("GREETING", "héllo")
    client = start_client("print(os.getcwd(), os.environ['GREETING']); sys.exit('failed')", cwd=tmp_path)
    assert wait_for_client(client) == (1, f"{tmp_path} héllo\n", "failed\n")


def test_jobs_inherit_preloaded_state_but_not_changes_of_other_jobs(driver):
    outputs = [wait_for_client(start_client("print(len(preloaded)); preloaded.clear()"))[:2] for _ in range(2)]
    assert outputs == [(0, "1\n"), (0, "2\n")]


def test_crash_fails_only_its_own_job(driver):
    running_client = start_client(SAVING_JOB)
    running_client.stdout.readline()
    status, _, stderr = wait_for_client(start_client("os.kill(os.getpid(), signal.SIGKILL)"))
    assert status == 128 + signal.SIGKILL and "terminated by signal 9" in stderr
    status, _, stderr = wait_for_client(start_client("1 / 0"))
    assert status == 1 and "ZeroDivisionError" in stderr
    running_client.terminate()
    assert wait_for_client(running_client) == (130, "saved\n", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_process_group_interrupts_job_once(driver, number):
    client = start_client(SAVING_JOB, process_group=driver.pid)
    client.stdout.readline()
    os.killpg(driver.pid, number)
    assert wait_for_client(client) == (130, "saved\n", "")
    driver.communicate(timeout=30)  # the server holds the same streams, so it has exited too


def test_job_is_killed_with_its_client(driver):
    client = start_client(SAVING_JOB)
    client.stdout.readline()
    client.kill()
    assert wait_for_client(client) == (-signal.SIGKILL, "", "")


def test_client_fails_if_server_is_killed_and_later_jobs_are_not_forked(driver):
    client = start_client(SAVING_JOB)
    os.kill(int(client.stdout.readline()), signal.SIGKILL)
    assert client.wait(30) == 1 and "run the study again" in client.stderr.readline()
    assert wait_for_client(start_client("pass")) == (1, "", "not forked\n")


def test_job_with_several_threads_is_not_forked(driver, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert wait_for_client(start_client("pass")) == (1, "", "not forked\n")
