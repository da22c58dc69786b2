"""The contents of each kind of table, independent of the output format."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from itedist.reporting.artifacts import ArtifactSpec, CellKey, get_baseline_cell, pack_groups
from itedist.reporting.formatting import format_proportion_with_mcse, format_seconds, format_with_mcse
from itedist.reporting.index import INTERVAL_METRICS, TRUTH_METRICS, MethodGroup, ResultsIndex, Score
from itedist.reporting.labels import METRIC_LABELS, format_count_range, format_parameter_value, join_nonempty
from itedist.reporting.missing import MissingReason, get_missing_reason

UNDERCOVERAGE_MARK = "!"
_NOT_RUN = "not run"  # a missing coverage in a CSV file
_MAX_BLOCK_COLUMNS = 12
_DIAGNOSTIC_METRICS = ("empirical_se", "interval_width", "bias_eliminated_coverage", "rejection_rate")
_ARROWS = {-1: "↓", 0: "", 1: "↑"}
_TRUTH_COLUMNS = ["truth", "bias", "bias_mcse", "mse", "mse_mcse", "coverage", "coverage_mcse", "coverage_replicates"]
_ESTIMATE_COLUMNS = ["mean", "mean_mcse", "empirical_se", "interval_width", "at_boundary"]


class Entry(NamedTuple):
    """A formatted value and its Monte Carlo error."""

    value: str
    error: str = ""


class Column(NamedTuple):
    group: str
    heading: str
    full_heading: str  # combines `group` and `heading`, for formats with a single header row


class Row(NamedTuple):
    section: str  # the learner, if the table has several
    keys: Sequence[str]
    entries: Sequence[Entry]


class Block(NamedTuple):
    """A part of a table that has its own header."""

    heading: str
    keys: Sequence[str]
    columns: Sequence[Column]
    rows: Sequence[Row]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The heading and column count of each column group."""
        return [(name, len(list(run))) for name, run in itertools.groupby(column.group for column in self.columns)]

    @property
    def sections(self) -> list[tuple[str, list[Row]]]:
        return [(name, list(rows)) for name, rows in itertools.groupby(self.rows, lambda row: row.section)]


class Table(NamedTuple):
    blocks: list[Block]
    records: list[dict[str, Any]]  # unrounded values, for the CSV file


def build_table(index: ResultsIndex, artifact: ArtifactSpec) -> Table:
    """Return the contents of the table `artifact`."""
    builders = {
        "table": _build_method_table,
        "methods": _build_method_comparison,
        "overview": _build_method_comparison,
        "learners": _build_learner_comparison,
        "diagnostics": _build_diagnostics,
    }
    return builders[artifact.kind](index, artifact)


def format_score(score: Score, significant_sign: int = 0) -> Entry:
    """Format `score`, prefixed with an arrow if `significant_sign` is not 0."""
    if score.is_missing:
        return Entry(MissingReason.NOT_ESTIMATED)
    if score.is_proportion:
        value, error = format_proportion_with_mcse(score.value, score.mcse, score.interval)
    else:
        value, error = format_with_mcse(score.value, score.mcse)
    return Entry(_ARROWS[significant_sign] + value, error)


def _build_method_table(index: ResultsIndex, artifact: ArtifactSpec) -> Table:
    """Return one method's scores in the paper's layout, with a column group for each estimand."""
    method, cells, labels = artifact.subject, artifact.cells, index.labels
    score_names = [(name, metric) for name in artifact.estimands for metric in _list_metrics(index, cells, name)]
    columns = [
        Column(labels.format_estimand(estimand), METRIC_LABELS[metric], labels.format_score_name(estimand, metric))
        for estimand, metric in score_names
    ]
    key_columns, rows, records = _KeyColumns(index, cells), [], []
    for cell in cells:
        summary_rows = index.list_summary_rows([cell], [method], artifact.estimands)
        estimated = [row for row in summary_rows if row["replicates"]]
        interval_count = min(
            (row["coverage_replicates"] for row in estimated if not math.isnan(row["truth"])), default=0
        )
        failure_count = max(row["failures"] for row in summary_rows)
        withheld_count = max(row["withheld"] for row in summary_rows)
        replicates = _format_replicate_counts(index, cell, [row["replicates"] for row in estimated])
        entries = [_format_entry(index, cell, method, estimand, metric) for estimand, metric in score_names]
        count_texts = [replicates, *map(str, (interval_count, failure_count, withheld_count))]
        rows.append(key_columns.make_row(cell, count_texts, entries))
        counts = {
            "replicates": index.count_replicates(cell, method),
            "failures": failure_count,
            "finished": index.is_finished(cell),
        }
        records.append(_make_key_record(cell) | counts | _make_score_record(index, cell, method, artifact.estimands))
    block = Block("", [*key_columns.headings, "R", "With CI", "Failed", "Withheld"], columns, rows)
    # The last two columns are omitted if they are all 0, to save width.
    column_mask = [True] * (len(block.keys) - 2) + [any(row.keys[last] != "0" for row in rows) for last in (-2, -1)]
    rows = [row._replace(keys=list(itertools.compress(row.keys, column_mask))) for row in rows]
    return Table([block._replace(keys=list(itertools.compress(block.keys, column_mask)), rows=rows)], records)


def _build_method_comparison(index: ResultsIndex, artifact: ArtifactSpec) -> Table:
    """Return blocks for each estimand, with a column group for each metric and a column for each method."""

    def format_entry(cell: CellKey, method: str, estimand: str, metric: str) -> Entry:
        is_tested = metric in ("mse", "coverage", "mean")
        sign = index.get_difference("method", cell, method, estimand, metric).significant_sign if is_tested else 0
        return _format_entry(index, cell, method, estimand, metric, sign)

    cells, blocks = artifact.cells, []
    for estimand in artifact.estimands:
        groups = index.group_methods(cells, estimand)
        column_keys = list(itertools.product(_list_metrics(index, cells, estimand), groups))
        column_keys += [
            (metric, group)
            for metric in ("at_boundary", "withheld")
            for group in groups
            if any(row[metric] > 0 for row in index.list_summary_rows(cells, group, [estimand]))
        ]
        blocks += _build_blocks(index, cells, estimand, column_keys, index.get_score, format_entry)
    return Table(blocks, list(map(dict, index.list_summary_rows(cells, index.methods, artifact.estimands))))


def _build_learner_comparison(index: ResultsIndex, artifact: ArtifactSpec) -> Table:
    """Return each learner's paired differences from the first, in the layout of `_build_method_comparison`."""
    get_difference = functools.partial(index.get_difference, "learner")

    def format_entry(cell: CellKey, method: str, estimand: str, metric: str) -> Entry:
        difference = get_difference(cell, method, estimand, metric)
        if difference.is_missing:
            for compared_cell in (cell, get_baseline_cell(index.resolved_study, cell)):
                if index.get_score(compared_cell, method, estimand, metric).is_missing:
                    return _format_entry(index, compared_cell, method, estimand, metric)
        return format_score(difference, difference.significant_sign)

    cells, blocks, records = artifact.cells, [], []
    for estimand in artifact.estimands:
        groups = index.group_methods(cells, estimand)
        column_keys = list(itertools.product(_list_metrics(index, cells, estimand), groups))
        blocks += _build_blocks(index, cells, estimand, column_keys, get_difference, format_entry, " difference")
        for cell, method in itertools.product(cells, index.methods):
            if row := index.get_comparison_row("learner", cell, method, estimand):
                records.append(dict(row))
    return Table(blocks, records or [dict.fromkeys(index.results.comparisons.columns)])


def _build_diagnostics(index: ResultsIndex, artifact: ArtifactSpec) -> Table:
    """Return the further metrics of each estimand that has a true value, and the CPU time of each method."""
    cells, blocks, format_entry = artifact.cells, [], functools.partial(_format_entry, index)
    for estimand in artifact.estimands:
        column_keys = [
            (metric, group)
            for metric in (_DIAGNOSTIC_METRICS if index.get_estimand(estimand).has_truth else ())
            for group in index.group_methods(cells, estimand)
            if index.has_score(cells, group, estimand, metric)
        ]
        blocks += _build_blocks(index, cells, estimand, column_keys, index.get_score, format_entry)
    if not blocks or index.has_score(cells, index.methods, artifact.estimands[0], "cpu_seconds"):
        column_keys = [("cpu_seconds", (method,)) for method in index.methods]
        (block,) = _build_blocks(index, cells, artifact.estimands[0], column_keys, index.get_score, format_entry)
        blocks.append(block._replace(heading="Median CPU time of one replicate"))
    summary_names = list(index.results.summary.columns)
    names = [*summary_names[: summary_names.index("replicates") + 1], "coverage_replicates"]
    names += [name for name in summary_names if name.removesuffix("_mcse") in (*_DIAGNOSTIC_METRICS, "cpu_seconds")]
    rows = index.list_summary_rows(cells, index.methods, artifact.estimands)
    return Table(blocks, [{name: row[name] for name in names} for row in rows])


class _KeyColumns:
    """The leading columns of a table, which identify the cell of each row."""

    def __init__(self, index: ResultsIndex, cells: Sequence[CellKey], only_varying: bool = False) -> None:
        self._labels = labels = index.labels
        self._has_sections = len({cell.variant.learner for cell in cells}) > 1
        self._names = list(dict.fromkeys(name for cell in cells for name in cell.values))
        if only_varying:  # the note states the constant values
            self._names = [name for name in self._names if len({cell.values.get(name) for cell in cells}) > 1]
        self.headings = [labels.format_column(name) for name in self._names]
        self._cell_labels = {}
        if len({cell.scenario for cell in cells}) > 1:  # scenarios have different grids, so use one text column
            without_learner = [cell._replace(variant=cell.variant._replace(learner="")) for cell in cells]
            self._cell_labels = dict(zip(cells, labels.format_distinct_keys(without_learner), strict=True))
            self.headings = ["Scenario"]

    def make_row(self, cell: CellKey, counts: list[str], entries: list[Entry]) -> Row:
        """Return the row of `cell`, with `counts` after its keys."""
        section = self._labels.format_learner(cell.variant.learner) if self._has_sections else ""
        if self._cell_labels:
            keys = [self._cell_labels[cell]]
        else:
            keys = [format_parameter_value(cell.values.get(name, "")) for name in self._names]
        return Row(section, keys + counts, entries)


def _build_blocks(
    index: ResultsIndex,
    cells: Sequence[CellKey],
    estimand: str,
    column_keys: Sequence[tuple[str, MethodGroup]],
    get_score: Callable[[CellKey, str, str, str], Score],
    format_entry: Callable[[CellKey, str, str, str], Entry],
    heading_suffix: str = "",
) -> list[Block]:
    """Return the blocks of `estimand`, with a column for each (metric, method group) in `column_keys`.

    There is one block unless it would be too wide, and then the metrics are divided among several.
    """

    def list_replicate_counts(cell: CellKey, metric: str) -> list[int]:
        counts = (get_score(cell, method, estimand, metric).replicate_count for method in index.methods)
        return [count for count in counts if count]

    key_columns, blocks = _KeyColumns(index, cells, only_varying=True), []
    learners = list(dict.fromkeys(cell.variant.learner for cell in cells))
    metric_keys = [list(keys) for _, keys in itertools.groupby(column_keys, lambda key: key[0])]
    for block_keys in pack_groups(metric_keys, max([_MAX_BLOCK_COLUMNS, *map(len, metric_keys)])):
        has_intervals, rows = any(metric in INTERVAL_METRICS for metric, _ in block_keys), []
        for cell in sorted(cells, key=lambda cell: learners.index(cell.variant.learner)):
            counts = [_format_replicate_counts(index, cell, list_replicate_counts(cell, "mean"))]
            if has_intervals:
                counts.append(format_count_range(list_replicate_counts(cell, "coverage"), "–"))
            entries = [format_entry(cell, group[0], estimand, metric) for metric, group in block_keys]
            rows.append(key_columns.make_row(cell, counts, entries))
        headings = [
            (METRIC_LABELS[metric] + heading_suffix, index.labels.format_method_group(group))
            for metric, group in block_keys
        ]
        columns = [Column(group, heading, join_nonempty([group, heading])) for group, heading in headings]
        keys = [*key_columns.headings, "R", *(["With CI"] if has_intervals else [])]
        blocks.append(Block(index.labels.format_estimand(estimand), keys, columns, rows))
    return blocks


def _list_metrics(index: ResultsIndex, cells: Sequence[CellKey], estimand: str) -> Sequence[str]:
    """Return the metrics of `estimand`, including the mean if some cell's true value is withheld."""
    metrics = index.list_metrics(cells, estimand)
    is_partly_withheld = metrics == TRUTH_METRICS and any(index.get_withheld_reason(cell, estimand) for cell in cells)
    return [*metrics, "mean"] if is_partly_withheld else metrics


def _format_replicate_counts(index: ResultsIndex, cell: CellKey, counts: list[int]) -> str:
    return format_count_range(counts, "–") + ("" if index.is_finished(cell) else "*")


def _format_entry(
    index: ResultsIndex, cell: CellKey, method: str, estimand: str, metric: str, significant_sign: int = 0
) -> Entry:
    """Format a score, or the reason why it is missing. A reason of two words takes the two lines of an entry."""
    score = index.get_score(cell, method, estimand, metric)
    if score.is_missing:
        return Entry(*get_missing_reason(index, cell, method, estimand, metric).split())
    if metric in ("withheld", "cpu_seconds"):
        return Entry(str(score.value) if metric == "withheld" else format_seconds(score.value))
    entry = format_score(score, significant_sign)
    if index.is_coverage(estimand, metric) and index.is_far_below_level(score):
        return entry._replace(value=entry.value + UNDERCOVERAGE_MARK)
    return entry


def _make_key_record(cell: CellKey) -> dict[str, Any]:
    """Return the key columns of `cell` except the scenario, with integral floats converted to int."""
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in cell.columns.items()
        if name != "scenario"
    }


def _make_score_record(index: ResultsIndex, cell: CellKey, method: str, estimands: Sequence[str]) -> dict[str, Any]:
    """Return the scores of all `estimands` in wide format, with columns named `<estimand>_<score>`."""
    record: dict[str, Any] = {}
    for estimand in estimands:
        row = dict(index.get_summary_row(cell, method, estimand))
        if math.isnan(row["coverage"]):
            reason = get_missing_reason(index, cell, method, estimand, "coverage")
            if reason in (MissingReason.NEEDS_BOOTSTRAP, MissingReason.UNFINISHED, MissingReason.FAILED):
                row["coverage"] = _NOT_RUN
        names = _TRUTH_COLUMNS + _ESTIMATE_COLUMNS if index.get_estimand(estimand).has_truth else _ESTIMATE_COLUMNS
        record |= {f"{estimand}_{name}": row[name] for name in names}
    return record
