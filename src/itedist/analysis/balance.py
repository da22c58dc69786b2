"""Comparisons of the features between two weighted groups of rows: the arms, or the trimmed and the retained rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd


def compute_balance(
    features: pd.DataFrame, treatment: np.ndarray, weights_before: np.ndarray, weights_after: np.ndarray
) -> pd.DataFrame:
    """Return each feature's arm means and standardized mean difference, before and after weighting.

    Both differences are divided by the pooled SD before weighting.
    """
    arm_masks = np.array([treatment == 1, treatment == 0])
    before, after = (_compute_moments(features, arm_masks * weights) for weights in (weights_before, weights_after))
    columns = {}
    for stage, moments in (("before", before), ("after", after)):
        columns[f"treated_{stage}"], columns[f"untreated_{stage}"] = moments["first"], moments["second"]
        columns[f"difference_{stage}"] = (moments["first"] - moments["second"]) / before["pooled_sd"]
    return pd.DataFrame(columns)


def compare_trimmed_rows(columns: pd.DataFrame, is_trimmed: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Return each column's mean in the trimmed and the retained rows, by decreasing standardized difference."""
    moments = _compute_moments(columns, np.array([is_trimmed, ~is_trimmed]) * weights)
    table = pd.DataFrame({"trimmed": moments["first"], "retained": moments["second"]})
    table["difference"] = (table["trimmed"] - table["retained"]) / moments["pooled_sd"]
    return table.sort_values("difference", key=np.abs, ascending=False, kind="stable")


def _compute_moments(features: pd.DataFrame, group_weights: np.ndarray) -> pd.DataFrame:
    """Return the means of the `first` and `second` group, and their `pooled_sd`. `group_weights` is (2, row_count)."""
    names, blocks = list[str](), []
    with np.errstate(divide="ignore", invalid="ignore"):  # a feature may be missing in a whole group
        for name, column in _expand_features(features):
            weights = group_weights * column.notna().to_numpy()
            weights = weights / weights.sum(axis=1, keepdims=True)
            if column.dtype.kind in "biuf":
                values = column.to_numpy(float, na_value=0)
                means = weights @ values[:, None]
                variances = (weights * (values - means) ** 2).sum(axis=1, keepdims=True)
                names.append(name)
            else:
                codes, levels = pd.factorize(column, sort=True)
                first_index = int(len(levels) == 2)  # one indicator describes two levels
                means = np.array([np.bincount(codes.clip(0), row, len(levels))[first_index:] for row in weights])
                variances = means * (1 - means).round(12)
                names += [f"{name}: {level}" for level in levels[first_index:]]
            pooled_sd = np.sqrt(variances.mean(axis=0))
            blocks.append(np.vstack([means, np.where(pooled_sd > 1e-12 * abs(means).max(axis=0), pooled_sd, np.nan)]))
    return pd.DataFrame(np.hstack(blocks).T, pd.Index(names, name="feature"), ["first", "second", "pooled_sd"])


def _expand_features(features: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Yield the named columns, with dates in years and durations in days, and their missingness indicators."""
    for name, column in features.items():
        if column.dtype.kind == "M":
            yield f"{name} (year)", column.dt.year + column.dt.day_of_year / 366
        elif column.dtype.kind == "m":
            yield f"{name} (days)", column / pd.Timedelta(days=1)
        else:
            yield str(name), column
        if column.isna().any():
            yield f"{name} is missing", column.isna()
