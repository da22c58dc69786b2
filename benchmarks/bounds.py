"""Compare the bounds on the PEP with the sharp bounds and, with --peer, with the `dualbounds` package."""

import argparse
import time

import numpy as np
import pandas as pd
from common import print_means
from scipy import stats
from scipy.special import expit

from itedist import ExtendedCausalForest

# Each arm's conditional outcome distribution. The Gaussian ones are those of the main scenario at ρ = 0 and ρ = 1.
ARM_DISTRIBUTIONS = {
    "gaussian": lambda s, b, x: (stats.norm(0.8 * s + 0.5 * b, 1.6), stats.norm(0.45 + 0.9 * s + 0.65 * b, 2.126)),
    "proxy": lambda s, b, x: (stats.norm(0.8 * s + 0.5 * b, 1.6), stats.norm(0.45 + 0.9 * s + 0.65 * b + 1.4 * x, 1.6)),
    "two-valued": lambda s, b, x: (stats.bernoulli(expit(b - 0.5)), stats.bernoulli(expit(b + 0.8 * x))),
    "count": lambda s, b, x: (stats.poisson(np.exp(0.3 + 0.5 * b)), stats.poisson(np.exp(0.6 + 0.5 * b + 0.3 * x))),
}


def simulate_data(outcome_type, row_count, replicate):
    """Return the outcome, treatment and features of one replicate."""
    rng = np.random.default_rng([row_count, replicate])
    X = np.column_stack([rng.random(row_count) < 0.5, rng.normal(size=(row_count, 2))])
    treated = rng.random(row_count) < expit(-1.7 - 0.1 * X[:, 0] + 0.4 * X[:, 1])
    potential_outcomes = [distribution.rvs(random_state=rng) for distribution in ARM_DISTRIBUTIONS[outcome_type](*X.T)]
    return np.choose(treated, potential_outcomes).astype(float), 1 * treated, X


def compute_sharp_bounds(outcome_type):
    """Return the Makarov bounds, averaged over quasi-random features."""
    uniform = stats.qmc.Sobol(3, rng=0).random(2**14).T
    untreated, treated = ARM_DISTRIBUTIONS[outcome_type](uniform[0] < 0.5, *stats.norm.ppf(uniform[1:]))
    t = (np.arange(-1, 40) if outcome_type in ("two-valued", "count") else np.linspace(-15, 15, 601))[:, None]
    lower = (untreated.cdf(t) - treated.cdf(t)).max(axis=0).clip(0)
    return lower.mean(), 1 + (untreated.cdf(t - 1e-9) - treated.cdf(t)).min(axis=0).clip(None, 0).mean()


def estimate_with_itedist(data, options):
    y, treated, X = data
    return ExtendedCausalForest(n_estimators=options.trees).fit(y, treated, X=X).pep_bounds()


def estimate_with_dualbounds(data, options):
    from dualbounds.generic import DualBounds

    y, treated, X = data
    model = DualBounds(lambda y0, y1, x: y1 > y0, outcome=y, treatment=treated, covariates=X).fit(verbose=False)
    return *model.estimates, *model.cis


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcome_types", nargs="*", default=list(ARM_DISTRIBUTIONS))
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--trees", type=int, default=2000)
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    estimate_with_itedist(simulate_data("count", 500, 0), options)  # warm-up: imports and compiles
    estimators = {"itedist": estimate_with_itedist} | ({"dualbounds": estimate_with_dualbounds} if options.peer else {})
    for outcome_type in options.outcome_types:
        sharp_lower, sharp_upper = compute_sharp_bounds(outcome_type)
        for package, estimate_bounds in estimators.items():
            records = []
            for replicate in range(options.replicates):
                data, start_time = simulate_data(outcome_type, options.rows, replicate), time.process_time()
                lower, upper, lower_limit, upper_limit = estimate_bounds(data, options)
                covers = lower_limit <= sharp_lower and sharp_upper <= upper_limit
                records.append(
                    {"lower": lower, "upper": upper, "lower_limit": lower_limit, "upper_limit": upper_limit}
                    | {"coverage": covers, "seconds": time.process_time() - start_time}
                )
            print_means(
                f"{outcome_type}, sharp {sharp_lower:.3f} to {sharp_upper:.3f}, {package}", **pd.DataFrame(records)
            )
