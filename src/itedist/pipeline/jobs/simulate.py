"""The rules `simulate` and `truth`: replicate data sets and true values."""

import numpy as np

from itedist.estimation.data import Observations
from itedist.exceptions import prefix_errors
from itedist.fileio import format_versioned_json, write_text
from itedist.pipeline.user_loading import load_estimands
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.population import draw_population
from itedist.simulation.sampling import SamplingError, draw_sample, make_replicate_seed
from itedist.simulation.truth import DENSITY_POINTS, compute_effect_range, compute_true_densities, compute_truth
from itedist.storage.batches import Batch
from itedist.storage.manifest import StoredCell
from itedist.storage.parquet import write_data
from itedist.storage.store import Store


def simulate_batch(store: Store, cell: StoredCell, batch: Batch) -> None:
    """Draw the replicates of `batch` and write them to one data file."""
    process, seed = store.get_process(cell), store.manifest.study["seed"]
    with prefix_errors(f"scenarios.{cell.scenario}"):
        replicates = ((index, draw_observations(process, seed, index, process.n)) for index in batch.replicates)
        path = store.get_data_path(cell, batch.replicates.start)
        # The manifest is written before any user code runs, so it lacks a Python scenario's feature count.
        width = draw_population(process, process.n, [0]).features.shape[1] if process.python else cell.width
        write_data(path, replicates, width, process.clustered, (*compute_effect_range(process), DENSITY_POINTS))


def draw_observations(process: DataGeneratingProcess, seed: int, replicate: int, row_count: int) -> Observations | str:
    """Return the data of `replicate`, or the failure reason if a formula gives an invalid value."""
    try:
        sample = draw_sample(process, row_count, make_replicate_seed(seed, process.n, replicate))
    except SamplingError as error:
        return error.reason
    features = np.column_stack(list(sample.features.values()))
    return Observations(sample.outcome, sample.treatment, features, sample.propensity, groups=sample.groups)


def write_missing_truths(store: Store, cell: StoredCell) -> None:
    """Compute the true values and densities of `cell` from a large sample, unless they are stored."""
    process, (values_path, *density_paths) = store.get_process(cell), store.get_truth_paths(cell)
    with prefix_errors(f"scenarios.{cell.scenario}"):
        if not values_path.exists():
            write_text(values_path, format_versioned_json(compute_truth(process, load_estimands(store))))
        for path in density_paths:
            if not path.exists():
                densities = {curve: density._asdict() for curve, density in compute_true_densities(process).items()}
                write_text(path, format_versioned_json({"laws": densities}))
