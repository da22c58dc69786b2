"""Fitting of a cell's stored replicates and of their bootstrap resamples."""

import functools
import json
import time

import numpy as np

from itedist.estimation.data import Observations
from itedist.estimation.estimands import GroundTruth
from itedist.exceptions import FitError, InputError
from itedist.fileio import read_versioned_json
from itedist.pipeline.jobs.method_runner import EstimatesByKey, MethodRunner, Replicate, SharedResults, capture_failure
from itedist.pipeline.jobs.simulate import draw_observations
from itedist.scoring.schema import CALIBRATION_PREFIX, CPU_SECONDS, DENSITY, WITHHELD_PREFIX
from itedist.storage.batches import NO_RESAMPLE
from itedist.storage.manifest import StoredCell
from itedist.storage.parquet import DataFile, FitMetadata, FitRow, StoredEstimate
from itedist.storage.provenance import describe_software
from itedist.storage.store import Store

type KeysByMethod = dict[str, list[str]]  # estimand keys


class Fitter:
    """Fits the stored replicates of `cell`, and returns rows for the store."""

    def __init__(self, store: Store, cell: StoredCell) -> None:
        self._store, self._cell = store, cell
        self._runner = MethodRunner(store, cell)
        self._open_cached_file = functools.lru_cache(1)(DataFile)
        self._load_cached_replicate = functools.lru_cache(1)(self._load_replicate)

    def compute_rows(self, replicate: int, resample: int, requested: KeysByMethod) -> dict[str, list[FitRow]]:
        """Fit one replicate or resample, and return each method's rows. An exception fails only its own method."""
        runner = self._runner
        for method in requested:
            runner.load_method(method)
        # Loaded before the timer starts, so that the stored CPU time excludes imports.
        _, software, start_seconds = runner.settings, describe_software(), self._measure_cpu_seconds()
        try:
            data = self._load_cached_replicate(replicate)
        except FitError as error:
            failure = StoredEstimate(failure=str(error))
            estimates = {method: dict.fromkeys(keys, failure) for method, keys in requested.items()}
        else:
            if resample == NO_RESAMPLE:
                points = self._open_data_file(replicate).density_points
                estimate = functools.partial(self._estimate_replicate, SharedResults(data.make_dataset(), data), points)
            else:
                estimate = functools.partial(runner.estimate_resample, data, data.make_resampler(resample))
            estimates = {method: capture_failure(estimate, method, keys) for method, keys in requested.items()}
        cpu_seconds, fitted_at, rows = self._measure_cpu_seconds() - start_seconds, time.time(), {}
        for method, method_estimates in estimates.items():
            metadata = FitMetadata(cpu_seconds, fitted_at, _add_packages(software, runner.packages.get(method)))
            rows[method] = [FitRow(replicate, resample, *item, metadata) for item in method_estimates.items()]
        return rows

    def _estimate_replicate(
        self, shared: SharedResults, points: np.ndarray, method: str, keys: list[str]
    ) -> EstimatesByKey:
        """Return the estimates of `method`, its CPU time, its density at `points`, and any calibration test."""
        runner, truth = self._runner, self._ground_truth
        shared.reused_seconds.clear()
        start_seconds = self._measure_cpu_seconds()
        output = runner.load_method(method)(shared)
        estimates = runner.compute_estimates(output, shared.replicate, truth, keys)
        cpu_seconds = self._measure_cpu_seconds() - start_seconds + sum(shared.reused_seconds.values())
        estimates[CPU_SECONDS] = StoredEstimate(cpu_seconds)
        if output.withholding_reason:
            estimates[WITHHELD_PREFIX + output.withholding_reason] = StoredEstimate(1.0)
        elif not np.isnan(density := output.distribution.density(points)).any():
            estimates[DENSITY] = StoredEstimate(lower=points[0], upper=points[-1], curve=density.tolist())
        if runner.entries[method].shares_fit:
            calibration = shared.calibration._asdict()
            estimates |= {CALIBRATION_PREFIX + name: StoredEstimate(value) for name, value in calibration.items()}
        return estimates

    def _measure_cpu_seconds(self) -> float:
        return time.process_time() + self._runner.worker_seconds

    def _open_data_file(self, replicate: int) -> DataFile:
        return self._open_cached_file(self._store.get_data_path(self._cell, replicate))

    def _load_replicate(self, index: int) -> Replicate:
        observations = self._open_data_file(index).read_observations(index)
        replicate = self._runner.prepare_replicate(observations, index)
        if self._runner.requires_test_rows:
            self._check_random_streams(observations, index)
            _ = replicate.test_rows  # drawn now, so that no method is charged for it
        return replicate

    def _check_random_streams(self, stored: Observations, index: int) -> None:
        """Raise `InputError` unless the replicate can be drawn again.

        Test rows and their true CATE are not stored, so they are reproducible only if the stored data are.
        """
        process = self._store.get_process(self._cell)
        redrawn = draw_observations(process, self._store.manifest.study["seed"], index, process.n)
        # The tolerance allows for the rounding of another processor's math library.
        if isinstance(redrawn, str) or not all(
            new.shape == old.shape and np.allclose(new, old, rtol=0, atol=1e-9 * np.abs(old).max())
            for new, old in ((redrawn.features, stored.features), (redrawn.outcome, stored.outcome))
        ):
            raise InputError(
                f"scenarios.{self._cell.scenario}: replicate {index} no longer reproduces its stored data, so its "
                "test rows would change; restore the version of NumPy in provenance.json, or give the study "
                "another `name`"
            )

    @functools.cached_property
    def _ground_truth(self) -> GroundTruth:
        if not self._runner.requires_true_quantiles:
            return GroundTruth()
        quantiles = read_versioned_json(self._store.get_truth_paths(self._cell)[0])["quantiles"]
        return GroundTruth(np.array(quantiles) if quantiles else None)


def _add_packages(software: str, packages: dict[str, str] | None) -> str:
    """Return the JSON `software` with the versions of the `packages` that a user's method imported."""
    return json.dumps(json.loads(software) | {"packages": packages}) if packages else software
