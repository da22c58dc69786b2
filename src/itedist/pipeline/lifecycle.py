"""What the submitting Snakemake process does before and after the jobs of a study: checks, the lock and cleanup."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itedist.exceptions import InputError, exit_on_error
from itedist.fileio import list_paths, write_text
from itedist.pipeline.progress_bar import ProgressBar
from itedist.pipeline.scheduler_timers import coalesce_scheduler_timers
from itedist.pipeline.slurm.driver import Driver
from itedist.storage.locks import acquire_run_lock
from itedist.storage.published import check_replaceable, describe_failed_methods
from itedist.storage.store import Store, check_writable, copy_user_files
from itedist.study.user_files import list_python_targets

JOBS_FILE = "jobs.json"  # the plan of the active run, for cluster jobs that parse the Snakefile again


@dataclass
class Run:
    """One execution of a study by a Snakemake `workflow`."""

    workflow: Any
    store: Store
    driver: Driver
    config_marker: Path
    rule_names: dict[str, str]  # the name in `workflow` of each of the study's rules
    describe_jobs: Callable[[], dict[str, Any]]

    def attach(self) -> None:
        """Add this run's handlers to those of the main Snakefile. Snakemake ignores the handlers of a module."""
        workflow = self.workflow
        if workflow.execution_settings.no_hooks:
            raise InputError("--no-hooks is not supported: it would skip the study's lock")
        self._progress_bar: ProgressBar | None = None
        workflow._onstart = _chain_handlers(self._start, workflow._onstart)
        workflow._onsuccess = _chain_handlers(self._finish, workflow._onsuccess)
        workflow._onerror = _chain_handlers(self._fail, workflow._onerror)

    def _start(self) -> None:
        """Acquire the run lock, write the manifests and delete stale markers."""
        self._jobs = [job for job in self.workflow.dag.needrun_jobs() if job.rule.name in self.rule_names.values()]
        if not self._jobs:  # only other rules of the user's workflow run
            return
        coalesce_scheduler_timers(self.workflow.scheduler)
        with exit_on_error():
            self._lock = acquire_run_lock(self.store.directory)
            self.driver.start()
            write_manifests(self.store)
            shutil.rmtree(get_run_directory(self.store), ignore_errors=True)
            write_text(get_run_directory(self.store) / JOBS_FILE, json.dumps(self.describe_jobs()))
            only_plots = all(job.rule.name == self.rule_names["plot"] for job in self._jobs)
            for marker in list_paths(self.config_marker.parent, "*"):
                if not (only_plots and marker == self.config_marker):
                    marker.unlink()
        if self.workflow.config.get("itedist_progress_bar"):
            self._progress_bar = ProgressBar(self.workflow, self.store.manifest, self._jobs)

    def _close_progress_bar(self) -> None:
        if self._progress_bar:
            self._progress_bar.close()

    def _fail(self) -> None:
        """Mark the results as outdated: Snakemake restores a failed job's old outputs with a new modification time."""
        self._close_progress_bar()
        if not all(map(self.workflow.dag.finished, self._jobs)):
            self.config_marker.unlink(missing_ok=True)

    def _finish(self) -> None:
        """Delete the markers, and exit with an error if a method failed in every replicate."""
        if not self._jobs:
            return
        self._close_progress_bar()
        shutil.rmtree(get_run_directory(self.store), ignore_errors=True)
        if {trigger.name for trigger in self.workflow.rerun_triggers} != {"MTIME"}:
            # The inputs and params of a job are specific to its run, so their record would trigger a rerun.
            for job in self._jobs:
                self.workflow.persistence.cleanup(job)
        with exit_on_error():
            if self.config_marker.exists() and (message := describe_failed_methods(self.store.directory)):
                self.config_marker.unlink()  # so that a rerun fails too, instead of having nothing to do
                raise InputError(message)
        print(self._describe_outputs())

    def _describe_outputs(self) -> str:
        """Return the location of the last outputs that this run wrote."""
        directory, names = self.store.directory, {job.rule.name for job in self._jobs}
        if self.rule_names["plot"] in names:
            return self.store.describe_location()
        if self.rule_names["aggregate"] in names:
            return f"The scores are in {directory / 'summary.csv'}."
        if self.rule_names["summarize"] in names:
            return f"The scores are in {directory / 'cells'}."
        return f"The jobs' outputs are in {self.store.root}. Run the whole study for its tables and figures."


def get_run_directory(store: Store) -> Path:
    """Return the directory of the markers and of `JOBS_FILE`, which exists only until a run succeeds."""
    return store.root / "jobs"


def run_preflight_checks(store: Store) -> Store:
    """Copy the user's files into `store`, run their code once, and return the store with the measured times."""
    check_writable(store.directory)
    check_replaceable(store)
    copy_user_files(store)
    if not list_python_targets(store.manifest.study):
        return store
    from itedist.pipeline.user_checks import check_user_code

    return check_user_code(store)


def write_manifests(store: Store) -> None:
    """Record the manifest as the latest of its study file and of its results directory."""
    for path in (store.study_manifest_path, Store.get_manifest_path(store.directory)):
        write_text(path, store.manifest.to_json())


def _chain_handlers(first: Callable[[], None], second: Callable[[Any], None]) -> Callable[[Any], None]:
    def call_both(log: Any) -> None:
        first()
        second(log)

    return call_both
