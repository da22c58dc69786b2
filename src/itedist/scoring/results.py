"""The published result tables, which are the only input of the tables, the figures and the report.

The CSV files are safe from formula injection: names start with a letter or a digit, and labels are not written.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from itedist.exceptions import InputError
from itedist.fileio import FORMAT_VERSION, make_damaged_file_error, read_versioned_json, write_atomically
from itedist.scoring import COMPARISONS_FILE, PROVENANCE_FILE, RESULT_FILES
from itedist.scoring.comparisons import compute_comparisons
from itedist.scoring.schema import get_cell_columns
from itedist.study.resolved import ResolvedStudy

_STRING_DTYPES = dict.fromkeys(("scenario", "learner", "method", "against", "reason", "truth_withheld", "claim"), str)
# The columns of summary.csv that results of itedist 0.2 lack, with their values there.
_LATER_COLUMNS = {
    "rejection_rate": math.nan,
    "rejection_rate_mcse": math.nan,
    "bias_eliminated_coverage": math.nan,
    "bias_eliminated_coverage_mcse": math.nan,
    "withheld": 0,
    "cpu_seconds": math.nan,
}


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` atomically, as CSV or Parquet according to the suffix of `path`."""
    with write_atomically(path) as temporary_path:
        if path.suffix == ".csv":
            table.to_csv(temporary_path, index=False)
        else:
            table.to_parquet(temporary_path, index=False, compression="zstd")


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or Parquet result table. Raise `InputError` if it is damaged."""
    try:
        if path.suffix == ".csv":
            return pd.read_csv(path, dtype=_STRING_DTYPES, keep_default_na=False, na_values=[""])
        return pd.read_parquet(path)
    except ValueError:
        raise make_damaged_file_error(path) from None


@dataclass
class Results:
    """The provenance and the tables of a results directory."""

    provenance: dict[str, Any]
    summary: pd.DataFrame
    estimates: pd.DataFrame
    densities: pd.DataFrame
    truths: pd.DataFrame
    calibration: pd.DataFrame
    failures: pd.DataFrame
    comparisons: pd.DataFrame

    @classmethod
    def read(cls, results_directory: Path) -> Results:
        """Read results in the current format. The comparisons are recomputed if their file is missing."""
        provenance = read_versioned_json(results_directory / PROVENANCE_FILE)
        if (version := provenance["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{results_directory}: format_version must be {FORMAT_VERSION}; got {version}. "
                f"Upgrade the results with `itedist report {results_directory}`"
            )
        tables = {name: read_table(results_directory / file_name) for name, file_name in RESULT_FILES.items()}
        missing_columns = {name: value for name, value in _LATER_COLUMNS.items() if name not in tables["summary"]}
        tables["summary"] = tables["summary"].assign(**missing_columns)
        if (results_directory / COMPARISONS_FILE).exists():
            comparisons = read_table(results_directory / COMPARISONS_FILE)
        else:
            reference = ResolvedStudy(provenance["study"]).reference
            comparisons = compute_comparisons(tables["summary"], tables["estimates"], reference)
        return cls(provenance, **tables, comparisons=comparisons)

    @property
    def study(self) -> dict[str, Any]:
        return self.provenance["study"]

    @property
    def unfinished_cell_count(self) -> int:
        """The number of cells with missing fits."""
        cell_columns = get_cell_columns(self.summary.columns)
        return len(self.summary.loc[~self.summary["finished"], cell_columns].drop_duplicates())
