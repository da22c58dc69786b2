"""The PEP under assumption 4 on the log scale.

The true PEP is the same for any increasing transformation of the outcome, but assumption 4 holds for at most one.
"""

import numpy as np

from itedist.estimation.estimands import parse_estimand
from itedist.estimation.intervals import Estimate
from itedist.estimator.resampling import BootstrapOptions
from itedist.estimator.results import FitResults
from itedist.exceptions import FitError

_MAX_NEGATIVE_PROPORTION = 0.001  # of rows; a single negative value, such as a refund, is always allowed


def has_log_scale(outcome: np.ndarray) -> bool:
    """Return True if `outcome` is positive, except for zeros and rare negative values."""
    return bool((outcome > 0).any() and (outcome < 0).sum() <= max(1, _MAX_NEGATIVE_PROPORTION * len(outcome)))


def estimate_log_scale_pep(results: FitResults, resamples: int) -> Estimate:
    """Return the PEP from a fit of the log outcome, or raise `FitError` with the reason for withholding it."""
    outcome, estimand = results.fit.data.outcome, parse_estimand("pep")
    # Half the smallest positive value keeps the zeros below every other value.
    log_results = results.refit_outcome(np.log(outcome.clip(outcome[outcome > 0].min() / 2)))
    log_results.bounds = results.bounds  # they bound the same probability on both scales
    if log_results.withheld:
        raise FitError(log_results.withheld)
    return log_results.compute_estimates([estimand], BootstrapOptions(resamples))[0]
