"""Rank-transformed features, sorted once and shared by all the forests of a fit."""

import functools
from typing import NamedTuple

import numpy as np

from itedist.forests.kernels.simd import LANE_COUNT


class _RankArrays(NamedTuple):
    order: np.ndarray  # (rows,): the original index of each kernel row
    values: np.ndarray  # (features, rows): each feature's values in ascending order
    ranks: np.ndarray  # (features, rows): the number of values below the row's value
    entries: np.ndarray  # (features, rows): rank << 32 | row, in ascending order


class RankedFeatures(_RankArrays):
    """Feature ranks. Kernels index rows by position in `order`, which keeps similar rows adjacent in memory."""

    @classmethod
    def from_matrix(cls, X: np.ndarray) -> RankedFeatures:
        """Rank the columns of `X`, of shape (rows, features)."""
        columns = np.ascontiguousarray(X.T)
        values = np.sort(columns, axis=1)
        ranks = _compute_ranks(values, columns)
        order = _compute_z_order(ranks)
        ranks = np.ascontiguousarray(ranks[:, order])
        entries = ranks.astype(np.uint64) << 32 | np.arange(len(X), dtype=np.uint64)
        return cls(order, values, ranks, np.sort(entries, axis=1))

    def rank(self, X_new: np.ndarray) -> np.ndarray:
        """Return ranks of shape (features, new rows) that compare with any split threshold as the values do."""
        return _compute_ranks(self.values, X_new.T)

    @functools.cached_property
    def sort_index(self) -> SortIndex:
        return SortIndex.from_features(self)


class SortIndex(NamedTuple):
    """Ranked features in the layout that the tree builder reads."""

    ranks: np.ndarray  # (features, rows)
    positions: np.ndarray  # (features, rows): the row's position in the feature's ascending order
    sorted_ranks: np.ndarray  # (features, rows + LANE_COUNT)

    @classmethod
    def from_features(cls, features: RankedFeatures) -> SortIndex:
        """Unpack `features.entries` into positions and sorted ranks."""
        feature_count, row_count = features.entries.shape
        positions = np.empty((feature_count, row_count), np.uint32)
        sorted_ranks = np.zeros((feature_count, row_count + LANE_COUNT), np.int32)
        sorted_ranks[:, :row_count] = features.entries >> 32
        for feature_positions, entries in zip(positions, features.entries, strict=True):
            feature_positions[entries.astype(np.uint32)] = np.arange(row_count)
        return cls(features.ranks.view(np.int32), positions, sorted_ranks)


def _compute_ranks(sorted_values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return, for each element of `columns`, the number of smaller `sorted_values` of the same feature."""
    return np.array([np.searchsorted(*pair) for pair in zip(sorted_values, columns, strict=True)], dtype=np.uint32)


def _compute_z_order(ranks: np.ndarray, bit_count: int = 24) -> np.ndarray:
    """Return the row indices along a Z-order curve, so that the rows of a node share cache lines."""
    feature_count, row_count = ranks.shape
    quantiles = (ranks[:bit_count].astype(np.int64) << bit_count) // row_count
    codes = np.zeros(row_count, np.int64)
    for bit in range(bit_count):
        codes = codes << 1 | quantiles[bit % feature_count] >> (bit_count - 1 - bit // feature_count) & 1
    return np.argsort(codes, kind="stable")
