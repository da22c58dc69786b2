"""Interrupts and garbage collection, for the command line and the job processes."""

import atexit
import contextlib
import gc
import signal
import time
from collections.abc import Callable, Iterator

INTERRUPT_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # schedulers send SIGTERM before SIGKILL
_MIN_INTERRUPT_INTERVAL_SECONDS = 2


def handle_interrupts(handler: Callable[[int, object], None]) -> None:
    """Install `handler` for SIGTERM, and for SIGINT unless that is ignored, as in a script's background command."""
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPT_SIGNALS)  # a forked job starts with them blocked


def raise_on_interrupt() -> None:
    """Make `INTERRUPT_SIGNALS` raise `KeyboardInterrupt`, so that a job saves its fits.

    A forked job receives a process group's signal twice, directly and from its client. The repeat is ignored.
    """
    last_time = float("-inf")

    def raise_interrupt(_number: int, _frame: object) -> None:
        nonlocal last_time
        if time.monotonic() - last_time > _MIN_INTERRUPT_INTERVAL_SECONDS:
            last_time = time.monotonic()
            raise KeyboardInterrupt

    handle_interrupts(raise_interrupt)


@contextlib.contextmanager
def skip_garbage_collection() -> Iterator[None]:
    """Never scan the objects that exist at the end of the context. Scanning takes a sixth of the time of imports."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def skip_final_garbage_collection() -> None:
    """Skip the garbage collection at exit, which takes an eighth of a short command's run time."""
    atexit.register(gc.freeze)
