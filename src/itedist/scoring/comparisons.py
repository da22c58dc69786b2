"""Paired differences between methods and between learners, over their common replicates.

Pairing on the data set cancels most of the Monte Carlo error, and prevents unequal replicate counts from appearing
as a difference.
"""

from typing import Any

import numpy as np
import pandas as pd

from itedist.scoring.metrics import compute_coverage_indicators
from itedist.scoring.schema import (
    format_learner_name,
    get_cell_columns,
    get_grid_columns,
    get_swept_columns,
    select_values,
)

_METRICS = ("mean", "bias", "mse", "coverage")


def compute_comparisons(summary: pd.DataFrame, estimates: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Return the table of `comparisons.csv`.

    Each method is compared with `reference` in its cell, and each learner with the first learner at its grid point.
    """
    cell_columns = get_cell_columns(summary.columns)
    key_columns = [*cell_columns, "method", "estimand"]
    rows = summary[[*key_columns, "truth"]].reset_index(drop=True)
    rows["row"] = rows.index
    metrics = _compute_replicate_metrics(estimates.merge(rows, on=key_columns))

    reference_rows = rows.assign(row=rows["row"].where(rows["method"] == reference))
    baselines = {
        "method": _find_first_row(reference_rows, [*cell_columns, "estimand"]),
        "learner": _find_first_row(rows, ["scenario", *get_grid_columns(cell_columns), "method", "estimand"]),
    }
    names = {"method": rows["method"], "learner": format_learner_names(rows, get_swept_columns(cell_columns))}
    tables = []
    for compared, baseline_rows in baselines.items():
        baseline_rows = baseline_rows[baseline_rows.notna() & (baseline_rows != rows["row"])].astype(int)
        differences = _compute_paired_differences(metrics, baseline_rows)
        baseline_names = names[compared].to_numpy()[baseline_rows[differences.index]]
        labels = rows.loc[differences.index, key_columns].assign(compared=compared, against=baseline_names)
        tables.append(labels.join(differences))
    return pd.concat(tables, ignore_index=True)


def is_significant(difference: Any, mcse: Any, replicates: Any) -> Any:
    """Return whether a mean paired difference exceeds twice its standard error under the null hypothesis.

    That standard error uses the mean square of the differences instead of their variance, so a few equal differences
    are not significant. For coverage, this is McNemar's test.
    """
    return difference**2 * replicates > 4 * (mcse**2 * (replicates - 1) + difference**2)


def format_learner_names(table: pd.DataFrame, swept_columns: list[str]) -> pd.Series:
    """Return the learner of each row of `table`, with the values of its swept settings."""
    cells = table[["learner", *swept_columns]].to_dict("records")
    names = [format_learner_name(cell["learner"], select_values(cell, swept_columns)) for cell in cells]
    return pd.Series(names, table.index, object)


def _find_first_row(rows: pd.DataFrame, group_columns: list[str]) -> pd.Series:
    """Return, for each row, the first non-null value of the column `row` in its group."""
    return rows.groupby(group_columns, dropna=False, sort=False)["row"].transform("first")


def _compute_replicate_metrics(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the contribution of each estimate to each of `_METRICS`."""
    estimates = estimates[estimates["estimate"].notna()]
    value, lower, upper, truth = (estimates[name].to_numpy(float) for name in ("estimate", "lower", "upper", "truth"))
    return estimates[["row", "replicate"]].assign(
        mean=value,
        bias=value - truth,
        mse=(value - truth) ** 2,
        coverage=compute_coverage_indicators(lower, upper, truth),
    )


def _compute_paired_differences(metrics: pd.DataFrame, baseline_rows: pd.Series) -> pd.DataFrame:
    """Return the mean differences and their standard errors, indexed by summary row.

    `baseline_rows` maps a summary row to the row that it is compared with. A pair with no common replicate is omitted.
    """
    compared_metrics = metrics[metrics["row"].isin(baseline_rows.index)]
    pairs = compared_metrics.assign(baseline_row=baseline_rows[compared_metrics["row"]].to_numpy()).merge(
        metrics.rename(columns={"row": "baseline_row"}), on=["baseline_row", "replicate"], suffixes=("", "_baseline")
    )
    groups = pd.DataFrame({name: pairs[name] - pairs[f"{name}_baseline"] for name in _METRICS}).groupby(pairs["row"])
    means, counts = groups.mean(), groups.count()
    standard_errors = groups.std() / np.sqrt(counts)
    columns = {"replicates": counts["mean"], "coverage_replicates": counts["coverage"]}
    for name in _METRICS:
        columns |= {f"{name}_difference": means[name], f"{name}_difference_mcse": standard_errors[name]}
    return pd.DataFrame(columns)
