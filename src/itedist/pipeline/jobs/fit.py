"""The rules `fit` and `bootstrap`: compute the estimates that the store lacks, with periodic checkpoints."""

import json
import math
import signal
import time
from typing import Self

import numpy as np

from itedist.exceptions import InputError
from itedist.fileio import read_versioned_json, write_text
from itedist.pipeline.fit_counter import FitCounter
from itedist.pipeline.interpreter import INTERRUPT_SIGNALS
from itedist.pipeline.jobs.fitter import Fitter, KeysByMethod
from itedist.scoring.early_stopping import STOPPING_CHECKPOINTS, can_stop
from itedist.storage.batches import NO_RESAMPLE, Batch
from itedist.storage.index import REQUEST_FILE, FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.parquet import FitRow, StoredEstimate, to_fit_rows, write_fits
from itedist.storage.store import Store

_CHECKPOINT_INTERVAL_SECONDS = 30


def fit_batch(store: Store, cell: StoredCell, batch: Batch, counter: FitCounter) -> None:
    """Fit the replicates of `batch`, for the methods and estimands that are not stored."""
    fitter = Fitter(store, cell)
    with CheckpointWriter(store, cell, counter, batch) as writer:
        requested = {method: cell.get_request("fits", method).estimands for method in writer.methods}
        for replicate in batch.replicates:
            writer.add_missing_rows(replicate, NO_RESAMPLE, requested, fitter)


def bootstrap_batch(store: Store, cell: StoredCell, batch: Batch, counter: FitCounter) -> None:
    """Fit the resamples of `batch`, for the estimates that have no confidence interval."""
    fitter, index = Fitter(store, cell), FitIndex(store.root)
    # Early stopping depends on all resamples from index 0.
    resamples = range(batch.resample_indices.stop) if cell.stop_early else batch.resample_indices
    true_values = read_versioned_json(store.get_truth_paths(cell)[0])["values"] if cell.stop_early else {}
    with CheckpointWriter(store, cell, counter, batch, Batch(batch.replicates, resamples)) as writer:
        pending = {method: _list_bootstrap_keys(index, cell, method, batch.replicates) for method in writer.methods}
        for replicate in batch.replicates:
            requested = {method: keys for method in pending if (keys := pending[method][replicate])}
            for resample in resamples:
                if cell.stop_early and resample in STOPPING_CHECKPOINTS:
                    for method, keys in list(requested.items()):
                        values = np.array([writer.get_values(method, replicate, range(resample), key) for key in keys])
                        if can_stop(
                            values, np.array([true_values[key] for key in keys], float), cell.resamples, cell.level
                        ):
                            del requested[method]
                writer.add_missing_rows(replicate, resample, requested, fitter)


def needs_bootstrap_interval(estimate: StoredEstimate) -> bool:
    return not math.isnan(estimate.value) and math.isnan(estimate.lower)


def _list_bootstrap_keys(index: FitIndex, cell: StoredCell, method: str, replicates: range) -> dict[int, list[str]]:
    """Return, for each replicate, the keys of the estimands that need a bootstrap interval."""
    keys, batch = cell.get_request("bootstraps", method).estimands, Batch(replicates)
    rows = [row for row in to_fit_rows(index.read_rows(cell, method, batch, strict=True)) if row.estimand in keys]
    if len(rows) < len(keys) * len(replicates):
        raise InputError(f"replicates {batch.name} of {method} are not fitted yet; run the study again")
    keys_by_replicate: dict[int, list[str]] = {replicate: [] for replicate in replicates}
    for row in rows:
        if needs_bootstrap_interval(row.estimate):
            keys_by_replicate[row.replicate].append(row.estimand)
    return keys_by_replicate


class CheckpointWriter:
    """Holds the stored and new rows of `batch`, and saves them periodically and on exit.

    `methods` lists the methods for which the batch is incomplete. `read_batch`, a superset of `batch`, selects the
    stored rows to load.
    """

    def __init__(
        self, store: Store, cell: StoredCell, counter: FitCounter, batch: Batch, read_batch: Batch | None = None
    ) -> None:
        self._store, self._cell, self._counter, self._batch = store, cell, counter, batch
        index = FitIndex(store.root)
        self.methods = index.list_missing_methods(cell, batch)
        self._rows = {  # by method, then by (replicate, resample, estimand)
            method: {row[:3]: row for row in to_fit_rows(index.read_rows(cell, method, read_batch or batch))}
            for method in self.methods
        }
        self._last_save_time, self._is_dirty = time.monotonic(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is None:
            self._save_rows(finished=True)
        elif self._is_dirty:
            # A second signal must not interrupt this save.
            handlers = {number: signal.signal(number, signal.SIG_IGN) for number in INTERRUPT_SIGNALS}
            try:
                self._save_rows(finished=False)
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    def add_missing_rows(self, replicate: int, resample: int, requested: KeysByMethod, fitter: Fitter) -> None:
        """Compute the requested estimates that one fit lacks. Stored rows are never replaced."""
        missing = {
            method: missing_keys
            for method, keys in requested.items()
            if (missing_keys := [key for key in keys if (replicate, resample, key) not in self._rows[method]])
        }
        if not missing:
            return
        for method, new_rows in fitter.compute_rows(replicate, resample, missing).items():
            rows = self._rows[method]
            rows |= {row[:3]: row for row in new_rows if row[:3] not in rows}  # atomic with respect to signals
        self._is_dirty = True
        self._counter.add_fit()
        if time.monotonic() - self._last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
            self._save_rows(finished=False)

    def get_values(self, method: str, replicate: int, resamples: range, key: str) -> list[float]:
        return [self._rows[method][replicate, resample, key].estimate.value for resample in resamples]

    def _save_rows(self, finished: bool) -> None:
        """Write each method's rows to its fit file if `finished`, and otherwise to its progress file."""
        store, cell, batch = self._store, self._cell, self._batch
        for method in self.methods:
            fit_path = store.get_fit_path(cell, method, batch)
            progress_path = store.get_progress_path(cell, method, batch)
            if not (request_path := fit_path.with_name(REQUEST_FILE)).exists():
                write_text(request_path, json.dumps(cell.get_request(batch.stage, method)._asdict()))
            if not fit_path.exists():  # otherwise a duplicate of this job has finished
                write_fits(fit_path if finished else progress_path, self._select_batch_rows(method))
            if finished:
                progress_path.unlink(missing_ok=True)
        self._last_save_time, self._is_dirty = time.monotonic(), False

    def _select_batch_rows(self, method: str) -> list[FitRow]:
        return [row for row in self._rows[method].values() if row.resample in self._batch.resample_indices]
