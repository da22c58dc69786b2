"""The plain causal forest, which takes each row's CATE as its individual effect."""

import math

import numpy as np

from itedist.estimation.distributions import GaussianMixture
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate


def estimate(fit: ForestFit) -> GaussianMixture:
    """Return the distribution with a point mass at each row's CATE."""
    zeros = np.zeros(len(fit.cate))
    return GaussianMixture(fit, Estimate(math.sqrt(fit.design.variance(fit.cate, ddof=1))), fit.cate, zeros, zeros)
