"""The rule `plot` and `itedist report`: write the tables, the figures and the HTML report."""

import shutil
from pathlib import Path
from typing import NamedTuple

from itedist.exceptions import InputError
from itedist.pipeline.cost_model import estimate_method_seconds
from itedist.pipeline.jobs.aggregate import write_claims, write_results
from itedist.reporting.writer import write_report
from itedist.scoring.results import Results
from itedist.storage.cleanup import delete_unpublished_files
from itedist.storage.locks import make_publish_lock
from itedist.storage.migration import read_last_manifest, upgrade_results
from itedist.storage.published import count_stored_fits, is_itedist_file, would_discard_results
from itedist.storage.store import Store, check_writable
from itedist.storage.study_file import write_study_file


class RebuildOutcome(NamedTuple):
    results: Results
    store_ignored: bool  # True if the store has fewer fits than the published results


def publish_report(store: Store, force: bool = False) -> None:
    """Write the tables, the figures and the report. If `force`, also draw the figures whose inputs are unchanged."""
    with make_publish_lock(store.directory):
        delete_unpublished_files(store.directory)
        if force:
            shutil.rmtree(store.root / "exhibits", ignore_errors=True)
        write_report(store.directory, Results.read(store.directory))


def rebuild_report(results_directory: Path, force: bool = False) -> RebuildOutcome:
    """Recompute all outputs from the stored fits. Unless `force`, keep scores that the store cannot reproduce."""
    has_store = is_itedist_file(Store.get_manifest_path(results_directory))
    if not has_store and not is_itedist_file(results_directory / "provenance.json"):
        raise InputError(f"{results_directory}: contains no itedist results; pass a directory such as results/default")
    check_writable(results_directory)
    with make_publish_lock(results_directory):
        delete_unpublished_files(results_directory)
        store = None
        if has_store:
            store = Store(results_directory, read_last_manifest(results_directory, estimate_method_seconds))
        store_ignored = store is not None and not force and would_discard_results(store, count_stored_fits(store))
        if store and not store_ignored:
            write_results(store)
        else:
            upgrade_results(results_directory)
        results = Results.read(results_directory)
        write_study_file(results_directory, results.study, results.provenance["files"])
        write_claims(results_directory, results)
        write_report(results_directory, results)
    return RebuildOutcome(results, store_ignored)
