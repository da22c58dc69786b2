"""The total cost and the progress of a study, for `itedist plan` and `itedist status`. It only reads the store."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from itedist.pipeline import cost_model
from itedist.pipeline.planner import Schedule
from itedist.storage.batches import Batch, FitSet, Stage
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.store import Store
from itedist.study.user_files import list_python_targets

_PLAN_COLUMNS = (
    "scenario",
    "learner",
    "fits",
    "done",
    "jobs",
    "core-hours",
    "core-hours left",
    "longest job (h)",
    "peak memory (GB)",
    "disk (GB)",
)


@dataclass
class CostTotals:
    """The numeric columns of one row of the plan, in order."""

    fit_count: int = 0
    completed_count: int = 0
    job_count: int = 0
    core_hours: float = 0
    remaining_core_hours: float = 0
    max_job_hours: float = 0
    peak_memory_gigabytes: float = 0
    disk_gigabytes: float = 0


class Progress(NamedTuple):
    fit_count: int
    completed_count: int
    failed_replicate_count: int  # replicates in which at least one method failed
    remaining_seconds: float


class _BatchProgress(NamedTuple):
    """The progress of one batch of a from-scratch schedule."""

    cell_index: int
    cell: StoredCell
    batch: Batch
    completed_count: int
    missing_methods: list[str]

    def estimate_seconds(self, fit_count: int, methods: Iterable[str]) -> float:
        """Return the expected time of `fit_count` fits of `methods`, allowing for early stopping."""
        proportion = cost_model.estimate_fitted_proportion(self.cell, self.batch.stage)
        return fit_count * proportion * cost_model.estimate_fit_seconds(self.cell, methods)

    @property
    def remaining_seconds(self) -> float:
        return self.estimate_seconds(self.batch.fit_count - self.completed_count, self.missing_methods)


def format_plan(store: Store) -> str:
    """Return the output of `itedist plan`."""
    rows: list[tuple[str, ...]] = [_PLAN_COLUMNS]
    totals_by_labels = estimate_totals(store)
    for labels, totals in totals_by_labels.items():
        rows.append((*labels, *map(_format_total, dataclasses.astuple(totals))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True)) for row in rows]
    lines += ["The table covers the fits and bootstraps.", _format_total_time(store, totals_by_labels["total", ""])]
    if any(cell.stop_early and cell.bootstrapped for cell in store.manifest.cells):
        lines.append(
            "Bootstraps stop early: fits and the longest job are upper bounds; core-hours are expected values."
        )
    if targets := list_python_targets(store.manifest.study):
        lines.append("Running this study executes your Python code, whose run time is only a rough estimate here:")
        lines += [f"  {target} ({key})" for key, target in targets.items()]
    return "\n".join(lines)


def _format_total_time(store: Store, fit_totals: CostTotals) -> str:
    """Return the CPU time of the whole run with its parts, and the time left if some of it is stored."""
    parts = {"fits": 3600 * fit_totals.core_hours} | _estimate_other_seconds(store, Schedule(store, from_scratch=True))
    details = ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in parts.items())
    text = f"Total: about {format_duration(sum(parts.values()))} on one core ({details})."
    if fit_totals.completed_count == fit_totals.fit_count:
        return f"{text} All fits are stored."
    if fit_totals.completed_count:
        other_seconds = sum(_estimate_other_seconds(store, Schedule(store)).values())
        return f"{text} Left: about {format_duration(3600 * fit_totals.remaining_core_hours + other_seconds)}."
    return text


def _estimate_other_seconds(store: Store, schedule: Schedule) -> dict[str, float]:
    """Return the CPU time of each part of a run other than the fits."""
    manifest, cells = store.manifest, store.manifest.cells
    seconds: dict[str, float] = defaultdict(float)  # by rule
    for task in schedule.tasks:
        seconds[task.rule] += task.estimate_cost(cells).seconds
    for rule, job_count in (("summarize", len(cells)), ("aggregate", 1), ("plot", 1)):
        seconds[rule] = job_count * cost_model.estimate_publishing_seconds(rule, manifest)
    return {
        "data and truths": seconds["simulate"] + seconds["truth"],
        "scores and plots": sum(seconds[rule] for rule in ("score", "summarize", "aggregate", "plot")),
        "job starts": cost_model.SNAKEMAKE_SECONDS + sum(job.estimate_startup_seconds(cells) for job in schedule.jobs),
    }


def estimate_totals(store: Store, max_minutes: float | None = None) -> dict[tuple[str, str], CostTotals]:
    """Return the totals by scenario and learner, then the grand total. Work that cells share is counted once."""
    cells, grand_total = store.manifest.cells, CostTotals()
    rows = {(cell.scenario, cell.learner): CostTotals() for cell in cells}
    schedule = Schedule(store, max_minutes, from_scratch=True)
    for progress in _iter_batch_progress(store, schedule, FitIndex(store.root)):
        cell, batch = progress.cell, progress.batch
        hours = progress.estimate_seconds(batch.fit_count, cell.list_methods(batch.stage)) / 3600
        remaining_hours = progress.remaining_seconds / 3600
        for row in (rows[cell.scenario, cell.learner], grand_total):
            row.fit_count += batch.fit_count
            row.completed_count += progress.completed_count
            row.core_hours += hours
            row.remaining_core_hours += remaining_hours
            row.disk_gigabytes += cost_model.estimate_fit_bytes(cell, batch) / 1e9
    for job in schedule.jobs:
        tasks, cost = job.tasks, job.estimate_cost(cells)
        first_cell = cells[tasks[0].cell_index]
        for row in (rows[first_cell.scenario, first_cell.learner], grand_total):
            if job.rule == "simulate":
                data_bytes = sum(cost_model.estimate_data_bytes(*task.get_arguments(cells)) for task in tasks)
                row.disk_gigabytes += data_bytes / 1e9
            elif tasks[0].batch:
                row.job_count += 1
                row.max_job_hours = max(row.max_job_hours, cost.seconds / 3600)
                row.peak_memory_gigabytes = max(row.peak_memory_gigabytes, cost.megabytes / 1000)
    return rows | {("total", ""): grand_total}


def measure_progress(store: Store) -> Progress:
    """Count the stored fits and estimate the remaining time, scaling the cost model by each cell's measured time."""
    index = FitIndex(store.root)
    batches_by_cell: dict[int, list[_BatchProgress]] = defaultdict(list)
    for progress in _iter_batch_progress(store, Schedule(store, from_scratch=True), index):
        batches_by_cell[progress.cell_index].append(progress)
    fit_count, completed_count, failed_count, remaining_seconds = 0, 0, 0, 0.0
    for cell_index, batches in batches_by_cell.items():
        cell = store.manifest.cells[cell_index]
        cell_failed_count, mean_seconds = _summarize_completed_fits(index, cell)
        failed_count += cell_failed_count
        scale = mean_seconds / cost_model.estimate_fit_seconds(cell, cell.methods) if mean_seconds else 1
        for progress in batches:
            fit_count += progress.batch.fit_count
            completed_count += progress.completed_count
            remaining_seconds += scale * progress.remaining_seconds
    return Progress(fit_count, completed_count, failed_count, remaining_seconds)


def _iter_batch_progress(store: Store, schedule: Schedule, index: FitIndex) -> Iterator[_BatchProgress]:
    """Yield the progress of each fit and bootstrap task in `schedule`."""
    saved_fits: dict[tuple[int, Stage], dict[str, FitSet]] = {}
    for rule, cell_index, batch in schedule.tasks:
        if batch and rule != "simulate":
            cell, stage = store.manifest.cells[cell_index], batch.stage
            if (cell_index, stage) not in saved_fits:
                methods = cell.list_methods(stage)
                saved_fits[cell_index, stage] = {method: index.get_saved(stage, cell, method) for method in methods}
            counts = {method: fits.count(batch) for method, fits in saved_fits[cell_index, stage].items()}
            missing_methods = [method for method, count in counts.items() if count < batch.fit_count]
            yield _BatchProgress(cell_index, cell, batch, min(counts.values()), missing_methods)


def _summarize_completed_fits(index: FitIndex, cell: StoredCell) -> tuple[int, float | None]:
    """Return the number of failed replicates, and the mean CPU time of the replicates that all methods completed."""
    failed_replicates: set[int] = set()
    seconds: dict[int, dict[float, float]] = defaultdict(dict)  # by replicate and `fitted_at`
    method_counts: Counter[int] = Counter()  # by replicate
    for method in cell.methods:
        table = index.read_rows(cell, method, cell.get_full_batch("fits"))
        columns = [table[name].to_pylist() for name in ("replicate", "failure", "fitted_at", "cpu_seconds")]
        method_counts.update(set(columns[0]))
        for replicate, failure, fitted_at, cpu_seconds in zip(*columns, strict=True):
            seconds[replicate][fitted_at] = cpu_seconds
            if failure:
                failed_replicates.add(replicate)
    totals = [
        sum(seconds[replicate].values()) for replicate, count in method_counts.items() if count == len(cell.methods)
    ]
    return len(failed_replicates), sum(totals) / len(totals) if totals else None


def _format_total(value: float) -> str:
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"


def format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit of which it has at least 2."""
    for unit, unit_seconds in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if (value := seconds / unit_seconds) >= 2:
            return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 2 else f"{seconds:.1f} seconds"
