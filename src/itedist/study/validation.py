"""Consistency checks across the sections of a study. The `schema` module validates each section in isolation."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from itedist.estimation.estimands import parse_estimand
from itedist.exceptions import InputError, format_suggestion
from itedist.simulation.dgp import MAX_SAMPLE_ROWS, OBSERVED_FORMULAS, DataGeneratingProcess, to_variable_key
from itedist.simulation.formulas import get_formula_names
from itedist.simulation.validation import SampleDimensions, check_sample_size, run_trial_draw
from itedist.study.cells import PREFIXED_COLUMNS, RESERVED_COLUMNS, Cell, Grid, list_products, to_column_name
from itedist.study.schema import Learner, Scenario, Study, parse_count

# The trial draws of all cells share this budget, so that validating a large study stays fast.
_TRIAL_VALUE_BUDGET = 5_000_000
# Planning runs no user code, so it assumes these for a Python scenario.
_ASSUMED_DIMENSIONS = SampleDimensions(column_count=14, feature_count=10, mean_cluster_size=None)


def check_scenario(scenario: Scenario, study: Study) -> None:
    """Raise `InputError` if `scenario` is incomplete after inheritance, or inconsistent with `study`."""
    if scenario.effect is not None and scenario.treated_outcome is not None:
        raise InputError("treated_outcome: specify either it or `effect`")
    given_keys = [*scenario.formulas, *(key for key in ("grid", "features", "covariates") if getattr(scenario, key))]
    for key in ("grid",) if scenario.python else ("grid", "features", *OBSERVED_FORMULAS):
        if key not in given_keys:
            raise InputError(f"{key}: missing; specify it, or inherit it from another scenario with `extends`")
    _check_grid(scenario.grid)
    if scenario.python:
        if formula_keys := [key for key in given_keys if key != "grid"]:
            raise InputError(f"{formula_keys[-1]}: cannot be combined with `python`, whose function gives all the data")
        if name := min(scenario.params.keys() & list_products(scenario.grid)[0].keys(), default=None):
            raise InputError(f"params.{name}: the grid has the same name")
    elif scenario.params:
        raise InputError("params: requires `python`; formulas take their parameters from `grid`")
    for name, formula in scenario.variables.items():
        if formula is None:
            raise InputError(f"variables.{name}: expected a formula; null only drops an inherited variable")
    for learner in scenario.learners:
        if learner not in study.learners:
            raise InputError(f"learners: unknown learner {learner!r}{format_suggestion(learner, study.learners)}")
    if scenario.assignment == "cluster" and scenario.cluster_size is None:
        raise InputError("assignment: `cluster` requires `cluster_size`")
    for name in (entry for entry in study.estimands if isinstance(entry, str)):
        if parse_estimand(name).required_truth == "cate" and scenario.cate is None and not scenario.python:
            raise InputError(
                f"cate: missing, and the estimand {name} requires it; specify the effect's mean given the features "
                "(an inherited `cate` is dropped when the effect, the features or the variables change)"
            )


def _check_grid(grid: Grid) -> None:
    """Raise `InputError` unless all products of `grid` have the same names and valid values of n."""
    first_product, *other_products = list_products(grid)
    for index, product in enumerate(other_products, 1):
        if product.keys() != first_product.keys():
            raise InputError(
                f"grid.{index}: must have the names of the first entry ({', '.join(first_product)}); "
                f"got {', '.join(product) or 'none'}"
            )
    if "n" not in first_product:
        raise InputError("grid: must contain n, the sample sizes")
    try:
        for product in list_products(grid):
            for n in product["n"]:
                parse_count(n, MAX_SAMPLE_ROWS)
    except ValueError as error:
        raise InputError(f"grid.n: {error}") from None


def check_process(process: DataGeneratingProcess, study: Study) -> None:
    """Raise `InputError` for unknown names, circular dependencies, and grid names that are reserved or unused."""
    variables = process.variable_names
    for feature in process.features:
        if feature not in variables and not process.python:
            raise InputError(f"features: {feature!r} is not a variable{format_suggestion(feature, variables)}")
    process.sort_topologically(process.formulas)  # raises for unknown names and cycles
    used_names = {"n"}.union(*map(get_formula_names, process.formulas.values()))
    reserved_names = RESERVED_COLUMNS.union(*(learner.sweep for learner in study.learners.values()))
    reserved_names |= {to_column_name(name) for name in process.grid if name in PREFIXED_COLUMNS}
    for name in process.grid:
        if to_variable_key(name) in process.formulas:
            raise InputError(f"grid.{name}: a variable has the same name")
        if name in reserved_names:
            raise InputError(f"grid.{name}: the name is reserved for a column of the results; choose another")
        if name not in used_names and not process.python:
            raise InputError(f"grid.{name}: no formula uses it")


def check_learner(learner: Learner, key_prefix: str, scenario: Scenario, scenario_name: str) -> None:
    """Raise `InputError` for incompatible settings. `learner` must have one value for each swept setting."""
    is_stacked = learner.nuisances == "blended"
    if not learner.orthogonalize and (learner.models or is_stacked):
        key = next(iter(learner.models), "nuisances")
        raise InputError(f"{key_prefix}{key}: has no effect with `orthogonalize: false`")
    for nuisance in ("outcome", "propensity"):
        if is_stacked and nuisance in learner.models:
            raise InputError(
                f"{key_prefix}{nuisance}: `nuisances: blended` fits its own models for this nuisance; "
                "specify only one of the two"
            )
    if learner.forest == "econml" and scenario.cluster_size is not None:
        raise InputError(
            f"{key_prefix}forest: EconML's forest cannot subsample whole clusters, and the scenario {scenario_name} "
            "is clustered; use `forest: native`, or list other `learners` in that scenario"
        )


def check_labels(study: Study) -> None:
    """Raise `InputError` if a key of `study.labels` is neither a grid name nor a swept setting."""
    names = [name for scenario in study.scenarios.values() for name in list_products(scenario.grid)[0]]
    names += [name for learner in study.learners.values() for name in learner.sweep]
    for name in study.labels:
        if name not in names:
            raise InputError(f"labels.{name}: neither in a grid nor a swept setting{format_suggestion(name, names)}")


def check_cells(cells: Sequence[Cell], run_python: bool = False) -> list[int]:
    """Validate each distinct process with a trial draw, and return each cell's feature column count.

    A Python scenario is skipped unless `run_python` is True.
    """
    process_keys = [_make_process_key(cell.process) for cell in cells]
    value_budget = _TRIAL_VALUE_BUDGET // len(set(process_keys))
    dimensions: dict[str, SampleDimensions] = {}
    for cell, key in zip(cells, process_keys, strict=True):
        with prefix_cell_errors(cell):
            if key not in dimensions:
                is_skipped = cell.process.python and not run_python
                dimensions[key] = _ASSUMED_DIMENSIONS if is_skipped else run_trial_draw(cell.process, value_budget)
            check_sample_size(cell.process.n, dimensions[key])
    return [dimensions[key].feature_count for key in process_keys]


@contextmanager
def prefix_cell_errors(cell: Cell) -> Iterator[None]:
    """Add the scenario and the grid point of `cell` to an `InputError` that starts with a key of the scenario."""
    try:
        yield
    except InputError as error:
        point = ", ".join(f"{name} = {value}" for name, value in cell.process.grid.items())
        raise InputError(f"scenarios.{cell.scenario}.{error} (at {point})") from None


def _make_process_key(process: DataGeneratingProcess) -> str:
    """Return a key that is equal for processes with identical trial draws."""
    return json.dumps([process.features, process.compute_fingerprint([*process.formulas, *process.sample_keys])])
