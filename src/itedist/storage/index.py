"""The index of stored fits. It is built from file names, so only progress files have to be opened."""

import errno
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from itedist.exceptions import InputError
from itedist.storage.batches import STAGES, Batch, FitSet, Stage
from itedist.storage.manifest import Request, StoredCell
from itedist.storage.migration import get_legacy_request, is_legacy_fit_directory, read_legacy_fits

if TYPE_CHECKING:
    import pyarrow as pa

REQUEST_FILE = "request.json"
_FIT_FILE_PATTERN = re.compile(r"(?P<batch>\d+-\d+(?:_\d+-\d+)?)(?P<progress>\.progress)?\.parquet")
# A running job deleted or replaced its progress file after the listing. On NFS, an open file then becomes stale.
_REPLACED_FILE_ERRNOS = (errno.ENOENT, errno.ESTALE)


class FitFile(NamedTuple):
    """A stored file of fits. If it is not `finished`, it is a progress file with only part of `batch`."""

    directory: Path
    name: str
    size: int  # in bytes, or 0 for a progress file, which a job may still replace
    batch: Batch
    finished: bool
    request: Request

    @property
    def path(self) -> Path:
        return self.directory / self.name

    def completes(self, request: Request) -> bool:
        """Return True if the file has all that `request` requires for its batch."""
        return self.finished and self.request.satisfies(request)


class FitIndex:
    """The fit files under the store directory `root`. Each directory is listed once, on first use."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.refresh()

    def refresh(self) -> None:
        """Discard the cached listings."""
        self._files: dict[tuple[Stage, str], list[FitFile]] = {}
        self.directories: dict[tuple[Stage, str], list[Path]] = defaultdict(list)  # by stage and method key
        for stage in STAGES:
            for directory in sorted((self._root / stage).glob("*/")):
                self.directories[stage, directory.name.partition("-")[0]].append(directory)

    def list_files_by_key(self, stage: Stage, keys: Iterable[str]) -> list[FitFile]:
        """Return the files that are stored under any of the method keys `keys`."""
        files = []
        for key in keys:
            if (stage, key) not in self._files:
                directories = self.directories.get((stage, key), [])
                self._files[stage, key] = [file for path in directories for file in _scan_directory(stage, path)]
            files += self._files[stage, key]
        return files

    def list_files(self, stage: Stage, cell: StoredCell, method: str) -> list[FitFile]:
        return self.list_files_by_key(stage, cell.methods[method].keys)

    def get_completed(self, stage: Stage, cell: StoredCell, method: str) -> FitSet:
        """Return the fits in finished files that satisfy the cell's request. No job needs to revisit them."""
        request = cell.get_request(stage, method)
        return self.collect_fits(file for file in self.list_files(stage, cell, method) if file.completes(request))

    def get_saved(self, stage: Stage, cell: StoredCell, method: str) -> FitSet:
        """Return the completed fits together with those in progress files."""
        request, files = cell.get_request(stage, method), self.list_files(stage, cell, method)
        return self.collect_fits(file for file in files if file.request.satisfies(request))

    def list_missing_methods(self, cell: StoredCell, batch: Batch) -> list[str]:
        """Return the methods for which `batch` is not completed."""
        stage = batch.stage
        return [
            method for method in cell.list_methods(stage) if not self.get_completed(stage, cell, method).contains(batch)
        ]

    def is_finished(self, cell: StoredCell) -> bool:
        return not any(self.list_missing_methods(cell, cell.get_full_batch(stage)) for stage in STAGES)

    @staticmethod
    def collect_fits(files: Iterable[FitFile]) -> FitSet:
        """Return the union of the fits in `files`."""
        fits = FitSet()
        for file in files:
            if file.finished:
                fits.add(file.batch)
            else:
                from itedist.storage.parquet import read_checkpointed_fits  # PyArrow is slow to import

                for replicate, resample in read_checkpointed_fits(file.path):
                    fits.add_fit(replicate, resample)
        return fits

    def read_rows(self, cell: StoredCell, method: str, batch: Batch, strict: bool = False) -> pa.Table:
        """Return the stored rows of `batch`, with the oldest of any duplicates.

        A damaged file is skipped, unless `strict` is True and the file counts as completed.
        """
        from itedist.storage.parquet import merge_fit_tables, read_fits

        tables, request = [], cell.get_request(batch.stage, method)
        for file in self.list_files(batch.stage, cell, method):
            if not file.batch.overlaps(batch):
                continue
            try:
                if is_legacy_fit_directory(file.directory):
                    tables.append(read_legacy_fits(file.path, batch.stage, method))
                else:
                    tables.append(read_fits(file.path))
            except OSError as error:
                if error.errno not in _REPLACED_FILE_ERRNOS:
                    raise
                self.refresh()
                return self.read_rows(cell, method, batch, strict)
            except InputError:
                if strict and file.completes(request):
                    raise
        return merge_fit_tables(tables, batch)


def _scan_directory(stage: Stage, directory: Path) -> list[FitFile]:
    """Return the fit files in `directory`, sorted by their first replicate and resample."""
    request = get_legacy_request(stage) if is_legacy_fit_directory(directory) else _read_request(directory)
    files = []
    for entry in os.scandir(directory):
        if match := _FIT_FILE_PATTERN.fullmatch(entry.name):
            finished = not match["progress"]
            size = entry.stat().st_size if finished else 0
            files.append(FitFile(directory, entry.name, size, Batch.from_name(match["batch"]), finished, request))
    return sorted(files, key=lambda file: (file.batch.replicates.start, file.batch.resample_indices.start))


def _read_request(directory: Path) -> Request:
    """Return the request of `directory`, or an empty one if its file is missing or damaged.

    With an empty request the fits are still reused, but a job has to check them.
    """
    try:
        return Request(**json.loads((directory / REQUEST_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return Request([])
