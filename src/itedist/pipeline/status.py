"""`itedist status`: a summary of the stored fits, the run record and the SLURM queue."""

import time
from collections import Counter

from itedist.pipeline.progress import Progress, format_duration, measure_progress
from itedist.pipeline.slurm import client, reasons
from itedist.pipeline.slurm.run_record import RunRecord
from itedist.storage.locks import is_run_active
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

_MAX_LISTED_CAUSES = 5


def format_status(store: Store) -> str:
    """Return the output of `itedist status`."""
    directory = store.directory
    record = RunRecord.read(directory)
    is_active = record is not None and is_run_active(directory)
    manifest_path = Store.get_manifest_path(directory)
    if is_active and manifest_path.exists():  # the study file may have been edited since the run started
        store = Store(directory, Manifest.read(manifest_path))
    progress = measure_progress(store)
    lines = [
        f"Fits: {progress.completed_count:,} of {progress.fit_count:,} done; "
        f"replicates with a failure: {progress.failed_replicate_count:,}"
    ]
    if record is None:
        return "\n".join([f"{directory}: no active run", *lines, _format_remaining_time(progress, 0)])

    queued_jobs, queue_errors = _query_queue(store, record)
    start_time = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.started))
    if is_active:
        header = f"{directory}: running on {record.host} since {start_time}"
        running_count = sum(not job.is_waiting for job in queued_jobs) if record.slurm else record.begun
    else:
        header = f"{directory}: no active run; the last one started on {record.host} at {start_time}"
        running_count = 0
    waiting_count = max(0, record.jobs - record.done - running_count - len(record.failed))
    lines += [
        f"Jobs of the run: {record.done:,} done, {running_count:,} running, "
        f"{waiting_count:,} {'waiting' if is_active else 'not done'}, {len(record.failed):,} failed",
        *_format_cause_counts("failed", Counter(record.failed)),
        *queue_errors,
    ]
    if is_active:
        pending_reasons = Counter(job.reason for job in queued_jobs if job.is_waiting and not job.is_held)
        lines += _format_cause_counts("in SLURM's queue", pending_reasons)
        lines += [f"  {message}" for message in reasons.describe_held_jobs(queued_jobs)]
    elif queued_jobs:
        lines.append(f"  Orphaned SLURM jobs of the last run: {len(queued_jobs)}. Run the study again to resume.")
    return "\n".join([header, *lines, _format_remaining_time(progress, running_count)])


def _query_queue(store: Store, record: RunRecord) -> tuple[list[client.QueuedJob], list[str]]:
    """Return the study's active SLURM jobs, and an error line if the query failed."""
    if not record.may_have_orphaned_jobs:
        return [], []
    try:
        return client.list_active_jobs(store.directory, record.clusters), []
    except client.SlurmError as error:
        return [], [f"  Cannot query SLURM's queue: {' '.join(str(error).splitlines())}"]


def _format_cause_counts(label: str, causes: Counter[str]) -> list[str]:
    lines = [f"  {count:,} {label}: {cause}" for cause, count in causes.most_common(_MAX_LISTED_CAUSES)]
    if len(causes) > _MAX_LISTED_CAUSES:
        lines.append(f"  and {len(causes) - _MAX_LISTED_CAUSES:,} more")
    return lines


def _format_remaining_time(progress: Progress, core_count: int) -> str:
    if progress.completed_count == progress.fit_count:
        return "Time left: none for fits"
    serial_time = f"about {format_duration(progress.remaining_seconds)} on one core"
    if core_count > 1:
        parallel_time = format_duration(progress.remaining_seconds / core_count)
        return f"Time left: about {parallel_time} on these {core_count:,} cores ({serial_time})"
    return f"Time left: {serial_time}"
