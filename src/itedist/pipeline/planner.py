"""Planning of the jobs that a study still needs, recomputed at each run from the contents of the store.

A task is one rule applied to one cell, or to one batch of it. A job runs one or more tasks of one rule.
"""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from itedist.exceptions import InputError
from itedist.pipeline import cost_model
from itedist.pipeline.cost_model import Cost
from itedist.storage.batches import STAGES, Batch, FitSet, Stage, get_batch_sizes
from itedist.storage.digests import is_scored
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.store import Store

# The per-cell rules, in topological order.
COST_FUNCTIONS: dict[str, Callable[..., Cost]] = {
    "simulate": cost_model.estimate_simulation_cost,
    "truth": cost_model.estimate_truth_cost,
    "fit": cost_model.estimate_batch_cost,
    "bootstrap": cost_model.estimate_batch_cost,
    "score": cost_model.estimate_scoring_cost,
}
_RULE_BY_STAGE = {"fits": "fit", "bootstraps": "bootstrap"}
FIT_RULES = tuple(_RULE_BY_STAGE.values())
_MAX_BATCH_SECONDS = 4 * 3600
# Small tasks share a job up to this total, which is about ten times a job's startup time.
_MAX_GROUP_SECONDS = 15
_MAX_GROUP_SIZE = 200  # a job's command lists its tasks
_MAX_TIME_LIMITED_JOBS = 100_000  # the most jobs that a time limit may split a study into


class Task(NamedTuple):
    rule: str
    cell_index: int  # in `Manifest.cells`
    batch: Batch | None = None

    @property
    def name(self) -> str:
        return f"{self.cell_index}.{self.batch.name}" if self.batch else str(self.cell_index)

    def get_arguments(self, cells: list[StoredCell]) -> tuple[StoredCell] | tuple[StoredCell, Batch]:
        """Return the arguments of the rule's job function and cost function."""
        return (cells[self.cell_index], self.batch) if self.batch else (cells[self.cell_index],)

    def estimate_cost(self, cells: list[StoredCell]) -> Cost:
        return COST_FUNCTIONS[self.rule](*self.get_arguments(cells))


class Job(NamedTuple):
    rule: str
    name: str  # the task names, joined by "+"

    @classmethod
    def from_tasks(cls, tasks: list[Task]) -> Job:
        return cls(tasks[0].rule, "+".join(task.name for task in tasks))

    @property
    def tasks(self) -> list[Task]:
        parts = (name.partition(".") for name in self.name.split("+"))
        return [Task(self.rule, int(index), Batch.from_name(batch) if batch else None) for index, _, batch in parts]

    def estimate_cost(self, cells: list[StoredCell]) -> Cost:
        return Cost.from_sequence(task.estimate_cost(cells) for task in self.tasks)

    def estimate_startup_seconds(self, cells: list[StoredCell]) -> float:
        return max(cost_model.estimate_startup_seconds(cells[task.cell_index], self.rule) for task in self.tasks)

    def estimate_expected_seconds(self, cells: list[StoredCell]) -> float:
        """Return the expected CPU time, with the start of the process and allowing for early stopping."""
        seconds = self.estimate_startup_seconds(cells)
        for task in self.tasks:
            stage = task.batch.stage if task.batch else "fits"
            proportion = cost_model.estimate_fitted_proportion(cells[task.cell_index], stage)
            seconds += proportion * task.estimate_cost(cells).seconds
        return seconds


def iter_batches(cell: StoredCell, stage: Stage, max_minutes: float | None = None) -> Iterator[Batch]:
    """Return the batches that partition the fits of `stage`, each within `max_minutes`."""
    if not cell.list_methods(stage):
        return iter(())
    return cell.get_full_batch(stage).split(*_compute_batch_shape(cell, stage, max_minutes))


def _compute_batch_shape(cell: StoredCell, stage: Stage, max_minutes: float | None) -> tuple[int, int]:
    """Return the number of replicates in a batch, and the number of resamples of each."""
    fit_seconds = cost_model.estimate_fit_seconds(cell, cell.list_methods(stage))
    startup_seconds = cost_model.estimate_startup_seconds(cell)
    job_seconds = 60 * max_minutes / cost_model.RUNTIME_SAFETY_FACTOR if max_minutes else math.inf
    available_seconds = job_seconds - startup_seconds
    if fit_seconds > available_seconds:
        labels = ", ".join(f"{name} = {value}" for name, value in cell.labels.items())
        minutes = math.ceil(cost_model.RUNTIME_SAFETY_FACTOR * (fit_seconds + startup_seconds) / 60)
        raise InputError(f"one fit ({labels}) may take {minutes} minutes, but the limit for a job is {max_minutes}")
    max_fit_count = max(1, int(min(available_seconds, _MAX_BATCH_SECONDS) / fit_seconds))
    sizes = get_batch_sizes(cell.process.n)
    if stage == "fits":
        return min(sizes.replicates, max_fit_count), 1
    resample_count = min(cell.resamples, max_fit_count)
    if not cell.stop_early:  # with early stopping resamples are sequential, so smaller batches add no parallelism
        resample_count = min(resample_count, sizes.resamples)
    return min(sizes.bootstrapped, max_fit_count // resample_count), resample_count


class Schedule:
    """The dependency graph of the work that is missing from `store`, or of all work if `from_scratch`.

    It starts with the cells `cell_indices`, by default all.

    Attributes
    ----------
    tasks, jobs : dict
        The dependencies of each task and of each job.
    job_by_task : dict
        The job that runs each task.
    """

    def __init__(
        self,
        store: Store,
        max_minutes: float | None = None,
        from_scratch: bool = False,
        cell_indices: Iterable[int] | None = None,
    ) -> None:
        self._store = store = Store(Path(os.devnull), store.manifest) if from_scratch else store
        self._max_minutes, self._index = max_minutes, FitIndex(store.root)
        self.tasks: dict[Task, list[Task]] = {}
        self.jobs: dict[Job, list[Job]] = {}
        self.job_by_task: dict[Task, Job] = {}
        self._cell_indices: set[int] = set()
        self._forced_rules: Collection[str] = ()
        self._rescored_cell_indices: Collection[int] = ()
        self._producers: dict[Path, Task | None] = {}  # for each data file and truth file; None if it exists
        # Cells can share fits, for example those of two scenarios that differ only in name.
        self._planned_fits: dict[object, FitSet] = defaultdict(FitSet)
        self._fit_tasks: dict[str, list[Task]] = defaultdict(list)  # by fit key
        self._last_tasks: dict[tuple[str, Stage, int], Task] = {}  # by fit key, stage and replicate
        self.add_cells(range(len(store.manifest.cells)) if cell_indices is None else cell_indices)

    def force(self, rules: Collection[str], rescored_cell_indices: Collection[int] = ()) -> None:
        """In the cells added from now on, plan `rules` even if their outputs are stored."""
        self._forced_rules, self._rescored_cell_indices = rules, rescored_cell_indices

    def add_cells(self, cell_indices: Iterable[int]) -> list[Job]:
        """Plan the cells that are not yet planned, and return the new jobs. Only these cells share those jobs."""
        cells = {index: self._store.manifest.cells[index] for index in cell_indices if index not in self._cell_indices}
        if not cells:
            return []
        self._cell_indices.update(cells)
        if self._max_minutes:
            self._check_job_count(list(cells.values()), self._max_minutes)
        for cell_index, cell in cells.items():
            self._add_cell_tasks(cell_index, cell)
        return self._add_jobs([task for task in self.tasks if task not in self.job_by_task])

    def _check_job_count(self, cells: list[StoredCell], max_minutes: float) -> None:
        job_count = self._estimate_batch_count(cells, max_minutes)
        if job_count > max(_MAX_TIME_LIMITED_JOBS, self._estimate_batch_count(cells, None)):
            raise InputError(
                f"with {max_minutes} minutes for a job, the study needs about {job_count:,.0f} jobs, "
                f"which exceeds the limit of {_MAX_TIME_LIMITED_JOBS:,}: choose a partition with a longer time limit"
            )

    def _estimate_batch_count(self, cells: list[StoredCell], max_minutes: float | None) -> float:
        """Approximate the number of missing batches without enumerating them."""
        batch_count = 0.0
        for cell, stage in itertools.product(cells, STAGES):
            full_batch = cell.get_full_batch(stage)
            completed_counts = [fits.count(full_batch) for fits in self._list_completed_fits(cell, stage)]
            if missing_count := full_batch.fit_count - min(completed_counts, default=full_batch.fit_count):
                batch_count += missing_count / math.prod(_compute_batch_shape(cell, stage, max_minutes))
        return batch_count

    def _add_cell_tasks(self, cell_index: int, cell: StoredCell) -> None:
        """Add the tasks that fit and score `cell`, and their dependencies."""
        fit_key = next(iter(cell.methods.values())).key
        for stage in STAGES:
            for batch in self._reserve_missing_batches(cell, stage):
                task = Task(_RULE_BY_STAGE[stage], cell_index, batch)
                input_tasks = self._add_input_tasks(cell_index, cell, batch)
                self.tasks[task] = input_tasks + self._list_preceding_fit_tasks(cell, fit_key, batch)
                self._fit_tasks[fit_key].append(task)
                self._last_tasks |= {(fit_key, stage, replicate): task for replicate in batch.replicates}
        dependencies = list(self._fit_tasks[fit_key])
        if "simulate" in self._forced_rules:
            replicates = range(0, cell.replicates, get_batch_sizes(cell.process.n).replicates)
            dependencies += self._add_data_tasks(cell_index, cell, replicates)
        is_forced = cell_index in self._rescored_cell_indices or not {"truth", "score"}.isdisjoint(self._forced_rules)
        if dependencies or is_forced or not is_scored(self._store, self._index, cell):
            self.tasks[Task("score", cell_index)] = self._add_truth_tasks(cell_index, cell) + dependencies

    def _list_completed_fits(self, cell: StoredCell, stage: Stage) -> list[FitSet]:
        """Return, for each method, the fits that need no job."""
        is_forced = _RULE_BY_STAGE[stage] in self._forced_rules
        return [
            FitSet() if is_forced else self._index.get_completed(stage, cell, method)
            for method in cell.list_methods(stage)
        ]

    def _reserve_missing_batches(self, cell: StoredCell, stage: Stage) -> list[Batch]:
        """Return the batches that are neither stored nor planned, and mark them as planned."""
        methods, completed = cell.list_methods(stage), self._list_completed_fits(cell, stage)
        if all(fits.contains(cell.get_full_batch(stage)) for fits in completed):
            return []
        planned = self._planned_fits[tuple(self._store.get_fit_directory(stage, cell, method) for method in methods)]
        missing_batches = [
            batch
            for batch in iter_batches(cell, stage, self._max_minutes)
            if not (planned.contains(batch) or all(fits.contains(batch) for fits in completed))
        ]
        for batch in missing_batches:
            planned.add(batch)
        return missing_batches

    def _add_input_tasks(self, cell_index: int, cell: StoredCell, batch: Batch) -> list[Task]:
        """Add and return the tasks that write the missing input files of `batch`."""
        ends = (batch.replicates[0], batch.replicates[-1])  # a batch spans at most two data files
        tasks = self._add_data_tasks(cell_index, cell, ends)
        reads_truth = cell.stop_early if batch.stage == "bootstraps" else cell.requires_truth
        return tasks + self._add_truth_tasks(cell_index, cell) if reads_truth else tasks

    def _add_data_tasks(self, cell_index: int, cell: StoredCell, replicates: Iterable[int]) -> list[Task]:
        """Add and return the tasks that write the missing data files of `replicates`."""
        tasks = []
        for replicate in replicates:
            task = Task("simulate", cell_index, self._store.get_data_batch(cell, replicate))
            tasks += self._add_producer(self._store.get_data_path(cell, replicate), task)
        return tasks

    def _add_truth_tasks(self, cell_index: int, cell: StoredCell) -> list[Task]:
        """Add and return the tasks that write the missing truth files of `cell`."""
        paths = self._store.get_truth_paths(cell)
        return [task for path in paths for task in self._add_producer(path, Task("truth", cell_index))]

    def _add_producer(self, path: Path, task: Task) -> list[Task]:
        """Return the task that writes `path`, which is `task` unless one is planned, or none if it is stored."""
        if path not in self._producers:
            self._producers[path] = task if task.rule in self._forced_rules or not path.exists() else None
        if (producer := self._producers[path]) is None:
            return []
        self.tasks.setdefault(producer, [])
        return [producer]

    def _list_preceding_fit_tasks(self, cell: StoredCell, fit_key: str, batch: Batch) -> list[Task]:
        """Return the fit tasks that a bootstrap `batch` depends on.

        A replicate's fit determines the estimands to resample, and its previous resamples whether to stop early.
        """
        if batch.stage == "fits":
            return []
        stages = STAGES if cell.stop_early else STAGES[:1]
        tasks = (self._last_tasks.get((fit_key, stage, index)) for stage in stages for index in batch.replicates)
        return [task for task in dict.fromkeys(tasks) if task]

    def _add_jobs(self, tasks: list[Task]) -> list[Job]:
        """Group `tasks` into jobs, add those with their dependencies, and return them."""
        tasks_by_job = {
            Job.from_tasks(group): group
            for rule in COST_FUNCTIONS
            for group in self._group_tasks(task for task in tasks if task.rule == rule)
        }
        self.job_by_task |= {task: job for job, group in tasks_by_job.items() for task in group}
        for job, group in tasks_by_job.items():
            dependencies = (self.job_by_task[dependency] for task in group for dependency in self.tasks[task])
            self.jobs[job] = [dependency for dependency in dict.fromkeys(dependencies) if dependency != job]
        return list(tasks_by_job)

    def _group_tasks(self, tasks: Iterable[Task]) -> Iterator[list[Task]]:
        """Yield groups of consecutive `tasks` that share a job."""
        group: list[Task] = []
        group_seconds = 0.0
        for task in tasks:
            task_seconds = task.estimate_cost(self._store.manifest.cells).seconds
            if group and (group_seconds + task_seconds > _MAX_GROUP_SECONDS or len(group) == _MAX_GROUP_SIZE):
                yield group
                group, group_seconds = [], 0.0
            group.append(task)
            group_seconds += task_seconds
        if group:
            yield group
