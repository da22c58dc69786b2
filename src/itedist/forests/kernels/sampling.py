"""Random sampling of a tree's rows and of each node's candidate features.

A node's random key derives from its parent's key, not from the order of growth, so a tree is identical on any thread
and whichever of its branches are grown. A sampling unit is a cluster if there are clusters, and otherwise a row.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from itedist.forests.kernels.jit import compile_inline, uint64

# The roles of a row in one tree.
OUT_OF_BAG, SPLITTING, ESTIMATION, UNUSED = range(4)
_QUANTILE_BITS = 12


class Clusters(NamedTuple):
    """The groups of rows that a tree samples whole."""

    cluster_count: int  # 0 if trees sample single rows
    labels: np.ndarray  # (rows,): a cluster of zero weight has the label `cluster_count` and is never sampled
    has_weight: np.ndarray  # (rows,): whether the row's weight is positive


NO_CLUSTERS = Clusters(0, np.empty(0, np.uint32), np.empty(0, bool))


def generate_tree_keys(seed: np.random.SeedSequence, tree_count: int) -> np.ndarray:
    """Return `seed.generate_state(tree_count, np.uint64)`, vectorized: NumPy's loop takes 5% of a small fit."""
    pool_indices, multipliers = _compute_key_constants(tree_count, len(seed.pool))
    words = (seed.pool.take(pool_indices) ^ multipliers[:-1]) * multipliers[1:]
    return (words ^ words >> 16).astype("<u4", copy=False).view("<u8")


@functools.lru_cache(8)
def _compute_key_constants(tree_count: int, pool_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pool index and the hash multiplier of each 32-bit word of `SeedSequence.generate_state`."""
    factors = np.full(2 * tree_count + 1, 0x58F38DED, np.uint32)
    factors[0] = 0x8B51F9DD
    return np.arange(2 * tree_count) % pool_size, factors.cumprod(dtype=np.uint32)


def compute_sample_sizes(unit_count: int) -> tuple[int, int]:
    """Return the numbers of splitting units and estimation units in a tree's half-sample."""
    sampled_count = unit_count // 2
    return sampled_count - sampled_count // 2, sampled_count // 2


def compute_max_row_counts(row_count: int, clusters: Clusters) -> tuple[int, int, int]:
    """Return the maximum numbers of splitting, estimation and out-of-bag rows in a tree."""
    if not clusters.cluster_count:
        return *compute_sample_sizes(row_count), row_count - row_count // 2
    cluster_sizes = np.sort(np.bincount(clusters.labels)[: clusters.cluster_count])
    splitting_count, estimation_count = compute_sample_sizes(clusters.cluster_count)
    return (
        int(cluster_sizes[-splitting_count:].sum()),
        int(cluster_sizes[-estimation_count:].sum()),
        row_count - int(cluster_sizes[: splitting_count + estimation_count].sum()),
    )


@functools.cache
def compute_candidate_quantiles(feature_count: int) -> np.ndarray:
    """Return evenly spaced quantiles of a node's number of candidate features, a clipped Poisson variable."""
    mean = min(math.ceil(math.sqrt(feature_count) + 20), feature_count)
    levels = (np.arange(2**_QUANTILE_BITS) + 0.5) / 2**_QUANTILE_BITS
    return np.searchsorted(pdtr(np.arange(feature_count), mean), levels).clip(1).astype(np.uint16)


@compile_inline
def _generate_bits(key: np.uint64, position: int) -> np.uint64:
    """Return the value at `position` of the SplitMix64 stream seeded with `key`."""
    bits = key + uint64(position + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@compile_inline
def derive_child_key(key: np.uint64, side: int) -> np.uint64:
    """Return the random key of the left (`side` 0) or right (`side` 1) child."""
    return _generate_bits(key, -2 - side)


@compile_inline
def _draw_index(key: np.uint64, step: int, item_count: int) -> np.uint64:
    """Return a random index in `range(step, item_count)`."""
    return uint64(step) + (
        (_generate_bits(key, step + 1) >> uint64(32)) * uint64(np.uint32(item_count - step)) >> uint64(32)
    )


@compile_inline
def _swap_items(items: np.ndarray, step: int, index: np.uint64) -> np.uint32:
    """Swap `items[step]` with `items[index]`, and return the new `items[step]`."""
    item = items[index]
    items[index] = items[uint64(step)]
    items[uint64(step)] = item
    return item


@compile_inline
def draw_next_item(key: np.uint64, items: np.ndarray, step: int) -> np.uint32:
    """Run one step of a Fisher-Yates shuffle of `items`, and return the drawn item."""
    return _swap_items(items, step, _draw_index(key, step, len(items)))


@compile_inline
def draw_candidate_count(key: np.uint64, quantiles: np.ndarray) -> int:
    """Return a node's number of candidate features."""
    return quantiles[_generate_bits(key, 0) >> uint64(64 - _QUANTILE_BITS)]


@compile_inline
def draw_roles(
    key: np.uint64,
    splitting_count: int,
    estimation_count: int,
    units: np.ndarray,
    roles: np.ndarray,
    swap_indices: np.ndarray,
) -> None:
    """Fill `roles` for each unit, and `units` with the splitting, estimation and out-of-bag units in that order."""
    for unit in range(len(units)):
        units[unit] = unit
    for unit in range(len(roles)):
        roles[unit] = OUT_OF_BAG
    for step in range(splitting_count + estimation_count):  # separate from the swaps, so that it vectorizes
        swap_indices[step] = _draw_index(key, step, len(units))
    for step in range(splitting_count + estimation_count):
        _swap_items(units, step, swap_indices[step])
    for step in range(splitting_count):  # separate too, so that no swap waits for the address of a role
        roles[units[step]] = SPLITTING
    for step in range(splitting_count, splitting_count + estimation_count):
        roles[units[uint64(step)]] = ESTIMATION
