"""The Snakefile's interface to a study: its cells, and the inputs, commands and resources of its jobs.

A cluster job may parse the Snakefile again, so slow imports are deferred.
"""

import functools
import json
import math
import shlex
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from itedist.exceptions import InputError, exit_on_error, format_suggestion
from itedist.pipeline.cost_model import Cost, estimate_publishing_cost
from itedist.pipeline.lifecycle import JOBS_FILE, Run, get_run_directory, run_preflight_checks
from itedist.pipeline.naming import CellName, format_job_name
from itedist.pipeline.planner import COST_FUNCTIONS, Job, Schedule, Task
from itedist.pipeline.slurm.driver import Driver
from itedist.reporting.artifacts import ArtifactSpec, list_artifacts
from itedist.scoring import COMPARISONS_FILE, RESULT_FILES
from itedist.storage.digests import get_config_marker_path, get_stored_summary_path, is_scored
from itedist.storage.index import FitIndex
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

type Wildcards = Any

_RULES = (*COST_FUNCTIONS, "summarize", "aggregate", "plot")


class WorkflowContext:
    """The study that a Snakemake `workflow` runs, and the functions that its rules call."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        with exit_on_error():
            manifest_path = _find_manifest(workflow, config)
            self.store = Store.from_manifest(Manifest.read(manifest_path))
            if workflow.modifier.modify_path(str(self.store.directory), "output") != str(self.store.directory):
                raise InputError("the itedist module takes no `prefix`: its outputs are in results/<name>; set `name`")
            run_directory = get_run_directory(self.store)
            # A cluster job runs what the submitting process planned, whatever the store or the study file holds now.
            self._submitted = json.loads((run_directory / JOBS_FILE).read_bytes()) if workflow.remote_exec else None
        if self._submitted:
            manifest_path = Path(self._submitted["manifest"])
            self.store = Store.from_manifest(Manifest.read(manifest_path))
        # Specific to the run, so that a job that outlives its run cannot affect the next one.
        self.marker_directory = run_directory / (self._submitted["run"] if self._submitted else uuid.uuid4().hex[:8])
        self.config_marker = get_config_marker_path(self.store, manifest_path)
        self.artifacts: list[ArtifactSpec] = list_artifacts(self.store.manifest.study)
        self.table_files = RESULT_FILES | {"comparisons": COMPARISONS_FILE}
        self._workflow, self._manifest_path = workflow, manifest_path
        self._max_minutes = workflow.config.get("itedist_max_minutes") or math.inf
        self._job_command = shlex.join([sys.executable, "-P", "-m", "itedist.pipeline", str(manifest_path)])
        self._driver = Driver(workflow, self.store.directory, self._job_command)
        self._rule_names = {rule: workflow.modifier.modify_rulename(rule) for rule in _RULES}  # a module renames them
        self._cell_indices = {CellName.from_cell(cell): index for index, cell in enumerate(self.store.manifest.cells)}
        self._jobs: dict[str, Job] = {}  # by name
        self._job_names: dict[Job, str] = {}
        if self._submitted:
            self._jobs = {name: Job(*fields) for name, fields in self._submitted["jobs"].items()}

    def schedule_grid(self) -> list[CellName]:
        """Plan the jobs of all cells together, so that small cells share jobs, and return the cells."""
        if self._submitted:  # the submitting process has waited for the inputs
            return []
        self._schedule_cells(list(self._cell_indices.values()))
        if not self.config_marker.exists():
            self._mark_outdated(self.store.directory / RESULT_FILES["summary"])
        return list(self._cell_indices)

    def get_summary_input(self, wildcards: Wildcards) -> str:
        """Return the marker of the job that scores a cell, or the cell's stored summary if it needs no job."""
        cell_index = self._find_cell_index(wildcards)
        self._schedule_cells([cell_index])
        cell = self.store.manifest.cells[cell_index]
        stored_path = get_stored_summary_path(self.store, cell)
        path = CellName.from_cell(cell).get_summary_path(self.store.directory)
        if path.exists() and not (
            is_scored(self.store, self._index, cell) and stored_path.read_bytes() == path.read_bytes()
        ):
            self._mark_outdated(path)
        if job := self._schedule.job_by_task.get(Task("score", cell_index)):
            return self._get_marker(job)
        return str(stored_path)

    def get_stored_summary(self, wildcards: Wildcards) -> str:
        return str(get_stored_summary_path(self.store, self.store.manifest.cells[self._find_cell_index(wildcards)]))

    def make_input_function(self, rule: str) -> Callable[[Wildcards], list[str]]:
        """Return a function that lists the markers of a job's dependencies."""

        def list_markers(wildcards: Wildcards) -> list[str]:
            if self._submitted:
                return []
            return list(map(self._get_marker, self._schedule.jobs[self._find_job(rule, wildcards)]))

        return list_markers

    def make_params(self, rule: str) -> dict[str, Any]:
        """Return the params of `rule`. `step` and `tasks` are the fields of its `Job`."""

        def list_tasks(wildcards: Wildcards) -> list[str]:
            return [self._find_job(rule, wildcards).name] if rule in COST_FUNCTIONS else []

        def format_command(wildcards: Wildcards) -> str:
            force = rule in self._forced_rules or (rule == "score" and bool(self._forced_cell_indices))
            return " ".join([self._job_command, rule, *list_tasks(wildcards), *(["--force"] if force else [])])

        tasks = {"tasks": lambda wildcards: list_tasks(wildcards)[0]} if rule in COST_FUNCTIONS else {}
        return {"command": format_command, "step": rule, **tasks}

    def make_resources(self, rule: str) -> dict[str, Callable[..., int]]:
        """Return the resources of `rule`, which grow with each attempt."""

        def estimate_cost(wildcards: Wildcards) -> Cost:
            cells = self._checked_store.manifest.cells
            if rule in COST_FUNCTIONS:
                return self._find_job(rule, wildcards).estimate_cost(cells)
            return estimate_publishing_cost(cells)

        def get_runtime(wildcards: Wildcards, attempt: int) -> int:
            return int(min(estimate_cost(wildcards).get_requested_minutes(attempt), self._max_minutes))

        def get_memory(wildcards: Wildcards, attempt: int) -> int:
            return estimate_cost(wildcards).get_requested_megabytes(attempt)

        return {"runtime": get_runtime, "mem_mb": get_memory}

    @property
    def _submits_jobs(self) -> bool:
        """False for a dry run, a graph or `--report`, which must neither write files nor execute user code."""
        workflow = self._workflow
        return bool(workflow.executor_plugin) and not (workflow.dryrun or workflow.remote_exec)

    @functools.cached_property
    def _checked_store(self) -> Store:
        return run_preflight_checks(self.store) if self._submits_jobs else self.store

    @functools.cached_property
    def _index(self) -> FitIndex:
        return FitIndex(self.store.root)

    @functools.cached_property
    def _forced_files(self) -> frozenset[str]:
        """The files that the user forced, without those that `_mark_outdated` adds."""
        return frozenset(self._workflow.dag.forcefiles)

    @functools.cached_property
    def _forced_rules(self) -> set[str]:
        if self._submitted:
            return set(self._submitted["forced_rules"])
        rules = [
            rule
            for rule in self._workflow.rules
            if rule in self._workflow.dag.forcerules or not self._forced_files.isdisjoint(rule.output)
        ]
        return {rule for rule, name in self._rule_names.items() if name in {forced.name for forced in rules}}

    @functools.cached_property
    def _forced_cell_indices(self) -> set[int]:
        """The cells whose summary was forced by its path."""
        if self._submitted:
            return set(self._submitted["forced_cells"])
        return {
            index
            for name, index in self._cell_indices.items()
            if str(name.get_summary_path(self.store.directory)) in self._forced_files
        }

    @functools.cached_property
    def _schedule(self) -> Schedule:
        """An empty schedule. It is first used while Snakemake builds the DAG, after all Snakefiles are parsed."""
        workflow = self._workflow
        # A graph shows the whole grid. Snakemake draws the jobs that no outdated file needs with dashes.
        draws_graph = not workflow.executor_plugin and bool(workflow.dag_settings.print_dag_as)
        schedule = Schedule(self._checked_store, self._driver.max_minutes, draws_graph, cell_indices=[])
        schedule.force(self._forced_rules, self._forced_cell_indices)
        if draws_graph:
            _label_all_wildcards(workflow.dag, set(self._rule_names.values()))
        if self._submits_jobs:
            Run(
                workflow, self._checked_store, self._driver, self.config_marker, self._rule_names, self._describe_jobs
            ).attach()
        return schedule

    def _describe_jobs(self) -> dict[str, Any]:
        """Return the content of `JOBS_FILE`."""
        return {
            "run": self.marker_directory.name,
            "manifest": str(self._manifest_path),
            "forced_rules": sorted(self._forced_rules),
            "forced_cells": sorted(self._forced_cell_indices),
            "jobs": self._jobs,
        }

    def _schedule_cells(self, cell_indices: list[int]) -> None:
        with exit_on_error():
            for job in self._schedule.add_cells(cell_indices):
                name = format_job_name(job, self.store.manifest.cells)
                self._jobs[name], self._job_names[job] = job, name

    def _mark_outdated(self, path: Path) -> None:
        """Make Snakemake rebuild `path`. It does not rebuild an existing file just because an input is missing."""
        if path.exists():
            self._workflow.dag.forcefiles.add(str(path))

    def _find_cell_index(self, wildcards: Wildcards) -> int:
        name = CellName(wildcards.scenario, wildcards.point, wildcards.learner)
        with exit_on_error():
            if name not in self._cell_indices:
                suggestion = format_suggestion(str(name), map(str, self._cell_indices))
                raise InputError(f"the study has no cell {str(name)!r}{suggestion}")
        return self._cell_indices[name]

    def _find_job(self, rule: str, wildcards: Wildcards) -> Job:
        values = (wildcards.get(name) for name in (*CellName._fields, "batch"))
        return self._jobs["/".join([rule, *filter(None, values)])]

    def _get_marker(self, job: Job) -> str:
        return f"{self.marker_directory}/{self._job_names[job]}.done"


def _find_manifest(workflow: Any, config: dict[str, Any]) -> Path:
    """Return the path of the manifest that `itedist run` passed, or else write one."""
    if "itedist_manifest" in config:
        return Path(config["itedist_manifest"])
    from itedist.pipeline.preflight import freeze_manifest
    from itedist.pipeline.study_source import find_study_source

    return freeze_manifest(*find_study_source(workflow, config))


def _label_all_wildcards(dag: Any, rule_names: set[str]) -> None:
    """Name each job's cell in `--dag`. Snakemake omits inherited wildcards, but a shared parent has only one cell's."""
    list_new_wildcards = dag.new_wildcards
    dag.new_wildcards = lambda job: job.wildcards.items() if job.rule.name in rule_names else list_new_wildcards(job)
