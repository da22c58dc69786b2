"""A process that forks the local jobs of `itedist run`, so that they do not import the same libraries again.

Snakemake runs each job's usual command, which becomes a `fork_client`. The job is still a separate process in the same
process group, so Ctrl-C reaches it, and its crash fails no other job.
"""

import contextlib
import gc
import marshal
import multiprocessing
import os
import signal
import socket
import uuid
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from itedist.pipeline.fork_client import ADDRESS_VARIABLE, MAX_MESSAGE_BYTES, create_socket, is_same_user
from itedist.pipeline.interpreter import INTERRUPT_SIGNALS

type JobFunction = Callable[[list[str]], None]  # takes the arguments of the job's command

_DESCRIPTOR_COUNT = 4  # the working directory and the three standard streams


@contextlib.contextmanager
def start_fork_server(preload_job: JobFunction, run_job: JobFunction) -> Iterator[None]:
    """Serve the clients that this process starts within the context, and wait for their jobs on exit.

    The server calls `preload_job`, and then forks a process that calls `run_job` with `INTERRUPT_SIGNALS` blocked.
    It needs Linux, and must be started before any thread.
    """
    address = f"itedist-{uuid.uuid4().hex}"
    # The server reads EOF when this process leaves the context or is killed.
    stop_receiver, stop_sender = socket.socketpair()

    def serve_clients() -> None:
        stop_sender.close()
        _ForkServer(listener, stop_receiver, preload_job, run_job).serve_clients()

    with create_socket() as listener, stop_receiver:
        listener.bind(f"\0{address}")  # abstract, so a killed run leaves no file
        listener.listen(socket.SOMAXCONN)
        server = _fork_process(serve_clients)
    os.environ[ADDRESS_VARIABLE] = address
    try:
        yield
    finally:
        del os.environ[ADDRESS_VARIABLE]
        stop_sender.close()
        server.join()


def _fork_process(function: Callable[[], None]) -> BaseProcess:
    gc.freeze()  # a collection would write to every inherited object, and so copy its page
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


class _ForkServer:
    def __init__(
        self, listener: socket.socket, stop_receiver: socket.socket, preload_job: JobFunction, run_job: JobFunction
    ) -> None:
        self._listener, self._stop_receiver = listener, stop_receiver
        self._preload_job, self._run_job = preload_job, run_job
        self._jobs: dict[socket.socket, BaseProcess] = {}  # by the connection of the client

    def serve_clients(self) -> None:
        """Start jobs until `stop_receiver` reads EOF, and return when they have ended."""
        # The server outlives an interrupt, to report the jobs' exit codes.
        signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPT_SIGNALS)
        control_sockets = [self._listener, self._stop_receiver]
        while control_sockets or self._jobs:
            ready = wait([*control_sockets, *self._jobs, *(job.sentinel for job in self._jobs.values())])
            for connection, job in list(self._jobs.items()):
                if job.sentinel in ready:
                    self._finish_job(connection)
                elif connection in ready:
                    self._forward_signal(connection)
            if self._stop_receiver in ready:
                self._listener.close()
                control_sockets = []
            elif self._listener in ready:
                self._start_job(self._listener.accept()[0])

    def _start_job(self, connection: socket.socket) -> None:
        request, descriptors = b"", list[int]()
        if is_same_user(connection):
            request, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, _DESCRIPTOR_COUNT)
        if not request:
            connection.close()
            return
        arguments, environment = marshal.loads(request)

        def run_as_client() -> None:
            for inherited_socket in (self._listener, self._stop_receiver, connection, *self._jobs):
                inherited_socket.close()
            directory, *streams = descriptors
            os.fchdir(directory)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os.environ.clear()
            os.environ.update(environment)
            self._run_job(arguments)

        with contextlib.suppress(Exception):  # the job meets the same error, and writes it to its log
            self._preload_job(arguments)
        self._jobs[connection] = _fork_process(run_as_client)
        for descriptor in descriptors:
            os.close(descriptor)

    def _forward_signal(self, connection: socket.socket) -> None:
        """Send the job the signal that its client received, or kill the job if the client was killed."""
        job = self._jobs[connection]
        if not (message := connection.recv(1)):
            job.kill()
            self._finish_job(connection)
        elif job.pid and job.is_alive():
            os.kill(job.pid, message[0])

    def _finish_job(self, connection: socket.socket) -> None:
        job = self._jobs.pop(connection)
        job.join()
        with connection, contextlib.suppress(ConnectionError):
            connection.send(str(job.exitcode).encode())
        job.close()
