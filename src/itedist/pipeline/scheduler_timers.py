"""A workaround for the timers of Snakemake's scheduler.

While jobs are waiting, each scheduling round starts a timer for another round. Every finished job causes an extra
round, and so one more chain of timers. The scheduler's CPU time would grow with the square of the number of jobs.
"""

import time
from typing import Any

_METHOD_NAME = "_schedule_reevalutation"  # as Snakemake 9.27 spells it


def coalesce_scheduler_timers(scheduler: Any) -> None:
    """Make `scheduler` start no timer while one is pending."""
    if not (start_timer := getattr(scheduler, _METHOD_NAME, None)):
        return
    deadline = 0.0

    def start_timer_unless_pending(delay_seconds: float) -> None:
        nonlocal deadline
        if (now := time.monotonic()) >= deadline:
            deadline = now + delay_seconds
            start_timer(delay_seconds)

    setattr(scheduler, _METHOD_NAME, start_timer_unless_pending)
