"""The rule `score`: compare a cell's estimates with the true values."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from itedist.exceptions import InputError
from itedist.fileio import read_versioned_json
from itedist.pipeline.jobs.simulate import write_missing_truths
from itedist.scoring.cell_scores import MethodFits, add_labels, score_cell
from itedist.scoring.results import write_table
from itedist.storage.batches import STAGES
from itedist.storage.digests import get_score_path, get_stored_summary_path
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.scores import ScoreTables, read_scores, write_scores
from itedist.storage.store import Store

SOFTWARE_TABLE = "makers"  # the stored name of the table of fit counts by software version


def write_cell_scores(store: Store, cell: StoredCell) -> None:
    """Score a cell whose fits are complete, and store the tables."""
    index = FitIndex(store.root)
    if not index.is_finished(cell):
        raise InputError(f"scenarios.{cell.scenario}: some fits are missing from {store.root}; run the study again")
    tables = load_cell_scores(store, index, cell)
    write_table(get_stored_summary_path(store, cell), tables["summary"])
    if not (path := get_score_path(store, index, cell)).exists():
        write_scores(path, tables)


def load_cell_scores(store: Store, index: FitIndex, cell: StoredCell) -> ScoreTables:
    """Return the stored scores of `cell`, or else compute them from its possibly incomplete fits."""
    path = get_score_path(store, index, cell)
    return read_scores(path) if path.exists() else compute_score_tables(store, index, cell)


def compute_score_tables(store: Store, index: FitIndex, cell: StoredCell) -> ScoreTables:
    """Return the result tables of `cell`, computed from its stored fits."""
    write_missing_truths(store, cell)  # `itedist report` may run before the rule `truth`
    truth, *density_files = map(read_versioned_json, store.get_truth_paths(cell))
    fits = {method: _read_method_fits(index, cell, method) for method in cell.methods}
    estimands = {key: store.manifest.resolved_study.get_estimand(name) for name, key in cell.estimand_keys.items()}
    tables = score_cell(cell, estimands, fits, truth)
    densities = {"ITE": truth["law"]} | (density_files[0]["laws"] if density_files else {})
    tables["truths"] = pd.concat(_tabulate_density(curve, density) for curve, density in densities.items())
    labeled_tables = {name: add_labels(table, cell.labels) for name, table in tables.items()}
    return labeled_tables | {SOFTWARE_TABLE: _count_fits_by_software(fits)}


def _read_method_fits(index: FitIndex, cell: StoredCell, method: str) -> MethodFits:
    replicates, resamples = (
        index.read_rows(cell, method, cell.get_full_batch(stage), strict=True).to_pandas() for stage in STAGES
    )
    return MethodFits(replicates, resamples, [cell.estimand_keys[name] for name in cell.methods[method].resampled])


def _count_fits_by_software(fits: dict[str, MethodFits]) -> pd.DataFrame:
    """Return the number of fits for each `made_by` value. The rows of one fit share a `fitted_at` timestamp."""
    timestamps = defaultdict(list)
    for method_fits in fits.values():
        for table in (method_fits.replicates, method_fits.resamples):
            for software, fitted_at in table.groupby("made_by")["fitted_at"]:
                timestamps[software].append(fitted_at.to_numpy())
    counts = [len(np.unique(np.concatenate(arrays))) for arrays in timestamps.values()]
    return pd.DataFrame({"made_by": pd.Series(list(timestamps), dtype=str), "fits": np.array(counts, int)})


def _tabulate_density(curve: str, density: dict[str, Any]) -> pd.DataFrame:
    """Return a stored density as a table. In the row of an atom, the column `density` is its probability."""
    points, values = density["points"] + density["atoms"], density["density"] + density["masses"]
    is_atom = [False] * len(density["points"]) + [True] * len(density["atoms"])
    return pd.DataFrame({"curve": curve, "point": points, "density": values, "atom": is_atom})
