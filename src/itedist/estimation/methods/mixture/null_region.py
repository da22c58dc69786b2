"""The rows that may form a subgroup whose effect is exactly 0.

The CATE's estimation error gives such rows small effects of either sign, so the PEP's interval must allow for them.
"""

import numpy as np
from scipy.special import chdtri

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.methods.debiased import DebiasedDistribution

_PROPORTION_STEP = 0.05
_CANDIDATE_PROPORTIONS = _PROPORTION_STEP * np.arange(19, 1, -1)
_MIN_DENSITY_RATIO = 2.5  # of the rows with |τ*| ≤ c to those with c < |τ*| ≤ 2c
_SIGNIFICANCE_LEVEL = 0.01
_MIN_T_STATISTIC = 3.0  # for the largest of the candidates' correlated tests


def find_null_region(moments: DebiasedDistribution) -> np.ndarray:
    """Return the mask of the largest cluster of CATEs around 0 in which the sharp null is not rejected."""
    fit, design, magnitudes = moments.fit, moments.fit.design, np.abs(moments.means)
    for radius in design.quantiles(magnitudes, _CANDIDATE_PROPORTIONS):
        mask = magnitudes <= radius
        proportion = design.mean(mask)
        if mask.all() or proportion < _MIN_DENSITY_RATIO * (design.mean(magnitudes <= 2 * radius) - proportion):
            continue
        # Without evidence that the other rows have larger effects, the prior's point mass covers the sharp null.
        contrast = (mask - proportion) * np.sign(moments.means) * fit.scores
        if _compute_t_statistic(-contrast, design) < _MIN_T_STATISTIC:
            continue
        # Under the sharp null the effect's mean, its slope on the CATE, and its variance are all 0.
        centered = moments.means - design.mean(mask * moments.means) / proportion
        tested_scores = fit.scores, centered * fit.scores, moments.remainder_scores
        statistic = sum(_compute_t_statistic(mask * scores, design) ** 2 for scores in tested_scores)
        if statistic < chdtri(len(tested_scores), _SIGNIFICANCE_LEVEL):
            # The boundary lies between this candidate and the next larger one.
            return magnitudes <= design.quantiles(magnitudes, np.array(min(1.0, proportion + _PROPORTION_STEP)))
    return np.zeros(len(magnitudes), bool)


def _compute_t_statistic(scores: np.ndarray, design: SamplingDesign) -> float:
    error = design.compute_standard_error(scores)
    return design.mean(scores) / error if error else 0.0
