"""The results of one fit: its estimates, the reasons for withholding any, and the cautions.

The class, the terminal, the CSV files and the report all read them here. Each is computed on first access.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from itedist.estimation import coherence
from itedist.estimation.bootstrap import Resample
from itedist.estimation.bounds import Bounds, estimate_bounds
from itedist.estimation.diagnostics import Heterogeneity, KappaPoint
from itedist.estimation.distributions import FittedDistribution
from itedist.estimation.estimands import Estimand, GroundTruth
from itedist.estimation.fit import Dataset, ForestFit, TargetFunction
from itedist.estimation.intervals import Estimate, compute_percentile_interval
from itedist.estimation.methods import debiased, extended
from itedist.estimation.methods.registry import METHODS
from itedist.estimation.nuisances import Nuisances
from itedist.estimator.resampling import BootstrapOptions, run_bootstrap

_BOUNDED_KEYS = ("pep", "below(0.0)")  # in the order of `FitResults.bounds`
_MIN_RELIABLE_ARM_SIZE = 100
_MIN_RELIABLE_CLUSTER_COUNT = 30
# The other methods' targets depend on the CATE, so they need a second pass over the causal forest.
_PLANNED_TARGETS: dict[str, list[TargetFunction]] = {"crf": [], "extended": [extended.compute_square_residuals]}


class Caution(NamedTuple):
    title: str
    text: str


class FitResults:
    """A method's results on a fit. `distribution` and `moments` are given only to restore stored results.

    `is_checked` is False for a model pickled in format 1 or 2, whose estimates stay as they were first reported.
    """

    def __init__(
        self,
        fit: ForestFit,
        method: str,
        distribution: FittedDistribution | None = None,
        moments: debiased.DebiasedDistribution | None = None,
        is_checked: bool = True,
    ) -> None:
        self.fit, self.method, self.is_checked = fit, method, is_checked
        self.is_binary = coherence.is_binary(fit.data.outcome)
        self.distribution = distribution or METHODS[_select_method(method, fit.data.outcome)].estimate(fit).unchecked
        self.resamples: list[Resample] = []  # drawn so far; each value maps an estimand's key to its estimate
        if moments:
            self.moments = moments
        fit.clear_cache()

    @functools.cached_property
    def moments(self) -> debiased.DebiasedDistribution:
        """The debiased estimates, on which the test for variation and the κ curve are based for every method."""
        moments = debiased.estimate(self.fit)
        self.fit.clear_cache()
        return moments

    @functools.cached_property
    def heterogeneity(self) -> Heterogeneity:
        """The test for variation. Its SD is NaN if it is not identified, or if it contradicts the verdict."""
        raw = self.moments.heterogeneity
        if self.is_checked and (self.non_identification_reason or coherence.contradicts_variation(raw.sd, raw)):
            return raw._replace(share_explained=math.nan, sd=Estimate(math.nan))
        return raw

    @functools.cached_property
    def bounds(self) -> tuple[Bounds, Bounds]:
        """The bounds on P(ITE > 0) and on P(ITE < 0)."""
        return estimate_bounds(self.fit)

    @functools.cached_property
    def non_identification_reason(self) -> str | None:
        """The reason why the outcome identifies no SD or PEP, for any value of κ, or None."""
        if self.is_checked:
            return coherence.explain_non_identification(self.fit)
        return coherence.explain_boundary(self.fit.data.outcome)

    @functools.cached_property
    def cate_withholding_reason(self) -> str | None:
        """The reason for withholding summaries of the CATE, or None."""
        return coherence.explain_cate_disagreement(self.fit, self.fit.cate) if self.is_checked else None

    @functools.cached_property
    def withheld(self) -> str | None:
        """The reason for withholding the estimates that need assumption 4, or None."""
        if reason := self.non_identification_reason or self.cate_withholding_reason:
            return reason
        if self.is_checked:
            return coherence.explain_incoherence(self.fit, self.distribution, self.heterogeneity, self.bounds[0])
        return coherence.explain_negative_variance(self.heterogeneity)

    @property
    def cautions(self) -> list[Caution]:
        data, cautions = self.fit.data, []
        if not self.non_identification_reason and _is_count_like(data.outcome):
            text = "The outcome looks like a count, whose variance depends on its mean. Rely on the bounds."
            cautions.append(Caution("Assumption 4 is implausible here.", text))
        undercoverage = "With so few, the intervals cover the true value less than 95% of the time."
        if (arm_size := int(min(data.treatment.sum(), (1 - data.treatment).sum()))) < _MIN_RELIABLE_ARM_SIZE:
            cautions.append(Caution(f"One arm has only {arm_size} rows.", undercoverage))
        cluster_count = data.design.count_units(len(data.outcome))
        if data.groups is not None and cluster_count < _MIN_RELIABLE_CLUSTER_COUNT:
            cautions.append(Caution(f"There are only {cluster_count} clusters.", undercoverage))
        return cautions

    def get_withholding_reason(self, estimand: Estimand) -> str | None:
        return None if estimand.is_shared else self.withheld

    def select_resampled(self, estimands: Sequence[Estimand]) -> list[Estimand]:
        """Return the estimands that are not withheld and whose intervals need the bootstrap."""
        return [
            estimand
            for estimand in estimands
            if METHODS[self.method].needs_bootstrap(estimand) and not self.get_withholding_reason(estimand)
        ]

    def compute_estimates(self, estimands: Sequence[Estimand], options: BootstrapOptions) -> list[Estimate]:
        """Return the estimates with their intervals, including those that are withheld."""
        estimates = {estimand.key: estimand.estimate(self.distribution, GroundTruth()) for estimand in estimands}
        if "sd" in estimates and estimates["sd"].upper == 0:  # the estimate of the CATE's variance was negative
            estimates["sd"] = self.heterogeneity.sd
        resampled = list(filter(METHODS[self.method].needs_bootstrap, estimands)) if options.resamples else []
        for key in (estimand.key for estimand in resampled):
            values = np.array([resample.value[key] for resample in self._get_resamples(resampled, options)])
            estimates[key] = Estimate(estimates[key].value, *compute_percentile_interval(values))
        return [self.clip_to_bounds(estimand, estimates[estimand.key]) for estimand in estimands]

    def clip_to_bounds(self, estimand: Estimand, estimate: Estimate) -> Estimate:
        """Return `estimate` within the confidence limits of its bounds, if it has any and is not withheld."""
        if not self.is_checked or estimand.key not in _BOUNDED_KEYS or self.withheld:
            return estimate
        return coherence.clip_to_bounds(estimate, self.bounds[_BOUNDED_KEYS.index(estimand.key)])

    def tabulate_kappa_curve(self, kappas: Iterable[float]) -> pd.DataFrame:
        """Return the SD and PEP at each κ, which are NaN if the outcome does not identify them."""
        table = pd.DataFrame(self.moments.compute_kappa_curve(kappas), columns=KappaPoint._fields)
        table.attrs["withheld"] = reason = self.non_identification_reason if self.is_checked else None
        if reason:
            table[table.columns.difference(["kappa", "root"])] = math.nan
        return table

    def summarize(self, estimands: Sequence[Estimand], options: BootstrapOptions) -> pd.DataFrame:
        """Return a table of the estimates with their intervals, in which withheld estimates are NaN."""
        reported = [estimand for estimand in estimands if not self.get_withholding_reason(estimand)]
        estimates = dict(zip(reported, self.compute_estimates(reported, options), strict=True))
        names = [estimand.name for estimand in estimands]
        table = tabulate_estimates(names, [estimates.get(estimand, Estimate(math.nan)) for estimand in estimands])
        resamples = self.resamples[: options.resamples] if self.select_resampled(estimands) else []
        redraws = sum(resample.redraws for resample in resamples)
        table.attrs = {"resamples": len(resamples), "redraws": redraws, "withheld": self.withheld}
        return table

    def subset(self, rows: np.ndarray) -> FitResults:
        """Return the method's results on `rows` of the same fit."""
        subset = FitResults(self.fit.subset(rows), self.method, is_checked=self.is_checked)
        subset.non_identification_reason = self.non_identification_reason or subset.non_identification_reason
        subset.cate_withholding_reason = self.cate_withholding_reason  # shrinkage biases a subgroup's mean CATE
        return subset

    def refit_outcome(self, outcome: np.ndarray) -> FitResults:
        """Return the results for another outcome, with the same rows and propensities."""
        return FitResults(self.fit.refit_outcome(outcome), self.method, is_checked=self.is_checked)

    def _get_resamples(self, estimands: Sequence[Estimand], options: BootstrapOptions) -> list[Resample]:
        """Return `options.resamples` resamples, computing those that are not cached."""
        if not all(estimand.key in resample.value for resample in self.resamples for estimand in estimands):
            self.resamples = []
        if len(self.resamples) < options.resamples:
            statistic = functools.partial(_estimate_resample, self.method, estimands)
            self.resamples += run_bootstrap(self.fit, statistic, options, len(self.resamples))
        return self.resamples[: options.resamples]


def tabulate_estimates(names: Sequence[str], estimates: Sequence[Estimate]) -> pd.DataFrame:
    return pd.DataFrame(list(map(tuple, estimates)), pd.Index(names, name="estimand"), ["estimate", "lower", "upper"])


def fit_method(nuisances: Nuisances, method: str) -> FitResults:
    """Fit the causal forest and `method` to the data of `nuisances`."""
    data = nuisances.data
    planned_targets = _PLANNED_TARGETS.get(_select_method(method, data.outcome))
    fit = ForestFit(data, nuisances.settings, nuisances.seed, nuisances, planned_targets=planned_targets)
    return FitResults(fit, method)


def _select_method(method: str, outcome: np.ndarray) -> str:
    """Return `method`, or "crf" for a binary outcome, whose distribution of effects is not identified."""
    return "crf" if coherence.is_binary(outcome) else method


def compute_point_estimates(fit: ForestFit, method: str, estimands: Sequence[Estimand]) -> dict[str, float]:
    """Run `method` on `fit`, and return its point estimates by estimand key."""
    distribution = METHODS[method].estimate(fit)
    return {estimand.key: estimand.estimate(distribution, GroundTruth()).value for estimand in estimands}


def _estimate_resample(method: str, estimands: Sequence[Estimand], resample: Dataset) -> dict[str, float]:
    return compute_point_estimates(resample.fit, method, estimands)


def _is_count_like(outcome: np.ndarray) -> bool:
    is_non_negative_integer = (outcome % 1 == 0).all() and outcome.min() >= 0
    return bool(is_non_negative_integer and (outcome.min() <= 1 or len(np.unique(outcome)) <= 25))
