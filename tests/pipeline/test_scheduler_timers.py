import threading

from snakemake.scheduling.job_scheduler import JobScheduler

from itedist.pipeline.scheduler_timers import coalesce_scheduler_timers


def test_scheduler_wakes_once_for_overlapping_timers_and_again_for_later_ones():
    scheduler = JobScheduler.__new__(JobScheduler)
    scheduler._open_jobs = wakeups = threading.Semaphore(0)
    coalesce_scheduler_timers(scheduler)
    for _ in range(2):
        for _ in range(5):
            scheduler._schedule_reevalutation(0.5)
        assert wakeups.acquire(timeout=30)
    assert not wakeups.acquire(timeout=0.2)
