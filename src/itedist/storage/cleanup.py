"""Deletion of the stored files that no study of a results directory uses (`itedist clean`)."""

from collections.abc import Callable, Iterator
from pathlib import Path

from itedist.fileio import TEMPORARY_SUFFIX, list_paths
from itedist.storage.batches import STAGES, FitSet, Stage, get_batch_sizes
from itedist.storage.digests import get_score_path, get_stored_summary_path
from itedist.storage.index import REQUEST_FILE, FitIndex
from itedist.storage.locks import acquire_run_lock
from itedist.storage.manifest import Manifest, StoredCell
from itedist.storage.migration import is_legacy_fit_directory
from itedist.storage.published import is_itedist_file
from itedist.storage.store import Store, check_writable

_FILE_PATTERNS = ("data/*/*", "fits/*/*", "bootstraps/*/*", "truths/*", "scores/**/*", "files/*/*", "studies/*")
_PUBLISHED_DIRECTORIES = (".", "tables", "figures", "manuscript", "store/exhibits", "store/manuscript")


def delete_unused_files(store: Store, confirm: Callable[[str], bool], include_other_studies: bool = False) -> None:
    """Delete the files that the study does not use, if `confirm` returns True for the prompt.

    Files that other study files of the same `name` may use are kept unless `include_other_studies` is True.
    """
    if not is_itedist_file(Store.get_manifest_path(store.directory)):
        print(f"{store.directory} holds no stored fits.")
        return
    check_writable(store.directory)
    lock = acquire_run_lock(store.directory)
    try:
        unused_paths = _list_stored_files(store) - set(_iter_used_files(store))
        if not include_other_studies:
            for owner, paths in _group_by_other_owner(store, unused_paths).items():
                print(f"Keeping {len(paths)} files stored by {owner}; --all deletes them too.")
                unused_paths -= paths
        if not unused_paths:
            print(f"{store.directory} holds no unused file.")
            return
        megabytes = sum(path.stat().st_size for path in unused_paths) / 1e6
        description = f"{len(unused_paths)} unused files ({megabytes:.1f} MB) in {store.directory}"
        if confirm(f"Delete {description}?"):
            _delete_files(unused_paths)
            print(f"Deleted {description}.")
    finally:
        lock.release()


def delete_unpublished_files(results_directory: Path) -> None:
    """Delete the temporary files that a killed publication left. The caller must hold the publish lock."""
    for directory in _PUBLISHED_DIRECTORIES:
        for path in (results_directory / directory).glob(f".*{TEMPORARY_SUFFIX}"):
            path.unlink(missing_ok=True)


def _delete_files(paths: set[Path]) -> None:
    """Delete `paths`, and each parent directory that becomes empty."""
    for path in sorted(paths):
        path.unlink(missing_ok=True)
    for directory in {path.parent for path in paths}:
        if not any(directory.iterdir()):
            directory.rmdir()


def _list_stored_files(store: Store) -> set[Path]:
    """Return all candidates for deletion, including the temporary files of interrupted writes."""
    paths = {path for pattern in _FILE_PATTERNS for path in list_paths(store.root, pattern) if path.is_file()}
    return paths | set(store.directory.rglob(f".*{TEMPORARY_SUFFIX}"))


def _group_by_other_owner(store: Store, paths: set[Path]) -> dict[str, set[Path]]:
    """Return the subsets of `paths` that other studies may use, by a description of the study."""
    legacy_paths = {path for path in paths if is_legacy_fit_directory(path.parent)}
    paths_by_owner = {"an earlier itedist, for a study that it did not record": legacy_paths}
    for manifest_path in list_paths(store.study_manifest_path.parent, "*.json"):
        if manifest_path != store.study_manifest_path:
            other_store = Store(store.directory, Manifest.read(manifest_path))
            paths_by_owner[str(other_store.manifest.source)] = paths & set(_iter_used_files(other_store))
    return {owner: owned_paths for owner, owned_paths in paths_by_owner.items() if owned_paths}


def _iter_used_files(store: Store) -> Iterator[Path]:
    """Yield every path that the study of `store` uses, whether or not it exists."""
    index = FitIndex(store.root)
    yield store.study_manifest_path
    yield from map(store.get_user_file_path, store.manifest.files)
    for cell in store.manifest.cells:
        for replicate in range(0, cell.replicates, get_batch_sizes(cell.process.n).replicates):
            yield store.get_data_path(cell, replicate)
        yield from store.get_truth_paths(cell)
        yield from (get_score_path(store, index, cell), get_stored_summary_path(store, cell))
        for stage in STAGES:
            for method in cell.list_methods(stage):
                for path in _iter_used_fit_files(index, stage, cell, method):
                    yield from (path, path.with_name(REQUEST_FILE))


def _iter_used_fit_files(index: FitIndex, stage: Stage, cell: StoredCell, method: str) -> Iterator[Path]:
    """Yield each file that contains a requested fit, unless larger completed files contain all of its fits."""
    request, full_batch = cell.get_request(stage, method), cell.get_full_batch(stage)
    files = [file for file in index.list_files(stage, cell, method) if file.batch.overlaps(full_batch)]
    files.sort(key=lambda file: (not file.completes(request), bool(file.request.stopping), -file.batch.fit_count))
    retained_fits = FitSet()
    for file in files:
        if not retained_fits.contains(file.batch):
            yield file.path
            if file.completes(request):
                retained_fits.add(file.batch)
