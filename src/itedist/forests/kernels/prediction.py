"""Leaf means and tree traversal: a forest's weighted means, without its n × n weight matrix.

Variables are processed in pairs, as arrays of shape (rows, 2), so that each addition is one SIMD instruction.
"""

from typing import Any, NamedTuple

import numpy as np

from itedist.forests.kernels.jit import compile_inline, compile_kernel, uint64
from itedist.forests.kernels.partitioner import partition_in_place
from itedist.forests.kernels.simd import (
    LANE_COUNT,
    load_pair,
    make_pair,
    prevent_unrolling,
    slice_unchecked,
    store_pair,
)

# The columns of `TreeBatch.leaf_offsets` and of `TreeBatch.splits`.
ESTIMATION_START, ESTIMATION_STOP, OOB_STOP = range(3)
FEATURE, THRESHOLD, LEFT, RIGHT = range(4)
# Most leaves are smaller, and an unrolled loop would add a second exit branch to mispredict.
_MIN_UNROLLED_ROWS = 24


class TreeBatch(NamedTuple):
    """The splits and leaf memberships of a batch of trees.

    The LEFT and RIGHT columns of `splits` hold links. A link is the index of another split, or the bitwise complement
    of a leaf index. The first rows of `splits`, one per tree, only link to that tree's root in the LEFT column.
    """

    estimation_rows: np.ndarray  # of all trees, grouped by leaf
    oob_rows: np.ndarray  # the out-of-bag rows of all trees, in leaf order
    leaf_offsets: np.ndarray  # (leaves, 3): offsets into `estimation_rows` and `oob_rows`
    oob_counts: np.ndarray  # (rows,): the number of trees in which each row is out of bag
    splits: np.ndarray  # (trees + splits, 4)

    def compute_leaf_means(self, pair: np.ndarray) -> np.ndarray:
        """Return each leaf's column means of `pair`, with shape (leaves, 2)."""
        leaf_means = np.empty((len(self.leaf_offsets), 2))
        _compute_leaf_means(self.estimation_rows, self.leaf_offsets, pair, leaf_means)
        return leaf_means

    def compute_oob_sums(self, leaf_means: np.ndarray) -> np.ndarray:
        """Return each row's sum of `leaf_means` over the trees in which it is out of bag, with shape (rows, 2)."""
        sums = np.zeros((len(self.oob_counts), 2))
        _accumulate_oob_sums(self.oob_rows, self.leaf_offsets, leaf_means, sums)
        return sums

    def copy(self) -> TreeBatch:
        """Return a compact copy that does not reference the builder's oversized buffer."""
        return TreeBatch(*(array.copy() for array in self))


@compile_kernel
def _compute_leaf_means(
    estimation_rows: np.ndarray, leaf_offsets: np.ndarray, pair: np.ndarray, leaf_means: np.ndarray
) -> None:
    """Write each leaf's column means of `pair` to `leaf_means`."""
    for leaf in range(len(leaf_offsets)):
        i, stop = np.int64(leaf_offsets[leaf, ESTIMATION_START]), np.int64(leaf_offsets[leaf, ESTIMATION_STOP])
        weight, total = 1 / (stop - i), make_pair(0.0, 0.0)
        while stop - i >= _MIN_UNROLLED_ROWS:
            for row in slice_unchecked(estimation_rows, i, i + LANE_COUNT):
                total = total + load_pair(pair, row)
            i += LANE_COUNT
        while i < stop:
            total = total + load_pair(pair, estimation_rows[uint64(i)])
            i += prevent_unrolling(1)
        store_pair(leaf_means, leaf, total * make_pair(weight, weight))


@compile_kernel
def _accumulate_oob_sums(
    oob_rows: np.ndarray, leaf_offsets: np.ndarray, leaf_means: np.ndarray, sums: np.ndarray
) -> None:
    """Add each leaf's means to the `sums` of its out-of-bag rows."""
    i = 0
    for leaf in range(len(leaf_offsets)):
        mean, stop = load_pair(leaf_means, leaf), np.int64(leaf_offsets[leaf, OOB_STOP])
        while stop - i >= _MIN_UNROLLED_ROWS:
            for row in slice_unchecked(oob_rows, i, i + LANE_COUNT):
                _add_to_row(sums, row, mean)
            i += LANE_COUNT
        while i < stop:
            _add_to_row(sums, oob_rows[uint64(i)], mean)
            i += prevent_unrolling(1)


@compile_inline
def _add_to_row(sums: np.ndarray, row: np.uint32, mean: Any) -> None:
    store_pair(sums, row, load_pair(sums, row) + mean)


def compute_new_row_sums(
    splits: np.ndarray, tree_count: int, ranks: np.ndarray, leaf_means: list[np.ndarray]
) -> np.ndarray:
    """Return each new row's sum of leaf means over the trees, with shape (pairs, new rows, 2).

    `ranks` has shape (features, new rows), and `leaf_means` has one array of shape (leaves, 2) per pair.
    """
    row_count = ranks.shape[1]
    sums = np.zeros((len(leaf_means), row_count, 2))
    rows, scratch = np.zeros((2, row_count + LANE_COUNT), np.uint32)
    stack = np.empty((row_count + 1, 3), np.int64)
    _traverse_trees(splits, tree_count, ranks.view(np.int32), tuple(leaf_means), rows, scratch, stack, sums)
    return sums


@compile_kernel
def _traverse_trees(
    splits: np.ndarray,
    tree_count: int,
    ranks: np.ndarray,
    leaf_means: tuple[np.ndarray, ...],
    rows: np.ndarray,
    scratch: np.ndarray,
    stack: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Partition `rows` through each tree, depth first, and add each leaf's means to the `sums` of its rows."""
    row_count = ranks.shape[1]
    for tree in range(tree_count):
        for row in range(row_count):
            rows[row] = row
        link, start, stop, top = np.int64(splits[tree, LEFT]), 0, row_count, 0
        while True:
            while link >= 0:
                split = splits[uint64(link)]
                middle = partition_in_place(rows, start, stop, ranks[uint64(split[FEATURE])], split[THRESHOLD], scratch)
                stack[top, 0], stack[top, 1], stack[top, 2] = split[RIGHT], middle, stop
                top += (start < middle) & (middle < stop)
                link, stop = (split[LEFT], middle) if middle > start else (split[RIGHT], stop)
            for pair_index in range(len(leaf_means)):
                mean, pair_sums = load_pair(leaf_means[pair_index], ~link), sums[pair_index]
                for row in slice_unchecked(rows, start, stop):
                    _add_to_row(pair_sums, row, mean)
            if top == 0:
                break
            top -= 1
            link, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
