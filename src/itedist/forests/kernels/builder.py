"""Depth-first construction of honest trees.

A tree's estimation rows and out-of-bag rows are partitioned as it grows, and end up grouped by leaf. The child with
fewer splitting rows moves to free buffer space and grows first, so the depth of the node stack is logarithmic.
"""

import itertools
import threading
from typing import NamedTuple

import numpy as np

from itedist.forests.kernels import sampling
from itedist.forests.kernels.jit import compile_inline, compile_kernel, uint64
from itedist.forests.kernels.partitioner import move_child_rows, partition_in_place
from itedist.forests.kernels.prediction import (
    ESTIMATION_START,
    ESTIMATION_STOP,
    FEATURE,
    LEFT,
    OOB_STOP,
    RIGHT,
    THRESHOLD,
    TreeBatch,
)
from itedist.forests.kernels.ranking import RankedFeatures, SortIndex
from itedist.forests.kernels.simd import (
    HAS_AVX2,
    LANE_COUNT,
    broadcast,
    count_bits,
    gather,
    get_compress_permutation,
    load,
    make_sequence,
    permute,
    prevent_unrolling,
    slice_unchecked,
    store,
    to_bitmask,
)
from itedist.forests.kernels.splitter import (
    compute_causal_labels,
    compute_min_causal_child_size,
    compute_min_regression_child_size,
    initialize_best_splits,
    scan_feature,
    select_best_split,
)

_EMPTY_SLOT = np.int32(-1)
_PADDING = 2 * LANE_COUNT
_MIN_REORDERED_ROWS = 500  # fewer splitting rows fit in the L1 cache, so their order does not matter
# Thresholds that send every row to one child.
_ALL_LEFT, _ALL_RIGHT = 2**31 - 1, -1

# glibc retains free memory up to twice the largest block that it has freed. Without this allocation, which is never
# written to, a small fit spends 10% of its time on page faults.
np.empty(30_000_000, np.uint8)

_NODE_DTYPE = np.dtype(
    [
        ("size", np.int64),  # the number of splitting rows, which start at the node's `Workspace.offsets`
        ("free_offset", np.int64),  # the start of the free space in each feature's segment of `Workspace.rows`
        ("estimation_start", np.int64),
        ("estimation_stop", np.int64),
        ("oob_start", np.int64),
        ("oob_count", np.int64),
        ("oob_free_offset", np.int64),
        ("parent", np.int64),  # the index of the split that links to the node
        ("side", np.int64),  # the column of that link: LEFT or RIGHT
        ("parent_feature", np.int64),
        ("key", np.uint64),
        ("label_mean", np.float64),
    ]
)


class TrainingSet(NamedTuple):
    """The data and parameters shared by all trees of a forest."""

    features: SortIndex
    y: np.ndarray
    z: np.ndarray  # empty for regression trees
    min_node_size: int
    min_split_size: int
    candidate_quantiles: np.ndarray
    clusters: sampling.Clusters
    splitting_unit_count: int
    estimation_unit_count: int
    max_splitting_rows: int
    max_estimation_rows: int
    max_oob_rows: int

    @classmethod
    def from_features(
        cls,
        features: RankedFeatures,
        y: np.ndarray,
        z: np.ndarray | None,
        min_node_size: int,
        clusters: sampling.Clusters | None = None,
    ) -> TrainingSet:
        """Build the input of causal trees, or of regression trees if `z` is None. `y` must have unit variance."""
        clusters = clusters or sampling.NO_CLUSTERS
        return cls(
            features.sort_index,
            y,
            np.empty(0) if z is None else z,
            min_node_size,
            min_node_size + 1 if z is None else 4 * min_node_size,  # causal: both arms in both children
            sampling.compute_candidate_quantiles(len(features.ranks)),
            clusters,
            *sampling.compute_sample_sizes(clusters.cluster_count or len(y)),
            *sampling.compute_max_row_counts(len(y), clusters),
        )


class Workspace(NamedTuple):
    """Preallocated buffers, because kernels cannot allocate. A local index numbers a tree's splitting rows from 0."""

    sampled_rows: np.ndarray  # grouped by role; scratch space once the root is sorted
    roles: np.ndarray
    cluster_roles: np.ndarray
    slots: np.ndarray  # the local index, or _EMPTY_SLOT, at each position in a feature's order
    candidates: np.ndarray  # features, in the order in which a node scans them
    swap_indices: np.ndarray  # of the shuffle that assigns roles
    y: np.ndarray  # by local index, as are the next three
    z: np.ndarray
    labels: np.ndarray
    local_positions: np.ndarray  # (features, splitting rows): the position in the feature's order
    segment_size: int  # the length of each feature's segment of `rows` and `sorted_ranks`
    rows: np.ndarray  # the local indices of the stacked nodes, sorted by each feature
    sorted_ranks: np.ndarray  # the ranks of `rows` in that feature
    oob_rows: np.ndarray
    stack: np.ndarray  # of _NODE_DTYPE
    offsets: np.ndarray  # (stack depth, features): where each stacked node's `rows` start


class TreeBuilder(threading.local):
    """Grows trees in buffers that each thread reuses, to avoid page faults. A batch overwrites the previous one."""

    def __init__(self, data: TrainingSet, keys: np.ndarray) -> None:
        self._data, self._keys = data, keys
        self._capacity = 0

    def build_batch(self, tree_indices: range) -> TreeBatch:
        """Grow the trees whose random keys are at `tree_indices`."""
        data, keys = self._data, self._keys[tree_indices.start : tree_indices.stop]
        if len(keys) > self._capacity:
            self._workspace, self._buffer = _allocate_workspace(data), _allocate_batch(data, len(keys))
            self._capacity = len(keys)
        buffer = self._buffer
        buffer.oob_counts.fill(0)
        estimation_count, oob_count, leaf_count, split_count = _build_trees(data, self._workspace, keys, buffer)
        return TreeBatch(
            buffer.estimation_rows[:estimation_count],
            buffer.oob_rows[:oob_count],
            buffer.leaf_offsets[:leaf_count],
            buffer.oob_counts.copy(),
            buffer.splits[:split_count],
        )


def _allocate_workspace(data: TrainingSet) -> Workspace:
    """Return buffers large enough for any tree grown on `data`."""
    feature_count, row_count = data.features.ranks.shape
    # Each stacked node has at most half the splitting rows of the one below it, but may have all its out-of-bag rows.
    max_depth = data.max_splitting_rows.bit_length() + 1
    segment_size = 2 * data.max_splitting_rows + max_depth * _PADDING
    y, z, labels = np.zeros((3, data.max_splitting_rows + LANE_COUNT))
    return Workspace(
        sampled_rows=np.zeros(row_count + _PADDING, np.uint32),
        roles=np.full(row_count + LANE_COUNT, sampling.UNUSED, np.uint8),
        cluster_roles=np.empty(data.clusters.cluster_count + 1, np.uint8),
        slots=np.full(row_count + LANE_COUNT, _EMPTY_SLOT),
        candidates=np.empty(feature_count + LANE_COUNT, np.uint32),
        swap_indices=np.empty(row_count // 2, np.uint32),
        y=y,
        z=z,
        labels=labels if len(data.z) else y,
        local_positions=np.zeros((feature_count, data.max_splitting_rows + LANE_COUNT), np.int32),
        segment_size=segment_size,
        rows=np.zeros(feature_count * segment_size, np.uint32),
        sorted_ranks=np.zeros(feature_count * segment_size, np.int32),
        oob_rows=np.zeros(max_depth * (data.max_oob_rows + _PADDING), np.uint32),
        stack=np.empty(max_depth, _NODE_DTYPE),
        offsets=np.empty((max_depth, feature_count), np.int64),
    )


def _allocate_batch(data: TrainingSet, tree_count: int) -> TreeBatch:
    """Return an output buffer with capacity for the maximum number of leaves of `tree_count` trees."""
    sizes = [
        tree_count * data.max_estimation_rows + _PADDING,
        tree_count * data.max_oob_rows + _PADDING,
        3 * (tree_count * data.max_estimation_rows + 1),
        4 * tree_count * data.max_splitting_rows,
    ]
    block, offsets = np.empty(sum(sizes), np.uint32), itertools.accumulate(sizes, initial=0)
    estimation_rows, oob_rows, leaf_offsets, splits = (block[start:stop] for start, stop in itertools.pairwise(offsets))
    oob_counts = np.zeros(len(data.y), np.int32)
    return TreeBatch(
        estimation_rows, oob_rows, leaf_offsets.reshape(-1, 3), oob_counts, splits.view(np.int32).reshape(-1, 4)
    )


@compile_kernel
def _build_trees(
    data: TrainingSet, workspace: Workspace, keys: np.ndarray, batch: TreeBatch
) -> tuple[int, int, int, int]:
    """Fill `batch`, and return its numbers of estimation rows, out-of-bag rows, leaves and splits."""
    estimation_count = oob_count = leaf_count = 0
    split_count = len(keys)
    for tree in range(len(keys)):
        estimation_count = _initialize_root(data, workspace, keys[tree], tree, batch, estimation_count)
        top, left_size, first_split = 0, 0, split_count
        while top >= 0:
            has_pending_oob_rows = left_size > 0
            feature, left_size, left_sum = _find_best_split(data, workspace, top, split_count == first_split)
            if has_pending_oob_rows:  # deferred to here, where the CPU would stall on the result of the search
                _partition_oob_rows(data, workspace, top, batch, split_count - 1)
            if left_size:
                _split_node(data, workspace, top, feature, left_size, left_sum, batch, split_count)
                split_count += 1
                top += 1
            else:
                oob_count, leaf_count = _add_leaf(workspace, top, batch, oob_count, leaf_count)
                top -= 1
    return estimation_count, oob_count, leaf_count, split_count


@compile_inline
def _initialize_root(
    data: TrainingSet, workspace: Workspace, key: np.uint64, tree: int, batch: TreeBatch, estimation_start: int
) -> int:
    """Sample a tree's rows and push its root. Returns the new end of `batch.estimation_rows`."""
    sampled_rows, roles = workspace.sampled_rows, workspace.roles
    splitting_count, estimation_count = _sample_rows(data, workspace, key)
    label_sum = 0.0
    if len(data.z) == 0:
        for row in slice_unchecked(sampled_rows, 0, splitting_count):
            label_sum += data.y[row]
    for i in range(0, estimation_count, LANE_COUNT):
        store(batch.estimation_rows, estimation_start + i, load(sampled_rows, splitting_count + i))
    _gather_splitting_rows(data, workspace, splitting_count)
    oob_count = _append_rows_with_role(roles, sampling.OUT_OF_BAG, workspace.oob_rows, 0)
    for row in range(len(data.y)):
        batch.oob_counts[row] += roles[row] == sampling.OUT_OF_BAG
    root = workspace.stack[0]
    root["size"], root["free_offset"] = splitting_count, splitting_count + LANE_COUNT
    root["estimation_start"], root["estimation_stop"] = estimation_start, estimation_start + estimation_count
    root["oob_start"], root["oob_count"], root["oob_free_offset"] = 0, oob_count, oob_count + LANE_COUNT
    root["parent"], root["side"], root["parent_feature"] = tree, LEFT, 0
    root["key"], root["label_mean"] = sampling.derive_child_key(key, 0), label_sum / splitting_count
    _sort_root_rows(data.features, workspace, 0)
    return estimation_start + estimation_count


@compile_inline
def _sample_rows(data: TrainingSet, workspace: Workspace, key: np.uint64) -> tuple[int, int]:
    """Assign roles, list the splitting rows and then the estimation rows in `sampled_rows`, and return both counts."""
    clusters, sampled_rows, roles, row_count = data.clusters, workspace.sampled_rows, workspace.roles, len(data.y)
    unit_count, unit_roles = (
        (clusters.cluster_count, workspace.cluster_roles)
        if clusters.cluster_count
        else (row_count, slice_unchecked(roles, 0, row_count))
    )
    splitting_count, estimation_count = data.splitting_unit_count, data.estimation_unit_count
    units = slice_unchecked(sampled_rows, 0, unit_count)
    sampling.draw_roles(key, splitting_count, estimation_count, units, unit_roles, workspace.swap_indices)
    if not clusters.cluster_count:
        return splitting_count, estimation_count
    for row in range(row_count):
        role = unit_roles[clusters.labels[row]]
        roles[row] = role if clusters.has_weight[row] | (role == sampling.OUT_OF_BAG) else sampling.UNUSED
    splitting_count = _append_rows_with_role(roles, sampling.SPLITTING, sampled_rows, 0)
    sampled_count = _append_rows_with_role(roles, sampling.ESTIMATION, sampled_rows, splitting_count)
    return splitting_count, sampled_count - splitting_count


@compile_inline
def _append_rows_with_role(roles: np.ndarray, role: int, rows: np.ndarray, stop: int) -> int:
    """Append the rows that have `role` to `rows[:stop]`, and return the new `stop`. `roles` is padded with UNUSED."""
    for i in range(0, len(roles) - LANE_COUNT, LANE_COUNT):
        stop = _append_set_bits(rows, stop, i, to_bitmask(load(roles, i) == broadcast(np.uint8(role))))
    store(rows, stop, broadcast(np.uint32(0)))  # the padding is read too, so it must hold valid row indices
    return stop


@compile_inline
def _append_set_bits(indices: np.ndarray, stop: int, offset: int, bitmask: int) -> int:
    """Append `offset` plus the position of each set bit to `indices[:stop]`, and return the new `stop`."""
    store(indices, stop, broadcast(np.int32(offset)) + get_compress_permutation(bitmask))
    return stop + count_bits(bitmask)


@compile_inline
def _gather_splitting_rows(data: TrainingSet, workspace: Workspace, splitting_count: int) -> None:
    """Copy the splitting rows' `y` and `z` to contiguous buffers, for cache locality."""
    sampled_rows = workspace.sampled_rows
    if splitting_count >= _MIN_REORDERED_ROWS:
        _append_rows_with_role(workspace.roles, sampling.SPLITTING, sampled_rows, 0)
    for i in range(0, splitting_count, LANE_COUNT):
        store(workspace.y, i, gather(data.y, sampled_rows, i))
        if len(data.z):
            store(workspace.z, i, gather(data.z, sampled_rows, i))


@compile_inline
def _sort_root_rows(features: SortIndex, workspace: Workspace, feature: int) -> None:
    """Sort the root's splitting rows by `feature`."""
    positions, local_positions = features.positions[feature], workspace.local_positions[feature]
    size = workspace.stack[0]["size"]
    # Two loops, because the CPU may delay each load until the addresses of all earlier stores are known.
    for i in range(0, size, LANE_COUNT):
        store(local_positions, i, gather(positions, workspace.sampled_rows, i))
    for i in range(size):
        workspace.slots[np.uint32(local_positions[i])] = i
    workspace.offsets[0, feature] = offset = feature * workspace.segment_size
    _compact_slots(workspace.slots, features.sorted_ranks[feature], workspace.rows, workspace.sorted_ranks, offset)


@compile_inline
def _compact_slots(
    slots: np.ndarray, slot_ranks: np.ndarray, rows: np.ndarray, sorted_ranks: np.ndarray, offset: int
) -> None:
    """Copy the occupied `slots` and their ranks to `rows` and `sorted_ranks` at `offset`, and clear `slots`."""
    stop = offset
    if HAS_AVX2:
        for i in range(0, len(slots) - LANE_COUNT, LANE_COUNT):
            block = load(slots, i)
            occupied = to_bitmask(block > broadcast(_EMPTY_SLOT))
            store(slots, i, broadcast(_EMPTY_SLOT))
            store(rows, stop, permute(block, get_compress_permutation(occupied)))
            store(sorted_ranks, stop, permute(load(slot_ranks, i), get_compress_permutation(occupied)))
            stop += count_bits(occupied)
    else:
        for i in range(0, len(slots) - LANE_COUNT, LANE_COUNT):
            stop = _append_set_bits(rows, stop, i, to_bitmask(load(slots, i) > broadcast(_EMPTY_SLOT)))
        for i in range(offset, stop):
            slot = rows[uint64(i)]
            rows[uint64(i)], sorted_ranks[uint64(i)], slots[slot] = slots[slot], slot_ranks[slot], _EMPTY_SLOT
    store(rows, stop, broadcast(np.uint32(0)))


@compile_inline
def _is_terminal(node: np.void, data: TrainingSet) -> bool:
    """Return True if `node` is too small to split. With one estimation row, every split would be pruned."""
    return (node["size"] < data.min_split_size) | (node["estimation_stop"] - node["estimation_start"] <= 1)


@compile_inline
def _is_constant(sorted_ranks: np.ndarray, offset: int, size: int) -> bool:
    return sorted_ranks[uint64(offset)] == sorted_ranks[uint64(offset + size - 1)]


@compile_inline
def _find_best_split(data: TrainingSet, workspace: Workspace, top: int, is_root: bool) -> tuple[int, int, float]:
    """Return the top node's best feature, the left child's size (0 for a leaf) and its sum of centered labels."""
    node, offsets = workspace.stack[uint64(top)], workspace.offsets[uint64(top)]
    if _is_terminal(node, data):
        return 0, 0, 0.0
    size, key, min_node_size, z = node["size"], node["key"], data.min_node_size, workspace.z
    is_causal = len(data.z) > 0
    label_mean, mean_z, sum_of_squares = node["label_mean"], 0.0, 0.0
    if is_causal:
        offset = offsets[uint64(node["parent_feature"])]
        node_rows = slice_unchecked(workspace.rows, offset, offset + size + LANE_COUNT)
        mean_z, sum_of_squares = compute_causal_labels(node_rows, size, workspace.y, z, min_node_size, workspace.labels)
        label_mean = 0.0
        if sum_of_squares == 0:
            return 0, 0, 0.0
    if is_root:  # deferred to here, because small causal trees often end at the root
        for feature in range(1, len(offsets)):
            _sort_root_rows(data.features, workspace, feature)
    i = 0
    while i < len(offsets):
        store(workspace.candidates, i, make_sequence(i))
        i += prevent_unrolling(LANE_COUNT)
    candidates = slice_unchecked(workspace.candidates, 0, len(offsets))
    best = initialize_best_splits()
    for index in range(sampling.draw_candidate_count(key, data.candidate_quantiles)):
        offset = offsets[sampling.draw_next_item(key, candidates, index)]
        if _is_constant(workspace.sorted_ranks, offset, size):
            continue
        rows = slice_unchecked(workspace.rows, offset, offset + size + LANE_COUNT)
        ranks = slice_unchecked(workspace.sorted_ranks, offset, offset + size + LANE_COUNT)
        if is_causal:
            min_left = compute_min_causal_child_size(
                rows, 0, 1, z, mean_z, sum_of_squares, min_node_size, size - 2 * min_node_size
            )
            min_right = compute_min_causal_child_size(
                rows, size - 1, -1, z, mean_z, sum_of_squares, min_node_size, size - min_left
            )
            if min_left + min_right > size:
                continue
        else:
            min_left = min_right = compute_min_regression_child_size(size)
        best = scan_feature(rows, ranks, size, min_left, size - min_right, workspace.labels, label_mean, index, best)
    index, left_size, left_sum = select_best_split(best)
    return np.int64(candidates[uint64(index)]), left_size, left_sum  # type: ignore[return-value]


@compile_inline
def _split_node(
    data: TrainingSet,
    workspace: Workspace,
    top: int,
    feature: int,
    left_size: int,
    left_sum: float,
    batch: TreeBatch,
    split: int,
) -> None:
    """Record the split at index `split`, and replace the top node by its children, with the smaller one on top."""
    node, offsets = workspace.stack[uint64(top)], workspace.offsets[uint64(top)]
    ranks = data.features.ranks[uint64(feature)]
    size, free_offset, key, label_mean = node["size"], node["free_offset"], node["key"], node["label_mean"]
    threshold = workspace.sorted_ranks[uint64(offsets[uint64(feature)] + left_size - 1)]
    left_moves = 2 * left_size < size

    start, stop = node["estimation_start"], node["estimation_stop"]
    middle = partition_in_place(batch.estimation_rows, start, stop, ranks, threshold, workspace.sampled_rows)
    # A child with no estimation row is pruned: its out-of-bag rows and new rows go to its sibling.
    pruned_threshold = _ALL_RIGHT if middle == start else _ALL_LEFT if middle == stop else threshold
    batch.splits[uint64(node["parent"]), uint64(node["side"])] = split
    batch.splits[uint64(split), FEATURE], batch.splits[uint64(split), THRESHOLD] = feature, pruned_threshold

    left, right = workspace.stack[uint64(top + left_moves)], workspace.stack[uint64(top + 1 - left_moves)]
    left["size"], left["estimation_start"], left["estimation_stop"] = left_size, start, middle
    right["size"], right["estimation_start"], right["estimation_stop"] = size - left_size, middle, stop
    left["parent"], left["side"], left["parent_feature"] = split, LEFT, feature
    right["parent"], right["side"], right["parent_feature"] = split, RIGHT, feature
    left["key"], right["key"] = sampling.derive_child_key(key, 0), sampling.derive_child_key(key, 1)
    left["label_mean"] = label_mean + left_sum / left_size
    right["label_mean"] = label_mean - left_sum / (size - left_size)

    moved_size = min(left_size, size - left_size)
    workspace.stack[uint64(top + 1)]["free_offset"] = free_offset + moved_size + LANE_COUNT
    if _is_terminal(left, data) & _is_terminal(right, data):
        return
    # The rows are already partitioned in the split feature's order, so the smaller child is only copied.
    offset, new_offset = offsets[uint64(feature)], feature * workspace.segment_size + free_offset
    source, i = offset if left_moves else offset + left_size, 0
    while True:
        store(workspace.rows, new_offset + i, load(workspace.rows, source + i))
        store(workspace.sorted_ranks, new_offset + i, load(workspace.sorted_ranks, source + i))
        i += prevent_unrolling(LANE_COUNT)
        if i >= moved_size:
            break
    offsets[uint64(feature)] = offset + left_size * left_moves
    workspace.offsets[uint64(top + 1), uint64(feature)] = new_offset
    positions = workspace.local_positions[uint64(feature)]
    last_left = positions[workspace.rows[uint64(offset + left_size - 1)]]
    for index in range(len(offsets) - 1):
        other_feature = index + (index >= feature)
        offset, new_offset = offsets[uint64(other_feature)], other_feature * workspace.segment_size + free_offset
        if _is_constant(workspace.sorted_ranks, offset, size):  # never scanned again, so its rows are irrelevant
            new_offset = offset
        else:
            move_child_rows(
                workspace.rows, workspace.sorted_ranks, offset, size, new_offset, positions, last_left, left_moves
            )
        workspace.offsets[uint64(top + 1), uint64(other_feature)] = new_offset


@compile_inline
def _partition_oob_rows(data: TrainingSet, workspace: Workspace, top: int, batch: TreeBatch, split: int) -> None:
    """Partition the out-of-bag rows of `split` between its children, the top two nodes."""
    larger, smaller = workspace.stack[uint64(top - 1)], workspace.stack[uint64(top)]
    ranks, free_offset = data.features.ranks[uint64(smaller["parent_feature"])], larger["oob_free_offset"]
    threshold, left_moves = batch.splits[uint64(split), THRESHOLD], smaller["side"] == LEFT
    moved_count = move_child_rows(
        workspace.oob_rows, None, larger["oob_start"], larger["oob_count"], free_offset, ranks, threshold, left_moves
    )
    larger["oob_count"] -= moved_count
    smaller["oob_start"], smaller["oob_count"] = free_offset, moved_count
    smaller["oob_free_offset"] = free_offset + moved_count + LANE_COUNT


@compile_inline
def _add_leaf(workspace: Workspace, top: int, batch: TreeBatch, oob_start: int, leaf: int) -> tuple[int, int]:
    """Record the top node as a leaf unless it was pruned, and return the new counts of out-of-bag rows and leaves."""
    node, leaf_offsets = workspace.stack[uint64(top)], batch.leaf_offsets[uint64(leaf)]
    source, oob_count, i = node["oob_start"], node["oob_count"], 0
    while True:
        store(batch.oob_rows, oob_start + i, load(workspace.oob_rows, source + i))
        store(batch.oob_rows, oob_start + i + LANE_COUNT, load(workspace.oob_rows, source + i + LANE_COUNT))
        i += prevent_unrolling(2 * LANE_COUNT)
        if i >= oob_count:
            break
    leaf_offsets[ESTIMATION_START], leaf_offsets[ESTIMATION_STOP] = node["estimation_start"], node["estimation_stop"]
    leaf_offsets[OOB_STOP] = oob_start + oob_count
    batch.splits[uint64(node["parent"]), uint64(node["side"])] = ~leaf
    return oob_start + oob_count, leaf + (node["estimation_stop"] > node["estimation_start"])
