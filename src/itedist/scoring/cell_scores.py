"""Conversion of one cell's fits to its rows of the published tables."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from itedist.estimation.estimands import Estimand
from itedist.estimation.intervals import compute_percentile_interval
from itedist.scoring.early_stopping import count_required_resamples
from itedist.scoring.metrics import compute_interval_rates, compute_performance
from itedist.scoring.schema import CALIBRATION_PREFIX, CPU_SECONDS, DENSITY, WITHHELD_PREFIX
from itedist.study.cells import Cell

_REDRAW_REASON = "a resample could not be fitted, and was drawn again"

type _FailureCounts = Counter[tuple[str, str]]  # by stage and reason


class MethodFits(NamedTuple):
    """The stored fits of one method. Each table is sorted, with a row for each fit and estimand, including failures."""

    replicates: pd.DataFrame
    resamples: pd.DataFrame
    resampled: list[str]  # keys of the estimands that get a bootstrap interval if the method returns none


def score_cell(
    cell: Cell, estimands: dict[str, Estimand], fits: dict[str, MethodFits], truth: dict[str, Any]
) -> dict[str, pd.DataFrame]:
    """Return the result tables of `cell` by name, without the cell's labels.

    `estimands` is indexed by storage key and `fits` by method name. `truth` is the content of the cell's truth file.
    """
    true_values = {key: _convert_none_to_nan(truth["values"].get(estimand.key)) for key, estimand in estimands.items()}
    summary_rows, estimate_tables, density_tables, failure_counts = [], [], [], {}
    for method, method_fits in fits.items():
        bootstrap = _BootstrapResults(cell, method_fits, true_values)
        requested_rows = method_fits.replicates[method_fits.replicates["estimand"].isin(estimands)]
        finished = len(requested_rows) == cell.replicates * len(estimands) and bootstrap.is_finished
        withheld_counts = _count_withheld_replicates(method_fits.replicates)
        # The median ignores the warm-up in the first fit of each job.
        cpu_seconds = method_fits.replicates.loc[method_fits.replicates["estimand"] == CPU_SECONDS, "value"].median()
        for key, estimand in estimands.items():
            labels = {"method": method, "estimand": estimand.name}
            rows = requested_rows[requested_rows["estimand"] == key]
            estimates = bootstrap.add_intervals(key, rows)
            summary_rows.append(
                labels
                | {"truth": true_values[key], "replicates": len(estimates), "failures": int(rows["failure"].count())}
                | compute_performance(estimates, true_values[key], estimand.limits)
                | {
                    "resamples": cell.resamples,
                    "resamples_drawn": bootstrap.compute_mean_resample_count(key),
                    "finished": finished,
                    "truth_withheld": truth["withheld"].get(estimand.key, ""),
                }
                | compute_interval_rates(estimates, estimand.has_null_test)
                | {
                    "withheld": withheld_counts.total() if estimand.needs_distribution else 0,
                    "cpu_seconds": cpu_seconds,
                }
            )
            estimate_tables.append(add_labels(estimates, labels))
        density_tables.append(add_labels(_compute_density_band(method_fits), {"method": method}))
        failure_counts[method] = _count_failures("fit", requested_rows) + bootstrap.count_failures()
        if any(estimand.needs_distribution for estimand in estimands.values()):
            failure_counts[method] += withheld_counts
    return {
        "summary": pd.DataFrame(summary_rows),
        "estimates": pd.concat(estimate_tables),
        "densities": pd.concat(density_tables),
        "calibration": _build_calibration_table(list(fits.values())),
        "failures": _build_failure_table(failure_counts),
    }


def add_labels(table: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    """Return `table` with a leading constant column for each label. Booleans become `true` or `false`."""
    columns = {name: str(value).lower() if isinstance(value, bool) else value for name, value in labels.items()}
    return pd.concat([pd.DataFrame(columns, index=range(len(table))), table.reset_index(drop=True)], axis=1)


def _convert_none_to_nan(value: float | None) -> float:
    return math.nan if value is None else value


class _BootstrapResults:
    """The resampled estimates of one method.

    The stopping points are recomputed from the values, so they do not depend on how the work was split into jobs.
    """

    def __init__(self, cell: Cell, fits: MethodFits, true_values: dict[str, float]) -> None:
        self._keys = keys = pd.Index(fits.resampled)
        self._total, self._level = cell.resamples, cell.level
        shape = (cell.bootstrapped, len(keys), cell.resamples)

        estimates = fits.replicates
        estimates = estimates[estimates["estimand"].isin(keys) & (estimates["replicate"] < cell.bootstrapped)]
        estimates = estimates[estimates["value"].notna() & estimates["lower"].isna()]
        needs_bootstrap = np.zeros(shape[:2], bool)
        needs_bootstrap[estimates["replicate"], keys.get_indexer(estimates["estimand"])] = True

        rows = fits.resamples[fits.resamples["estimand"].isin(keys)]
        rows = rows[needs_bootstrap[rows["replicate"], keys.get_indexer(rows["estimand"])]]
        indices = (rows["replicate"], keys.get_indexer(rows["estimand"]), rows["resample"])
        self._values, is_stored = np.full(shape, np.nan), np.zeros(shape, bool)
        self._values[indices], is_stored[indices] = rows["value"], True

        available_counts = np.logical_and.accumulate(is_stored, axis=2).sum(axis=2)  # consecutive from resample 0
        self._required_counts = np.full(cell.bootstrapped, self._total)
        if cell.stop_early:
            common_counts = available_counts.min(axis=1, where=needs_bootstrap, initial=self._total)
            truths = np.array([true_values[key] for key in keys])
            self._required_counts = count_required_resamples(self._values, common_counts, truths, cell.level)
        self._is_complete = needs_bootstrap & (available_counts >= self._required_counts[:, None])
        self.is_finished = bool((self._is_complete == needs_bootstrap).all())
        self._used_rows = rows[rows["resample"] < self._required_counts[rows["replicate"]]]

    def add_intervals(self, key: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the estimates in `rows`, each with the method's interval or else that of a complete bootstrap."""
        rows = rows[rows["value"].notna()]
        replicates, limits = rows["replicate"].to_numpy(int), rows[["lower", "upper"]].to_numpy(copy=True)
        stopped, is_complete = np.zeros(len(rows), bool), self._get_complete_mask(key)
        for resample_count in np.unique(self._required_counts[is_complete]):
            selected = np.flatnonzero(is_complete & (self._required_counts == resample_count))
            positions = replicates.searchsorted(selected)
            values = self._values[selected, self._keys.get_loc(key), :resample_count]
            limits[positions] = compute_percentile_interval(values, self._level).T
            stopped[positions] = resample_count < self._total
        columns = {"replicate": replicates, "estimate": rows["value"].to_numpy()}
        return pd.DataFrame(columns | {"lower": limits[:, 0], "upper": limits[:, 1], "stopped": stopped})

    def compute_mean_resample_count(self, key: str) -> float:
        """Return the mean number of resamples in the complete bootstraps of an estimand, or NaN if it has none."""
        counts = self._required_counts[self._get_complete_mask(key)]
        return float(counts.mean()) if len(counts) else math.nan

    def count_failures(self) -> _FailureCounts:
        """Count the failed and the redrawn resamples before the stopping points."""
        redrawn_rows = self._used_rows[self._used_rows["redraws"] > 0].drop_duplicates(["replicate", "resample"])
        redraw_counts = Counter({("bootstrap", _REDRAW_REASON): int(redrawn_rows["redraws"].sum())})
        return _count_failures("bootstrap", self._used_rows) + redraw_counts

    def _get_complete_mask(self, key: str) -> np.ndarray:
        """Return whether each bootstrapped replicate has all required resamples of an estimand."""
        if key not in self._keys:
            return np.zeros(len(self._required_counts), bool)
        return self._is_complete[:, self._keys.get_loc(key)]


def _count_failures(stage: str, rows: pd.DataFrame) -> _FailureCounts:
    """Count the failed fits in `rows`, each once however many estimands it has."""
    failed_rows = rows[rows["failure"].notna()].drop_duplicates(["replicate", "resample"])
    return Counter((stage, reason) for reason in sorted(failed_rows["failure"]))


def _count_withheld_replicates(rows: pd.DataFrame) -> _FailureCounts:
    """Count the replicates in which a method withheld the effect's distribution, by reason."""
    names = rows["estimand"].astype(str)
    is_withheld = names.str.startswith(WITHHELD_PREFIX)
    return Counter(("withheld", name.removeprefix(WITHHELD_PREFIX)) for name in sorted(names[is_withheld]))


def _build_failure_table(counts_by_method: dict[str, _FailureCounts]) -> pd.DataFrame:
    """Return the failure counts. A count that is equal for all methods appears once, with an empty `method`."""
    first_counts, *other_counts = counts_by_method.values()
    shared_counts = {
        cause: count
        for cause, count in first_counts.items()
        if other_counts and all(counts[cause] == count for counts in other_counts)
    }
    rows = [("", *cause, count) for cause, count in shared_counts.items()]
    for method, counts in counts_by_method.items():
        rows += [(method, *cause, count) for cause, count in counts.items() if cause not in shared_counts]
    return pd.DataFrame(rows, columns=["method", "stage", "reason", "count"])


def _compute_density_band(fits: MethodFits) -> pd.DataFrame:
    """Return the pointwise mean and the 2.5% and 97.5% quantiles of the replicates' estimated densities."""
    rows = fits.replicates[fits.replicates["estimand"] == DENSITY]
    if rows.empty:
        return pd.DataFrame(columns=["point", "density", "lower", "upper"], dtype=float)
    densities = np.stack(rows["curve"].tolist(), dtype=float)
    points = np.linspace(rows["lower"].iloc[0], rows["upper"].iloc[0], densities.shape[1])
    lower, upper = np.quantile(densities, [0.025, 0.975], axis=0)
    return pd.DataFrame({"point": points, "density": densities.mean(axis=0), "lower": lower, "upper": upper})


def _build_calibration_table(fits: list[MethodFits]) -> pd.DataFrame:
    """Return the calibration test of each replicate's shared fit, which every built-in method stores."""
    rows = pd.concat(
        method_fits.replicates[["replicate", "estimand", "value"]].astype({"estimand": str}) for method_fits in fits
    )
    rows = rows[rows["estimand"].str.startswith(CALIBRATION_PREFIX)].drop_duplicates(["replicate", "estimand"])
    table = rows.pivot(index="replicate", columns="estimand", values="value")
    return table[rows["estimand"].unique()].rename_axis(columns=None).reset_index().astype({"replicate": int})
