"""Sampling of datasets and population rows from a data-generating process."""

import ast
import copy
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from itedist.exceptions import InputError
from itedist.simulation.dgp import (
    CLUSTER_SIZE,
    CONSTANTS,
    MAX_SAMPLE_ROWS,
    TREATED_OUTCOME,
    DataGeneratingProcess,
    to_variable_key,
)
from itedist.simulation.evaluator import DISTRIBUTIONS, PER_CLUSTER, Distributions, Evaluator, Value
from itedist.simulation.formulas import collect_names, parse_formula
from itedist.simulation.python_scenario import FEATURE_NAME

_EXTRA_CLUSTER_COUNT = 100  # drawn in addition to one cluster per row, because clusters may be empty


class SamplingError(InputError):
    """A formula produced invalid values.

    `reason` omits `detail`, so it is equal for all replicates that fail in the same way. It is stored with them, and
    failures are counted by its text.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}, but {detail}" if detail else reason)
        self.reason, self.detail = reason, detail


class Sample(NamedTuple):
    """One simulated dataset. Every array has shape (row_count,)."""

    outcome: np.ndarray
    treatment: np.ndarray
    propensity: np.ndarray
    features: dict[str, np.ndarray]  # a vector x is expanded to x[0], x[1], ...
    y0: np.ndarray
    y1: np.ndarray
    cate: np.ndarray | None
    groups: np.ndarray | None  # each row's cluster index, from 0


class Draw:
    """One realization of a process. `draw[key]` evaluates a formula lazily, and has a finite value for each row.

    With `whole_clusters`, the rows form a dataset of consecutive clusters. Otherwise they represent the population,
    and are spread over many clusters.
    """

    def __init__(
        self, process: DataGeneratingProcess, row_count: int, seed: Sequence[int], *, whole_clusters: bool = False
    ) -> None:
        self.process, self.row_count, self.seed = process, row_count, seed
        self.values: dict[str, Value] = {}  # scalars are not broadcast, because they may be indices or vector sizes
        self.groups: np.ndarray | None = None
        self.cluster_level_keys: list[str] = []  # the formulas evaluated before rows were assigned to clusters
        if process.clustered:
            self._assign_clusters(whole_clusters)
        if process.python:
            self._call_python_function()

    def __getitem__(self, key: str) -> np.ndarray:
        self.evaluate([key])
        value = self.values[key]
        return value if np.ndim(value) else np.full(self.row_count, value)

    @property
    def column_count(self) -> int:
        """The number of columns evaluated so far, counting each component of a vector."""
        return sum(len(value) if np.ndim(value) == 2 else 1 for value in self.values.values())

    @property
    def has_cate(self) -> bool:
        return "cate" in self.process.formulas or "cate" in self.values

    @property
    def has_treated_outcome(self) -> bool:
        """Whether the scenario gives Y1, and derives the effect from it."""
        return TREATED_OUTCOME in self.process.formulas or TREATED_OUTCOME in self.values

    @property
    def treated_outcome(self) -> np.ndarray:
        return self[TREATED_OUTCOME] if self.has_treated_outcome else self["baseline"] + self["effect"]

    def evaluate(self, keys: Iterable[str]) -> Self:
        """Evaluate and cache the formulas `keys` and their dependencies."""
        for key in self.process.sort_topologically(keys, exclude=self.values):
            with _prefix_sampling_errors(key):
                self.values[key] = _validate_value(key, self._compute_value(key))
        return self

    def resample(self, fixed_keys: Iterable[str], seed: Sequence[int]) -> Self:
        """Return a draw with the same clusters and values of `fixed_keys`, and all other formulas redrawn."""
        resampled = copy.copy(self)
        resampled.seed, resampled.values = seed, {key: self.values[key] for key in fixed_keys}
        return resampled

    def make_evaluator[E: Evaluator](self, key: str, evaluator_class: type[E]) -> E:
        """Return an evaluator for the formula `key`, whose dependencies must already be evaluated."""
        dependencies = self.process.get_dependencies(key)
        namespace = {name: np.float64(value) for name, value in (CONSTANTS | self.process.grid).items()}
        namespace |= {name: self.values[dependency] for name, dependency in dependencies.items()}
        rng = _make_rng(self.seed, key)

        def evaluate_per_cluster(tree: ast.expr) -> Value:
            if self.groups is None:
                raise InputError("per_cluster() needs the scenario's `cluster_size`")
            used_keys = [dependencies[name] for name in sorted(collect_names(tree)) if name in dependencies]
            self.require_cluster_level("per_cluster()", used_keys)
            cluster_namespace = {name: _take_rows(value, self._cluster_starts) for name, value in namespace.items()}
            distributions = Distributions(rng, len(self._cluster_starts))
            evaluator: Evaluator = Evaluator(cluster_namespace, distributions, lambda inner: evaluator.evaluate(inner))
            return _take_rows(evaluator.evaluate(tree), self.groups)

        return evaluator_class(namespace, Distributions(rng, self.row_count), evaluate_per_cluster)

    def require_cluster_level(self, subject: str, keys: list[str]) -> None:
        """Raise an error about `subject` if one of `keys` or of their dependencies is drawn for each row."""
        formulas = self.process.formulas
        for key in self.process.sort_topologically(keys):
            if key != CLUSTER_SIZE and (key not in formulas or is_random(formulas[key], per_row=True)):
                raise SamplingError(
                    f"{subject} needs one value for each cluster",
                    f"{key.removeprefix('variables.')} is drawn for each row; "
                    "per_cluster(...) draws once for a cluster",
                )

    def _compute_value(self, key: str) -> Value:
        """Evaluate the formula `key`, or sample the covariate column of that key."""
        if key in self.process.formulas:
            return self.make_evaluator(key, Evaluator).evaluate(parse_formula(self.process.formulas[key]))
        assert self.process.covariates
        column = self.process.covariates.load_variables()[key.partition(".")[2]]
        return column[_sample_covariate_rows(tuple(self.seed), len(column), self.row_count)]

    def _call_python_function(self) -> None:
        """Store all the arrays of a Python scenario, under the keys of the formulas that they replace."""
        assert self.process.python
        with _prefix_sampling_errors("python"):
            rows = self.process.python.draw_rows(self.process.grid, self.row_count, _make_rng(self.seed, "python"))
        location = self.process.python.load_function(self.process.grid).location
        for name, array in rows.items():
            with _prefix_sampling_errors(f"python: {location}: {name}"):
                _validate_range(name, array, "the function")
        self.values = {to_variable_key(FEATURE_NAME): rows.pop("features").T, "effect": rows["y1"] - rows["y0"]}
        self.values |= {"baseline": rows.pop("y0"), TREATED_OUTCOME: rows.pop("y1"), **rows}

    def _assign_clusters(self, whole_clusters: bool) -> None:
        """Draw the cluster sizes, assign rows to clusters, and expand the cluster-level values to rows."""
        # While the sizes and their dependencies are evaluated, each row represents one cluster.
        row_count, self.row_count = self.row_count, self.row_count + _EXTRA_CLUSTER_COUNT
        self.groups = self._cluster_starts = np.arange(self.row_count)
        self.require_cluster_level(f"{CLUSTER_SIZE}: it", [CLUSTER_SIZE])
        sizes = self[CLUSTER_SIZE]
        with _prefix_sampling_errors(CLUSTER_SIZE):
            _check_cluster_sizes(sizes, row_count)
        if whole_clusters:
            cluster_indices = _fill_clusters(sizes, row_count)
        else:
            cluster_indices = _sample_clusters_by_size(sizes, row_count, _make_rng(self.seed, "clusters"))
        is_start = np.diff(cluster_indices, prepend=-1) > 0
        self.row_count, self.groups, self._cluster_starts = row_count, np.cumsum(is_start) - 1, np.flatnonzero(is_start)
        self.values = {key: _take_rows(value, cluster_indices) for key, value in self.values.items()}
        self.cluster_level_keys = list(self.values)


def make_replicate_seed(seed: int, n: int, replicate: int) -> list[int]:
    """Return a replicate's seed, which all scenarios, learners and other grid values share (common random numbers)."""
    return [seed, n, replicate]


def draw_sample(process: DataGeneratingProcess, row_count: int, seed: Sequence[int]) -> Sample:
    """Draw one dataset from `process`. Raise `SamplingError` if a formula produces invalid values."""
    draw = Draw(process, row_count, seed, whole_clusters=True).evaluate(process.sample_keys)
    treatment, y0, y1 = assign_treatment(draw), draw["baseline"], draw.treated_outcome
    return Sample(
        outcome=np.where(treatment, y1, y0),
        treatment=treatment,
        propensity=draw["propensity"],
        features=get_feature_columns(draw),
        y0=y0,
        y1=y1,
        cate=_evaluate_cate(draw),
        groups=draw.groups,
    )


def iter_population_draws(
    process: DataGeneratingProcess, keys: Iterable[str], row_count: int, seed: Sequence[int]
) -> Iterator[Draw]:
    """Yield draws, usually one, with `row_count` rows in total in which the formulas `keys` are valid.

    An invalid value that is too rare for validation to detect, such as the logarithm of a normally distributed age,
    fails the replicates that contain it. The scored replicates therefore come from the valid rows. To match them, a
    draw that fails is replaced by two draws of half its size.
    """
    keys = list(keys)
    try:
        draw = Draw(process, row_count, seed).evaluate(keys)
    except InputError:
        if row_count < 4:
            raise
    else:
        yield draw
        return
    yield from iter_population_draws(process, keys, row_count // 2, [*seed, 1])
    yield from iter_population_draws(process, keys, row_count - row_count // 2, [*seed, 2])


def assign_treatment(draw: Draw) -> np.ndarray:
    """Return treatment indicators, randomized by row or by cluster, shape (row_count,)."""
    uniform_draws = _make_rng(draw.seed, "treatment").random(draw.row_count)
    if draw.process.assignment == "cluster":
        uniform_draws = uniform_draws[draw.groups]
    return (uniform_draws < draw["propensity"]).astype(float)


def get_feature_columns(draw: Draw) -> dict[str, np.ndarray]:
    """Return the feature columns by name, with one column for each component of a vector."""
    columns: dict[str, np.ndarray] = {}
    for name in draw.process.features:
        value = draw[to_variable_key(name)]
        if value.ndim == 1:
            columns[name] = value
        else:
            columns |= {f"{name}[{index}]": component for index, component in enumerate(value)}
    return columns


@functools.cache
def is_random(formula: str, *, per_row: bool = False) -> bool:
    """Return True if `formula` calls a distribution. With `per_row`, ignore calls inside `per_cluster`."""

    def contains_distribution(node: ast.AST) -> bool:
        function_name = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if per_row and function_name == PER_CLUSTER:
            return False
        return function_name in DISTRIBUTIONS or any(map(contains_distribution, ast.iter_child_nodes(node)))

    return contains_distribution(parse_formula(formula))


def _make_rng(seed: Sequence[int], stream_name: str) -> np.random.Generator:
    """Return the random stream `stream_name`, so that adding or reordering formulas changes no other stream."""
    return np.random.default_rng([*seed, int.from_bytes(hashlib.sha256(stream_name.encode()).digest()[:8])])


@contextmanager
def _prefix_sampling_errors(key: str) -> Iterator[None]:
    """Re-raise any `InputError` as a `SamplingError` whose reason starts with the formula's `key`."""
    try:
        yield
    except SamplingError as error:
        raise SamplingError(f"{key}: {error.reason}", error.detail) from None
    except InputError as error:
        raise SamplingError(f"{key}: {error}") from None


def _validate_value(key: str, value: Value) -> Value:
    """Return `value` if its shape and range are valid for the formula `key`."""
    if np.size(value) == 0:
        raise SamplingError("the formula gives an empty vector")
    if "." not in key and np.ndim(value) > 1:
        raise SamplingError("the formula gives a vector: use sum(), mean() or an index")
    _validate_range(key, value, "the formula")
    return value


def _validate_range(key: str, value: Value, source: str) -> None:
    """Raise `SamplingError` unless all of `value`, which `source` gives for `key`, is finite and in range."""
    low, high = np.min(value), np.max(value)
    if not np.isfinite(low) or not np.isfinite(high):
        raise SamplingError(f"{source} gives {'NaN' if np.isnan(low) else 'infinity'}")
    if max(-low, high) > 1e50:
        raise SamplingError(f"{source} gives values beyond the limit of 1e50")
    if key == "propensity" and not 0 < low <= high < 1:
        raise SamplingError("must lie strictly between 0 and 1", f"ranges from {low:.3g} to {high:.3g}")


def _evaluate_cate(draw: Draw) -> np.ndarray | None:
    """Return the CATE, or NaN if its formula fails: the dataset does not depend on it, and remains valid."""
    if not draw.has_cate:
        return None
    try:
        return draw["cate"]
    except InputError:
        return np.full(draw.row_count, np.nan)


def _check_cluster_sizes(sizes: np.ndarray, row_count: int) -> None:
    """Raise `SamplingError` unless `sizes` are integers in range that sum to at least `row_count`."""
    if np.any(sizes != np.floor(sizes)):
        raise SamplingError("must be a whole number: wrap the formula in round()")
    if sizes.min() < 0 or sizes.max() > MAX_SAMPLE_ROWS:
        raise SamplingError(
            f"must lie from 0 to {MAX_SAMPLE_ROWS:,}", f"ranges from {sizes.min():.0f} to {sizes.max():.0f}"
        )
    if sizes.sum() < row_count:
        raise SamplingError("the clusters hold less than one row on average")


def _fill_clusters(sizes: np.ndarray, row_count: int) -> np.ndarray:
    """Return each row's cluster index, filling the clusters in order and truncating the last one."""
    return np.searchsorted(np.cumsum(sizes), np.arange(row_count), side="right")


def _sample_clusters_by_size(sizes: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's cluster index by systematic sampling with probability proportional to size.

    This matches an infinite dataset. Few rows share a cluster, so large clusters do not reduce the precision of a
    true value.
    """
    cumulative_sizes = np.cumsum(sizes)
    positions = (np.arange(row_count) + rng.random()) * (cumulative_sizes[-1] / row_count)
    return np.searchsorted(cumulative_sizes[:-1], positions, side="right")


@functools.lru_cache(1)
def _sample_covariate_rows(seed: tuple[int, ...], file_row_count: int, row_count: int) -> np.ndarray:
    """Return row indices into the covariate file, sampled with replacement and equal for every column."""
    return _make_rng(seed, "covariates").integers(file_row_count, size=row_count)


def _take_rows(value: Value, indices: np.ndarray) -> Value:
    return value[..., indices] if np.ndim(value) else value
