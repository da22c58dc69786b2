import numpy as np
import pytest

from itedist.estimation.stacking.cross_fitting import CrossFitting


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_cross_fitting(rng):
    """Return a factory of 5 folds with uneven weights."""
    return lambda row_count: CrossFitting.create(np.arange(row_count) % 5, rng.uniform(0.5, 2, row_count))
