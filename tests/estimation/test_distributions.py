import numpy as np
import pytest

from itedist.estimation.distributions import compute_silverman_bandwidth


@pytest.mark.parametrize(("values", "expected"), [([1, 2, 4, 8, 16], 2.9207539), ([3, 3, 3], 2.1674022)])
def test_silverman_bandwidth_matches_r(values, expected):
    assert compute_silverman_bandwidth(np.array(values, float)) == pytest.approx(expected)
