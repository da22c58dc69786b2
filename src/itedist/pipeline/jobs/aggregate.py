"""The rule `aggregate`: write the study-level tables of a results directory."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from itedist.fileio import format_versioned_json, write_text
from itedist.pipeline.comparison import check_no_differences
from itedist.pipeline.jobs.score import SOFTWARE_TABLE, load_cell_scores
from itedist.pipeline.naming import CellName
from itedist.pipeline.published_estimates import PublishedEstimates, has_published_estimates
from itedist.scoring import COMPARISONS_FILE, RESULT_FILES
from itedist.scoring.claims import check_claims
from itedist.scoring.comparisons import compute_comparisons
from itedist.scoring.results import Results, write_table
from itedist.storage.cleanup import delete_unpublished_files
from itedist.storage.index import FitIndex
from itedist.storage.locks import make_publish_lock
from itedist.storage.provenance import build_provenance
from itedist.storage.published import count_stored_fits
from itedist.storage.store import Store
from itedist.storage.study_file import publish_user_files, write_study_file


def publish_results(store: Store, force: bool = False) -> None:
    with make_publish_lock(store.directory):
        delete_unpublished_files(store.directory)
        write_results(store, force)
        write_claims(store.directory, Results.read(store.directory))
        _delete_stale_summaries(store)


def write_results(store: Store, compare: bool = False) -> None:
    """Concatenate the cells' scores, and write the result tables, provenance.json and study.yaml.

    If `compare`, write nothing and raise `InputError` if an estimate differs from its published value.
    """
    cells, index = store.manifest.cells, FitIndex(store.root)
    cell_scores = [load_cell_scores(store, index, cell) for cell in cells]
    grid_columns = list(dict.fromkeys(name for cell in cells for name in cell.grid_columns))
    swept_columns = list(dict.fromkeys(name for cell in cells for name in cell.swept))
    tables = {
        name: _concatenate_tables([scores[name] for scores in cell_scores], grid_columns, swept_columns)
        for name in RESULT_FILES
    }
    tables["truths"] = tables["truths"].drop(columns=["learner", *swept_columns]).drop_duplicates()
    if compare and has_published_estimates(store.directory):
        published = PublishedEstimates(store.directory)
        check_no_differences(list(published.iter_differences(store.manifest, tables["estimates"])))
    comparisons = compute_comparisons(tables["summary"], tables["estimates"], store.manifest.resolved_study.reference)
    software_counts = pd.concat(scores[SOFTWARE_TABLE] for scores in cell_scores)
    provenance = build_provenance(store.manifest, tables["summary"], software_counts, count_stored_fits(store))
    for name, file_name in RESULT_FILES.items():
        write_table(store.directory / file_name, tables[name])
    write_table(store.directory / COMPARISONS_FILE, comparisons)
    write_text(store.directory / "provenance.json", format_versioned_json(provenance, indent=1))
    publish_user_files(store)
    write_study_file(store.directory, store.manifest.study, store.manifest.files)


def write_claims(results_directory: Path, results: Results) -> None:
    """Check the paper's claims on the built-in scenarios, and write claims.csv."""
    summary = results.summary[results.summary["scenario"].isin(results.provenance["shipped_scenarios"])]
    write_table(results_directory / "claims.csv", check_claims(summary, results.study["learners"]))


def _delete_stale_summaries(store: Store) -> None:
    """Delete the summaries of the cells that the study no longer has, and the directories that become empty."""
    current_paths = {CellName.from_cell(cell).get_summary_path(store.directory) for cell in store.manifest.cells}
    for path in set(store.directory.glob("cells/*/n~*/**/summary.csv")) - current_paths:
        path.unlink()
        with suppress(OSError):
            os.removedirs(path.parent)


def _concatenate_tables(tables: list[pd.DataFrame], grid_columns: list[str], swept_columns: list[str]) -> pd.DataFrame:
    """Concatenate one table of each cell, with the label columns first."""
    combined = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    columns = dict.fromkeys(["scenario", *grid_columns, "learner", *swept_columns, *combined.columns])
    return combined.reindex(columns=list(columns)).astype(dict.fromkeys(grid_columns, float) | {"n": int})
