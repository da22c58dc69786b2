"""A subprocess that runs a user's methods, so that a crash or a timeout fails one call and the job continues.

The job sends `(MethodSource, MethodInputs or None)`; None only loads the method. The worker replies with the names of
the lazy values that the method reads, each of which the job answers, and finally with a `WorkerReply`.
"""

import contextlib
import functools
import importlib.metadata
import math
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple

from itedist.exceptions import FitError, InputError
from itedist.pipeline.interpreter import INTERRUPT_SIGNALS
from itedist.simulation.user_functions import UserFunction
from itedist.study.user_code import (
    LazyValueName,
    LazyValueSource,
    MethodError,
    MethodInputs,
    MethodResult,
    UserMethod,
)

_MIN_IMPORT_TIMEOUT_SECONDS = 300  # importing a large package from a network file system takes minutes
_POLL_INTERVAL_SECONDS = 1.0


class MethodSource(NamedTuple):
    """All that is needed to load a user's method."""

    path: Path
    target: str  # file.py:function
    params: dict[str, Any]
    estimand_keys: list[str]
    has_inputs: bool  # if so, they are beside `path`

    @contextlib.contextmanager
    def load_method(self) -> Iterator[UserMethod]:
        """Yield the method. If it has inputs, their directory is the working directory and is importable."""
        with contextlib.ExitStack() as stack:
            if self.has_inputs:
                stack.enter_context(contextlib.chdir(self.path.parent))
                sys.path.append(str(self.path.parent))
                stack.callback(sys.path.remove, str(self.path.parent))
            yield UserMethod(UserFunction(self.path, self.target, self.params), self.estimand_keys)


class WorkerReply(NamedTuple):
    result: MethodResult | Exception | None
    cpu_seconds: float = 0.0  # including the subprocesses that the method waited for
    packages: dict[str, str] | None = None  # the version of each package that the worker has imported


class MethodWorker:
    """The job's handle of one worker. The process starts on first use, and again after a crash or a timeout."""

    def __init__(self, show_warnings: bool = True) -> None:
        self._show_warnings = show_warnings
        self._process: subprocess.Popen[bytes] | None = None

    def load_method(self, source: MethodSource, timeout_seconds: float | None) -> None:
        """Import the method's file and check its signature. Raise `InputError` if that fails."""
        timeout_seconds = timeout_seconds and max(timeout_seconds, _MIN_IMPORT_TIMEOUT_SECONDS)
        if isinstance(error := self._send_request(source, None, None, timeout_seconds).result, Exception):
            raise InputError(f"{error} while its file was imported") if isinstance(error, MethodError) else error

    def call_method(
        self, source: MethodSource, inputs: MethodInputs, get_lazy_value: LazyValueSource, timeout_seconds: float | None
    ) -> WorkerReply:
        """Run the method. The timeout excludes imports at the top of its file, and the time in `get_lazy_value`."""
        if self._process is None:
            self.load_method(source, timeout_seconds)
        return self._send_request(source, inputs, get_lazy_value, timeout_seconds)

    def stop(self) -> None:
        """Kill the worker and the processes that it started."""
        if self._process is not None:
            self._finalizer()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._connection, worker_connection = Pipe()
        with worker_connection:
            descriptor = worker_connection.fileno()
            arguments = [str(descriptor), str(os.getpid()), str(int(self._show_warnings))]
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.worker_main", *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,  # so that its own subprocesses can be killed with it
            )
        self._finalizer = weakref.finalize(self, _kill_process_group, process, self._connection)
        return process

    def _send_request(
        self,
        source: MethodSource,
        inputs: MethodInputs | None,
        get_lazy_value: LazyValueSource | None,
        timeout_seconds: float | None,
    ) -> WorkerReply:
        """Send a request, answer the worker's requests for lazy values, and return its reply or its failure."""
        process = self._process = self._process or self._start()
        remaining_seconds = timeout_seconds or math.inf
        try:
            self._connection.send((source, inputs))
            while remaining_seconds > 0:
                start_time = time.monotonic()
                has_message = self._connection.poll(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
                remaining_seconds -= time.monotonic() - start_time
                if has_message:
                    if isinstance(message := self._connection.recv(), WorkerReply):
                        return message
                    assert get_lazy_value
                    self._connection.send(_capture_fit_error(get_lazy_value, message))
                elif process.poll() is not None:  # a forked child may keep the connection open
                    raise EOFError
            reason = f"exceeded timeout_seconds ({timeout_seconds:g})"
        except EOFError, ConnectionError:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
            self.stop()
            reason = _describe_exit(process.returncode)
        except BaseException:
            self.stop()
            raise
        self.stop()
        return WorkerReply(MethodError(f"{source.target} {reason}"))


def _capture_fit_error(get_lazy_value: LazyValueSource, name: LazyValueName) -> Any:
    """Return the lazy value `name`, or the `FitError` that the worker must raise in the user's function."""
    try:
        return get_lazy_value(name)
    except FitError as error:
        return error


def _describe_exit(exit_status: int) -> str:
    """Return the failure reason for a worker's exit, or raise if the cause was not the method and its data."""
    if exit_status >= 0:
        return f"exited with status {exit_status}"
    if -exit_status in INTERRUPT_SIGNALS:  # a scheduler signals every process of a job
        raise KeyboardInterrupt
    if -exit_status == signal.SIGKILL and "SLURM_JOB_ID" in os.environ:  # the job is retried with more memory
        raise MemoryError("a user's method was killed, probably at the job's memory limit")
    return f"crashed with signal {-exit_status} ({signal.strsignal(-exit_status)})"


def _kill_process_group(process: subprocess.Popen[bytes], connection: Connection) -> None:
    connection.close()
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS denies it if only a zombie remains
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def serve_requests(descriptor: int, job_pid: int, show_warnings: int) -> None:
    """Run in the worker: answer requests on the connection `descriptor` until the job closes it or exits."""
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_with_job, args=[job_pid], daemon=True).start()
    if not show_warnings:
        warnings.simplefilter("ignore")

    def request_lazy_value(name: LazyValueName) -> Any:
        with request_lock:
            connection.send(name)
            value = connection.recv()
        if isinstance(value, FitError):
            raise value
        return value

    request_lock = threading.Lock()  # a method may read `data` from several threads
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            source, inputs = connection.recv()
            start_seconds = _measure_cpu_seconds()
            result: MethodResult | Exception | None
            try:
                with source.load_method() as method:
                    result = method(inputs, request_lazy_value) if inputs else None
            except (InputError, MethodError, MemoryError) as error:
                result = error
            cpu_seconds = _measure_cpu_seconds() - start_seconds
            connection.send(WorkerReply(result, cpu_seconds, _list_imported_packages()))


def _exit_with_job(job_pid: int) -> None:
    """Kill the worker's process group once the job has died without doing so."""
    while os.getppid() == job_pid:
        time.sleep(_POLL_INTERVAL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def _measure_cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _list_imported_packages() -> dict[str, str]:
    """Return the version of each installed distribution that provides an imported module."""
    module_names = _map_modules_to_distributions().keys() & sys.modules.keys()
    names = {name for module_name in module_names for name in _map_modules_to_distributions()[module_name]}
    return {name: _get_version(name) for name in sorted(names)}


_map_modules_to_distributions = functools.cache(importlib.metadata.packages_distributions)
_get_version = functools.cache(importlib.metadata.version)
