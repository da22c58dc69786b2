"""The forced version of each per-cell rule: recompute what is stored, and compare. No stored value changes."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from itedist.exceptions import FitError
from itedist.fileio import read_versioned_json
from itedist.pipeline.comparison import iter_differences
from itedist.pipeline.fit_counter import FitCounter
from itedist.pipeline.jobs.fitter import Fitter
from itedist.pipeline.jobs.score import compute_score_tables
from itedist.pipeline.jobs.simulate import simulate_batch, write_missing_truths
from itedist.pipeline.planner import Task
from itedist.scoring.schema import CPU_SECONDS
from itedist.storage.batches import NO_RESAMPLE, Batch
from itedist.storage.digests import get_score_path
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.parquet import DataFile, FitRow, StoredEstimate, to_fit_rows
from itedist.storage.scores import read_scores
from itedist.storage.store import Store

type EstimatesByMethod = dict[str, dict[str, StoredEstimate]]  # then by estimand key


class _ScratchStore(Store):
    """An empty store in `directory` that reads the user's files from `original`."""

    def __init__(self, directory: Path, original: Store) -> None:
        super().__init__(directory, original.manifest)
        self._original = original

    def get_user_file_path(self, name: str) -> Path:
        return self._original.get_user_file_path(name)


@contextlib.contextmanager
def open_scratch_store(store: Store) -> Iterator[Store]:
    """Yield an empty, temporary store for the study of `store`."""
    with tempfile.TemporaryDirectory(prefix="itedist-") as directory:
        yield _ScratchStore(Path(directory), store)


def force_task(store: Store, task: Task, counter: FitCounter, run_task: Callable[[], None]) -> list[str]:
    """Recompute the stored outputs of `task`, and return a message for each difference.

    If there is none, call `run_task` to add the outputs that are missing.
    """
    cell = store.manifest.cells[task.cell_index]
    if task.batch is None:
        differences = list((_compare_truths if task.rule == "truth" else _compare_scores)(store, cell))
    elif task.rule != "simulate":
        differences = list(_compare_fits(store, cell, task.batch, counter))
    elif store.get_data_path(cell, task.batch.replicates.start).exists():
        return list(_compare_data(store, cell, task.batch))  # a data file is never partial
    else:
        differences = []
    if not differences:
        run_task()
    return differences


def _compare_data(store: Store, cell: StoredCell, batch: Batch) -> Iterator[str]:
    with open_scratch_store(store) as scratch:
        simulate_batch(scratch, cell, batch)
        files = [DataFile(item.get_data_path(cell, batch.replicates.start)) for item in (store, scratch)]
        for replicate in batch.replicates:
            stored, recomputed = (_read_replicate(file, replicate) for file in files)
            yield from iter_differences(stored, recomputed, f"replicate {replicate},")


def _read_replicate(file: DataFile, replicate: int) -> dict[str, Any]:
    try:
        return file.read_observations(replicate)._asdict()
    except FitError as error:
        return {"failure": str(error)}


def _compare_truths(store: Store, cell: StoredCell) -> Iterator[str]:
    if not any(path.exists() for path in store.get_truth_paths(cell)):
        return
    with open_scratch_store(store) as scratch:
        write_missing_truths(scratch, cell)
        for path, scratch_path in zip(store.get_truth_paths(cell), scratch.get_truth_paths(cell), strict=True):
            if path.exists():
                stored, recomputed = (read_versioned_json(file) for file in (path, scratch_path))
                del stored["format_version"]
                yield from iter_differences(stored, {key: recomputed.get(key) for key in stored}, f"{path},")


def _compare_fits(store: Store, cell: StoredCell, batch: Batch, counter: FitCounter) -> Iterator[str]:
    fitter = Fitter(store, cell)
    for (replicate, resample), estimates in read_stored_estimates(store, cell, batch).items():
        requested = {
            method: keys
            for method in estimates
            if (keys := [key for key in cell.get_request(batch.stage, method).estimands if key in estimates[method]])
        }
        yield from iter_fit_differences(estimates, fitter.compute_rows(replicate, resample, requested))
        counter.add_fit()


def read_stored_estimates(store: Store, cell: StoredCell, batch: Batch) -> dict[tuple[int, int], EstimatesByMethod]:
    """Return the stored estimates of `batch`, by replicate and resample."""
    index = FitIndex(store.root)
    estimates: dict[tuple[int, int], EstimatesByMethod] = defaultdict(lambda: defaultdict(dict))
    for method in cell.list_methods(batch.stage):
        for row in to_fit_rows(index.read_rows(cell, method, batch, strict=True)):
            estimates[row.replicate, row.resample][method][row.estimand] = row.estimate
    return estimates


def iter_fit_differences(stored: EstimatesByMethod, new_rows: dict[str, list[FitRow]]) -> Iterator[str]:
    """Yield a message for each value of one fit that differs between `stored` and `new_rows`, both by method."""
    for method, rows in new_rows.items():
        for row in rows:
            if row.estimand != CPU_SECONDS and (stored_estimate := stored[method].get(row.estimand)):
                resample = "" if row.resample == NO_RESAMPLE else f", resample {row.resample}"
                yield from iter_differences(
                    _select_compared_fields(stored_estimate),
                    _select_compared_fields(row.estimate),
                    f"replicate {row.replicate}{resample}, {method}, {row.estimand}",
                )


def _select_compared_fields(estimate: StoredEstimate) -> dict[str, Any]:
    """Return the fields that a refit must reproduce. The wording of a failure may change between versions."""
    curve = np.array(estimate.curve or [], np.float32)
    return estimate._asdict() | {"failure": estimate.failure is not None, "curve": curve}


def _compare_scores(store: Store, cell: StoredCell) -> Iterator[str]:
    index = FitIndex(store.root)
    if (path := get_score_path(store, index, cell)).exists():
        stored, recomputed = (
            {name: dict(table.items()) for name, table in tables.items()}
            for tables in (read_scores(path), compute_score_tables(store, index, cell))
        )
        yield from iter_differences(stored, recomputed, "table")
