"""Rendering of an analysis as CSV files."""

import numpy as np
import pandas as pd

from itedist.analysis.report import AnalysisReport
from itedist.estimation.estimands import DEFAULT_ESTIMANDS

_POSITIVE_EFFECT, _NEGATIVE_EFFECT = "P(ITE > 0)", "P(ITE < 0)"
_ITE_COLUMNS = {"effect_variance": "effect_variance_", "effect_mean": "effect_mean_", "pep": "row_pep_"}  # attributes
# The file and the header of each section that may fail. Its file then has no rows.
_OPTIONAL_FILES = {
    "modifiers": ("modifiers.csv", ["feature", "importance", "p_value", "adjusted_p_value"]),
    "targeting": ("gates.csv", ["group", "estimate", "lower", "upper", "rows", "difference_p"]),
    "predictions": ("predictions.csv", ["row", "status"]),
}


def render_csv_files(report: AnalysisReport) -> dict[str, str]:
    """Return the content of each CSV file, by file name."""
    default_count = len(DEFAULT_ESTIMANDS)
    summary = pd.concat([report.summary[:default_count], report.risks, report.summary[default_count:]])
    tables = {
        "summary.csv": summary.rename_axis("estimand"),
        "bounds.csv": _tabulate_bounds(report),
        "arms.csv": report.arm_means,
        "individuals.csv": _tabulate_individuals(report),
        "balance.csv": report.balance,
        "withheld.csv": _tabulate_withheld_results(report),
    }
    if report.modifiers is not None:
        tables["modifiers.csv"] = report.modifiers
    if report.targeting:
        tables["gates.csv"] = report.targeting.gates
    if report.predictions is not None and report.options.new_rows:
        tables["predictions.csv"] = _insert_ids(report.predictions.copy(), report.options.new_rows.ids)
    if report.subgroups:
        tables["subgroups.csv"] = pd.concat(report.subgroups, names=["by"])
    for section, (file_name, header) in _OPTIONAL_FILES.items():
        if section in report.failures:
            tables[file_name] = pd.DataFrame(columns=header).set_index(header[0])
    return {name: _format_csv(table.reset_index()) for name, table in tables.items()}


def _tabulate_bounds(report: AnalysisReport) -> pd.DataFrame:
    """Return the bounds with the probability that each one bounds. `benefit_bounds` needs --benefit."""
    positive = report.positive_bounds._asdict() | {"definition": _POSITIVE_EFFECT}
    negative = report.negative_bounds._asdict() | {"definition": _NEGATIVE_EFFECT}
    benefit, harm = (negative, positive) if report.options.benefit == "lower" else (positive, negative)
    records = {"pep_bounds": positive, "harm_bounds": harm}
    if report.options.benefit:
        records["benefit_bounds"] = benefit
    return pd.DataFrame.from_dict(records, "index").rename_axis("estimand")


def _tabulate_individuals(report: AnalysisReport) -> pd.DataFrame:
    """Return the estimates and the status of every input row, including the excluded rows."""
    cohort, model = report.cohort, report.model
    table = pd.DataFrame({"cate": model.cate_} | {name: getattr(model, key) for name, key in _ITE_COLUMNS.items()})
    if report.results.withheld:
        table[list(_ITE_COLUMNS)] = np.nan
    if report.results.cate_withholding_reason:
        table["cate"] = np.nan
    dropped_status = np.where(report.has_zero_weight, "a weight of 0", "outside the overlap population")
    table["status"] = np.where(model.in_overlap_, "analysed", dropped_status)
    table = table.set_axis(np.flatnonzero(cohort.is_included)).reindex(range(len(cohort.outcome)))
    incomplete_status = np.where(cohort.is_in_other_arm, "another arm", "no outcome or treatment")
    table["status"] = table["status"].where(cohort.is_included, incomplete_status)
    return _insert_ids(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")), cohort.ids)


def _tabulate_withheld_results(report: AnalysisReport) -> pd.DataFrame:
    """Return the file, the name and the reason of each row or column that the other files leave blank."""
    results, names_by_reason = report.results, []
    if results.withheld:
        interval_columns = ["independent_effect_lower", "independent_effect_upper", "pep"]
        names = {"summary.csv": report.summary.index[1:], "individuals.csv": _ITE_COLUMNS}
        names_by_reason.append((results.withheld, names | {"predictions.csv": interval_columns}))
    if results.cate_withholding_reason:
        names = {"individuals.csv": ["cate"], "predictions.csv": ["cate", "cate_lower", "cate_upper"]}
        names_by_reason.append((results.cate_withholding_reason, names))
    records = [
        (file_name, name, reason)
        for reason, names_by_file in names_by_reason
        for file_name, names in names_by_file.items()
        if file_name != "predictions.csv" or report.predictions is not None
        for name in names
    ]
    failed_files = {section: file_name for section, (file_name, _) in _OPTIONAL_FILES.items()}
    for section, file_name in (failed_files | {"risks": "summary.csv"}).items():
        if section in report.failures:
            records.append((file_name, section, report.failures[section]))
    return pd.DataFrame(records, columns=["file", "name", "reason"]).set_index("file")


def _insert_ids(table: pd.DataFrame, ids: pd.Series | None) -> pd.DataFrame:
    """Insert `ids`, if any, as the first column of `table`, and return `table`."""
    if ids is not None:
        name = str(ids.name)
        table.insert(0, f"id_{name}" if name in ("row", *table) else name, ids.to_numpy())
    return table


def _format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV text with formulas escaped. Its text columns are modified in place."""
    text_columns = table.select_dtypes(exclude="number").columns
    table[text_columns] = table[text_columns].astype("str").apply(_escape_formulas)
    return table.to_csv(index=False, header=list(_escape_formulas(table.columns.to_series())), lineterminator="\n")


def _escape_formulas(text: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate as a formula."""
    is_formula = text.str.match(r"\s*[-+=@]|[\t\r]", na=False) & ~text.str.fullmatch(r"[-+]?[\d.]+", na=False)
    return text.mask(is_formula, "'" + text)
