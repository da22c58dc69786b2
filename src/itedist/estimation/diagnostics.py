"""Tests of calibration and of variation beyond the CATE, and the sensitivity to κ = corr(Y0, ITE | x)."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr

from itedist.estimation.distributions import compute_positive_probability
from itedist.estimation.fit import ForestFit
from itedist.estimation.inference import SamplingDesign, regress
from itedist.estimation.intervals import Estimate

# The remainder includes the CATE's error, so it must exceed this proportion of the CATE's variance.
_REMAINDER_MARGIN = 0.1


class Calibration(NamedTuple):
    """The calibration test: coefficients (1 is ideal), their HC3 errors, and one-sided p-values."""

    mean: float
    mean_se: float
    mean_p: float
    differential: float
    differential_se: float
    differential_p: float


class Heterogeneity(NamedTuple):
    """The decomposition of the effect's variance into the CATE's variance and a remainder."""

    verdict: Literal["found", "not detected", "against assumptions"]
    remainder: Estimate  # the variance that the CATE does not explain, if κ = 0
    cate_variance: float
    share_explained: float  # NaN if the SD's interval includes 0
    sd: Estimate  # NaN if the verdict is "against assumptions"


class KappaPoint(NamedTuple):
    """The SD and PEP at one value of κ."""

    kappa: float
    root: str  # "larger" or "smaller"; "none" if this κ is incompatible with the data
    sd: float
    pep: float
    sd_lower: float
    sd_upper: float
    pep_lower: float
    pep_upper: float


def compute_calibration(fit: ForestFit) -> Calibration:
    """Test whether the mean CATE, and the CATE's deviations from it, predict the outcome."""
    mean_cate = fit.design.mean(fit.cate)
    regressors = np.column_stack([fit.z * mean_cate, fit.z * (fit.cate - mean_cate)])
    coefficients, errors, _, degrees_of_freedom = regress(fit.y, regressors, fit.design)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant CATE has no differential to test
        p_values = stdtr(degrees_of_freedom, -coefficients / errors)
    return Calibration(*np.column_stack([coefficients, errors, p_values]).ravel().tolist())


def assess_heterogeneity(
    design: SamplingDesign, remainder_scores: np.ndarray, variance_scores: np.ndarray, sd: Estimate
) -> Heterogeneity:
    """Test whether effects vary beyond the CATE, from the scores of the debiased estimator."""
    remainder, total_variance = design.estimate_mean(remainder_scores), design.mean(variance_scores)
    cate_variance = total_variance - remainder.value
    if remainder.upper < 0:
        return Heterogeneity("against assumptions", remainder, cate_variance, math.nan, Estimate(math.nan))
    # A negative estimate of the CATE's variance must not produce the interval [0, 0].
    sd = sd if sd.upper > 0 else sd._replace(upper=math.sqrt(remainder.upper))
    explained = float(np.clip(cate_variance / total_variance, 0, 1)) if sd.lower > 0 else math.nan
    is_significant = remainder.lower > _REMAINDER_MARGIN * max(0.0, cate_variance)
    return Heterogeneity("found" if is_significant else "not detected", remainder, cate_variance, explained, sd)


def compute_kappa_curve(
    fit: ForestFit, heterogeneity: Heterogeneity, means: np.ndarray, untreated_sd: float, kappas: Iterable[float]
) -> list[KappaPoint]:
    """Return the SD and PEP at each κ. The limits span the intervals of the remainder and, for the PEP, of the ATE."""
    remainder = heterogeneity.remainder

    def compute_sd(deviation_sd: float) -> float:
        return math.sqrt(max(0.0, heterogeneity.cate_variance + deviation_sd**2))

    def compute_pep(deviation_sd: float, ate: float = fit.ate.value) -> float:
        return fit.design.mean(compute_positive_probability(means + (ate - fit.ate.value), deviation_sd))

    points = []
    for kappa in kappas:
        shift = kappa * untreated_sd
        extremes = _solve_deviation_sd(shift, remainder.lower) + _solve_deviation_sd(shift, remainder.upper)
        if remainder.lower <= 0 <= remainder.upper:
            extremes.append(0.0)
        limits = (math.nan,) * 4
        if extremes:
            peps = [compute_pep(extreme, ate) for extreme in extremes for ate in (fit.ate.lower, fit.ate.upper)]
            limits = (compute_sd(min(extremes)), compute_sd(max(extremes)), min(peps), max(peps))
        roots = zip(("larger", "smaller"), _solve_deviation_sd(shift, remainder.value), strict=False)
        solutions = [KappaPoint(kappa, name, compute_sd(root), compute_pep(root), *limits) for name, root in roots]
        points += solutions or [KappaPoint(kappa, "none", math.nan, math.nan, *limits)]
    return points


def _solve_deviation_sd(shift: float, remainder: float) -> list[float]:
    """Return the roots σ ≥ 0 of σ² + 2·shift·σ = remainder, in descending order."""
    if (discriminant := shift**2 + remainder) < 0:
        return []
    radius = math.sqrt(discriminant)
    return [root for root in (radius - shift, -radius - shift) if root >= 0]
