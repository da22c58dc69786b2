"""Features in the forms that the stack's models take, computed once for all models and folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.stacking.cross_fitting import CrossFitting
from itedist.estimation.stacking.levels import build_indicators, split_features
from itedist.estimation.stacking.losses import standardize_target
from itedist.estimation.stacking.selection import multiply_pairs, select_terms
from itedist.estimation.stacking.series import expand_series, select_series
from itedist.estimation.threads import limit_threads

_BIN_COUNT_RANGE = (16, 255)
# The second expansion multiplies the products that the first selected, up to degree 4. It is winsorized at these tails.
_EXPANSION_TAILS = (0.0, 0.005)


class Inputs(NamedTuple):
    columns: np.ndarray  # (rows, columns): an intercept, the standardized features and their selected products
    selected_columns: np.ndarray  # the intercept, the columns that the lassos selected, and the selected series
    bins: np.ndarray  # (features, rows)
    indicators: sparse.csr_array  # (rows, levels)

    def sum_level_effects(self, effects: np.ndarray) -> np.ndarray:
        """From the shape (folds, levels) to (folds, rows)."""
        return np.ascontiguousarray((self.indicators @ effects.T).T)


class Scaler:
    """Standardizes columns, after clipping them to the training range less `tail` at each end."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, tail: float = 0.0) -> None:
        limits = np.quantile(values, [tail, 1 - tail], axis=0) if tail else (values.min(axis=0), values.max(axis=0))
        self._lower: np.ndarray = limits[0]
        self._upper: np.ndarray = limits[1]
        values = values.clip(self._lower, self._upper)
        self._mean = (weights @ values / weights.sum()).clip(self._lower, self._upper)
        spread = np.where(self._upper > self._lower, self._upper - self._lower, 1.0)  # keeps the squares finite
        deviation = spread * np.sqrt(weights @ ((values - self._mean) / spread) ** 2 / weights.sum())
        self._scale = np.where(deviation > 0, deviation, 1.0)

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        return (values.clip(self._lower, self._upper) - self._mean) / self._scale


class Preprocessor:
    def __init__(
        self, features: np.ndarray, categorical_count: int, targets: Sequence[np.ndarray], design: SamplingDesign
    ) -> None:
        dense, codes = split_features(features, categorical_count)
        weights = design.normalize_weights(len(features))
        self.level_counts = codes.max(axis=0) + 1
        dense = _ensure_column(dense)
        bin_count = int(np.clip(np.sqrt(len(dense)), *_BIN_COUNT_RANGE))
        self._edges = [_find_bin_edges(column, bin_count) for column in np.sort(dense.T, axis=1)]
        self._scaler = Scaler(dense, weights)
        scaled = self._scaler.scale_values(dense)
        standardized = [standardize_target(target)[0] for target in targets]
        self._expansions: list[tuple[np.ndarray, Scaler]] = []
        selected: set[int] = set()
        for tail in _EXPANSION_TAILS:
            indices, pairs = select_terms(scaled, standardized, weights, design.groups)
            selected.update(indices, range(scaled.shape[1], scaled.shape[1] + len(pairs)))
            if not len(pairs):
                break
            self._expansions.append((pairs, Scaler(multiply_pairs(scaled, pairs), weights, tail)))
            scaled = _append_products(scaled, *self._expansions[-1])
        self._selected = np.array([0, *(1 + index for index in sorted(selected))])
        limits = zip(dense.min(axis=0), self._edges, dense.max(axis=0), strict=True)
        knots = [np.unique(np.hstack(values)) for values in limits]
        columns = _prepend_intercept(scaled)[:, self._selected]
        self._knots = {index: knots[index] for index in select_series(dense, knots, columns, standardized, design)}

    def transform_features(self, features: np.ndarray) -> Inputs:
        dense, codes = split_features(features, len(self.level_counts))
        dense = _ensure_column(dense)
        scaled = self._scaler.scale_values(dense)
        for pairs, scaler in self._expansions:
            scaled = _append_products(scaled, pairs, scaler)
        bins = np.array(
            [edges.searchsorted(column) for edges, column in zip(self._edges, dense.T, strict=True)], np.uint8
        )
        columns = _prepend_intercept(scaled)
        series = [expand_series(dense[:, index], knots) for index, knots in self._knots.items()]
        return Inputs(
            columns, np.hstack([columns[:, self._selected], *series]), bins, build_indicators(codes, self.level_counts)
        )


class TrainingSet(NamedTuple):
    preprocessor: Preprocessor
    inputs: Inputs
    fitting: CrossFitting
    n_jobs: int


def build_training_set(
    features: np.ndarray,
    targets: Sequence[np.ndarray],
    design: SamplingDesign,
    folds: np.ndarray,
    categorical_count: int = 0,
    n_jobs: int = 1,
) -> TrainingSet:
    """Terms are selected if they predict any of `targets`. `folds` must keep each cluster of `design` whole."""
    fitting = CrossFitting.create(folds, design.weights)
    with limit_threads():
        preprocessor = Preprocessor(features, categorical_count, targets, design._replace(weights=fitting.weights))
        return TrainingSet(preprocessor, preprocessor.transform_features(features), fitting, n_jobs)


def _prepend_intercept(scaled: np.ndarray) -> np.ndarray:
    return np.hstack([np.ones((len(scaled), 1)), scaled])


def _append_products(scaled: np.ndarray, pairs: np.ndarray, scaler: Scaler) -> np.ndarray:
    return np.hstack([scaled, scaler.scale_values(multiply_pairs(scaled, pairs))])


def _ensure_column(dense: np.ndarray) -> np.ndarray:
    """A constant column stands in if every feature is categorical."""
    return dense if dense.shape[1] else np.zeros((len(dense), 1))


def _find_bin_edges(sorted_values: np.ndarray, bin_count: int) -> np.ndarray:
    """The inclusive upper edges of all bins but the last: the distinct values if they are few, else quantiles."""
    distinct = sorted_values[:-1][sorted_values[:-1] < sorted_values[1:]]
    if len(distinct) < bin_count:
        return distinct
    return np.unique(sorted_values[np.arange(1, bin_count) * len(sorted_values) // bin_count])
