"""The names of cells and jobs, which are the wildcard values of the workflow's rules."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from itedist.pipeline.planner import Job
from itedist.storage.batches import Batch
from itedist.storage.manifest import StoredCell
from itedist.study.cells import Cell

_RULES_WITHOUT_LEARNER = ("simulate", "truth")
# The ASCII characters that have a meaning in a wildcard, in a DOT label or in a SLURM file name pattern.
_UNSAFE_CHARACTER = re.compile(r"[^\w .+\-\x80-\U0010ffff]")


class CellName(NamedTuple):
    """The wildcard values of a cell, in the notation of Snakemake's `Paramspace`."""

    scenario: str
    point: str  # such as n~200/rho~0.5
    learner: str  # such as native/min_node_size~5

    @classmethod
    def from_cell(cls, cell: Cell) -> CellName:
        grid = dict(cell.process.grid)
        point = [f"n~{grid.pop('n')}", *_format_parameters(grid)]
        learner = [_escape_name(cell.learner), *_format_parameters(cell.swept)]
        return cls(_escape_name(cell.scenario), "/".join(point), "/".join(learner))

    def __str__(self) -> str:
        return "/".join(self)

    def get_summary_path(self, results_directory: Path) -> Path:
        return results_directory / "cells" / str(self) / "summary.csv"


def format_cell_name(rule: str, cell: Cell) -> str:
    """Return the name of `cell`, without its learner if all learners share the output of `rule`."""
    name = CellName.from_cell(cell)
    return "/".join(name[:2] if rule in _RULES_WITHOUT_LEARNER else name)


def format_job_name(job: Job, cells: list[StoredCell]) -> str:
    """Return the rule of `job`, its first cell, the fits that it spans in that cell, and its cell count."""
    tasks = job.tasks
    first_index, cell_count = tasks[0].cell_index, len({task.cell_index for task in tasks})
    batches = [task.batch for task in tasks if task.batch and task.cell_index == first_index]
    parts = [format_batch_span(batches)] if batches else []
    if cell_count > 1 or not batches:
        parts.append(f"cells~{cell_count}")
    return f"{job.rule}/{format_cell_name(job.rule, cells[first_index])}/{'_'.join(parts)}"


def format_batch_span(batches: list[Batch]) -> str:
    """Return the half-open ranges that contain `batches`, such as replicates~0-25_resamples~0-500."""
    return "_".join(
        f"{field}~{min(indices.start for indices in ranges)}-{max(indices.stop for indices in ranges)}"
        for field, ranges in zip(Batch._fields, zip(*batches, strict=True), strict=True)
        if ranges[0] is not None
    )


def _format_parameters(parameters: dict[str, Any]) -> list[str]:
    return [f"{name}~{_escape_name(str(value))}" for name, value in sorted(parameters.items())]


def _escape_name(name: str) -> str:
    """Replace each unsafe character by @ and its hexadecimal code."""
    return _UNSAFE_CHARACTER.sub(lambda match: f"@{ord(match[0]):02X}", name)
