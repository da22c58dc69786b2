"""Checks on the published results, at the top of a results directory.

Results that the store cannot rebuild are never replaced by results that are based on fewer fits.
"""

import json
from collections import Counter
from pathlib import Path

from itedist.exceptions import InputError
from itedist.fileio import read_versioned_json
from itedist.scoring import PROVENANCE_FILE, RESULT_FILES
from itedist.scoring.schema import read_records
from itedist.storage.batches import STAGES
from itedist.storage.index import FitIndex
from itedist.storage.migration import read_provenance
from itedist.storage.provenance import FitCounts
from itedist.storage.store import Store
from itedist.study.resolved import ResolvedStudy


def is_itedist_file(path: Path) -> bool:
    """Return True if `path` is a manifest or provenance file of itedist. Other tools use the same file names."""
    try:
        return {"format_version", "study", "cells"} <= json.loads(path.read_bytes()).keys()
    except OSError, ValueError, AttributeError:
        return False


def count_stored_fits(store: Store) -> list[FitCounts]:
    """Return the numbers of the study's fits that are in `store`, for each cell and method."""
    index, fit_counts = FitIndex(store.root), []
    for cell in store.manifest.cells:
        for name, method in cell.methods.items():
            fits, bootstraps = (
                index.get_saved(stage, cell, name).count(cell.get_full_batch(stage)) for stage in STAGES
            )
            fit_counts.append(FitCounts(cell.labels, name, method.keys, fits, bootstraps if method.resampled else 0))
    return fit_counts


def count_planned_fits(store: Store) -> list[FitCounts]:
    """Return the numbers of fits that the finished study has, for each cell and method."""
    fit_counts = []
    for cell in store.manifest.cells:
        for name, method in cell.methods.items():
            bootstraps = cell.get_full_batch("bootstraps").fit_count if method.resampled else 0
            fit_counts.append(FitCounts(cell.labels, name, method.keys, cell.replicates, bootstraps))
    return fit_counts


def would_discard_results(store: Store, new_counts: list[FitCounts]) -> bool:
    """Return True if `new_counts` omits published fits that are absent from `store`."""
    directory = store.directory
    if not (directory / RESULT_FILES["summary"]).exists():
        return False
    if not is_itedist_file(directory / PROVENANCE_FILE):
        # With a manifest, the first publication was interrupted. Without one, another tool wrote the summary.
        return not Store.get_manifest_path(directory).exists()
    provenance = read_provenance(directory)
    new_counts_by_identity = {counts.identity: counts for counts in new_counts}
    keeps_estimands = set(ResolvedStudy(provenance["study"]).estimands) <= set(store.manifest.resolved_study.estimands)
    index = FitIndex(store.root)
    for old in (FitCounts(**fields) for fields in provenance["stored"]):
        new = new_counts_by_identity.get(old.identity)
        if keeps_estimands and new and new.fits >= old.fits and new.bootstraps >= old.bootstraps:
            continue
        fits, bootstraps = (index.collect_fits(index.list_files_by_key(stage, old.keys)).count() for stage in STAGES)
        if fits < old.fits or bootstraps < old.bootstraps:
            return True
    return False


def check_replaceable(store: Store) -> None:
    """Raise `InputError` if running the study would discard published results."""
    if would_discard_results(store, count_planned_fits(store)):
        raise InputError(
            f"{store.directory} holds results that this study would replace by fewer, and their fits are not here: "
            f"give the study another `name`, or delete {store.directory / RESULT_FILES['summary']} to give them up"
        )


def describe_failed_methods(results_directory: Path) -> str | None:
    """Return a message about the methods that failed in every replicate, or None if there is none."""
    path = results_directory / PROVENANCE_FILE
    if not (methods := read_versioned_json(path).get("failed_methods")):
        return None
    reason_counts: Counter[str] = Counter()
    for row in read_records(results_directory / RESULT_FILES["failures"]):
        if row["method"] in ("", *methods):
            reason_counts[row["reason"]] += int(row["count"])
    reason = reason_counts.most_common(1)[0][0]
    return f"{', '.join(methods)} failed in every replicate ({reason}). All else is in {results_directory}"
