"""Paths that depend on a digest of the package's source, for outputs that are cheap to recompute from the fits."""

import functools
import hashlib
from pathlib import Path

from itedist.resources import PACKAGE_DIRECTORY
from itedist.storage.batches import STAGES
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell, compute_digest
from itedist.storage.store import Store


@functools.cache
def compute_code_digest() -> str:
    """Return the SHA-256 of the package's modules, templates and style sheets."""
    source_paths = sorted(path for path in PACKAGE_DIRECTORY.rglob("*") if path.suffix in (".py", ".j2", ".css"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()


def get_config_marker_path(store: Store, manifest_path: Path) -> Path:
    """Return the path of the marker that says that the published tables match this manifest and this code."""
    return store.root / "stamp" / compute_digest([manifest_path.name, compute_code_digest()])


def get_score_path(store: Store, index: FitIndex, cell: StoredCell) -> Path:
    """Return the path of the scores of `cell`, which changes with the code, the cell and its finished fit files."""
    fit_files = [
        (file.directory.name, file.name, file.size)
        for stage in STAGES
        for method in cell.methods
        for file in index.list_files(stage, cell, method)
        if file.finished
    ]
    return store.root / "scores" / f"{compute_digest([compute_code_digest(), repr(cell), sorted(fit_files)])}.zip"


def get_stored_summary_path(store: Store, cell: StoredCell) -> Path:
    """Return the path of the summary of `cell` as CSV, which is known before the cell is fitted."""
    return store.root / "scores" / f"{compute_digest([compute_code_digest(), repr(cell)])}.csv"


def is_scored(store: Store, index: FitIndex, cell: StoredCell) -> bool:
    """Return True if the stored scores of `cell` match the code and the stored fits."""
    return get_score_path(store, index, cell).exists() and get_stored_summary_path(store, cell).exists()
