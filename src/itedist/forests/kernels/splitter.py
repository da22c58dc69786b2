"""Search for a node's best split. Regression and causal trees differ only in their labels and valid splits.

`rows` are always a node's splitting rows, sorted by one feature, and a split is given by `left_size`, the number of
them in the left child. The order of every sum is fixed, because its rounding can decide a split.
"""

from typing import Any, NamedTuple

import numpy as np

from itedist.forests.kernels.jit import compile_inline, uint64
from itedist.forests.kernels.simd import (
    LANE_COUNT,
    broadcast,
    broadcast_second,
    compute_prefix_sum,
    count_bits,
    extract_lane,
    gather,
    load,
    make_pair,
    make_sequence,
    reduce_max,
    scatter,
    select,
    slice_unchecked,
    to_bitmask,
    to_float64,
)

MIN_CHILD_FRACTION = 0.05
# Rounding must not break ties, or results would depend on the outcome's location and scale.
TIE_FACTOR = 1 + 1e-9
# Per row, for an outcome of unit variance. A smaller gain is rounding error.
MIN_GAIN = 1e-20
MIN_SUM_OF_SQUARES = 1e-10
_SIGN_BIT = np.int32(-(2**31))


class BestSplits(NamedTuple):
    """The best split so far in each SIMD lane. The lanes are reduced once, after a node's last scan."""

    gain: Any
    split_code: Any  # candidate_index * 2**32 + left_size
    left_sum: Any  # of the centered labels


@compile_inline
def initialize_best_splits() -> BestSplits:
    return BestSplits(broadcast(0.0), broadcast(0.0), broadcast(0.0))


@compile_inline
def scan_feature(
    rows: np.ndarray,
    ranks: np.ndarray,
    size: int,
    min_left_size: int,
    max_left_size: int,
    labels: np.ndarray,
    label_mean: float,
    candidate_index: int,
    best: BestSplits,
) -> BestSplits:
    """Return `best` updated with one feature's splits. Reads, and ignores, up to LANE_COUNT elements past `size`."""
    best_gain, split_code, best_left_sum = best
    carry, last_rank, i = 0.0, ranks[uint64(max_left_size)], 0
    while True:
        prefix_sums = compute_prefix_sum(gather(labels, rows, i) - broadcast(label_mean))
        left_sum = broadcast(carry) + prefix_sums
        carry += extract_lane(prefix_sums, LANE_COUNT - 1)
        left_sizes = make_sequence(i + 1)
        rank_gap = load(ranks, i + 1) - load(ranks, i) - broadcast(np.int32(1))  # negative between tied values
        invalid = (
            rank_gap
            | (left_sizes - broadcast(np.int32(min_left_size)))
            | (broadcast(np.int32(max_left_size)) - left_sizes)
        ) & broadcast(_SIGN_BIT)
        if to_bitmask(invalid == broadcast(np.int32(0))):
            # An invalid split gets a negative size, and therefore a negative gain.
            left_size = to_float64(left_sizes | invalid)
            # Centered labels sum to zero, so the split criterion is `gain * size`.
            gain = left_sum * left_sum / (left_size * (broadcast(float(size)) - left_size))
            is_better = gain > best_gain * broadcast(TIE_FACTOR)
            split_code = select(is_better, left_size + broadcast(candidate_index * 2.0**32), split_code)
            best_left_sum = select(is_better, left_sum, best_left_sum)
            best_gain = select(gain > best_gain, gain, best_gain)
        i += LANE_COUNT
        if i >= max_left_size or ranks[uint64(i)] == last_rank:
            return BestSplits(best_gain, split_code, best_left_sum)


@compile_inline
def select_best_split(best: BestSplits) -> tuple[int, int, float]:
    """Return the candidate index, left size (0 if no split has a gain) and left sum. Ties go to the first scanned."""
    gain, negative_infinity = reduce_max(best.gain), broadcast(-np.inf)
    is_tied = best.gain * broadcast(TIE_FACTOR) >= broadcast(gain)
    split_code = -reduce_max(select(is_tied, broadcast(0.0) - best.split_code, negative_infinity))
    left_sum = reduce_max(select(best.split_code == broadcast(split_code), best.left_sum, negative_infinity))
    return int(split_code) >> 32, (int(split_code) & 0xFFFFFFFF) * (gain > MIN_GAIN), left_sum


@compile_inline
def compute_min_regression_child_size(size: int) -> int:
    """Return `ceil(MIN_CHILD_FRACTION * size)`, in integer arithmetic."""
    return (size + 19) // 20


@compile_inline
def compute_causal_labels(
    rows: np.ndarray, size: int, y: np.ndarray, z: np.ndarray, min_node_size: int, labels: np.ndarray
) -> tuple[float, float]:
    """Write each row's influence on the node's slope to `labels`.

    Returns the mean of `z` and its centered sum of squares, which is 0 if the node cannot be split.
    """
    # Shifting by the first row keeps the sum of squares of a constant z at exactly 0.
    origin = make_pair(y[rows[0]], z[rows[0]])
    sums = products = make_pair(0.0, 0.0)
    for row in slice_unchecked(rows, 0, size):
        shifted = make_pair(y[row], z[row]) - origin
        sums = sums + shifted
        products = products + shifted * broadcast_second(shifted)
    sum_y, sum_z = extract_lane(sums, 0), extract_lane(sums, 1)
    sum_of_squares = extract_lane(products, 1) - sum_z * sum_z / size
    if sum_of_squares <= MIN_SUM_OF_SQUARES:
        return 0.0, 0.0
    slope = (extract_lane(products, 0) - sum_y * sum_z / size) / sum_of_squares
    mean_y, mean_z = extract_lane(origin, 0) + sum_y / size, extract_lane(origin, 1) + sum_z / size
    below_count = 0
    for i in range(0, size, LANE_COUNT):  # rows in the padding are labeled too, which is harmless
        centered_z = gather(z, rows, i) - broadcast(mean_z)
        residual = gather(y, rows, i) - broadcast(mean_y) - broadcast(slope) * centered_z
        scatter(labels, rows, i, centered_z * residual)
        below_count += count_bits(to_bitmask(broadcast(0.0) > centered_z) & ((1 << min(size - i, LANE_COUNT)) - 1))
    return mean_z, sum_of_squares if min(below_count, size - below_count) >= 2 * min_node_size else 0.0


@compile_inline
def compute_min_causal_child_size(
    rows: np.ndarray,
    start: int,
    step: int,
    z: np.ndarray,
    mean_z: float,
    node_sum_of_squares: float,
    min_node_size: int,
    max_size: int,
) -> int:
    """Return the size of the smallest valid child `rows[start::step][:size]`, or `max_size + 1` if there is none.

    Every larger child is valid too.
    """
    below_count = size = 0
    total = squares = float_size = 0.0
    while size < max_size:
        centered_z = z[rows[uint64(start + step * size)]] - mean_z
        size += 1
        float_size += 1
        below_count += centered_z < 0
        total += centered_z
        squares += centered_z * centered_z
        if (
            min(below_count, size - below_count) >= min_node_size
            and (squares - MIN_CHILD_FRACTION * node_sum_of_squares) * float_size >= total * total
        ):
            return size
    return max_size + 1
