"""The base class of all forests: batched tree growth, forest-weighted means and the prediction cache."""

import functools
import hashlib
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np

from itedist.exceptions import FitError
from itedist.forests import MIN_CLUSTERS
from itedist.forests.kernels.prediction import TreeBatch, compute_new_row_sums
from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.kernels.sampling import Clusters, generate_tree_keys

# Batches beyond this cache size are regrown for each prediction.
MAX_CACHE_BYTES = 400_000_000
# Enough for the effect and its variance under any method. The least recently used pair is evicted.
MAX_CACHED_PAIRS = 6
_ROWS_PER_BATCH = 200_000
_MIN_TREES_PER_BATCH = 25

# Maps a range of tree indices to those trees. The same thread's next call may overwrite them.
type BatchBuilder = Callable[[range], TreeBatch]
# The leaf means of one pair of variables, by range of tree indices.
type LeafMeanTable = dict[range, np.ndarray]


class PredictionCache:
    """Each batch's splits and the leaf means of recent pairs of variables, so that prediction regrows no tree."""

    def __init__(self) -> None:
        self._splits: dict[range, np.ndarray] = {}
        self._tables: dict[bytes, LeafMeanTable] = {}
        self._byte_count = 0
        self._lock = threading.Lock()

    def get_tables(self, pairs: Sequence[np.ndarray]) -> list[LeafMeanTable]:
        """Return each pair's table, which is empty for a new pair. Pairs are identified by a hash of their values."""
        digests = [hashlib.sha256(pair.data).digest() for pair in pairs]
        with self._lock:
            for digest in digests:
                self._tables[digest] = self._tables.pop(digest, {})
            tables = [self._tables[digest] for digest in digests]
            while len(self._tables) > MAX_CACHED_PAIRS:
                evicted_table = self._tables.pop(next(iter(self._tables)))
                self._byte_count -= sum(leaf_means.nbytes for leaf_means in evicted_table.values())
        return tables

    def get_batch(self, tree_indices: range, tables: list[LeafMeanTable]) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """Return a batch's splits and its leaf means from each of `tables`, or None on a cache miss."""
        if all(tree_indices in table for table in tables):
            return self._splits[tree_indices], [table[tree_indices] for table in tables]
        return None

    def add_batch(
        self, tree_indices: range, tables: list[LeafMeanTable], splits: np.ndarray, leaf_means: list[np.ndarray]
    ) -> None:
        """Store a batch's splits and leaf means, unless the cache is full."""
        with self._lock:
            if self._byte_count >= MAX_CACHE_BYTES:
                return
            if tree_indices not in self._splits:
                self._splits[tree_indices] = splits.copy()
                self._byte_count += splits.nbytes
            for table, pair_means in zip(tables, leaf_means, strict=True):
                if tree_indices not in table:
                    table[tree_indices] = pair_means
                    self._byte_count += pair_means.nbytes


class BaseForest(ABC):
    """A forest whose trees are grown on demand, in batches, from one random key each."""

    # Whether out-of-bag predictions fill the prediction cache. If not, the first call with new rows regrows the trees.
    _prefills_cache: ClassVar[bool] = False

    def __init__(
        self,
        features: RankedFeatures,
        n_trees: int,
        seed: np.random.SeedSequence,
        n_jobs: int,
        groups: np.ndarray | None,
        weights: np.ndarray | None,
    ) -> None:
        self.features = features
        self.keys = generate_tree_keys(seed, n_trees)
        self.n_jobs = n_jobs
        self._weights = _normalize_weights(weights, features.order)
        self._clusters = build_clusters(groups, weights, features.order)
        self._prediction_cache = PredictionCache()

    @abstractmethod
    def make_batch_builder(self) -> BatchBuilder:
        """Return a deterministic, thread-safe function that builds the trees with the given indices."""

    def _make_batch_loader(self) -> BatchBuilder:
        """Return a batch builder that defers `make_batch_builder` until the first tree must be grown."""
        get_builder = functools.cache(self.make_batch_builder)
        return lambda tree_indices: get_builder()(tree_indices)

    def compute_means(self, variables: Sequence[np.ndarray], X_new: np.ndarray | None) -> np.ndarray:
        """Return the forest-weighted means of `variables`, with shape (variables, rows); out of bag without `X_new`."""
        order = self.features.order
        columns = [variable[order] for variable in variables]
        if self._weights is not None:
            columns = [column * self._weights for column in columns] + [self._weights]
        pairs = [
            np.column_stack((pair[0], pair[-1])).astype(float, copy=False)
            for pair in itertools.batched(columns, 2, strict=False)
        ]
        sums, tree_counts = self._compute_oob_sums(pairs) if X_new is None else self._compute_new_row_sums(pairs, X_new)
        totals = sums.transpose(0, 2, 1).reshape(2 * len(pairs), len(tree_counts))
        means = totals[: len(variables)] / (tree_counts if self._weights is None else totals[len(variables)])
        if X_new is None:
            means[:, order] = means.copy()
        return means

    def _compute_oob_sums(self, pairs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the out-of-bag sums of leaf means, with shape (pairs, rows, 2), and each row's tree count."""
        load_batch = self._make_batch_loader()
        tables = self._prediction_cache.get_tables(pairs) if self._prefills_cache else None

        def sum_batch(tree_indices: range) -> tuple[list[np.ndarray], np.ndarray]:
            batch = load_batch(tree_indices)
            leaf_means = [batch.compute_leaf_means(pair) for pair in pairs]
            if tables is not None:
                self._prediction_cache.add_batch(tree_indices, tables, batch.splits, leaf_means)
            return [batch.compute_oob_sums(pair_means) for pair_means in leaf_means], batch.oob_counts

        row_count = len(self.features.order)
        sums, tree_counts = np.zeros((len(pairs), row_count, 2)), np.zeros(row_count, np.int64)
        for batch_sums, batch_counts in self._map_batches(sum_batch):
            for pair_sums, pair_batch_sums in zip(sums, batch_sums, strict=True):
                pair_sums += pair_batch_sums
            tree_counts += batch_counts
        if not tree_counts.all():
            raise FitError(f"some rows are out of bag in none of the {len(self.keys)} trees: increase n_estimators")
        return sums, tree_counts

    def _compute_new_row_sums(self, pairs: list[np.ndarray], X_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of leaf means at `X_new`, with shape (pairs, new rows, 2), and each row's tree count."""
        load_batch, cache = self._make_batch_loader(), self._prediction_cache
        tables, ranks = cache.get_tables(pairs), self.features.rank(X_new)

        def sum_batch(tree_indices: range) -> np.ndarray:
            if cached := cache.get_batch(tree_indices, tables):
                splits, leaf_means = cached
            else:
                batch = load_batch(tree_indices)
                splits, leaf_means = batch.splits, [batch.compute_leaf_means(pair) for pair in pairs]
                cache.add_batch(tree_indices, tables, splits, leaf_means)
            return compute_new_row_sums(splits, len(tree_indices), ranks, leaf_means)

        sums = np.zeros((len(pairs), len(X_new), 2))
        for batch_sums in self._map_batches(sum_batch):
            sums += batch_sums
        return sums, np.full(len(X_new), len(self.keys))

    def _map_batches[Result](self, function: Callable[[range], Result]) -> Iterator[Result]:
        """Yield `function(tree_indices)` for each batch, in order, using `n_jobs` threads."""
        # Neither the batches nor their order depend on `n_jobs`, so rounding does not either.
        batch_size = max(_MIN_TREES_PER_BATCH, _ROWS_PER_BATCH // len(self.features.order))
        tree_indices = range(len(self.keys))
        batches = [tree_indices[start : start + batch_size] for start in tree_indices[::batch_size]]
        if self.n_jobs == 1:
            yield from map(function, batches)
        else:
            with ThreadPoolExecutor(self.n_jobs) as executor:
                yield from executor.map(function, batches)


def standardize(values: np.ndarray) -> np.ndarray:
    """Return `values` with zero mean and, unless they are constant, unit variance."""
    centered = values - values.mean()
    return centered / (centered.std() or 1.0)


def build_clusters(groups: np.ndarray | None, weights: np.ndarray | None, order: np.ndarray) -> Clusters | None:
    """Return the sampling units of the rows in `order`, or None if every row can be sampled independently."""
    has_weight = np.ones(len(order), bool) if weights is None else weights[order] > 0
    if groups is None and has_weight.all():
        return None
    row_codes = order if groups is None else groups[order]
    codes, first_rows = np.unique(row_codes[has_weight], return_index=True)
    if len(codes) < MIN_CLUSTERS:
        unit = "rows with a positive weight" if groups is None else "clusters"
        raise FitError(f"a forest needs at least {MIN_CLUSTERS} {unit}; got {len(codes)}")
    # Clusters are labeled in order of first appearance, so results do not depend on their codes.
    labels = np.full(row_codes.max() + 1, len(codes), np.uint32)
    labels[codes[np.argsort(first_rows)]] = np.arange(len(codes))
    return Clusters(len(codes), labels[row_codes], has_weight)


def _normalize_weights(weights: np.ndarray | None, order: np.ndarray) -> np.ndarray | None:
    """Return `weights[order]`, scaled to a maximum of 1."""
    if weights is None:
        return None
    if not weights.any():
        raise FitError("weights must include a positive value; every row has a weight of 0")
    return weights[order] / weights.max()
