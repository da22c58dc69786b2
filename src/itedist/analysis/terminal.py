"""The lines that `itedist analyze` prints before and after the fit."""

from collections.abc import Sequence

from itedist.analysis import text
from itedist.analysis.accounting import list_notes, tabulate_columns, tabulate_excluded_rows
from itedist.analysis.cautions import list_cautions
from itedist.analysis.cohort import Cohort
from itedist.analysis.estimate_tables import format_trimmed_rows, list_main_estimates
from itedist.analysis.report import AnalysisReport
from itedist.analysis.wording import format_count, format_with_interval, make_effect_formatter

_MAX_PRINTED_COLUMNS = 100
_MAX_PRINTED_TRIMMED_MEANS = 8


def format_input_summary(cohort: Cohort) -> list[str]:
    """Return the lines that the command prints before the fit."""
    columns = tabulate_columns(cohort)
    rows = [["Column", "Role", "Read as", "Treated", "(missing)", "Untreated", "(missing)"]]
    for name, role, column_type, *counts in columns.head(_MAX_PRINTED_COLUMNS).itertuples(index=False):
        rows.append([name, role, column_type, *(f"{count:,}" for count in counts)])
    for reason, *arm_counts, total in tabulate_excluded_rows(cohort).itertuples(index=False):
        treated, untreated = (f"{count:,}" if any(arm_counts) else "" for count in arm_counts)
        rows.append([format_count(total), "left out", reason, treated, "", untreated, ""])
    lines = _align_columns(rows, text_column_count=3)
    if len(columns) > _MAX_PRINTED_COLUMNS:
        lines.append(f"The report lists {len(columns) - _MAX_PRINTED_COLUMNS:,} more columns.")
    return [*lines, "", *list_notes(cohort)]


def format_terminal_summary(report: AnalysisReport) -> list[str]:
    """Return the lines that the command prints after the fit, with a blank line around each block."""
    notes = [text.describe_population(report), *text.describe_missing_data(report)]
    if ate := report.complete_case_ate:
        estimate = format_with_interval(ate, make_effect_formatter(report))
        notes.append(f"Without those weights, the complete cases give an ATE of {estimate}.")
    blocks = [notes]
    if trimmed_rows := format_trimmed_rows(report, _MAX_PRINTED_TRIMMED_MEANS):
        header = ["Mean of", f"Trimmed ({report.is_trimmed.sum():,})", "Retained", "Std. difference"]
        blocks.append(_align_columns([header, *trimmed_rows], text_column_count=1))
    rows = [[*row[:3], f"1 to {row.last_assumption}"] for row in list_main_estimates(report)]
    blocks += [
        _align_columns([["Estimand", "Estimate", "95% CI", "Assumptions"], *rows], text_column_count=1),
        _format_assumptions(report),
        [f"- {conclusion}" for conclusion in text.list_conclusions(report)],
        [*filter(None, [text.describe_predictions(report)]), *text.describe_failures(report)],
        [f"Caution: {title} {explanation}" for title, explanation in list_cautions(report)],
    ]
    return ["", *(line for block in blocks if block for line in (*block, ""))]


def _format_assumptions(report: AnalysisReport) -> list[str]:
    """Return the legend of the table's assumptions. Only those that are specific to this package are spelled out."""
    assumptions = text.list_assumptions(report)
    names = ", ".join(name.lower() for name, _ in assumptions[:3])
    statements = [f"Assumption {number}: {assumptions[number - 1][1]}" for number in (4, 5)]
    return [f"Assumptions 1 to 3: {names}.", *statements[: 1 if report.results.withheld else 2]]


def _align_columns(rows: Sequence[Sequence[str]], text_column_count: int) -> list[str]:
    """Return `rows` as lines, with the first `text_column_count` columns aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{'<' if index < text_column_count else '>'}{width}" for index, width in enumerate(widths)]
    return ["  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows]
