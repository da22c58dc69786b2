"""Hooks into the main Snakemake process: executor registration, orphaned jobs and the run record."""

import atexit
import math
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from itedist.exceptions import InputError
from itedist.pipeline.slurm import client
from itedist.pipeline.slurm.executor import SlurmExecutor, query_resource_limits
from itedist.pipeline.slurm.placement import LOCAL_CLUSTER, PLACEMENT_RESOURCES, Placement
from itedist.pipeline.slurm.run_record import RunRecord

_RECORD_INTERVAL_SECONDS = 1
_CANCEL_TIMEOUT_SECONDS = 600


class Driver:
    """Registers `SlurmExecutor` and keeps the run record up to date.

    Construct it while the Snakefile is parsed, before Snakemake instantiates its executor.
    """

    def __init__(self, workflow: Any, results_directory: Path, job_command: str) -> None:
        self._workflow, self._results_directory = workflow, results_directory
        self._user_max_minutes = workflow.config.get("itedist_max_minutes")
        self._fit_rule_name = workflow.modifier.modify_rulename("fit")  # `use rule` can rename it
        self._executor: SlurmExecutor | None = None
        self._plugin: Any = ExecutorPluginRegistry().get_plugin("slurm")
        driver = self

        class BoundExecutor(SlurmExecutor):  # Snakemake requires a class, and passes only these two arguments
            def __init__(self, workflow: Any, logger: Any) -> None:
                super().__init__(workflow, logger, results_directory, job_command, driver._user_max_minutes)
                driver._executor = self

        self._plugin.executor = BoundExecutor

    @property
    def max_minutes(self) -> int | None:
        """The time limit of a job. Available once Snakemake has started to build the DAG."""
        if self._workflow.executor_plugin is not self._plugin:
            return self._user_max_minutes
        minutes = query_resource_limits(self._get_fit_placement(), self._user_max_minutes).minutes
        return None if math.isinf(minutes) else int(minutes)

    def start(self) -> None:
        """Cancel orphaned jobs and start the thread that writes the record. The caller must hold the run lock."""
        previous_record = RunRecord.read(self._results_directory)
        if previous_record and previous_record.may_have_orphaned_jobs:
            try:
                _cancel_orphaned_jobs(self._results_directory, previous_record.clusters)
            except client.SlurmError:
                if self._executor:  # a local run may use a copy of the directory, with no access to the cluster
                    raise
        self._start_time, self._stop_event = time.time(), threading.Event()
        self._job_count = len(self._workflow.scheduler.remaining_jobs)
        # Recorded before the first submission, so that the next run finds the jobs even after an immediate kill.
        self._fit_cluster = self._get_fit_placement().cluster if self._executor else LOCAL_CLUSTER
        self._saved_record = self._build_record()
        self._saved_record.write(self._results_directory)
        writer_thread = threading.Thread(target=self._write_records_until_stopped, daemon=True)
        writer_thread.start()
        atexit.register(writer_thread.join)
        atexit.register(self._stop_event.set)  # exit handlers run in reverse order

    def _get_fit_placement(self) -> Placement:
        rule = self._workflow.get_rule(self._fit_rule_name)
        skipped = set(rule.resources) - PLACEMENT_RESOURCES - {"_cores"}
        resources = rule.expand_resources({}, [], attempt=1, skip_evaluation=skipped)
        return Placement.from_resources(resources, self._workflow.executor_settings.qos)

    def _write_records_until_stopped(self) -> None:
        stopped = False
        while not stopped:
            stopped = self._stop_event.wait(_RECORD_INTERVAL_SECONDS)
            if (record := self._build_record()) != self._saved_record:
                with suppress(OSError):  # the jobs report a full disk
                    record.write(self._results_directory)
                    self._saved_record = record

    def _build_record(self) -> RunRecord:
        scheduler = self._workflow.scheduler
        return RunRecord(
            host=socket.gethostname(),
            started=self._start_time,
            slurm=bool(self._executor),
            clusters=sorted({self._fit_cluster, *self._executor.clusters}) if self._executor else [],
            jobs=self._job_count,
            done=scheduler.finished_jobs,
            begun=len(scheduler.running),
            failed=sorted(self._describe_failures(scheduler.failed.copy())),
        )

    def _describe_failures(self, failed_jobs: set[Any]) -> list[str]:
        """Return one message for each failure, omitting SLURM jobs that were skipped after another was rejected."""
        if self._executor:
            return [f"{job.name}: {cause}" for job, cause in self._executor.failures.copy().items()]
        return [f"{job.name}: see {', '.join(job.log)}" for job in failed_jobs]


def _cancel_orphaned_jobs(results_directory: Path, clusters: list[str]) -> None:
    """Cancel the jobs of a killed run, and wait until they have saved their fits and exited."""
    if not (jobs := client.list_active_jobs(results_directory, clusters)):
        return
    print(f"Canceling the SLURM jobs of a previous run ({len(jobs)}). Their fits are kept.", file=sys.stderr)
    deadline = time.monotonic() + _CANCEL_TIMEOUT_SECONDS
    for name, cluster in {(job.name, job.cluster) for job in jobs}:
        client.cancel_jobs(name, cluster)
    while jobs := client.list_active_jobs(results_directory, clusters):
        if time.monotonic() > deadline:
            raise InputError(
                f"SLURM job {jobs[0].id} of a previous run is still {jobs[0].state}; run again after it ends"
            )
        time.sleep(1)
