"""The client of `fork_server`. It imports little, because every local job starts one.

The client sends one message with its arguments, environment, working directory and standard streams, and then one
message for each signal that it receives. The server replies with the job's exit code, which is negative for a signal.
"""

import contextlib
import marshal
import os
import signal
import socket
import struct
import sys

from itedist.pipeline.interpreter import handle_interrupts
from itedist.pipeline.thread_counts import SINGLE_THREAD_ENVIRONMENT

ADDRESS_VARIABLE = "ITEDIST_FORK_SERVER"
MAX_MESSAGE_BYTES = 2**17
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid


def request_job(arguments: list[str]) -> int | None:
    """Run a job in the fork server and return its exit status, or return None if this process must run it."""
    # The server's libraries were imported with one thread, which `--set-threads` can change for a job.
    if ADDRESS_VARIABLE not in os.environ or not SINGLE_THREAD_ENVIRONMENT.items() <= os.environ.items():
        return None
    request = marshal.dumps((arguments, dict(os.environ)))
    if len(request) > MAX_MESSAGE_BYTES:
        return None
    with create_socket() as connection:
        try:
            connection.connect(f"\0{os.environ[ADDRESS_VARIABLE]}")
            if not is_same_user(connection):
                return None
            socket.send_fds(connection, [request], [os.open(".", os.O_PATH), 0, 1, 2])
        except OSError:  # the server has exited, and no job has started
            return None
        return _wait_for_job(connection)


def create_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def is_same_user(connection: socket.socket) -> bool:
    """Return True if the peer runs as this user. An abstract socket has no file permissions."""
    _, user_id, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(user_id == os.geteuid())


def _wait_for_job(connection: socket.socket) -> int:
    """Forward interrupts to the job until it ends, and return its exit status as a shell would."""

    def forward_signal(number: int, _frame: object) -> None:
        with contextlib.suppress(ConnectionError):
            connection.send(bytes([number]))

    handle_interrupts(forward_signal)
    try:
        reply = connection.recv(MAX_MESSAGE_BYTES)
    except ConnectionResetError:  # the server closed the connection with a signal unread
        reply = connection.recv(MAX_MESSAGE_BYTES)
    if not reply:
        print("Error: the process that starts local jobs was killed; run the study again", file=sys.stderr)
        return 1
    if (exit_code := int(reply)) >= 0:
        return exit_code
    print(f"Error: the job was terminated by signal {-exit_code} ({signal.strsignal(-exit_code)})", file=sys.stderr)
    return 128 - exit_code
