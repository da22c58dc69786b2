"""Run and publish locks that cannot become stale.

The operating system releases an flock when its holder exits. On a file system without flock, the lock is a lease: a
file whose modification time the holder keeps updating. Another process may take the lease once the holder has exited
or the updates have stopped.
"""

import errno
import fcntl
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import filelock
from filelock import BaseFileLock, FileLock, Timeout

from itedist.exceptions import InputError

LEASE_SECONDS = 30
# 524 is the kernel's ENOTSUPP, which Cray's DVS returns.
_FLOCK_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524}


def acquire_run_lock(results_directory: Path) -> BaseFileLock:
    """Acquire and return the run lock. It is held until it is released or garbage collected."""
    lock = _make_lock(results_directory, "run")
    with suppress(Timeout):
        lock.acquire(timeout=0.5)  # `is_run_active` holds the lock briefly
        return lock
    if not isinstance(lock, FileLock):
        print(f"Waiting up to {LEASE_SECONDS} seconds to see whether another run is alive.", file=sys.stderr)
        first_heartbeat = _read_heartbeat_time(lock.lock_file)
        with suppress(Timeout):
            lock.acquire(
                timeout=1.1 * LEASE_SECONDS, cancel_check=lambda: _read_heartbeat_time(lock.lock_file) > first_heartbeat
            )
            return lock
    raise InputError(f"{results_directory}: another run of this study is alive; wait for it, or stop it")


def is_run_active(results_directory: Path) -> bool:
    """Return True if a running process holds the run lock. No write access is required."""
    store_directory = results_directory / "store"
    try:
        with (store_directory / "run.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        if error.errno not in {errno.ENOENT, *_FLOCK_UNSUPPORTED_ERRNOS}:
            raise
    if not (lease_path := store_directory / "run.lease").exists():
        return False
    with suppress(OSError), _make_lease(lease_path).acquire(timeout=0):  # succeeds if the holder has exited
        return False
    return time.time() - _read_heartbeat_time(str(lease_path)) < 2 * LEASE_SECONDS


def make_publish_lock(results_directory: Path) -> BaseFileLock:
    """Return the lock that prevents a report on an unfinished run from overwriting the final report."""
    return _make_lock(results_directory, "publishing")


def _make_lock(results_directory: Path, name: str) -> BaseFileLock:
    """Return an flock if the file system supports it, and otherwise a lease."""
    store_directory = results_directory / "store"
    store_directory.mkdir(parents=True, exist_ok=True)
    if _supports_flock(store_directory):
        return FileLock(store_directory / f"{name}.lock")
    return _make_lease(store_directory / f"{name}.lease")


def _make_lease(path: Path) -> BaseFileLock:
    return filelock.SoftFileLease(
        path,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / 10,
        on_compromise=_interrupt_process,
    )


def _supports_flock(directory: Path) -> bool:
    with tempfile.TemporaryFile(dir=directory) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
                raise
            return False
    return True


def _interrupt_process(compromise: filelock.LeaseCompromise) -> None:
    """Stop this process, whose lease another process may have taken while it was suspended."""
    print(f"Error: {compromise.lock_file}: the lock was lost, perhaps to another run; this one stops", file=sys.stderr)
    os.kill(os.getpid(), signal.SIGINT)


def _read_heartbeat_time(lease_path: str) -> float:
    """Return the modification time of a lease, or 0 if it does not exist."""
    with suppress(FileNotFoundError), Path(lease_path).open("rb") as file:  # opening bypasses NFS's attribute cache
        return os.fstat(file.fileno()).st_mtime
    return 0
