"""The estimates of a results directory, and which of them the installed code should reproduce."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from itedist.pipeline.comparison import iter_differences
from itedist.pipeline.naming import CellName
from itedist.scoring import PROVENANCE_FILE, RESULT_FILES
from itedist.scoring.results import read_table
from itedist.scoring.schema import get_cell_columns, select_values
from itedist.storage.manifest import Manifest, StoredCell
from itedist.storage.migration import link_legacy_keys, read_provenance
from itedist.storage.provenance import FitCounts
from itedist.storage.published import is_itedist_file

# The estimands whose definition changed after the last release that recorded no estimand keys.
_REDEFINED_ESTIMANDS = ("cate_rmse",)

type CellIdentity = frozenset[tuple[str, Any]]
type EstimateKey = tuple[str, str, int]  # method, estimand name and replicate
type Estimates = dict[EstimateKey, dict[str, float]]  # the estimate and its confidence limits


class PublishedEstimates:
    """The content of `estimates.parquet` in `results_directory`, with the keys that identify how it was made."""

    def __init__(self, results_directory: Path) -> None:
        self.provenance = read_provenance(results_directory)
        self._tables = _split_by_cell(read_table(results_directory / RESULT_FILES["estimates"]))
        self._method_keys = {
            (_identify_cell(counts.cell), counts.method): counts.keys
            for counts in (FitCounts(**fields) for fields in self.provenance["stored"])
        }
        self._estimand_keys = {
            _identify_cell(entry["cell"]): entry["keys"] for entry in self.provenance.get("estimand_keys", [])
        }

    def link_keys(self, manifest: Manifest) -> Manifest:
        """Return `manifest` with the matching format 1 keys of these results added to its methods."""
        return link_legacy_keys(manifest, {key for keys in self._method_keys.values() for key in keys})

    def list_comparable_methods(self, cell: StoredCell) -> list[str]:
        """Return the methods whose estimates come from the same data, settings and versions as `cell` has now."""
        identity = _identify_cell(cell.labels)
        return [
            name
            for name, method in cell.methods.items()
            if set(method.keys) & set(self._method_keys.get((identity, name), []))
        ]

    def list_comparable_estimands(self, cell: StoredCell) -> list[str]:
        """Return the names of the estimands whose definition is the same as `cell` has now."""
        if (keys := self._estimand_keys.get(_identify_cell(cell.labels))) is None:
            return [name for name in cell.estimand_keys if name not in _REDEFINED_ESTIMANDS]
        return [name for name, key in cell.estimand_keys.items() if keys.get(name) == key]

    def select_estimates(self, cell: StoredCell) -> Estimates:
        """Return the estimates of the comparable methods and estimands of `cell`."""
        if (table := self._tables.get(_identify_cell(cell.labels))) is None:
            return {}
        methods, estimands = self.list_comparable_methods(cell), self.list_comparable_estimands(cell)
        return _index_estimates(table[table["method"].isin(methods) & table["estimand"].isin(estimands)])

    def iter_differences(self, manifest: Manifest, new_table: pd.DataFrame) -> Iterator[str]:
        """Yield a message for each comparable point estimate that differs in `new_table`, a table of estimates."""
        new_tables = _split_by_cell(new_table)
        for cell in self.link_keys(manifest).cells:
            if (table := new_tables.get(_identify_cell(cell.labels))) is not None:
                published = self.select_estimates(cell)
                for key, values in _index_estimates(table).items():
                    if key in published and published[key]["estimate"] != values["estimate"]:
                        name = f"{format_estimate_name(cell, key)} estimate"
                        yield from iter_differences(published[key]["estimate"], values["estimate"], name)


def has_published_estimates(results_directory: Path) -> bool:
    estimates_path = results_directory / RESULT_FILES["estimates"]
    return is_itedist_file(results_directory / PROVENANCE_FILE) and estimates_path.exists()


def format_estimate_name(cell: StoredCell, key: EstimateKey) -> str:
    method, estimand, replicate = key
    return f"{RESULT_FILES['estimates']}: {CellName.from_cell(cell)}: replicate {replicate}, {method}, {estimand}"


def _identify_cell(labels: dict[str, Any]) -> CellIdentity:
    return frozenset(select_values(labels, labels).items())


def _split_by_cell(table: pd.DataFrame) -> dict[CellIdentity, pd.DataFrame]:
    columns = get_cell_columns(table.columns)
    groups = table.groupby(columns, dropna=False, sort=False)
    return {_identify_cell(dict(zip(columns, values, strict=True))): rows for values, rows in groups}


def _index_estimates(table: pd.DataFrame) -> Estimates:
    keys = zip(table["method"], table["estimand"], table["replicate"], strict=True)
    return dict(zip(keys, table[["estimate", "lower", "upper"]].to_dict("records"), strict=True))
