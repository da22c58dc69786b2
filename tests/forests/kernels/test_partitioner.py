"""The vectorized partition, against a plain Lomuto partition."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itedist.forests.kernels.jit import compile_kernel
from itedist.forests.kernels.partitioner import partition_in_place
from itedist.forests.kernels.simd import LANE_COUNT


@compile_kernel
def run_partition(rows, start, stop, ranks, threshold, scratch):
    return partition_in_place(rows, start, stop, ranks, threshold, scratch)


@given(
    size=st.integers(0, 400) | st.just(4500),
    start=st.integers(0, 9),
    left_percent=st.integers(0, 100),
    seed=st.integers(0, 2**32),
)
def test_partition_in_place_matches_lomuto_order(size, start, left_percent, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(start + size + LANE_COUNT).astype(np.uint32)
    ranks = rng.integers(1, 101, len(rows), np.int32)
    expected, middle = rows.tolist(), start
    for i in range(start, start + size):
        expected[i], expected[middle] = expected[middle], expected[i]
        middle += int(ranks[expected[middle]] <= left_percent)
    assert run_partition(rows, start, start + size, ranks, left_percent, np.empty(size, np.uint32)) == middle
    assert rows.tolist() == expected
