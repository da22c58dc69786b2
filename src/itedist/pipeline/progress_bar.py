"""The progress bar of `itedist run`, which replaces Snakemake's scheduler messages."""

import logging
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from snakemake_interface_logger_plugins.common import LogEvent
from tqdm import tqdm

from itedist.pipeline import cost_model
from itedist.pipeline.fit_counter import read_fit_count
from itedist.pipeline.planner import FIT_RULES, Job
from itedist.pipeline.progress import format_duration
from itedist.storage.manifest import Manifest

_CLEAR_LINE = "\033[K"
_TERMINAL_INTERVAL_SECONDS, _MIN_LOG_INTERVAL_SECONDS = 0.5, 10
_PRIOR_PROPORTION = 0.02  # of the total work: the weight of the cost model against the measured speed


class _Workload(NamedTuple):
    seconds: float  # estimated
    fit_count: int


class ProgressBar:
    """Draws the progress of the Snakemake `jobs` on stderr until it is closed. In a file, it appends a few lines."""

    def __init__(self, workflow: Any, manifest: Manifest, jobs: list[Any]) -> None:
        self._workflow, self._workloads = workflow, {job: _estimate_workload(job, manifest) for job in jobs}
        self._start_time, self._stop_event = time.monotonic(), threading.Event()
        self._is_terminal = sys.stderr.isatty()
        self._draw()
        self._thread = threading.Thread(target=self._draw_until_stopped, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()
        self._draw(final=True)

    def _draw_until_stopped(self) -> None:
        while True:
            # A large DAG takes a while to scan, and a log file should stay short.
            terminal_interval = max(_TERMINAL_INTERVAL_SECONDS, len(self._workloads) / 2000)
            log_interval = max(_MIN_LOG_INTERVAL_SECONDS, (time.monotonic() - self._start_time) / 5)
            if self._stop_event.wait(terminal_interval if self._is_terminal else log_interval):
                return
            self._draw()

    def _draw(self, final: bool = False) -> None:
        running_jobs, completed = self._workflow.scheduler.running.copy(), _Workload(0, 0)
        for job, workload in self._workloads.items():
            if self._workflow.dag.finished(job):
                completed = _Workload(completed.seconds + workload.seconds, completed.fit_count + workload.fit_count)
            elif workload.fit_count and job in running_jobs:
                count = min(workload.fit_count, read_fit_count(Path(job.output[0])))
                completed = _Workload(
                    completed.seconds + workload.seconds * count / workload.fit_count, completed.fit_count + count
                )
        total = _Workload(*map(sum, zip(*self._workloads.values(), strict=True)))
        elapsed_seconds = time.monotonic() - self._start_time
        if final:
            timing = f"took {format_duration(elapsed_seconds)}"
        else:
            slot_count = max(1, len(running_jobs))
            remaining = estimate_remaining_seconds(total.seconds, completed.seconds, elapsed_seconds, slot_count)
            timing = f"about {format_duration(remaining)} left"
        fits = f"{completed.fit_count:,}/{total.fit_count:,} fits, " if total.fit_count else ""
        rules = ", ".join(sorted({job.rule.name for job in running_jobs}))
        line = tqdm.format_meter(
            round(1000 * completed.seconds / total.seconds),
            1000,
            elapsed_seconds,
            ncols=shutil.get_terminal_size().columns - 1 if self._is_terminal else None,
            ascii=False if self._is_terminal and sys.stderr.encoding == "utf-8" else " #",
            bar_format=f"{{percentage:3.0f}}% |{{bar:20}}| {fits}{timing}" + (f" [{rules}]" if rules else ""),
        )
        # The cursor returns to the start of the line, so that a job's error message replaces the bar.
        ending = f"{_CLEAR_LINE}{'\n' if final else '\r'}" if self._is_terminal else "\n"
        print(line, end=ending, file=sys.stderr, flush=True)


def estimate_remaining_seconds(
    total_seconds: float, completed_seconds: float, elapsed_seconds: float, slot_count: int
) -> float:
    """Return the wall time left, given the estimated CPU time in all and of the work done on `slot_count` cores."""
    prior_seconds = _PRIOR_PROPORTION * total_seconds
    wall_seconds_per_second = (elapsed_seconds + prior_seconds / slot_count) / (completed_seconds + prior_seconds)
    return (total_seconds - completed_seconds) * wall_seconds_per_second


def _estimate_workload(snakemake_job: Any, manifest: Manifest) -> _Workload:
    params = snakemake_job.params
    if not (task_names := params.get("tasks")):
        return _Workload(cost_model.estimate_publishing_seconds(params.get("step", "summarize"), manifest), 0)
    job = Job(params.step, task_names)
    fit_count = sum(task.batch.fit_count for task in job.tasks if task.batch and job.rule in FIT_RULES)
    return _Workload(job.estimate_expected_seconds(manifest.cells), fit_count)


class SchedulerMessageFilter(logging.Filter):
    """Hides the INFO messages of a run from the terminal. Add it to Snakemake's logger, whose log file keeps them."""

    def __init__(self, logger: logging.Logger) -> None:
        super().__init__()
        self._logger = logger
        self.had_nothing_to_do = False

    def filter(self, record: logging.LogRecord) -> bool:
        # Other commands, such as --list-rules, print their output as INFO messages, but start no workflow.
        if getattr(record, "event", None) == LogEvent.WORKFLOW_STARTED:
            for handler in self._logger.handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.addFilter(self._filter_terminal_record)
        return not str(record.msg).startswith("Assuming unrestricted shared filesystem")

    def _filter_terminal_record(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Nothing to be done"):
            self.had_nothing_to_do = True
        # The profile sets --keep-incomplete because all files are written atomically, so none is incomplete.
        elif record.levelno <= logging.INFO or str(record.msg).startswith("--keep-incomplete"):
            return False
        if sys.stderr.isatty():
            print(end=_CLEAR_LINE, file=sys.stderr, flush=True)
        return True
