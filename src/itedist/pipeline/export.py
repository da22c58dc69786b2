"""Export and refitting of a single replicate: `itedist data` and `itedist.refit_replicate`."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from itedist.estimation.data import Observations
from itedist.estimation.estimands import GroundTruth
from itedist.estimation.intervals import compute_percentile_interval
from itedist.exceptions import InputError, format_suggestion, prefix_errors
from itedist.fileio import write_atomically
from itedist.pipeline.jobs.fit import needs_bootstrap_interval
from itedist.pipeline.jobs.method_runner import EstimatesByKey, MethodRunner, Replicate, SharedResults, capture_failure
from itedist.pipeline.preflight import build_manifest
from itedist.pipeline.user_loading import MethodLoader, load_estimands
from itedist.resources import find_study
from itedist.scoring.early_stopping import STOPPING_CHECKPOINTS, can_stop
from itedist.scoring.schema import format_key_value, normalize_value
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.sampling import draw_sample, make_replicate_seed
from itedist.simulation.truth import compute_truth
from itedist.storage.manifest import StoredCell
from itedist.storage.store import SourceStore
from itedist.study.cells import Cell
from itedist.study.loader import load_study
from itedist.study.user_code import InvalidReturnError, MethodError

_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {".csv": pd.read_csv, ".parquet": pd.read_parquet}


class ReplicateSelection(NamedTuple):
    """The arguments that identify one replicate of one cell."""

    scenario: str | None = None
    at: Mapping[str, Any] | str | None = None
    learner: str | None = None
    replicate: int = 0


def refit_replicate(
    study: str | os.PathLike[str],
    *,
    scenario: str | None = None,
    at: Mapping[str, Any] | str | None = None,
    learner: str | None = None,
    replicate: int = 0,
    data: str | os.PathLike[str] | pd.DataFrame | None = None,
    bootstrap: bool = True,
) -> pd.DataFrame:
    """Fit one replicate of a simulation study, with the study's methods, settings and seeds.

    The study need not have run, and no result is written. The study's Python files are executed, and an exception
    that a method raises on the replicate propagates with its traceback.

    Parameters
    ----------
    study : str or path-like
        A study file, or the name of a built-in study.
    scenario : str, optional
        The scenario. Required if the study has several.
    at : mapping or str, optional
        The grid point, as ``{"n": 500, "rho": 0}`` or ``"n=500,rho=0"``. Required for each grid name that has
        several values. It may also select a swept learner setting, which defaults to its first value.
    learner : str, optional
        The learner. By default, the scenario's first.
    replicate : int, default=0
        The index of the replicate, as in ``estimates.parquet``.
    data : str, path-like or DataFrame, optional
        The CSV or Parquet file that ``itedist data`` wrote, or a table with the same columns, to fit in place of the
        simulated data.
    bootstrap : bool, default=True
        Whether to compute the bootstrap intervals that the study specifies for this replicate. Each resample costs
        one more fit. If False, those confidence limits are NaN.

    Returns
    -------
    DataFrame
        The columns ``method``, ``estimand``, ``estimate``, ``lower`` and ``upper``, identical to the replicate's
        rows in ``estimates.parquet``. A confidence limit is NaN where there is no interval.

    Raises
    ------
    ValueError
        If the study is invalid, the arguments select no single grid point, or the data cannot be fitted.

    Examples
    --------
    >>> import itedist
    >>> estimates = itedist.refit_replicate("default", scenario="main", at={"n": 200, "rho": 0}, bootstrap=False)
    >>> list(estimates.columns)
    ['method', 'estimand', 'estimate', 'lower', 'upper']
    >>> estimates.query("method == 'extended'")["estimand"].tolist()
    ['ate', 'sd', 'pep']
    """
    store = SourceStore.from_manifest(build_manifest(find_study(os.fspath(study))))
    cell = _select_cell(store.manifest.cells, ReplicateSelection(scenario, at, learner, replicate))
    process = store.get_process(cell)
    table, feature_columns = _simulate_table(cell.scenario, process, store.manifest.study["seed"], replicate)
    if data is not None:
        table = _read_table(data, required_columns=[name for name in table.columns if name not in ("y0", "y1", "cate")])
    runner = MethodRunner(store, cell, MethodLoader(), in_process=True)
    inputs = runner.prepare_replicate(_to_observations(table, feature_columns, process.clustered), replicate)

    run_bootstrap = bootstrap and replicate < cell.bootstrapped
    truth: dict[str, Any] = {}
    if runner.requires_true_quantiles or (run_bootstrap and cell.stop_early):
        truth = compute_truth(process, load_estimands(store))
    ground_truth = GroundTruth(np.array(truth["quantiles"]) if truth.get("quantiles") else None)

    shared, estimates = SharedResults(inputs.make_dataset(), inputs), {}
    for method in cell.methods:
        try:
            output = runner.load_method(method)(shared)
        except InvalidReturnError:
            raise
        except MethodError as error:  # a one-line summary of the user's exception
            raise (error.__context__ or error) from None
        estimates[method] = runner.compute_estimates(output, inputs, ground_truth, list(cell.estimand_keys.values()))
    if run_bootstrap:
        _add_bootstrap_intervals(estimates, runner, cell, inputs, truth.get("values", {}))
    rows = [
        (method, name, estimate.value, estimate.lower, estimate.upper)
        for method in cell.methods
        for name, key in cell.estimand_keys.items()
        if not math.isnan((estimate := estimates[method][key]).value)
    ]
    return pd.DataFrame(rows, columns=["method", "estimand", "estimate", "lower", "upper"])


def export_replicate(study: str | Path, selection: ReplicateSelection, output_path: Path, force: bool) -> str:
    """Write the data of one replicate to `output_path`, and return the Python code that refits it."""
    suffix = output_path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"--out must end in {' or '.join(_READERS)}; got {output_path}")
    if output_path.exists() and not force:
        raise InputError(f"{output_path}: exists; --force replaces it")
    study_path = find_study(str(study))
    loaded_study, cells = load_study(study_path)
    cell = _select_cell(cells, selection, option_prefix="--")
    process = cell.process.with_python_path(study_path.parent.joinpath)
    table, _ = _simulate_table(cell.scenario, process, loaded_study.seed, selection.replicate)
    with write_atomically(output_path) as temporary_path:
        (table.to_csv if suffix == ".csv" else table.to_parquet)(temporary_path, index=False)
    keywords = ReplicateSelection(cell.scenario, cell.process.grid | cell.swept, cell.learner, selection.replicate)
    return "\n".join(
        [
            f"# Wrote {str(output_path)!r}. This code fits it as the study does.",
            "import itedist",
            "",
            "estimates = itedist.refit_replicate(",
            f"    {str(study)!r},",
            *(f"    {name}={value!r}," for name, value in keywords._asdict().items()),
            f"    data={str(output_path)!r},",
            *(["    bootstrap=False,  # True adds the bootstrap intervals"] if cell.bootstrapped else []),
            ")",
            "print(estimates.to_string())",
        ]
    )


def _add_bootstrap_intervals(
    estimates: dict[str, EstimatesByKey],
    runner: MethodRunner,
    cell: StoredCell,
    inputs: Replicate,
    true_values: dict[str, float | None],
) -> None:
    """Set the confidence limits of the `estimates` that the study bootstraps, in place."""
    values: dict[str, dict[str, list[float]]] = {}  # by method and estimand key
    for method in cell.list_methods("bootstraps"):
        keys = cell.get_request("bootstraps", method).estimands
        values[method] = {key: [] for key in keys if needs_bootstrap_interval(estimates[method][key])}
    active = {method: values_by_key for method, values_by_key in values.items() if values_by_key}
    for resample in range(cell.resamples):
        if cell.stop_early and resample in STOPPING_CHECKPOINTS:
            for method, values_by_key in list(active.items()):
                truths = np.array([true_values[key] for key in values_by_key], float)
                if can_stop(np.array(list(values_by_key.values())), truths, cell.resamples, cell.level):
                    del active[method]
        if not active:
            break
        estimate_resample = functools.partial(runner.estimate_resample, inputs, inputs.make_resampler(resample))
        for method, values_by_key in active.items():
            for key, estimate in capture_failure(estimate_resample, method, list(values_by_key)).items():
                values_by_key[key].append(estimate.value)
    for method, values_by_key in values.items():
        for key, resampled_values in values_by_key.items():
            lower, upper = compute_percentile_interval(np.array(resampled_values), cell.level)
            estimates[method][key] = estimates[method][key]._replace(lower=lower, upper=upper)


def _select_cell[C: Cell](cells: list[C], selection: ReplicateSelection, option_prefix: str = "") -> C:
    """Return the first cell that matches `selection`. Error messages put `option_prefix` before parameter names."""
    scenarios = list(dict.fromkeys(cell.scenario for cell in cells))
    if selection.scenario is None and len(scenarios) > 1:
        raise InputError(f"{option_prefix}scenario: the study has several; choose from {', '.join(scenarios)}")
    for name, value in (("scenario", selection.scenario), ("learner", selection.learner)):
        if value is not None:
            with prefix_errors(f"{option_prefix}{name}"):
                cells = _filter_cells(cells, name, value)
    with prefix_errors(f"{option_prefix}at"):
        for name, value in _parse_grid_point(selection.at):
            known_names = dict.fromkeys(name for cell in cells for name in (*cell.process.grid, *cell.swept))
            if name not in known_names:
                raise InputError(f"unknown name {name!r}{format_suggestion(name, known_names)}")
            cells = _filter_cells(cells, name, value)
        for name, grid_value in cells[0].process.grid.items():
            if any(cell.process.grid.get(name) != grid_value for cell in cells):
                raise InputError(f"{name} is required; choose from {_format_choices(cells, name)}")
    replicate, replicate_count = selection.replicate, max(cell.replicates for cell in cells)
    if not isinstance(replicate, int | np.integer) or not 0 <= replicate < replicate_count:
        raise InputError(
            f"{option_prefix}replicate must be an integer from 0 to {replicate_count - 1}; got {replicate!r}"
        )
    return cells[0]


def _parse_grid_point(at: Mapping[str, Any] | str | None) -> list[tuple[str, Any]]:
    """Return the (name, value) pairs of a mapping, or of text such as "n=500,rho=0"."""
    if not isinstance(at, str):
        return list((at or {}).items())
    pairs = []
    for assignment in filter(str.strip, at.split(",")):
        name, separator, value = map(str.strip, assignment.partition("="))
        if not separator:
            raise InputError(f"expected name=value; got {assignment!r}")
        pairs.append((name, value))
    return pairs


def _filter_cells[C: Cell](cells: list[C], name: str, value: Any) -> list[C]:
    if not (matches := [cell for cell in cells if _get_label(cell, name) == normalize_value(value)]):
        raise InputError(f"no {name} is {value!r}; choose from {_format_choices(cells, name)}")
    return matches


def _get_label(cell: Cell, name: str) -> Any:
    return normalize_value((cell.process.grid | cell.labels).get(name))


def _format_choices(cells: Sequence[Cell], name: str) -> str:
    labels = (_get_label(cell, name) for cell in cells)
    return ", ".join(dict.fromkeys(format_key_value(label) for label in labels if label is not None))


def _simulate_table(
    scenario: str, process: DataGeneratingProcess, seed: int, replicate: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the data of `replicate`, and the names of its feature columns."""
    with prefix_errors(f"replicate {replicate} of scenarios.{scenario}"):
        sample = draw_sample(process, process.n, make_replicate_seed(seed, process.n, replicate))
    columns = {
        "treatment": sample.treatment.astype(int),
        "outcome": sample.outcome,
        "y0": sample.y0,
        "y1": sample.y1,
        "propensity": sample.propensity,
        "cate": sample.cate,
        "cluster": sample.groups,
    }
    columns = {name: values for name, values in columns.items() if values is not None}
    # A variable name cannot contain a colon, so a prefixed name is unique.
    features = {f"feature:{name}" if name in columns else name: values for name, values in sample.features.items()}
    return pd.DataFrame(features | columns), list(features)


def _read_table(data: str | os.PathLike[str] | pd.DataFrame, required_columns: list[str]) -> pd.DataFrame:
    """Return `data` as a table, after checking that it has `required_columns`."""
    if isinstance(data, pd.DataFrame):
        table = data
    elif read := _READERS.get(Path(data).suffix.lower()):
        table = read(Path(data))
    else:
        raise InputError(f"data must be a DataFrame or a path that ends in {' or '.join(_READERS)}; got {data}")
    if missing_columns := [name for name in required_columns if name not in table.columns]:
        raise InputError(f"data lacks the columns {', '.join(missing_columns)}")
    for name in required_columns:
        if not np.isfinite(pd.to_numeric(table[name], errors="coerce").astype(float)).all():
            raise InputError(f"data: the column {name} must contain only finite numbers")
    if not table["treatment"].isin([0, 1]).all():
        raise InputError("data: the column treatment must contain only 0 and 1")
    return table


def _to_observations(table: pd.DataFrame, feature_columns: list[str], clustered: bool) -> Observations:
    """Return the arrays of `table`, with the dtypes and memory layout of stored data."""
    outcome, treatment, propensity = (table[name].to_numpy(float) for name in ("outcome", "treatment", "propensity"))
    features = np.column_stack([table[name].to_numpy(float) for name in feature_columns])
    groups = np.unique(table["cluster"], return_inverse=True)[1] if clustered else None
    return Observations(outcome, treatment, features, propensity, groups=groups)
