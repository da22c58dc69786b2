"""The effect's distribution without a normality assumption, by deconvolution of the debiased estimator's residuals."""

from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.methods import debiased
from itedist.estimation.methods.mixture.posterior import CheckedPosterior, estimate_sd
from itedist.estimation.methods.mixture.sampling import sample_strata


def estimate(fit: ForestFit) -> CheckedPosterior:
    """Return the posterior of the effect's distribution."""
    moments = debiased.estimate(fit)
    strata = sample_strata(moments)
    value, lower, upper = estimate_sd(strata, fit.design.level)
    # The likelihood is insensitive to a few very large effects, which the moments include.
    sd = Estimate(value, min(lower, moments.sd.lower), max(upper, moments.sd.upper))
    return CheckedPosterior(moments, sd, strata)
