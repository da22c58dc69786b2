"""True values of estimands and true densities, computed by Monte Carlo from a large seeded draw.

Effects that equal an exact number up to rounding error, such as `y1 - y0` under a sharp null, are rounded to it.
A fixed threshold would also round effects that are truly small, so each row has its own propagated error bound.

A true value is withheld if its Monte Carlo estimate does not converge: a moment may not exist, and a quantile may
lie in a gap of the support.
"""

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, override

import numpy as np

from itedist.estimation.estimands import QUANTILE_LEVELS, Estimand, Population
from itedist.exceptions import InputError
from itedist.simulation.dgp import OBSERVED_FORMULAS, DataGeneratingProcess
from itedist.simulation.evaluator import FUNCTIONS, OPERATORS, Evaluator, Value
from itedist.simulation.formulas import parse_formula
from itedist.simulation.population import concatenate_populations, draw_population, is_converged
from itedist.simulation.sampling import Draw, assign_treatment, iter_population_draws

DENSITY_POINTS = 257
# With 16 million rows, the main scenario's ATE has a Monte Carlo standard error of 0.00035.
MAX_TRUTH_ROWS = 16_000_000
MIN_TRUTH_ROWS = 1_000_000
MAX_TRUTH_VALUES = 400_000_000
_CHUNK_ROWS = 20_000
_MAX_PYTHON_CALLS = 8000  # unless that gives fewer than MIN_TRUTH_ROWS
_MAX_POPULATION_VALUES = 32_000_000  # all are in memory at once
_MIN_ATOM_MASS = 0.002

_RELATIVE_ERROR_PER_OPERATION = 16 * np.finfo(float).eps
_EXACT_FUNCTIONS = ("sign", "floor", "ceil", "round")

_BLOCK_COUNT = 16
_MAX_MOMENT_RELATIVE_ERROR = 0.02
_MAX_ERROR_TO_RANGE_RATIO = 0.01
_TAIL_ROWS = 400
_TAIL_MARGIN = 1.15  # three standard errors of the Hill estimator with _TAIL_ROWS rows
_MOMENT_NAMES = {1: "mean", 2: "variance"}


class DensityTable(NamedTuple):
    """A distribution: its continuous part as a density at evenly spaced points, and its atoms with their masses."""

    points: list[float]
    density: list[float]
    atoms: list[float]
    masses: list[float]


def compute_effect_range(process: DataGeneratingProcess) -> tuple[float, float]:
    """Return the range of the effect's density grid, which is also wide enough for estimates of a constant effect."""
    effect, baseline = _draw_chunk(
        process, ["effect", "baseline"], [0], lambda draw: [draw["effect"], draw["baseline"]]
    )
    outer_low, low, high, outer_high = np.quantile(effect, [0.002, 0.025, 0.975, 0.998])
    baseline_range = np.ptp(np.quantile(baseline, [0.025, 0.975]))
    center, half_width = (low + high) / 2, 0.9 * max(high - low, 0.4 * baseline_range) or 1.0
    return float(min(outer_low, center - half_width)), float(max(outer_high, center + half_width))


def compute_truth(process: DataGeneratingProcess, estimands: Iterable[Estimand], seed: int = 0) -> dict[str, Any]:
    """Return the true values by estimand key, the reasons for withheld ones, and the effect's distribution."""
    effects = _draw_effects(process, seed)
    sorted_effects = np.sort(effects)
    density_table = _tabulate_density(effects, *compute_effect_range(process), sorted_values=sorted_effects)
    quantiles = sorted_effects[np.ceil(QUANTILE_LEVELS * len(effects)).astype(int) - 1]
    extremes = np.concatenate([sorted_effects[: _TAIL_ROWS + 1], sorted_effects[-_TAIL_ROWS - 1 :]])
    del sorted_effects  # to lower the peak memory
    estimands = [estimand for estimand in estimands if estimand.has_truth]
    withheld = _find_unconverged_estimands(estimands, effects, quantiles, extremes)
    values = {estimand.key: estimand.compute_truth(effects) for estimand in estimands}
    del effects  # before the population is drawn, to lower the peak memory
    if pending := [estimand for estimand in estimands if estimand.needs_population and estimand.key not in withheld]:
        population = _draw_truth_population(process, seed)
        for estimand in pending:
            values[estimand.key] = estimand.compute_population_truth(population)
            if not np.isfinite(values[estimand.key]):
                raise InputError(f"the true value of {estimand.name} must be finite; got {values[estimand.key]}")
            if not is_converged(estimand, population):
                withheld[estimand.key] = f"it does not converge over {len(population.y0):,} draws: it may not exist"
    return {
        "values": {key: None if key in withheld else value for key, value in values.items()},
        "withheld": withheld,
        "quantiles": quantiles.tolist(),
        "law": density_table._asdict(),
    }


def compute_true_densities(process: DataGeneratingProcess) -> dict[str, DensityTable]:
    """Return the distributions of the CATE, the potential outcomes, and the observed outcome in each arm."""

    def extract_columns(draw: Draw) -> list[np.ndarray]:
        return [draw["cate"], draw["baseline"], draw.treated_outcome, assign_treatment(draw)]

    chunks = [
        _draw_chunk(process, [*OBSERVED_FORMULAS, "cate"], [0, 0, chunk_index], extract_columns)
        for chunk_index in range(2 * MIN_TRUTH_ROWS // _CHUNK_ROWS)
    ]
    cate, y0, y1, treatment = np.concatenate(chunks, axis=1)
    outcomes = {"Y0": y0, "Y1": y1, "Y|A=0": y0[treatment == 0], "Y|A=1": y1[treatment == 1]}
    low, high = np.quantile([y0, y1], [0.0005, 0.9995])
    margin = 0.05 * (high - low) or 1.0
    tables = {
        name: _tabulate_density(values, low - margin, high + margin, point_count=81)
        for name, values in outcomes.items()
        if len(values)
    }
    return {"CATE": _tabulate_density(cate, *compute_effect_range(process))} | tables


def _draw_effects(process: DataGeneratingProcess, seed: int) -> np.ndarray:
    """Draw population effects, shape (row_count,). Processes with many columns get fewer rows."""
    pilot = max(iter_population_draws(process, ["effect"], _CHUNK_ROWS, [seed]), key=lambda draw: draw.row_count)
    atoms = find_inexact_atoms(pilot)
    row_count = min(MAX_TRUTH_VALUES // pilot.column_count, MAX_TRUTH_ROWS)
    if process.python:
        row_count = min(row_count, _MAX_PYTHON_CALLS * process.n)
    chunk_rows = _get_chunk_rows(process)
    effects = np.empty((max(1, max(row_count, MIN_TRUTH_ROWS) // chunk_rows), chunk_rows))
    for chunk_index, chunk in enumerate(effects):
        chunk[:] = _draw_chunk(process, ["effect"], [seed, 0, chunk_index], lambda draw: round_to_atoms(draw, atoms))
    return effects.ravel()


def _draw_truth_population(process: DataGeneratingProcess, seed: int) -> Population:
    """Draw as many rows as fit in `_MAX_POPULATION_VALUES`."""
    chunk_rows = _get_chunk_rows(process)
    chunks = [draw_population(process, chunk_rows, [seed, 1, 0])]
    chunk_count = min(_MAX_POPULATION_VALUES // sum(array.size for array in chunks[0]), MAX_TRUTH_ROWS // chunk_rows)
    chunks += [draw_population(process, chunk_rows, [seed, 1, index]) for index in range(1, chunk_count)]
    return concatenate_populations(chunks).to_read_only()


def _get_chunk_rows(process: DataGeneratingProcess) -> int:
    """Return the rows in one draw. For a Python scenario it is a multiple of n, so that no row is discarded."""
    return -(-_CHUNK_ROWS // process.n) * process.n if process.python else _CHUNK_ROWS


def _draw_chunk(
    process: DataGeneratingProcess, keys: list[str], seed: Sequence[int], extract: Callable[[Draw], Any]
) -> np.ndarray:
    """Apply `extract` to one chunk of population rows, which form the last axis."""
    draws = iter_population_draws(process, keys, _get_chunk_rows(process), seed)
    return np.concatenate([extract(draw) for draw in draws], axis=-1)


def _tabulate_density(
    values: np.ndarray,
    low: float,
    high: float,
    point_count: int = DENSITY_POINTS,
    sorted_values: np.ndarray | None = None,
) -> DensityTable:
    """Return the atoms of `values`, and a histogram of the other values with bin centers from `low` to `high`."""
    sorted_values = np.sort(values) if sorted_values is None else sorted_values
    points, step = np.linspace(low, high, point_count, retstep=True)
    unique_values, frequencies = np.unique(values[:_CHUNK_ROWS], return_counts=True)
    atoms = unique_values[frequencies > _MIN_ATOM_MASS * _CHUNK_ROWS]
    atom_counts = sorted_values.searchsorted(atoms, "right") - sorted_values.searchsorted(atoms)
    edges = np.histogram_bin_edges([], point_count, (low - step / 2, high + step / 2))
    # As in `np.histogram`, only the last bin includes its upper edge.
    bin_counts = np.diff(sorted_values.searchsorted(edges[:-1]), append=sorted_values.searchsorted(edges[-1], "right"))
    bin_counts -= np.histogram(atoms, edges, weights=atom_counts)[0]
    density, masses = bin_counts / (len(values) * step), atom_counts / len(values)
    return DensityTable(points.tolist(), density.tolist(), atoms.tolist(), masses.tolist())


def find_inexact_atoms(draw: Draw) -> np.ndarray:
    """Return the shortest decimals that several effects equal within rounding error, at least one inexactly."""
    effect, error_bound = draw["effect"], _compute_effect_error_bound(draw)
    shortest = effect
    for digit_count in range(17, -1, -1):
        rounded = np.round(effect, digit_count) + 0.0  # adding 0 converts −0 to 0
        shortest = np.where(np.abs(rounded - effect) <= error_bound, rounded, shortest)
    values, counts = np.unique(shortest, return_counts=True)
    return np.intersect1d(values[counts > 1], shortest[shortest != effect])


def round_to_atoms(draw: Draw, atoms: np.ndarray) -> np.ndarray:
    """Return the effects, with each one within rounding error of an element of sorted `atoms` replaced by it."""
    effect = draw["effect"]
    if not len(atoms):
        return effect
    nearest = atoms[np.searchsorted((atoms[1:] + atoms[:-1]) / 2, effect)]
    return np.where(np.abs(nearest - effect) <= _compute_effect_error_bound(draw), nearest, effect)


def _compute_effect_error_bound(draw: Draw) -> Value:
    """Return a bound on the effect's rounding error, as a scalar or with shape (row_count,)."""
    if draw.process.python:
        return _RELATIVE_ERROR_PER_OPERATION * (np.abs(draw["baseline"]) + np.abs(draw.treated_outcome))
    process, bounds = draw.process, {}
    for key in process.sort_topologically(["effect"]):
        if key not in process.formulas or key in draw.cluster_level_keys:
            bounds[key] = 0.0
            continue
        input_bounds = {name: bounds[dependency] for name, dependency in process.get_dependencies(key).items()}
        evaluator = draw.make_evaluator(key, _ErrorBoundEvaluator)
        bounds[key] = evaluator.compute_error_bound(parse_formula(process.formulas[key]), input_bounds)
    return bounds["effect"]


class _ErrorBoundEvaluator(Evaluator):
    """An evaluator that bounds the rounding error of every node. Random draws and integer results are exact."""

    def compute_error_bound(self, tree: ast.expr, input_bounds: dict[str, Value]) -> Value:
        """Return the error bound of `tree`, given the bounds of its variables by name."""
        self._input_bounds = input_bounds
        self._values: dict[ast.AST, Value] = {}
        self._bounds: dict[ast.AST, Value] = {}
        self.evaluate(tree)
        return self._bounds[tree]

    @override
    def evaluate_node(self, node: ast.expr) -> Value:
        self._values[node] = super().evaluate_node(node)
        self._bounds[node] = self._compute_node_bound(node)
        return self._values[node]

    def _compute_node_bound(self, node: ast.AST) -> Value:
        """Return the error bound of `node`, whose children are already evaluated."""
        match node:
            case ast.Name(name):
                return self._input_bounds.get(name, 0.0)
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return self._bounds[operand]
            case ast.Subscript(vector) if np.ndim(self._bounds[vector]) == 2:
                return self._bounds[vector].max(axis=0)
            case ast.BinOp(left, op, right) if not isinstance(op, ast.FloorDiv | ast.Mod):
                return self._propagate_bounds(node, OPERATORS[type(op)], [left, right])
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS and name not in _EXACT_FUNCTIONS:
                return self._propagate_bounds(node, FUNCTIONS[name], arguments)
        return 0.0

    def _propagate_bounds(self, node: ast.AST, function: Callable[..., Value], arguments: list[ast.expr]) -> Value:
        """Return the rounding error of `function` plus its change when each argument is perturbed by its bound."""
        result = self._values[node]
        bound = _RELATIVE_ERROR_PER_OPERATION * np.abs(result)
        for perturbed in arguments:
            if np.any(self._bounds[perturbed]):
                inputs = [
                    self._values[argument] + self._bounds[argument] if argument is perturbed else self._values[argument]
                    for argument in arguments
                ]
                change = np.abs(function(*inputs) - result)
                bound = bound + np.where(np.isfinite(change), change, 0.0)
        return bound


def _find_unconverged_estimands(
    estimands: Sequence[Estimand], effects: np.ndarray, quantiles: np.ndarray, extremes: np.ndarray
) -> dict[str, str]:
    """Map the key of each estimand that does not converge to the reason, which is stored with the results.

    `extremes` holds the `_TAIL_ROWS + 1` smallest effects, and as many of the largest.
    """
    center = float(np.median(quantiles))
    has_moments = any(estimand.moment for estimand in estimands)
    moment_reasons = _find_unconverged_moments(effects, extremes, center) if has_moments else {}
    reasons = {}
    for estimand in estimands:
        if estimand.moment in moment_reasons:
            reasons[estimand.key] = moment_reasons[estimand.moment]
        elif not (estimand.moment or estimand.needs_population or np.isfinite(estimand.limits).all()):
            # A proportion, whose limits are finite, always converges.
            values = np.array([estimand.compute_truth(block) for block in np.array_split(effects, _BLOCK_COUNT)])
            tolerance = _MAX_ERROR_TO_RANGE_RATIO * (np.ptp(quantiles) + abs(values.mean() - center))
            if _compute_standard_error(values) > tolerance:
                reasons[estimand.key] = (
                    f"it does not settle over {len(effects):,} draws, but runs from {values.min():.4g} to "
                    f"{values.max():.4g}: the effect has few values or none between these"
                )
    return reasons


def _compute_standard_error(block_values: np.ndarray) -> float:
    """Return the standard error of the mean of `block_values`, shape (_BLOCK_COUNT,)."""
    return float(block_values.std(ddof=1) / np.sqrt(_BLOCK_COUNT))


def _find_unconverged_moments(effects: np.ndarray, extremes: np.ndarray, center: float) -> dict[int, str]:
    """Map the order (1 or 2) of each moment that does not converge to the reason."""
    absolute_moments = []
    for block in np.array_split(effects, _BLOCK_COUNT):
        deviations = block - center
        np.abs(deviations, out=deviations)
        absolute_moments.append([deviations.mean(), np.square(deviations, out=deviations).mean()])
    tail_index = _estimate_tail_index(np.sort(np.abs(extremes - center))[-_TAIL_ROWS - 1 :])
    reasons = {}
    for order in (2, 1):
        block_values = np.array(absolute_moments)[:, order - 1]
        # Delta method: the relative error of the moment's root, which is on the effect's scale.
        error = _compute_standard_error(block_values) / order
        if tail_index > _TAIL_MARGIN * order and error <= _MAX_MOMENT_RELATIVE_ERROR * block_values.mean():
            break  # every lower moment then converges too
        reasons[order] = (
            f"the effect's {_MOMENT_NAMES[order]} does not settle over {len(effects):,} draws: "
            "it may not exist, or rest on values too rare to count"
        )
    return reasons


def _estimate_tail_index(sorted_tail: np.ndarray) -> float:
    """Return the Hill estimate of the order from which moments are infinite."""
    if sorted_tail[0] == 0 or sorted_tail[-2] == sorted_tail[-1]:
        return np.inf  # the extreme values are atoms, so there is no tail
    return float(1 / np.log(sorted_tail[1:] / sorted_tail[0]).mean())
