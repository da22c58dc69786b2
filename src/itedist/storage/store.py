"""The paths of a study's stored files, which docs/explanation/storage.md describes."""

import os
import shutil
from pathlib import Path

from itedist.exceptions import InputError
from itedist.fileio import hash_file, write_atomically
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.storage.batches import Batch, Stage, get_batch_sizes
from itedist.storage.manifest import Manifest, StoredCell, compute_digest


class Store:
    """The files of the study `manifest` in the results directory `directory`. `root` is its `store/` subdirectory."""

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory, self.manifest = directory, manifest
        self.root = directory / "store"
        self._replicate_counts: dict[str, int] = {}  # by data key: the maximum over the cells that share the data
        for cell in manifest.cells:
            self._replicate_counts[cell.data_key] = max(cell.replicates, self._replicate_counts.get(cell.data_key, 0))

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Store:
        """Return the store in `results/<name>`, relative to the working directory."""
        return cls(get_results_directory(manifest.study["name"]), manifest)

    def describe_location(self) -> str:
        return f"The results are in {self.directory}. Start with {self.directory / 'report.html'}."

    @staticmethod
    def get_manifest_path(results_directory: Path) -> Path:
        """Return the path of the manifest of the study that last ran in `results_directory`."""
        return results_directory / "store" / "manifest.json"

    @property
    def study_manifest_path(self) -> Path:
        """The path of the last manifest of this study file. Study files with the same `name` share a store."""
        return self.root / "studies" / f"{compute_digest(self.manifest.source)}.json"

    def get_user_file_path(self, name: str) -> Path:
        """Return the path of the stored copy of a user's Python or covariates file."""
        return self.directory / format_stored_file_path(name, self.manifest.files[name])

    def get_process(self, cell: StoredCell) -> DataGeneratingProcess:
        """Return the data-generating process of `cell`, which reads the stored copies of the user's files."""
        if cell.process.covariates is None:
            return cell.process.with_python_path(self.get_user_file_path)
        return cell.process.with_covariates_path(self.get_user_file_path(cell.process.covariates.path))

    def get_data_batch(self, cell: StoredCell, replicate: int) -> Batch:
        """Return the range of replicates in the data file that contains `replicate`."""
        size = get_batch_sizes(cell.process.n).replicates
        start = replicate // size * size
        return Batch(range(start, min(start + size, self._replicate_counts[cell.data_key])))

    def get_data_path(self, cell: StoredCell, replicate: int) -> Path:
        return self.root / "data" / cell.data_key / f"{self.get_data_batch(cell, replicate).name}.parquet"

    def get_truth_paths(self, cell: StoredCell) -> list[Path]:
        """Return the path of the true values, followed by that of the true densities if `cell` has a `curves_key`."""
        return [self.root / "truths" / f"{key}.json" for key in (cell.truth_key, cell.curves_key) if key]

    def get_fit_directory(self, stage: Stage, cell: StoredCell, method: str) -> Path:
        return self.root / stage / f"{cell.methods[method].key}-{compute_digest(cell.get_request(stage, method))[:8]}"

    def get_fit_path(self, cell: StoredCell, method: str, batch: Batch) -> Path:
        return self.get_fit_directory(batch.stage, cell, method) / f"{batch.name}.parquet"

    def get_progress_path(self, cell: StoredCell, method: str, batch: Batch) -> Path:
        """Return the path at which a running job checkpoints its fits."""
        return self.get_fit_path(cell, method, batch).with_suffix(".progress.parquet")


class SourceStore(Store):
    """A store that reads the user's files beside the study file, so that the study need not have run."""

    def get_user_file_path(self, name: str) -> Path:
        return Path(self.manifest.source or "").parent / name


def get_results_directory(name: str) -> Path:
    return Path("results", name)


def format_stored_file_path(name: str, digest: str) -> str:
    """Return the path of the stored copy of a user's file, relative to the results directory."""
    return f"store/files/{digest[:16]}/{Path(name).name}"


def check_writable(results_directory: Path) -> None:
    """Raise `InputError` unless files can be created in `results_directory` and in its store."""
    for path in (results_directory, results_directory / "store"):
        existing_path = next(parent for parent in (path, *path.parents) if parent.exists())
        if not os.access(existing_path, os.W_OK | os.X_OK):
            raise InputError(f"{existing_path}: the directory is read-only; make it writable, or work in a copy")


def copy_user_files(store: Store) -> None:
    """Copy the user's Python and covariates files into `store`, so that later edits do not affect running jobs."""
    for name, expected_digest in store.manifest.files.items():
        source, destination = Path(store.manifest.source or "").parent / name, store.get_user_file_path(name)
        if destination.exists() and hash_file(destination) == expected_digest:
            continue
        with write_atomically(destination) as temporary_path:
            shutil.copyfile(source, temporary_path)
            if hash_file(temporary_path) != expected_digest:
                raise InputError(f"{source}: changed while the study was starting; run it again")
