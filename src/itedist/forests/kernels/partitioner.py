"""Branch-free partitioning of a node's rows between its children.

The AVX2 path moves LANE_COUNT rows at a time and the scalar path one; both produce the same order. Up to LANE_COUNT
elements after a list may be read and overwritten, and must hold valid row indices.
"""

from typing import Any

import numpy as np

from itedist.forests.kernels.jit import compile_inline, uint64
from itedist.forests.kernels.simd import (
    COMPRESS_PERMUTATIONS,
    HAS_AVX2,
    LANE_COUNT,
    broadcast,
    count_bits,
    gather,
    load,
    load_permutation,
    make_sequence,
    permute,
    prefetch,
    prevent_unrolling,
    select,
    store,
    to_bitmask,
)

_LANE_BITS = 3
_MIN_SIMD_ROWS, _MIN_PREFETCH_ROWS, _PREFETCH_DISTANCE = 128, 4000, 128


def _compute_queue_permutation(right_mask: int) -> list[int]:
    """Return the lanes that `_partition_scalar` leaves at `start`. Negative lanes are in the block at `middle`."""
    lanes, middle = list(range(-LANE_COUNT, LANE_COUNT)), 0
    for lane in range(LANE_COUNT):
        lanes[middle], lanes[LANE_COUNT + lane] = lanes[LANE_COUNT + lane], lanes[middle]
        middle += ~right_mask >> lane & 1
    return lanes[LANE_COUNT:]


# Both tables have one row for each bitmask of the lanes that go right.
_QUEUE_PERMUTATIONS = np.array([_compute_queue_permutation(mask) for mask in range(2**LANE_COUNT)], np.int32)
# The low _LANE_BITS bits list the lanes that go left, and the next bits those that go right.
_SPLIT_PERMUTATIONS = COMPRESS_PERMUTATIONS[::-1] | COMPRESS_PERMUTATIONS << _LANE_BITS


@compile_inline
def _compute_right_mask(rows: np.ndarray, start: int, ranks: np.ndarray, threshold: int) -> int:
    """Return the bitmask of the LANE_COUNT rows at `start` that go right."""
    return to_bitmask(gather(ranks, rows, start) > broadcast(np.int32(threshold)))


@compile_inline
def partition_in_place(
    rows: np.ndarray, start: int, stop: int, ranks: np.ndarray, threshold: int, scratch: np.ndarray
) -> int:
    """Move the left child's rows to the front of `rows[start:stop]`, and return the index at which they end.

    The resulting order is the summation order within each leaf, so changing it changes results. `scratch` must hold
    `stop - start` elements.
    """
    middle = start
    if HAS_AVX2 and stop - start >= _MIN_SIMD_ROWS:
        while (start - middle < LANE_COUNT) & (start + LANE_COUNT <= stop):
            middle = _partition_scalar(rows, middle, start, start + LANE_COUNT, ranks, threshold)
            start += prevent_unrolling(LANE_COUNT)
        middle, start = _partition_blocks(rows, middle, start, stop, ranks, threshold, scratch)
    return _partition_scalar(rows, middle, start, stop, ranks, threshold)


@compile_inline
def _partition_scalar(rows: np.ndarray, middle: int, start: int, stop: int, ranks: np.ndarray, threshold: int) -> int:
    """Continue a Lomuto partition over `rows[start:stop]`, and return the new `middle`."""
    for i in range(start, stop):
        row = rows[uint64(i)]
        rows[uint64(i)] = rows[uint64(middle)]
        rows[uint64(middle)] = row
        middle += np.uint32(ranks[row]) < np.uint32(threshold + 1)  # type: ignore[assignment]
    return middle


@compile_inline
def _partition_blocks(
    rows: np.ndarray, middle: int, start: int, stop: int, ranks: np.ndarray, threshold: int, scratch: np.ndarray
) -> tuple[int, int]:
    """Apply `_partition_scalar` to whole blocks, and return the new `middle` and `start`.

    `rows[middle:start]`, the queue of right rows, must hold at least one block. Writes at `middle` are deferred to the
    end, because the next block would stall on reading them: left rows go to `scratch`, and the queue's head to `head`.
    """
    first, head, zero = middle, rows[uint64(middle)], broadcast(np.int32(0))
    while start + LANE_COUNT <= stop:
        if stop - start > _MIN_PREFETCH_ROWS:  # the rows are shuffled, so reading their ranks misses the cache
            prefetch(ranks, rows, start + _PREFETCH_DISTANCE)
        right_mask = _compute_right_mask(rows, start, ranks, threshold)
        block, last_row = load(rows, start), rows[uint64(start + LANE_COUNT - 1)]
        queue = select(make_sequence(0) == zero, broadcast(head), load(rows, middle))
        lanes = load_permutation(_QUEUE_PERMUTATIONS, right_mask)
        store(rows, start, select(zero > lanes, permute(queue, lanes), permute(block, lanes)))
        store(scratch, middle - first, permute(block, load_permutation(_SPLIT_PERMUTATIONS, right_mask)))
        middle += LANE_COUNT - count_bits(right_mask)
        head = select(right_mask >= 2 ** (LANE_COUNT - 1), last_row, rows[uint64(middle)])
        start += prevent_unrolling(LANE_COUNT)
    rows[uint64(middle)] = head
    following, i = load(rows, middle), 0
    while i < middle - first:
        store(rows, first + i, load(scratch, i))
        i += prevent_unrolling(LANE_COUNT)
    store(rows, middle, following)
    return middle, start


@compile_inline
def move_child_rows(
    rows: np.ndarray,
    sorted_ranks: np.ndarray | None,
    start: int,
    size: int,
    destination: int,
    split_ranks: np.ndarray,
    threshold: int,
    is_left: bool,
) -> int:
    """Move the rows of the left child (or right, if not `is_left`) to `destination`, and return their count.

    The other rows are compacted at `start`. The partition is stable, and `sorted_ranks` is permuted like `rows`.
    """
    stop = start + size
    left_stop, right_stop = (destination, start) if is_left else (start, destination)
    if HAS_AVX2:
        next_mask = _compute_right_mask(rows, start, split_ranks, threshold)
        while True:
            right_mask = next_mask
            if start + LANE_COUNT < stop:  # before the stores, whose addresses these loads might wait for
                next_mask = _compute_right_mask(rows, start + LANE_COUNT, split_ranks, threshold)
            permutations = load_permutation(_SPLIT_PERMUTATIONS, right_mask)
            _split_block(rows, start, permutations, left_stop, right_stop)
            if sorted_ranks is not None:
                _split_block(sorted_ranks, start, permutations, left_stop, right_stop)
            right_stop += count_bits(right_mask)
            left_stop += LANE_COUNT - count_bits(right_mask)
            start += prevent_unrolling(LANE_COUNT)
            if start >= stop:
                break
        right_padding = count_bits(right_mask >> (stop - start + LANE_COUNT))
        left_stop, right_stop = left_stop - (start - stop - right_padding), right_stop - right_padding
    else:
        for i in range(start, stop):
            row = rows[uint64(i)]
            goes_right = split_ranks[row] > np.int32(threshold)
            position = uint64(right_stop if goes_right else left_stop)
            rows[position] = row
            if sorted_ranks is not None:
                sorted_ranks[position] = sorted_ranks[uint64(i)]
            right_stop += goes_right
            left_stop += 1 - goes_right
    return (left_stop if is_left else right_stop) - destination


@compile_inline
def _split_block(values: np.ndarray, start: int, permutations: Any, left_stop: int, right_stop: int) -> None:
    """Append the lanes of the block at `start` at `left_stop` or `right_stop`, by a row of _SPLIT_PERMUTATIONS."""
    block = load(values, start)
    store(values, left_stop, permute(block, permutations))
    store(values, right_stop, permute(block, permutations >> broadcast(np.int32(_LANE_BITS))))
