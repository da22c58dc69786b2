"""A trial run of all user-defined code before any job starts, so that errors surface in seconds."""

import contextlib
import dataclasses
import math
import sys
import time
import warnings

from itedist.estimation.estimands import TestRowEstimand, UserEstimand
from itedist.estimation.named_models import check_model
from itedist.exceptions import FitError, InputError, prefix_errors
from itedist.pipeline.jobs.method_runner import MethodRunner, SharedResults
from itedist.pipeline.jobs.simulate import draw_observations
from itedist.pipeline.user_loading import MethodLoader, build_nuisance_model, load_estimands
from itedist.simulation.population import draw_population
from itedist.simulation.python_validation import check_python_scenario
from itedist.simulation.user_functions import describe_error
from itedist.storage.batches import STAGES
from itedist.storage.index import FitIndex
from itedist.storage.manifest import StoredCell
from itedist.storage.store import Store
from itedist.study.user_code import InvalidReturnError, MethodError
from itedist.study.validation import check_cells, prefix_cell_errors

_MAX_TRIAL_ROWS, _MAX_TRIAL_TREES = 2000, 100
_TRIAL_POPULATION_ROWS = 20_000
_MAX_WARMUP_SECONDS = 60


def check_user_code(store: Store) -> Store:
    """Run each user function that has work remaining, and return `store` with the measured times and feature counts.

    A method runs on the smallest of its incomplete cells.
    """
    index = FitIndex(store.root)
    model_cells: dict[tuple[str, str], StoredCell] = {}  # by learner and nuisance
    method_cells: dict[str, StoredCell] = {}
    for cell in sorted(store.manifest.cells, key=lambda cell: cell.process.n):
        user_nuisances = [name for name, model in cell.settings["models"].items() if "python" in model]
        for stage in STAGES:
            for method in index.list_missing_methods(cell, cell.get_full_batch(stage)):
                method_cells.setdefault(method, cell)
                model_cells |= {(cell.learner, nuisance): cell for nuisance in user_nuisances}
    with (
        prefix_errors(store.manifest.source),
        warnings.catch_warnings(action="ignore"),
        contextlib.closing(MethodLoader(show_warnings=False)) as loader,
    ):
        feature_counts = _check_python_scenarios(store, index)
        _check_user_estimands(store)
        for (learner, nuisance), cell in model_cells.items():
            model = build_nuisance_model(store, cell, nuisance)
            with prefix_errors(f"learners.{learner}.{nuisance}"):
                _check_user_model(model, binary=nuisance == "propensity")
        seconds_per_row = {
            entry.name: _run_method_trial(store, method_cells[entry.name], entry.name, loader)
            for entry in store.manifest.resolved_study.methods
            if entry.python and entry.name in method_cells
        }
    cells = [
        _apply_measurements(cell, seconds_per_row, feature_counts.get(cell.data_key, cell.width))
        for cell in store.manifest.cells
    ]
    return Store(store.directory, dataclasses.replace(store.manifest, cells=cells))


def _apply_measurements(cell: StoredCell, seconds_per_row: dict[str, float], feature_count: int) -> StoredCell:
    """Return `cell` with its `feature_count`, and each method's time raised to the measured time if that is longer."""
    methods = {
        name: dataclasses.replace(method, seconds=max(method.seconds, seconds_per_row.get(name, 0) * cell.process.n))
        for name, method in cell.methods.items()
    }
    return dataclasses.replace(cell, methods=methods, width=feature_count)


def _check_python_scenarios(store: Store, index: FitIndex) -> dict[str, int]:
    """Validate each grid point of a Python scenario that has fits remaining, and return feature counts by data key."""
    study = store.manifest.resolved_study
    estimands = list(map(study.get_estimand, study.estimands))
    requires_cate = any(estimand.required_truth == "cate" for estimand in estimands)
    has_test_rows = any(isinstance(estimand, TestRowEstimand) for estimand in estimands)
    cells = {
        cell.data_key: dataclasses.replace(cell, process=store.get_process(cell))
        for cell in store.manifest.cells
        if cell.process.python and not index.is_finished(cell)
    }
    for cell in cells.values():
        with prefix_cell_errors(cell):
            check_python_scenario(cell.process, requires_cate, has_test_rows)
    return dict(zip(cells, check_cells(list(cells.values()), run_python=True), strict=True)) if cells else {}


def _check_user_estimands(store: Store) -> None:
    """Call each user-defined estimand on a small population of each scenario whose true values are not stored."""
    cells = {cell.scenario: cell for cell in store.manifest.cells if not store.get_truth_paths(cell)[0].exists()}
    estimands = [estimand for estimand in load_estimands(store) if isinstance(estimand, UserEstimand)] if cells else []
    for cell in cells.values() if estimands else ():
        with prefix_cell_errors(cell):
            population = draw_population(store.get_process(cell), _TRIAL_POPULATION_ROWS, [0]).to_read_only()
        for estimand in estimands:
            with prefix_errors(f"estimands.{estimand.name}"):
                if not math.isfinite(value := estimand.compute_population_truth(population)):
                    message = f"{estimand.python} returned {value} on a trial draw of scenarios.{cell.scenario}"
                    print(f"Warning: estimands.{estimand.name}: {message}", file=sys.stderr)


def _check_user_model(model: object, binary: bool) -> None:
    try:
        check_model(model, binary)
    except InputError:
        raise
    except Exception as error:
        raise InputError(describe_error(error)) from None


def _run_method_trial(store: Store, cell: StoredCell, method: str, loader: MethodLoader) -> float:
    """Return a method's seconds per row on a small data set, or 0 if it fails.

    An exception only causes a warning, because it may depend on the data. An invalid return value is an error.
    """
    runner, seed = MethodRunner(store, cell, loader), store.manifest.study["seed"]
    runner.load_method(method)
    row_count = min(cell.process.n, _MAX_TRIAL_ROWS)
    if row_count == store.manifest.resolved_study.test_size:  # otherwise predictions for the wrong rows would pass
        row_count -= 1
    observations = draw_observations(store.get_process(cell), seed, 0, row_count)
    if isinstance(observations, str):
        return 0
    replicate = runner.prepare_replicate(observations, 0)
    tree_count = min(replicate.settings.n_estimators, _MAX_TRIAL_TREES)
    replicate.settings = dataclasses.replace(replicate.settings, n_estimators=tree_count)
    shared = SharedResults(replicate.make_dataset(), replicate)
    try:
        with prefix_errors(f"methods.{method}"):
            seconds = _time_method(runner, method, shared)
            if seconds < _MAX_WARMUP_SECONDS:  # the first call may include imports or compilation
                seconds = _time_method(runner, method, shared)
        return seconds / row_count
    except InvalidReturnError as error:
        raise InputError(f"methods.{method}: {error}") from None
    except FitError:
        pass
    except MethodError as error:
        print(f"Warning: methods.{method} failed on a trial data set: {error}", file=sys.stderr)
    return 0


def _time_method(runner: MethodRunner, method: str, shared: SharedResults) -> float:
    start_time = time.monotonic()
    runner.load_method(method)(shared)
    return time.monotonic() - start_time
