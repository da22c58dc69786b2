"""Tests of the locks. An `fcntl.flock` that raises `OSError` simulates a file system without flock."""

import contextlib
import errno
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from itedist.exceptions import InputError
from itedist.storage import locks

LEASE_SECONDS = 2
LOCK_HOLDER_SCRIPT = f"""
import fcntl, pathlib, signal, socket, sys, time
from itedist.storage import locks

directory, error_number, host = sys.argv[1:]
def raise_unsupported(*_):
    raise OSError(int(error_number), "no flock")
if int(error_number):
    fcntl.flock = raise_unsupported
socket.gethostname = lambda: host
signal.signal(signal.SIGINT, signal.default_int_handler)
locks.LEASE_SECONDS = {LEASE_SECONDS}
lock = locks.acquire_run_lock(pathlib.Path(directory))
print("held", flush=True)
time.sleep(100)
"""


@contextlib.contextmanager
def hold_lock_in_subprocess(directory, error_number, monkeypatch):
    """Hold the run lock in a subprocess. flock fails with the errno `error_number` unless that is 0."""

    def raise_unsupported(*_):
        raise OSError(error_number, "no flock")

    if error_number:
        monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    command = [sys.executable, "-c", LOCK_HOLDER_SCRIPT, directory, str(error_number), "another-login-node"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "held\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("error_number", [0, errno.ENOSYS, errno.ENOLCK])
def test_run_lock_is_exclusive_until_holder_is_killed(tmp_path, monkeypatch, error_number):
    with hold_lock_in_subprocess(tmp_path, error_number, monkeypatch):
        assert locks.is_run_active(tmp_path)
        with pytest.raises(InputError, match="another run of this study is alive"):
            locks.acquire_run_lock(tmp_path)
    locks.acquire_run_lock(tmp_path).release()
    assert not locks.is_run_active(tmp_path)
    with locks.make_publish_lock(tmp_path) as lock:
        assert lock.is_locked


@contextlib.contextmanager
def deny_writes(directory):
    """Make `directory` read-only, and drop the privileges of root, who could still write."""
    paths, user_id = [directory, *directory.rglob("*")], os.geteuid()
    for path in paths:
        path.chmod(0o555)
    with contextlib.chdir(directory):
        os.seteuid(user_id or 65534)
        try:
            yield
        finally:
            os.seteuid(user_id)
            for path in paths:
                path.chmod(0o755)


@pytest.mark.parametrize("error_number", [0, errno.ENOSYS])
def test_is_run_active_needs_no_write_access(tmp_path, monkeypatch, error_number):
    with hold_lock_in_subprocess(tmp_path, error_number, monkeypatch), deny_writes(tmp_path):
        assert locks.is_run_active(Path())
    for path in tmp_path.glob("store/run.lease"):
        os.utime(path, (0, 0))
    with deny_writes(tmp_path):
        assert not locks.is_run_active(Path())


def test_process_stops_after_losing_lease_while_suspended(tmp_path, monkeypatch):
    with hold_lock_in_subprocess(tmp_path, errno.ENOSYS, monkeypatch) as process:
        process.send_signal(signal.SIGSTOP)
        lock = locks.acquire_run_lock(tmp_path)
        process.send_signal(signal.SIGCONT)
        assert "the lock was lost" in process.communicate(timeout=60)[1]
    assert (tmp_path / "store/run.lease").exists()
    lock.release()


def test_is_run_active_creates_no_directory(tmp_path):
    assert not locks.is_run_active(tmp_path / "results")
    assert not list(tmp_path.iterdir())
