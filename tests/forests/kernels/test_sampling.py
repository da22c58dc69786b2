import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itedist.forests.kernels.sampling import compute_candidate_quantiles, generate_tree_keys


@given(entropy=st.integers(0, 2**128), tree_count=st.integers(1, 3000))
def test_generate_tree_keys_matches_numpy(entropy, tree_count):
    seed = np.random.SeedSequence(entropy, spawn_key=[tree_count])
    assert np.array_equal(generate_tree_keys(seed, tree_count), seed.generate_state(tree_count, np.uint64))


@pytest.mark.parametrize(("feature_count", "poisson_mean"), [(1, 1), (3, 3), (30, 26), (100, 30)])
def test_candidate_quantiles_have_clipped_poisson_mean(feature_count, poisson_mean):
    counts = np.arange(200)
    expected = stats.poisson.pmf(counts, poisson_mean) @ counts.clip(1, feature_count)
    assert compute_candidate_quantiles(feature_count).mean() == pytest.approx(expected, abs=0.002)
