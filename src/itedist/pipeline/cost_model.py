"""Estimates of CPU time, memory and disk use. They set batch sizes and resource requests, and affect no result."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from itedist.estimation import count_nuisance_trees
from itedist.estimation.intervals import MIN_RESAMPLES
from itedist.reporting.artifacts import list_artifacts
from itedist.storage.batches import Batch, Stage
from itedist.storage.manifest import Manifest, StoredCell
from itedist.study.cells import Cell

if TYPE_CHECKING:
    from itedist.estimation.methods.registry import Method

# The coefficients are fitted to `benchmarks/costs.py`, on the machine in docs/explanation/performance.md.
RUNTIME_SAFETY_FACTOR = 1.5  # allows for a slower machine
_STARTUP_MINUTES = 10
_IMPORT_SECONDS = 0.7
SNAKEMAKE_SECONDS = 2  # to validate the study, start Snakemake and build the DAG
# These are not fitted, because they depend on the user's models and code.
_MODEL_SECONDS_PER_ROW = 2e-4
_USER_METHOD_SECONDS, _USER_METHOD_SECONDS_PER_ROW = 0.2, 5e-4


class Cost(NamedTuple):
    """CPU time and peak memory."""

    seconds: float
    megabytes: float

    @classmethod
    def from_sequence(cls, costs: Iterable[Cost]) -> Cost:
        """Return the cost of running tasks one after another."""
        seconds, megabytes = zip(*costs, strict=True)
        return cls(sum(seconds), max(megabytes))

    def get_requested_minutes(self, attempt: int) -> int:
        return attempt * math.ceil(_STARTUP_MINUTES + RUNTIME_SAFETY_FACTOR * self.seconds / 60)

    def get_requested_megabytes(self, attempt: int) -> int:
        return attempt * 100 * math.ceil((300 + 1.25 * self.megabytes) / 100)  # 300 MB for a Snakemake process


def estimate_method_seconds(cell: Cell, feature_count: int, method: Method | None) -> float:
    """Return the time that `method` adds to the shared fit. None denotes a user-defined method."""
    if method is None:
        return _USER_METHOD_SECONDS + _USER_METHOD_SECONDS_PER_ROW * cell.process.n
    tree_count = cell.settings["n_estimators"]
    nuisance_seconds = sum(
        _estimate_nuisance_seconds(cell, feature_count, name, count_trees(tree_count))
        for name, count_trees in method.nuisances.items()
    )
    return nuisance_seconds + method.estimate_seconds(cell.process.n)


def estimate_fit_seconds(cell: StoredCell, methods: Iterable[str]) -> float:
    """Return the time of one shared fit followed by `methods`."""
    return _estimate_shared_fit_seconds(cell) + sum(cell.methods[method].seconds for method in methods)


def estimate_startup_seconds(cell: StoredCell, rule: str = "fit") -> float:
    """Return the time that a job of `rule` takes to import its libraries."""
    if rule not in ("fit", "bootstrap"):
        return _IMPORT_SECONDS
    return 4 if cell.settings["forest"] == "econml" else 1.5


def estimate_fitted_proportion(cell: StoredCell, stage: Stage) -> float:
    """Return the expected proportion of fits that early stopping leaves to run; see docs/explanation/storage.md."""
    if stage == "fits" or not cell.stop_early:
        return 1.0
    return min(1.0, math.sqrt(MIN_RESAMPLES / cell.resamples))


def estimate_batch_cost(cell: StoredCell, batch: Batch) -> Cost:
    """Return the cost of fitting `batch` if no bootstrap stops early."""
    n, tree_count = cell.process.n, cell.settings["n_estimators"]
    uses_econml = cell.settings["forest"] == "econml"
    leaf_bytes = 3.3 * min(n * tree_count, 500e6)
    # EconML keeps each tree, and two copies of its subsample.
    forest_bytes = tree_count * (8000 + (8 + 60 / cell.settings["min_node_size"]) * n) if uses_econml else 0
    library_megabytes = 450 if uses_econml or cell.settings["models"] or "nuisances" in cell.settings else 330
    megabytes = library_megabytes + (leaf_bytes + forest_bytes + n * (600 + 80 * cell.width)) / 1e6
    return Cost(batch.fit_count * estimate_fit_seconds(cell, cell.list_methods(batch.stage)), megabytes)


def estimate_simulation_cost(cell: StoredCell, batch: Batch) -> Cost:
    value_count = cell.process.n * (cell.width + len(cell.process.formulas))
    return Cost(batch.fit_count * (1e-3 + 4e-8 * value_count), 400 + 40 * value_count / 1e6)


def estimate_truth_cost(cell: StoredCell) -> Cost:
    return Cost((3 if cell.curves_key else 2) * (3 if cell.process.clustered else 1), 700)


def estimate_scoring_cost(cell: StoredCell) -> Cost:
    row_count = cell.fit_count * sum(max(1, len(method.resampled)) for method in cell.methods.values())
    return Cost(0.1 + 1.5e-6 * row_count, 400 + 2.5e-4 * row_count + 0.02 * cell.replicates)


def estimate_publishing_cost(cells: list[StoredCell]) -> Cost:
    """Return an upper bound on the cost of each of the rules aggregate and plot."""
    return Cost(3 + 1.0 * len(cells), 1000 + 0.005 * sum(cell.replicates for cell in cells))


def estimate_publishing_seconds(rule: str, manifest: Manifest) -> float:
    """Return the expected CPU time of one job of the rule summarize, aggregate or plot."""
    if rule == "summarize":
        return 0.02
    if rule == "aggregate":
        return 1 + sum(0.03 + 1e-4 * cell.replicates for cell in manifest.cells)
    return 1 + sum(0.7 if artifact.directory == "figures" else 0.03 for artifact in list_artifacts(manifest.study))


def estimate_data_bytes(cell: StoredCell, batch: Batch) -> float:
    return 7 * batch.fit_count * cell.process.n * (cell.width + 2)


def estimate_fit_bytes(cell: StoredCell, batch: Batch) -> float:
    bytes_per_fit = 1300 if batch.resamples is None else 45
    file_bytes = 5000 + batch.fit_count * estimate_fitted_proportion(cell, batch.stage) * bytes_per_fit
    return len(cell.list_methods(batch.stage)) * file_bytes


def _estimate_shared_fit_seconds(cell: StoredCell) -> float:
    """Return the time of the causal forest and the nuisance models that all methods share."""
    n, settings = cell.process.n, cell.settings
    tree_count = settings["n_estimators"]
    estimate_tree_seconds = _estimate_econml_seconds if settings["forest"] == "econml" else _estimate_native_seconds
    seconds = 1e-3 + tree_count * estimate_tree_seconds(n, cell.width)
    for name in ["outcome"] if settings["known_propensity"] else ["outcome", "propensity"]:
        seconds += _estimate_nuisance_seconds(cell, cell.width, name, count_nuisance_trees(tree_count))
    if settings.get("nuisances") == "blended":
        seconds += 0.02 + n * (1.8e-5 + 8e-7 * cell.width)
    return seconds


def _estimate_nuisance_seconds(cell: Cell, feature_count: int, name: str, tree_count: int) -> float:
    if name in cell.settings["models"]:
        return _MODEL_SECONDS_PER_ROW * cell.process.n
    if not cell.settings["orthogonalize"]:
        return 0.0
    return tree_count * _estimate_native_seconds(cell.process.n, feature_count)


def _estimate_native_seconds(row_count: int, feature_count: int) -> float:
    """Return the time of one native tree."""
    return 3.6e-6 * (row_count / 200) ** 1.04 * (0.4 + 0.2 * feature_count)


def _estimate_econml_seconds(row_count: int, feature_count: int) -> float:
    """Return the time of one EconML tree."""
    return 3.2e-4 + 7.2e-4 * (row_count / 2000) ** 1.32 * (0.25 + 0.25 * feature_count)
