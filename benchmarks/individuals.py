"""Coverage of the intervals for new rows, size and power of the tests of effect modification, and the risk ratio.

Usage: individuals.py MEASURE REPLICATE_COUNT [SCENARIO ...], where MEASURE is a key of `MEASURES`.

Each replicate fits the estimator once, with stacked nuisances and 200 trees, and scores 1,000 new rows. A width is the
mean over those rows. The oracle is the equal-tailed interval of the effect's true distribution given the features.
"""

import functools
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import measure_cpu_seconds, print_means
from scipy.special import expit, ndtri

from itedist import ExtendedCausalForest

TREE_COUNT, TEST_SIZE, ALPHA = 200, 1000, 0.05


class Sample(NamedTuple):
    """Features and outcome distributions. The effect's deviation from `cate` has `correlation` with Y0's noise."""

    X: np.ndarray
    propensity: np.ndarray | float
    baseline: np.ndarray  # E[Y0 | x]
    cate: np.ndarray | float
    noise_sd: np.ndarray | float = 1.0
    effect_sd: np.ndarray | float = 0.0
    correlation: float = 0.0
    response_rate: float = 1.0  # the others have an effect of 0

    def draw_outcomes(self, rng):
        """Return the observed outcome, the treatment and the individual effect."""
        noise, independent = rng.normal(size=(2, len(self.X)))
        deviation = self.correlation * noise + np.sqrt(1 - self.correlation**2) * independent
        effect, treatment = self.cate + self.effect_sd * deviation, rng.random(len(self.X)) < self.propensity
        if self.response_rate < 1:
            effect *= (rng.random(len(self.X)) < self.response_rate) / self.response_rate
        return self.baseline + self.noise_sd * noise + treatment * effect, treatment, effect


def draw_main(rng, n, rho=0.0, correlation=0.0):
    """The main scenario, in which the third feature has correlation `rho` with the effect's modifier."""
    sex, pressure, proxy = rng.integers(2, size=n), *rng.normal(size=(2, n))
    cate, baseline = 0.45 + 0.1 * sex + 0.15 * pressure + 1.4 * rho * proxy, 5.9 + 0.8 * sex + 0.5 * pressure
    X, propensity = np.column_stack([sex, pressure, 2.8 * proxy]), expit(-1.7 - 0.1 * sex + 0.4 * pressure)
    return Sample(X, propensity, baseline, cate, 1.6, 1.4 * np.sqrt(1 - rho**2), correlation)


def draw_confounded(rng, n, **fields):
    """A constant CATE with one confounder. A field may be a function of the features."""
    X = rng.normal(size=(n, 4))
    sample = Sample(X, expit(0.7 * X[:, 0]), X[:, 0] + 0.5 * X[:, 1], 0.5)
    return sample._replace(**{name: value(X) if callable(value) else value for name, value in fields.items()})


def draw_spike(rng, n):
    """The CATE of Wager and Athey (2018), with 10 features and independent noise of SD 1 in each arm."""
    X = rng.random((n, 10))
    cate = 4 * expit(12 * X[:, :2] - 6).prod(axis=1)
    return Sample(X, 0.5, -cate / 2, cate, effect_sd=np.sqrt(2), correlation=-np.sqrt(0.5))


def draw_nie_wager(rng, n, setup):
    """Setups A to D of Nie and Wager (2021), with 6 features and a noise SD of 1."""
    X = rng.random((n, 6)) if setup == "A" else rng.normal(size=(n, 6))
    a, b, c, d, e, _ = X.T
    sine, left, right = np.sin(np.pi * a * b), np.maximum(a + b + c, 0), np.maximum(d + e, 0)
    propensity, mean, cate = {
        "A": (sine.clip(0.1, 0.9), sine + 2 * (c - 0.5) ** 2 + d + e / 2, (a + b) / 2),
        "B": (0.5, np.maximum(a + b, c).clip(0) + right, a + np.logaddexp(0, b)),
        "C": (expit(-b - c), 2 * np.logaddexp(0, a + b + c), 1.0),
        "D": (1 / (1 + np.exp(-a) + np.exp(-b)), (left + right) / 2, left - right),
    }[setup]
    return Sample(X, propensity, mean - cate / 2, cate)


def draw_one_modifier(rng, n):
    """The tenth of 20 features modifies the effect. Features i and j have correlation 0.7 ** |i − j|."""
    X = rng.multivariate_normal(np.zeros(20), 0.7 ** np.abs(np.subtract.outer(range(20), range(20))), n)
    return Sample(X, expit(0.5 * X[:, 0]), X[:, 0] + X[:, 5], 0.5 + 0.5 * X[:, 9], effect_sd=0.5)


# In every scenario with a noise or effect SD that varies, the third feature drives it.
SCENARIOS = {
    "main": draw_main,
    "main_rho_1": functools.partial(draw_main, rho=1.0),
    "positive_correlation": functools.partial(draw_main, correlation=0.9),
    "negative_correlation": functools.partial(draw_confounded, effect_sd=2.0, correlation=-0.99),
    "noise_by_feature": functools.partial(
        draw_confounded,
        noise_sd=lambda X: np.exp(X[:, 2] / 2),
        effect_sd=lambda X: 2 * np.exp(X[:, 2] / 2),
        correlation=-0.9,
    ),
    "variance_by_feature": functools.partial(draw_confounded, noise_sd=0.5, effect_sd=lambda X: 3.0 * (X[:, 2] > 0)),
    "spike": draw_spike,
    "nonresponders": functools.partial(draw_confounded, cate=1.2, response_rate=0.3),
    **{f"nie_wager_{setup}": functools.partial(draw_nie_wager, setup=setup) for setup in "ABCD"},
    "constant": draw_confounded,
    "one_modifier": draw_one_modifier,
}


def fit_model(draw, n, rng, **parameters):
    sample = draw(rng, n)
    outcome, treatment, _ = sample.draw_outcomes(rng)
    model = ExtendedCausalForest(n_estimators=TREE_COUNT, random_state=int(rng.integers(2**31)), **parameters)
    return model.fit(outcome, treatment, X=sample.X)


def score_intervals(draw, rng, with_assumption_4=False):
    """Score the rows in the overlap population, whose proportion is `predicted`.

    Only the interval under assumption 4 depends on the method, so without it the cheapest method is used.
    """
    model = fit_model(draw, 2000, rng, method="mixture" if with_assumption_4 else "crf", nuisances="blended")
    test = draw(rng, TEST_SIZE)
    effect, is_upper_half = test.draw_outcomes(rng)[2], test.X[:, 2] > np.median(test.X[:, 2])
    intervals = {"cate": model.effect_interval(test.X, ALPHA)}
    scores = {"predicted": np.isfinite(intervals["cate"]).mean()}
    scores["oracle_width"] = -2 * ndtri(ALPHA / 2) * np.mean(test.effect_sd) if test.response_rate == 1 else np.nan
    dependences = ["any", "independent_outcomes"]
    if with_assumption_4:
        scores["withheld"] = bool(model.results_.withheld)
        dependences += [] if scores["withheld"] else ["independent_effect"]
    intervals |= {name: model.predict_ite_interval(test.X, ALPHA, name) for name in dependences}
    for name, (lower, upper) in intervals.items():
        truth = test.cate if name == "cate" else effect
        is_covered = pd.Series((lower <= truth) & (truth <= upper), dtype=float).where(np.isfinite(lower))
        scores |= {f"{name}_coverage": is_covered.mean(), f"{name}_width": np.nanmean(upper - lower)}
        if name == "any":
            scores["any_lower_half"], scores["any_upper_half"] = is_covered.groupby(is_upper_half).mean()
    return scores


def score_econml(draw, rng):
    """Score EconML's `effect_interval` on the data of `score_intervals`, with boosted trees as its nuisance models."""
    from econml.dml import CausalForestDML
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    sample = draw(rng, 2000)
    outcome, treatment, _ = sample.draw_outcomes(rng)
    model = CausalForestDML(
        model_y=HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=8, random_state=0),
        model_t=HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=4, random_state=0),
        discrete_treatment=True,
        n_jobs=1,
        random_state=int(rng.integers(2**31)),
    )
    test = draw(rng, TEST_SIZE)
    lower, upper = model.fit(outcome, treatment, X=sample.X).effect_interval(test.X, alpha=ALPHA)
    return {"cate_coverage": np.mean((lower <= test.cate) & (test.cate <= upper)), "cate_width": np.mean(upper - lower)}


def score_tests(draw, rng):
    """Return the rejections at 1,000 rows. They do not depend on the method, so the cheapest one is used."""
    model = fit_model(draw, 1000, rng, method="crf", nuisances="blended")
    ranking = model.rank_modifiers()
    p_values = {"gates": model.estimate_gates()["difference_p"].max(), **model.estimate_rate()["p_value"]}
    p_values["any_modifier"] = ranking["adjusted_p_value"].min()
    return {name: p_value < ALPHA for name, p_value in p_values.items()} | {"tenth_is_first": ranking.index[0] == 9}


def score_risk_ratio(draw, rng):
    """Score the risk ratio at 1,000 rows. Treatment multiplies a risk that rises with the baseline by 1.5."""
    sample = draw(rng, 1000)
    treatment = rng.random(1000) < sample.propensity
    outcome = rng.random(1000) < 0.6 * expit(sample.baseline - 0.5) * 1.5**treatment
    model = ExtendedCausalForest(n_estimators=TREE_COUNT).fit(outcome, treatment, X=sample.X)
    estimate, lower, upper = model.summarize_arms().loc["ratio"]
    crude = outcome[treatment].mean() / outcome[~treatment].mean()
    return {"coverage": lower <= 1.5 <= upper, "estimate": estimate, "crude": crude}


def score_speed(draw, rng):
    """Return CPU seconds with the default number of trees, for the first call and a later one."""
    sample, X_new = draw(rng, 2000), draw(rng, TEST_SIZE).X
    model = ExtendedCausalForest().fit(*sample.draw_outcomes(rng)[:2], X=sample.X)
    return {name: measure_cpu_seconds(model.predict_individuals, X_new) for name in ("first_call", "second_call")}


CATE_SCENARIOS = ["main_rho_1", *(f"nie_wager_{setup}" for setup in "ABCD")]
MEASURES = {
    "intervals": (
        score_intervals,
        ["positive_correlation", "negative_correlation", "noise_by_feature", *CATE_SCENARIOS],
    ),
    "all_intervals": (
        functools.partial(score_intervals, with_assumption_4=True),
        ["main", "variance_by_feature", "spike", "nonresponders"],
    ),
    "econml": (score_econml, ["main", "spike", *CATE_SCENARIOS]),
    "tests": (score_tests, ["constant", "one_modifier"]),
    "risk_ratio": (score_risk_ratio, ["constant"]),
    "speed": (score_speed, ["main", "spike"]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    score, default_names = MEASURES[sys.argv[1]]
    for name in sys.argv[3:] or default_names:
        rngs = (np.random.default_rng([seed, *name.encode()]) for seed in range(int(sys.argv[2])))
        print_means(name, **pd.DataFrame(score(SCENARIOS[name], rng) for rng in rngs))
