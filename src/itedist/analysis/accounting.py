"""The account of an analysis's input: the values of each used column, and the rows that were left out, by arm."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from itedist.analysis.cohort import Cohort
from itedist.estimator.forest import ExtendedCausalForest

ARM_CODES = {"treated": 1, "untreated": 0}


def tabulate_columns(cohort: Cohort) -> pd.DataFrame:
    """Return each used column's role and type, and its numbers of read and missing values in the included rows."""
    arm_masks = {
        arm: cohort.is_included & (cohort.treatment.indicator == code).to_numpy() for arm, code in ARM_CODES.items()
    }
    records = []
    for role, column in cohort.iterate_used_columns():
        is_missing = column.isna().to_numpy()
        record = {"column": column.name, "role": role, "type": _describe_type(cohort, role, column)}
        for arm, is_in_arm in arm_masks.items():
            record[f"{arm}_read"] = int((is_in_arm & ~is_missing).sum())
            record[f"{arm}_missing"] = int((is_in_arm & is_missing).sum())
        records.append(record)
    return pd.DataFrame(records)


def tabulate_excluded_rows(cohort: Cohort, fit_exclusions: Mapping[str, np.ndarray] | None = None) -> pd.DataFrame:
    """Return the number of rows left out, by reason and arm. `fit_exclusions` adds masks of the included rows."""
    indicator = cohort.treatment.indicator
    arms_by_reason = {reason: indicator[mask] for reason, mask in _iterate_exclusions(cohort)}
    for reason, mask in (fit_exclusions or {}).items():
        arms_by_reason[reason] = indicator[cohort.is_included][mask]
    arms_by_reason["named in --skip-rows"] = pd.Series(np.nan, range(cohort.skipped_row_count))
    records = [
        (reason, *(int((arms == code).sum()) for code in ARM_CODES.values()), len(arms))
        for reason, arms in arms_by_reason.items()
        if len(arms)
    ]
    return pd.DataFrame(records, columns=["reason", *ARM_CODES, "total"])


def tabulate_arms(cohort: Cohort, model: ExtendedCausalForest) -> pd.DataFrame:
    """Return each arm's label and mean outcome, and its numbers of described rows, fitted rows and clusters."""
    data, records = model.results_.fit.data, {}
    described_treatment = cohort.treatment.indicator[cohort.is_included][model.in_overlap_]
    for name, code in ARM_CODES.items():
        arm_data = data.take(np.flatnonzero(data.treatment == code))
        records[name] = {
            "label": cohort.treatment.treated_label if code else cohort.treatment.untreated_label,
            "row_count": int((described_treatment == code).sum()),
            "complete_row_count": len(arm_data.outcome),
            "cluster_count": arm_data.design.count_units(len(arm_data.outcome)),
            "mean": arm_data.design.mean(arm_data.outcome),
        }
    return pd.DataFrame.from_dict(records, "index")


def list_notes(cohort: Cohort) -> list[str]:
    """Return sentences about the columns that were left out, and about --missing codes that had no effect."""
    notes = []
    if cohort.excluded_columns:
        columns = ", ".join(f"{name} ({reason})" for name, reason in cohort.excluded_columns.items())
        notes.append(f"Columns left out: {columns}.")
    if cohort.unmatched_codes:
        notes.append(f"No cell of a used column matches --missing {', '.join(map(repr, cohort.unmatched_codes))}.")
    return notes


def _iterate_exclusions(cohort: Cohort) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each reason for which rows are not passed to the estimator, with a mask of those rows."""
    labels = cohort.treatment.labels
    yield "no treatment", labels.isna().to_numpy()
    for label in labels[cohort.is_in_other_arm].unique():
        yield f"in another arm, “{label}”", (labels == label).to_numpy()
    yield "no outcome, and no cluster, weight or propensity", cohort.is_in_compared_arm & ~cohort.is_included


def _describe_type(cohort: Cohort, role: str, column: pd.Series) -> str:
    """Return how `column` was read."""
    values = column[cohort.is_included]
    if role == "treatment":
        return f"binary, 1 = “{cohort.treatment.treated_label}”"
    if column.name in cohort.positive_labels:
        return f"binary, 1 = “{cohort.positive_labels[column.name]}”"
    if column.dtype.kind in "Mm":
        return "date" if column.dtype.kind == "M" else "duration"
    if column.dtype.kind != "f":
        return f"categorical, {values.nunique():,} levels"
    unit = f" in {cohort.units[column.name]}" if column.name in cohort.units else ""
    return f"number{unit}, {values.min():z.6g} to {values.max():z.6g}"
