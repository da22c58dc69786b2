"""A subclass of Snakemake's SLURM executor (plugin 2.8) that overrides job scripts, polling and retries.

Snakemake still schedules the jobs and counts their attempts, and the plugin still submits them.
"""

import asyncio
import shlex
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake_executor_plugin_slurm.utils import get_job_wildcards
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from itedist.exceptions import InputError, exit_on_error
from itedist.pipeline.planner import Job
from itedist.pipeline.slurm import client, reasons
from itedist.pipeline.slurm.client import QueuedJob, ResourceLimits, SlurmError
from itedist.pipeline.slurm.placement import Placement
from itedist.pipeline.thread_counts import THREAD_COUNT_VARIABLES
from itedist.storage.index import FitIndex
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

type SnakemakeJob = Any

_MIN_POLL_INTERVAL_SECONDS = 1
_MAX_FILE_NAME_BYTES = 255


class SlurmExecutor(plugin.Executor):
    """Runs a study's jobs on SLURM. `failures` maps each job that failed permanently to the cause."""

    def __init__(
        self, workflow: Any, logger: Any, results_directory: Path, job_command: str, max_minutes: int | None
    ) -> None:
        with exit_on_error():
            _check_settings(workflow.executor_settings)
        self._results_directory, self._job_command, self._max_minutes = results_directory, job_command, max_minutes
        self._start_time = time.monotonic()
        self._submission_closed = threading.Event()
        self._clusters: dict[SnakemakeJob, str] = {}
        self._held_jobs: set[QueuedJob] = set()
        self._deferred_jobs: set[SnakemakeJob] = set()
        self._fit_counts_at_timeout: dict[SnakemakeJob, int] = {}
        self._warning_tokens: dict[object, object] = {}
        self.failures: dict[SnakemakeJob, str] = {}
        workflow.executor_settings.status_command = None  # otherwise the plugin warns about this unused setting
        workflow.executor_settings.pass_command_as_script = True  # otherwise a shell expands the command
        plugin.get_job_wildcards = _format_log_directory_name
        super().__init__(workflow, logger)
        self.run_uuid = f"{self.run_uuid}_{client.compute_job_suffix(results_directory)}"  # type: ignore[has-type]
        # Otherwise the plugin passes the local default partition, even with SBATCH_PARTITION or to another cluster.
        self._fallback_partition = ""

    @property
    def clusters(self) -> list[str]:
        """The clusters to which jobs have been submitted, or are about to be."""
        return sorted(set(self._clusters.copy().values()))

    def get_account_arg(self, job: SnakemakeJob) -> Iterator[str]:
        """Yield the account option unvalidated. The plugin's validation requires an accounting database."""
        account = None if self.executor_settings.no_account else job.resources.get("slurm_account")
        yield f" -A {shlex.quote(str(account))}" if account else ""

    def format_job_exec(self, job: SnakemakeJob) -> str:
        """Return a script that runs the rule's command directly, where that is possible.

        The plugin's script starts Snakemake twice, which takes longer than many jobs, and deletes the job's outputs.
        """
        if job.is_group() or not (job.shellcmd or "").startswith(self._job_command):
            script = super().format_job_exec(job)
        else:
            for path in (*job.output, *job.log):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            script = build_job_script(job.shellcmd, job.threads)
        return append_success_marker(script, self._get_success_marker_path(job))

    def run_job_pre(self, job: SnakemakeJob) -> None:
        with suppress(InputError):  # `run_job` or sbatch reports the error
            self._clamp_resources(job)
        super().run_job_pre(job)

    def run_job(self, job: SnakemakeJob) -> None:
        """Submit `job`, retrying transient rejections.

        This runs in one of the plugin's two submission threads, so waiting here also delays all later jobs.
        """
        try:
            self._clusters[job] = self._get_placement(job).cluster
        except InputError as error:
            self._report_job_error_threadsafe(SubmittedJobInfo(job), str(error))
            return
        while not self._submission_closed.is_set():
            super().run_job(job)
            if job not in self._deferred_jobs:
                return
            self._deferred_jobs.remove(job)
            self._submission_closed.wait(self._poll_interval_seconds)
        _disable_retries(job)
        self.workflow.scheduler.error_callback(job)

    def report_job_error(self, job_info: SubmittedJobInfo, msg: str | None = None, **_: Any) -> None:
        """Defer or abort a job. The plugin calls this when sbatch fails."""
        error = reasons.extract_sbatch_error(msg or "")
        if reasons.is_transient_rejection(error):
            self._warn_once(f"SLURM is temporarily not accepting jobs: {error}. Submission is retried until it does.")
            self._deferred_jobs.add(job_info.job)
        else:
            self._abort_job(job_info.job, "rejected", error)

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        """Yield the jobs that are still active.

        The plugin waits indefinitely for a job that is preempted, "CANCELLED by" a user, purged or unschedulable.
        """
        if not active_jobs:
            return
        try:
            queued_jobs = client.list_jobs(self.clusters, f"--name={self.run_uuid}")
        except SlurmError as error:
            self._warn_once(f"{error}. The query is retried.")
            for job_info in active_jobs:
                yield job_info
            return
        self._report_new_holds(queued_jobs)
        jobs_by_id = {(job.cluster, job.id): job for job in queued_jobs}
        for job_info in active_jobs:
            queued = jobs_by_id.get((self._clusters[job_info.job], str(job_info.external_jobid)))
            if self._handle_job_state(job_info, queued):
                yield job_info

    async def sleep(self) -> None:
        deadline = time.monotonic() + self._poll_interval_seconds
        while self.wait and time.monotonic() < deadline:
            await asyncio.sleep(0.2)

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        """Cancel by job name, because `active_jobs` omits the jobs that are being submitted or polled."""
        self._submission_closed.set()
        self._job_submission_executor.shutdown()
        for cluster in self.clusters:
            try:
                client.cancel_jobs(self.run_uuid, cluster)
            except SlurmError as error:
                self._warn_once(f"{error}. The next run of this study will cancel its jobs.")

    def shutdown(self) -> None:
        self._submission_closed.set()
        super().shutdown()

    @property
    def _poll_interval_seconds(self) -> float:
        """The interval grows with the elapsed time, to limit the load on the controller."""
        seconds = max(_MIN_POLL_INTERVAL_SECONDS, (time.monotonic() - self._start_time) / 30)
        return min(seconds, self.executor_settings.init_seconds_before_status_checks)

    def _get_placement(self, job: SnakemakeJob) -> Placement:
        return Placement.from_resources(job.resources, self.executor_settings.qos)

    def _report_new_holds(self, queued_jobs: list[QueuedJob]) -> None:
        """Warn about the jobs that have been held since the previous poll."""
        held_jobs = {job for job in queued_jobs if job.is_held}
        for message in reasons.describe_held_jobs(sorted(held_jobs - self._held_jobs)):
            self.logger.warning(message)
        self._held_jobs = held_jobs

    def _get_success_marker_path(self, job: SnakemakeJob) -> Path:
        return Path(self.tmpdir, f"{job.jobid}.succeeded")

    def _infer_purged_job_state(self, job: SnakemakeJob) -> str:
        return "COMPLETED" if self._get_success_marker_path(job).exists() else "UNKNOWN"

    def _clamp_resources(self, job: SnakemakeJob) -> None:
        """Clamp the run time to the site's limit, and on a retry the memory too.

        A job that times out saves its fits, whereas one that runs out of memory only fails.
        """
        limits = query_resource_limits(self._get_placement(job), self._max_minutes)
        maximums = {"runtime": limits.minutes} | ({"mem_mb": limits.megabytes} if job.attempt > 1 else {})
        for name, maximum in maximums.items():
            if isinstance(requested := job.resources.get(name), int) and requested > maximum:
                setattr(job.resources, name, int(maximum))

    def _handle_job_state(self, job_info: SubmittedJobInfo, queued: QueuedJob | None) -> bool:
        """Return True if the job is active. Otherwise report it to Snakemake or resubmit it."""
        job = job_info.job
        state = queued.state if queued else self._infer_purged_job_state(job)
        if queued and state == "PENDING" and reasons.is_unschedulable(queued.reason, queued.partitions):
            with suppress(SlurmError):
                client.run_slurm_command("scancel", *client.format_cluster_options(queued.cluster), queued.id)
            self._abort_job(job, "will never start", queued.reason)
        elif queued and state not in client.TERMINAL_STATES:
            if state == "PENDING" and not (queued.is_held or reasons.is_routine_reason(queued.reason)):
                self._warn_once(f"A SLURM job is pending: {queued.reason}. The run waits for it.")
            return True
        elif state == "COMPLETED":
            if not self.executor_settings.keep_successful_logs:
                with suppress(OSError):
                    _get_log_path(job_info).unlink()
            self.report_job_success(job_info)
        elif state == "PREEMPTED":
            self._resubmit_job(job, state, "after every preemption")
        elif state == "TIMEOUT" and self._update_fit_count(job) and job.attempt > job.restart_times:
            self._resubmit_job(job, state, "for as long as it saves new fits")
        else:
            if queued and queued.node and state == "NODE_FAIL":
                self._failed_nodes.add(queued.node)
            self._report_failure(job_info, state)
        return False

    def _update_fit_count(self, job: SnakemakeJob) -> bool:
        """Record the job's count of saved fits, and return True if it grew since the previous timeout."""
        previous_count = self._fit_counts_at_timeout.get(job, 0)
        if (tasks := job.params.get("tasks")) is not None:
            with suppress(InputError, OSError):
                planned_job = Job(job.params.step, tasks)
                self._fit_counts_at_timeout[job] = _count_saved_fits(self._results_directory, planned_job)
        return self._fit_counts_at_timeout.get(job, 0) > previous_count

    def _resubmit_job(self, job: SnakemakeJob, state: str, policy: str) -> None:
        """Submit `job` again without incrementing its attempt count."""
        self._warn_once(f"SLURM ended a job of {_describe_job(job)}: {state}. It is resubmitted {policy}.", state)
        with suppress(RuntimeError):  # the submission threads have just been shut down
            self._submit_job(job)

    def _report_failure(self, job_info: SubmittedJobInfo, state: str) -> None:
        """Report a failed attempt to Snakemake, which retries the job if it has attempts left."""
        job: SnakemakeJob = job_info.job
        log_path = _get_log_path(job_info)
        last_line = _read_last_line(log_path) if state == "FAILED" else ""
        cause = f"{state} ({last_line})" if last_line else state
        if self._submission_closed.is_set():
            _disable_retries(job)
        elif job.attempt <= job.restart_times:
            action = "It is retried, with more time and memory if the site allows"
            self._warn_once(f"SLURM ended a job of {_describe_job(job)}: {cause}. {action}.", cause)
        else:
            advice_by_state = {"TIMEOUT": reasons.TIMEOUT_ADVICE, "OUT_OF_MEMORY": reasons.MEMORY_ADVICE}
            advice = advice_by_state.get(state, f"See {log_path}.")
            self.failures[job] = cause
            message = f"Error: a job of {_describe_job(job)} failed its last attempt: {cause}. {advice}"
            self._warn_once(message, (cause, "last"))
        self.workflow.scheduler.error_callback(job)

    def _abort_job(self, job: SnakemakeJob, action: str, reason: str) -> None:
        """Fail `job` with no retry. On a first attempt also stop submitting, because other jobs would fail too."""
        if job.attempt == 1:
            self._submission_closed.set()
            self.workflow.scheduler.keepgoing = False
        self.failures[job] = reason
        advice = reasons.get_advice(reason)
        self._warn_once(f"Error: SLURM {action} a job of {_describe_job(job)}: {reason}. {advice}", (action, advice))
        _disable_retries(job)
        self.workflow.scheduler.error_callback(job)

    def _warn_once(self, message: str, key: object = None) -> None:
        """Log `message` once for each `key`, as a warning: `--quiet rules` hides job errors."""
        token = object()
        if self._warning_tokens.setdefault(key or message, token) is token:  # atomic; three threads call this
            self.logger.warning(message)


def _check_settings(executor_settings: Any) -> None:
    """Raise `InputError` for job arrays, whose tasks the plugin dispatches through a script that is replaced here."""
    if executor_settings.array_jobs:
        raise InputError(
            f"--slurm-array-jobs is not supported; got {executor_settings.array_jobs!r}. "
            "Remove it from the command or the profile: itedist already packs small tasks into one job"
        )


def query_resource_limits(placement: Placement, max_minutes: int | None) -> ResourceLimits:
    """Return the site's limits for a job with `placement`. `max_minutes` overrides the time limit."""
    limits = client.query_site_limits(placement)
    return limits._replace(minutes=max_minutes) if max_minutes else limits


def build_job_script(command: str, thread_count: int) -> str:
    """Return a script that runs `command` with the shell options and thread limits that Snakemake sets."""
    # SLURM kills the whole job when its script exits. With the trap, the shell handles SIGTERM only after the command
    # has saved its fits and exited.
    strict_command = shlex.join(["bash", "-euo", "pipefail", "-c", f"trap 'exit 143' TERM; {command}"])
    variables = " ".join(f"{name}={thread_count}" for name in THREAD_COUNT_VARIABLES)
    return f"trap 'exit 143' TERM\nexport {variables}\n{strict_command}"


def append_success_marker(script: str, marker_path: Path) -> str:
    """Make `script` create `marker_path` on success, because SLURM may purge the job before it is polled."""
    return f"{script} && {{ touch {shlex.quote(str(marker_path))} || true; }}"


def _count_saved_fits(results_directory: Path, job: Job) -> int:
    """Return the number of saved fits in the batches of `job`, summed over methods."""
    store = Store(results_directory, Manifest.read(Store.get_manifest_path(results_directory)))
    index, fit_count = FitIndex(store.root), 0
    for task in job.tasks:
        if task.batch:
            cell, stage = store.manifest.cells[task.cell_index], task.batch.stage
            for method in cell.list_methods(stage):
                fit_count += index.get_saved(stage, cell, method).count(task.batch)
    return fit_count


def _disable_retries(job: SnakemakeJob) -> None:
    job.attempt = job.restart_times + 1


def _describe_job(job: SnakemakeJob) -> str:
    return f"rule {job.name} ({job.resources.get('runtime')} min, {job.resources.get('mem_mb')} MB)"


def _format_log_directory_name(job: SnakemakeJob) -> str:
    """Return the plugin's name for the log directory, which joins all wildcards, truncated to a valid length."""
    return get_job_wildcards(job).encode()[:_MAX_FILE_NAME_BYTES].decode(errors="ignore")


def _get_log_path(job_info: SubmittedJobInfo) -> Path:
    return (job_info.aux or {})["slurm_logfile"]


def _read_last_line(log_path: Path) -> str:
    with suppress(OSError):
        return log_path.read_text(errors="replace").strip().rpartition("\n")[2][:300]
    return ""
