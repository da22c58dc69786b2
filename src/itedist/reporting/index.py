"""Lookup of a study's results by cell, method and estimand."""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from itedist.estimation.estimands import Estimand
from itedist.estimation.intervals import Z_95
from itedist.reporting.artifacts import CellKey
from itedist.reporting.labels import Labels
from itedist.scoring.comparisons import is_significant
from itedist.scoring.metrics import compute_wilson_interval
from itedist.scoring.results import Results
from itedist.scoring.schema import get_cell_columns, normalize_value
from itedist.study import paper
from itedist.study.resolved import ResolvedStudy

type Record = Mapping[Any, Any]
type Columns = dict[str, np.ndarray]
type MethodGroup = tuple[str, ...]

TRUTH_METRICS = ("bias", "mse", "coverage")
INTERVAL_METRICS = ("coverage", "interval_width", "bias_eliminated_coverage", "rejection_rate")
COVERAGE_TOLERANCE = 0.05
_PROPORTION_METRICS = ("coverage", "bias_eliminated_coverage", "rejection_rate", "at_boundary")
_TEXT_KEYS = ("scenario", "learner", "method", "estimand", "compared", "curve")


class Score(NamedTuple):
    """The value of a performance metric, with its Monte Carlo standard error."""

    value: float = math.nan
    mcse: float = math.nan
    replicate_count: int = 0
    is_proportion: bool = False

    @property
    def is_missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Monte Carlo interval."""
        if self.is_proportion and self.replicate_count:
            return compute_wilson_interval(self.value, self.replicate_count)
        return self.value - Z_95 * self.mcse, self.value + Z_95 * self.mcse

    @property
    def significant_sign(self) -> int:
        """The sign of a paired difference, or 0 if it is not significant."""
        return int(np.sign(self.value)) if is_significant(self.value, self.mcse, self.replicate_count) else 0


class ResultsIndex:
    """An index of the result tables, with the study's labels."""

    def __init__(self, results: Results) -> None:
        self.results, self.study = results, results.study
        self.resolved_study = ResolvedStudy(results.study)
        self.labels = Labels(results.provenance)
        self.methods = self.resolved_study.method_names
        self.estimands = self.resolved_study.estimands
        self.level = self.resolved_study.level
        self._estimands = {name: self.resolved_study.get_estimand(name) for name in self.estimands}
        self._cell_columns = get_cell_columns(results.summary.columns)
        self._summary_rows = self._index_records(results.summary, "method", "estimand")
        self._comparison_rows = self._index_records(results.comparisons, "method", "estimand", "compared")
        self._plans = {_make_key(plan, self._list_plan_keys(plan)): plan for plan in results.provenance["cells"]}

    @property
    def runs_paper_scenario(self) -> bool:
        """True if the study runs the paper's main scenario with its formulas unchanged."""
        return paper.MAIN_SCENARIO in self.results.provenance["shipped_scenarios"]

    def get_estimand(self, name: str) -> Estimand:
        return self._estimands[name]

    def get_truth(self, cell: CellKey, estimand: str) -> float:
        """Return the true value, or NaN if there is none."""
        return self.get_summary_row(cell, self.methods[0], estimand)["truth"]

    def get_cpu_seconds(self, cell: CellKey, method: str) -> float:
        """Return the median CPU time of one replicate, or NaN if the fits did not record it."""
        return self.get_summary_row(cell, method, self.estimands[0])["cpu_seconds"]

    def is_coverage(self, estimand: str, metric: str) -> bool:
        """Return True if the score is the coverage of confidence intervals or of prediction intervals."""
        return metric == "coverage" or (metric == "mean" and self.get_estimand(estimand).goal == "level")

    def get_target(self, estimand: str, metric: str) -> float | None:
        """Return the ideal value of a score that can lie on either side of it, and otherwise None."""
        return self.level if self.is_coverage(estimand, metric) else 0.0 if metric == "bias" else None

    def is_far_below_level(self, coverage: Score) -> bool:
        """Return True if the Monte Carlo interval of `coverage` is more than `COVERAGE_TOLERANCE` below the level."""
        return bool(coverage.interval[1] < self.level - COVERAGE_TOLERANCE)

    def get_summary_row(self, cell: CellKey, method: str, estimand: str) -> Record:
        return self._summary_rows[_make_cell_key(cell, method=method, estimand=estimand)]

    def list_summary_rows(
        self, cells: Sequence[CellKey], methods: Sequence[str], estimands: Sequence[str]
    ) -> list[Record]:
        """Return the rows of summary.csv for every combination of `cells`, `methods` and `estimands`."""
        return [self.get_summary_row(cell, method, name) for cell in cells for method in methods for name in estimands]

    def get_plan(self, cell: CellKey) -> Record:
        """Return the cell's planned tree, replicate and resample counts from provenance.json."""
        return self._plans[_make_cell_key(cell)]

    def get_comparison_row(self, compared: str, cell: CellKey, method: str, estimand: str) -> Record | None:
        """Return a row of comparisons.csv, if it exists. `compared` is "method" or "learner"."""
        return self._comparison_rows.get(_make_cell_key(cell, method=method, estimand=estimand, compared=compared))

    def get_score(self, cell: CellKey, method: str, estimand: str, metric: str) -> Score:
        """Return `metric` with its Monte Carlo standard error."""
        row = self.get_summary_row(cell, method, estimand)
        value, replicate_count = row[metric], _get_replicate_count(row, metric)
        if metric in _PROPORTION_METRICS and replicate_count:
            mcse = math.sqrt(value * (1 - value) / replicate_count)
            return Score(value, mcse, replicate_count, is_proportion=True)
        mcse = row.get(f"{metric}_mcse", math.nan)
        if metric == "empirical_se" and replicate_count > 1:  # exact for normal estimates (Morris et al. 2019)
            mcse = value / math.sqrt(2 * (replicate_count - 1))
        elif metric == "interval_width" and math.isfinite(value):
            estimates = self.get_estimates(cell, method, estimand)
            mcse = pd.Series(estimates["upper"] - estimates["lower"], dtype=float).sem()
        return Score(value, mcse, replicate_count)

    def get_difference(self, compared: str, cell: CellKey, method: str, estimand: str, metric: str) -> Score:
        """Return the paired difference in `metric` from the reference method or the first learner."""
        if (row := self.get_comparison_row(compared, cell, method, estimand)) is None:
            return Score()
        return Score(row[f"{metric}_difference"], row[f"{metric}_difference_mcse"], _get_replicate_count(row, metric))

    def count_replicates(self, cell: CellKey, method: str) -> int:
        """Return the number of replicates in which `method` returned any estimate."""
        return max(row["replicates"] for row in self.list_summary_rows([cell], [method], self.estimands))

    def is_finished(self, cell: CellKey) -> bool:
        return all(row["finished"] for row in self.list_summary_rows([cell], self.methods, self.estimands))

    def get_withheld_reason(self, cell: CellKey, estimand: str) -> str:
        """Return the reason why the true value is withheld, or an empty string if it is not."""
        reason = self.get_summary_row(cell, self.methods[0], estimand)["truth_withheld"]
        return reason if isinstance(reason, str) else ""

    def list_metrics(self, cells: Sequence[CellKey], estimand: str) -> Sequence[str]:
        """Return the metrics to display: only the mean if no cell has a true value of `estimand`."""
        is_withheld = all(self.get_withheld_reason(cell, estimand) for cell in cells)
        return TRUTH_METRICS if self.get_estimand(estimand).has_truth and not is_withheld else ("mean",)

    def list_score_names(
        self, cells: Sequence[CellKey], estimands: Sequence[str], only_available: bool = False
    ) -> list[tuple[str, str]]:
        """Return the (estimand, metric) pairs to display, optionally without those that are missing in all `cells`."""
        return [
            (estimand, metric)
            for estimand in estimands
            for metric in self.list_metrics(cells, estimand)
            if not only_available or self.has_score(cells, self.methods, estimand, metric)
        ]

    def has_score(self, cells: Sequence[CellKey], methods: Sequence[str], estimand: str, metric: str) -> bool:
        return not all(math.isnan(row[metric]) for row in self.list_summary_rows(cells, methods, [estimand]))

    def group_methods(self, cells: Sequence[CellKey], estimand: str) -> list[MethodGroup]:
        """Group the methods that have identical estimates of `estimand` in all `cells`."""
        if (definition := self.get_estimand(estimand)).has_truth and not definition.is_shared:
            return [(method,) for method in self.methods]
        groups: dict[str, list[str]] = {}
        for method in self.methods:
            rows = self.list_summary_rows(cells, [method], [estimand])
            signature = repr([(row["mean"], row["mean_mcse"], row["coverage"]) for row in rows])
            groups.setdefault(signature if any(row["replicates"] for row in rows) else method, []).append(method)
        return [tuple(group) for group in groups.values()]

    def get_estimates(self, cell: CellKey, method: str, estimand: str) -> Columns:
        return self._estimates.get_group(cell.columns | {"method": method, "estimand": estimand})

    def get_density(self, cell: CellKey, method: str) -> Columns:
        return self._densities.get_group(cell.columns | {"method": method})

    def has_density(self, cells: Sequence[CellKey], method: str) -> bool:
        return any(len(self.get_density(cell, method)["point"]) for cell in cells)

    def get_true_density(self, cell: CellKey, curve: str = "ITE") -> Columns:
        return self._true_densities.get_group({"scenario": cell.scenario, **dict(cell.point), "curve": curve})

    @functools.cached_property
    def _estimates(self) -> _GroupedTable:
        return _GroupedTable(self.results.estimates, [*self._cell_columns, "method", "estimand"])

    @functools.cached_property
    def _densities(self) -> _GroupedTable:
        return _GroupedTable(self.results.densities, [*self._cell_columns, "method"])

    @functools.cached_property
    def _true_densities(self) -> _GroupedTable:
        return _GroupedTable(self.results.truths, [*self._grid_columns, "curve"])

    @property
    def _grid_columns(self) -> list[str]:
        """The scenario column and the grid's columns."""
        return self._cell_columns[: self._cell_columns.index("learner")]

    def _index_records(self, table: pd.DataFrame, *extra_keys: str) -> dict[frozenset[Hashable], Record]:
        return {_make_key(row, [*self._cell_columns, *extra_keys]): row for row in table.to_dict("records")}

    def _list_plan_keys(self, plan: Record) -> list[str]:
        """Return the key names of `plan`. Every plan has `min_node_size`, but it is a key only if it is swept."""
        return [*self._grid_columns, "learner", *self.resolved_study.get_sweep(plan["learner"])]


class _GroupedTable:
    """A long-format table that is grouped once, for repeated lookups."""

    def __init__(self, table: pd.DataFrame, keys: list[str]) -> None:
        self._columns = {str(name): table[name].to_numpy() for name in table.columns if name not in keys}
        group_ids = table.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
        order = np.argsort(group_ids, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1) if len(table) else []
        first_rows = table[keys].iloc[[indices[0] for indices in groups]].to_dict("records")
        self._row_indices = {_make_key(row, keys): indices for row, indices in zip(first_rows, groups, strict=True)}

    def get_group(self, keys: Record) -> Columns:
        """Return the value columns of the rows that match `keys`; they are empty if no row matches."""
        indices = self._row_indices.get(frozenset(keys.items()), slice(0))
        return {name: column[indices] for name, column in self._columns.items()}


def _make_key(row: Record, names: Sequence[str]) -> frozenset[Hashable]:
    """Return the hashable key of `row`, without the columns that its cell lacks."""
    items = ((name, row[name] if name in _TEXT_KEYS else normalize_value(row.get(name))) for name in names)
    return frozenset((name, value) for name, value in items if value is not None)


def _make_cell_key(cell: CellKey, **extra_keys: str) -> frozenset[Hashable]:
    return frozenset([*cell.columns.items(), *extra_keys.items()])


def _get_replicate_count(row: Record, metric: str) -> int:
    return int(row["coverage_replicates" if metric in INTERVAL_METRICS else "replicates"])
