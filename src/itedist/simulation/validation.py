"""Validation of a process by trial draws, so that an invalid formula is reported before any job starts."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from itedist.exceptions import InputError, prefix_errors
from itedist.forests import MIN_CLUSTERS
from itedist.simulation.ambiguity import check_vector_noise
from itedist.simulation.dgp import CLUSTER_SIZE, DataGeneratingProcess, to_variable_key
from itedist.simulation.sampling import Draw, get_feature_columns, is_random, iter_population_draws

MAX_SCENARIO_COLUMNS = 10_000
MAX_SAMPLE_VALUES = 200_000_000
_MIN_TRIAL_ROWS = 1000
_MAX_TRIAL_ROWS = 100_000

_MIN_Z_SCORE = 6
_MAX_PAIRED_FEATURES = 10
# Rare large effects can cause a false positive in a small draw, so a larger draw must confirm a discrepancy.
_MAX_CONFIRMATION_VALUES = 20_000_000
_MAX_CONFIRMATION_ROWS = 1_000_000


class SampleDimensions(NamedTuple):
    """The dimensions of a process's datasets that do not depend on the row count."""

    column_count: int
    feature_count: int
    mean_cluster_size: float | None


def run_trial_draw(process: DataGeneratingProcess, value_budget: int) -> SampleDimensions:
    """Validate every formula of `process` on a draw of about `value_budget` values, and return its dimensions."""
    keys = [*process.formulas, *process.sample_keys]
    first_row = Draw(process, 1, [0]).evaluate(keys)
    for key, formula in process.formulas.items():
        dependencies = process.get_dependencies(key).items()
        with prefix_errors(key):
            check_vector_noise(formula, {name for name, other in dependencies if first_row[other].ndim == 2})
    column_count = first_row.column_count
    if column_count > MAX_SCENARIO_COLUMNS:
        raise InputError(
            f"variables: {column_count:,} columns, counting each vector component, "
            f"exceed the limit of {MAX_SCENARIO_COLUMNS:,}"
        )
    row_count = min(max(value_budget // column_count, _MIN_TRIAL_ROWS), _MAX_TRIAL_ROWS)
    draw = Draw(process, row_count, [0]).evaluate(keys)
    if process.assignment == "cluster":
        draw.require_cluster_level("propensity: with `assignment: cluster` it", ["propensity"])
    if draw.has_cate:
        _check_cate(draw)
    # Rows sample clusters in proportion to size; the harmonic mean removes that bias.
    mean_cluster_size = float(1 / np.mean(1 / draw[CLUSTER_SIZE])) if process.clustered else None
    return SampleDimensions(column_count, len(get_feature_columns(draw)), mean_cluster_size)


def check_sample_size(n: int, dimensions: SampleDimensions) -> None:
    """Raise `InputError` if a dataset of `n` rows has too many values or too few clusters."""
    if dimensions.column_count * n > MAX_SAMPLE_VALUES:
        raise InputError(
            f"grid.n: {n:,} rows of {dimensions.column_count:,} columns exceed the limit of "
            f"{MAX_SAMPLE_VALUES:,} values"
        )
    if dimensions.mean_cluster_size and n / dimensions.mean_cluster_size <= MIN_CLUSTERS - 1:
        raise InputError(
            f"cluster_size: a forest needs at least {MIN_CLUSTERS} clusters; "
            f"n counts rows, and the mean cluster size is {dimensions.mean_cluster_size:.0f}"
        )


def _check_cate(draw: Draw) -> None:
    """Raise `InputError` unless the formula `cate` is the conditional mean of the effect given the features."""
    if not draw.process.python and (dependency := _find_unobserved_dependency(draw)):
        raise InputError(f"cate: must be a function of the features, but it depends on {dependency}")
    if _describe_cate_discrepancy(draw) is None:
        return
    row_count = min(_MAX_CONFIRMATION_ROWS, max(draw.row_count, _MAX_CONFIRMATION_VALUES // draw.column_count))
    confirmation_draws = iter_population_draws(draw.process, draw.process.formulas, row_count, [1])
    if discrepancy := _describe_cate_discrepancy(max(confirmation_draws, key=lambda other: other.row_count)):
        raise InputError(
            f"{_locate_key(draw.process, 'cate')}: is not the effect's mean given the features: {discrepancy}"
        )


def _locate_key(process: DataGeneratingProcess, key: str) -> str:
    """Return the start of a message about `key`, which includes the line of a Python scenario's function."""
    return f"python: {process.python.load_function(process.grid).location}: {key}" if process.python else key


def _find_unobserved_dependency(draw: Draw) -> str | None:
    """Return what changes the CATE while the features and their deterministic inputs are fixed, or None."""
    process = draw.process
    observed_keys = {*map(to_variable_key, process.features), *draw.cluster_level_keys}
    for key in reversed(process.sort_topologically(observed_keys)):
        if key in observed_keys and key in process.formulas:
            dependencies = process.get_dependencies(key).values()
            if not is_random(process.formulas[key]) or np.array_equal(draw.resample(dependencies, [2])[key], draw[key]):
                observed_keys.update(dependencies)
    try:
        if np.array_equal(draw.resample(observed_keys, [2])["cate"], draw["cate"]):
            return None
    except InputError:
        return None  # the fixed and resampled values form a combination that the scenario cannot produce
    unobserved_keys = [key for key in process.get_dependencies("cate").values() if key not in observed_keys]
    return " or ".join(key.removeprefix("variables.") for key in unobserved_keys) or "its own random draw"


def _describe_cate_discrepancy(draw: Draw) -> str | None:
    """Describe a stratum in which the mean effect differs significantly from the mean CATE, or return None."""
    effect, cate = draw["effect"], draw["cate"]
    residual = effect - cate
    # The tolerance allows for rounded coefficients and for the rounding error of `y1 - y0`.
    tolerance = 0.01 * effect.std() + 0.002 * abs(effect.mean()) + 1e-9 * np.abs(draw["baseline"]).mean()
    design_effect = 1.0 if draw.groups is None else np.square(np.bincount(draw.groups)).sum() / draw.row_count
    variance, squared_deviations = residual.var(), np.square(residual - residual.mean())
    for description, strata in _iter_stratifications(draw):
        row_counts = np.maximum(np.bincount(strata), 1)
        differences = np.abs(np.bincount(strata, residual)) / row_counts
        variances = np.maximum(np.bincount(strata, squared_deviations) / row_counts - differences**2, variance)
        standard_errors = np.sqrt(variances * design_effect / row_counts)
        is_significant = (differences > tolerance + _MIN_Z_SCORE * standard_errors) & (row_counts >= 100)
        if is_significant.any():
            mask = strata == np.argmax(is_significant * differences)
            return f"{description} the effect averages {effect[mask].mean():.4g}, and cate {cate[mask].mean():.4g}"
    return None


def _iter_stratifications(draw: Draw) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a description and each row's stratum: overall, by bins of one column, and by bins of two columns."""
    yield "over all rows", np.zeros(draw.row_count, int)
    coarse_bins: dict[str, np.ndarray] = {}
    for name, column in itertools.chain(get_feature_columns(draw).items(), [("cate", draw["cate"])]):
        standardized = (column - column.mean()) / (column.std() or 1.0)
        bins = np.clip(2 * standardized + 4, 0, 7).astype(int)
        yield f"in one range of {name}", bins
        if len(coarse_bins) < _MAX_PAIRED_FEATURES:
            coarse_bins[name] = bins // 2
    for first, second in itertools.combinations(coarse_bins, 2):
        yield f"in one range of {first} and {second}", 4 * coarse_bins[first] + coarse_bins[second]
