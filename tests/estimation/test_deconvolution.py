import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itedist.estimation.deconvolution.gaussians import Mixtures
from itedist.estimation.deconvolution.sampler import sample_posterior


@given(st.integers(0, 999))
def test_fourier_transform_matches_closed_form(seed):
    weights, means, sds = np.random.default_rng(seed).uniform(0, 3, (3, 4, 2))
    t = 0.3 * np.arange(100)[:, None, None]
    expected = (weights * np.exp(-1j * t * means - (t * sds) ** 2 / 2)).sum(axis=1).T
    np.testing.assert_allclose(Mixtures(weights, means, sds).transform(0.3, 100), expected, atol=1e-10)


def test_sampler_matches_conjugate_posterior():
    """One observation of 2, with an SD of 0.1, in the first dimension. The others keep their prior."""
    draws, log_evidence = sample_posterior(lambda x: -0.5 * ((x[0] - 2) / 0.1) ** 2, 6, np.random.default_rng(0))
    assert (draws[0].mean(), draws[0].std()) == pytest.approx((2 / 1.01, 0.1 / 1.01**0.5), abs=0.02)
    assert (draws[1:].mean(), draws[1:].std()) == pytest.approx((0, 1), abs=0.15)
    expected_evidence = 0.1 * np.sqrt(2 * np.pi) * stats.norm.pdf(2, scale=1.01**0.5)
    assert log_evidence == pytest.approx(np.log(expected_evidence), abs=0.25)
