"""Checks of the claims of Post et al. (2024) against a summary. The thresholds are this project's.

The docstring of each function in `CLAIMS` is the statement that `claims.csv` and the report show.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import pandas as pd

from itedist.scoring.comparisons import format_learner_names
from itedist.scoring.schema import format_learner_name, select_values
from itedist.study.cells import list_combinations

type Verdict = Literal["holds", "contradicted", "undecided"]

SMALL_N, MEDIUM_N, LARGE_N = 200, 2000, 20000


class MonteCarloEstimate(NamedTuple):
    """A simulated value with its Monte Carlo standard error, or a constant if `replicates` is 0."""

    value: float  # NaN if the cell was not run
    mcse: float = 0.0
    replicates: int = 0

    def scale(self, factor: float) -> MonteCarloEstimate:
        return self._replace(value=self.value * factor, mcse=self.mcse * factor)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "not run"
        return f"{self.value:.3f} ± {self.mcse:.3f} (R = {self.replicates})" if self.replicates else f"{self.value:.3g}"


class Check(NamedTuple):
    """The verdict on one inequality, and its text for `claims.csv`."""

    verdict: Verdict
    text: str


def check_less(description: str, left: MonteCarloEstimate | float, right: MonteCarloEstimate | float) -> Check:
    """Check that `left` < `right`. It is undecided within two Monte Carlo standard errors, or if a side is NaN."""
    left, right = (side if isinstance(side, MonteCarloEstimate) else MonteCarloEstimate(side) for side in (left, right))
    difference, margin = right.value - left.value, 2 * math.hypot(left.mcse, right.mcse)
    verdict: Verdict = "holds" if difference > margin else "contradicted" if difference < -margin else "undecided"
    return Check(verdict, f"{description}: {left} < {right} [{verdict}]")


def combine_verdicts(checks: Iterable[Check]) -> Verdict:
    """Return "contradicted" if any check is, "holds" if all checks hold, and otherwise "undecided"."""
    verdicts = {check.verdict for check in checks}
    return "contradicted" if "contradicted" in verdicts else "holds" if verdicts == {"holds"} else "undecided"


class SummaryView:
    """A subset of the rows of a summary. The properties describe its first row, and are NaN if it is empty."""

    def __init__(self, rows: list[dict[Any, Any]]) -> None:
        self._rows = rows

    def select(self, **keys: object) -> SummaryView:
        """Return the rows whose columns equal `keys`."""
        return SummaryView([row for row in self._rows if all(row.get(name) == value for name, value in keys.items())])

    def _get_value(self, column: str) -> float:
        return float(self._rows[0][column]) if self._rows else math.nan

    def _get_count(self, column: str) -> int:
        return int(self._rows[0][column]) if self._rows else 0

    @property
    def truth(self) -> float:
        return self._get_value("truth")

    @property
    def mean(self) -> MonteCarloEstimate:
        value = self.truth + self._get_value("bias")
        return MonteCarloEstimate(value, self._get_value("bias_mcse"), self._get_count("replicates"))

    @property
    def absolute_bias(self) -> MonteCarloEstimate:
        return self.mean._replace(value=abs(self.mean.value - self.truth))

    @property
    def coverage(self) -> MonteCarloEstimate:
        """The coverage with the Agresti-Coull standard error, since Wald's is 0 at a coverage of 0 or 1."""
        coverage, replicates = self._get_value("coverage"), self._get_count("coverage_replicates")
        adjusted = (coverage * replicates + 2) / (replicates + 4)
        return MonteCarloEstimate(coverage, math.sqrt(adjusted * (1 - adjusted) / (replicates + 4)), replicates)


def _select_main(summary: SummaryView, rho: float, n: int, estimand: str, method: str = "crf") -> SummaryView:
    return summary.select(scenario="main", method=method, rho=rho, n=n, estimand=estimand, orthogonalized=True)


def _select_appendix(summary: SummaryView, scenario: str, estimand: str, **keys: object) -> SummaryView:
    defaults = {"method": "extended", "n": MEDIUM_N, "rho": 0, "orthogonalized": True}
    return summary.select(scenario=scenario, estimand=estimand, **defaults | keys)


def _check_sample_size_trend(
    summary: SummaryView, rhos: tuple[float, ...], less_biased_n: int, more_biased_n: int
) -> Iterator[Check]:
    """Check the order of the biases at two sample sizes, and that the PEP's coverage is lower at the largest n."""
    for rho in rhos:
        for estimand in ("sd", "pep"):
            biases = [_select_main(summary, rho, n, estimand).absolute_bias for n in (less_biased_n, more_biased_n)]
            yield check_less(f"ρ = {rho}, {estimand.upper()} bias at n = {less_biased_n} and {more_biased_n}", *biases)
        coverages = [_select_main(summary, rho, n, "pep").coverage for n in (LARGE_N, SMALL_N)]
        yield check_less(f"ρ = {rho}, PEP coverage at n = {LARGE_N} and {SMALL_N}", *coverages)


def _check_closer_to_target(description: str, row: SummaryView, target: float) -> Check:
    """Check that the mean estimate is closer to `target` than to the true value."""
    midpoint = (target + row.truth) / 2
    text = f"{description}, against halfway from the truth to {target:.3f}"
    return check_less(text, row.mean, midpoint) if target < row.truth else check_less(text, midpoint, row.mean)


def check_crf_underestimates_sd(summary: SummaryView) -> Iterator[Check]:
    """At ρ = 0 the crf SD is under half the truth and its PEP is off by more than 0.1, at every n."""
    for n in (SMALL_N, MEDIUM_N, LARGE_N):
        sd = _select_main(summary, 0, n, "sd")
        yield check_less(f"n = {n}, mean SD", sd.mean, sd.truth / 2)
        yield check_less(f"n = {n}, PEP bias", 0.1, _select_main(summary, 0, n, "pep").absolute_bias)


def check_bias_grows_with_weak_proxy(summary: SummaryView) -> Iterator[Check]:
    """At ρ ≤ 0.25 the crf SD and PEP are more biased at n = 20000 than at 200, and the PEP's coverage is lower."""
    yield from _check_sample_size_trend(summary, (0, 0.25), SMALL_N, LARGE_N)


def check_bias_shrinks_with_strong_proxy(summary: SummaryView) -> Iterator[Check]:
    """At ρ ≥ 0.5 both are more biased at n = 200 than at 20000, yet the PEP's coverage is higher there."""
    yield from _check_sample_size_trend(summary, (0.5, 0.75, 1), LARGE_N, SMALL_N)


def check_small_sample_pep_coverage(summary: SummaryView) -> Iterator[Check]:
    """At ρ = 0 and n = 200 the coverage of the crf PEP is at least 0.8."""
    yield check_less("PEP coverage", 0.8, _select_main(summary, 0, SMALL_N, "pep").coverage)


def check_strong_proxy_accuracy(summary: SummaryView) -> Iterator[Check]:
    """At ρ = 0.75 and n = 20000 the crf SD is at least 0.7 of the truth, and its PEP is within 0.06."""
    sd = _select_main(summary, 0.75, LARGE_N, "sd")
    yield check_less("mean SD", 0.7 * sd.truth, sd.mean)
    yield check_less("PEP bias", _select_main(summary, 0.75, LARGE_N, "pep").absolute_bias, 0.06)


def check_perfect_proxy_accuracy(summary: SummaryView) -> Iterator[Check]:
    """At ρ = 1 and n = 20000 the crf biases are small and the PEP is covered, but the SD's bias still shows."""
    sd, pep = _select_main(summary, 1, LARGE_N, "sd"), _select_main(summary, 1, LARGE_N, "pep")
    yield check_less("SD bias", sd.absolute_bias, 0.1)
    yield check_less("PEP bias", pep.absolute_bias, 0.02)
    yield check_less("PEP coverage", 0.85, pep.coverage)
    yield check_less("SD bias", 0, sd.absolute_bias)
    yield check_less("SD coverage", sd.coverage, 0.95)


def check_extended_forest_sd_bias(summary: SummaryView) -> Iterator[Check]:
    """The extended forest has the ATE of crf, and at ρ ≤ 0.5 under a quarter of its SD bias."""
    for n in (SMALL_N, MEDIUM_N, LARGE_N):
        for rho in (0, 0.25, 0.5):
            extended, crf = (
                _select_main(summary, rho, n, "sd", method).absolute_bias for method in ("extended", "crf")
            )
            yield check_less(f"ρ = {rho}, n = {n}, SD bias and a quarter of crf's", extended, crf.scale(0.25))
    ate_differences = [
        _select_main(summary, rho, n, "ate", "extended").mean.value - _select_main(summary, rho, n, "ate").mean.value
        for n in (SMALL_N, MEDIUM_N, LARGE_N)
        for rho in (0, 0.25, 0.5, 0.75, 1)
    ]
    yield check_less("greatest difference in the ATE", MonteCarloEstimate(pd.Series(ate_differences).abs().max()), 1e-9)


def check_dependent_deviation_bias(summary: SummaryView) -> Iterator[Check]:
    """B.1: if the deviations have correlation κ, the extended SD is nearer √max(0, 1.985 + 4.48κ) than the truth."""
    for kappa in (-0.5, -0.25, 0.25, 0.5):
        sd = _select_appendix(summary, "b1_dependent", "sd", kappa=kappa)
        yield _check_closer_to_target(f"κ = {kappa}, mean SD", sd, math.sqrt(max(0, 1.985 + 4.48 * kappa)))


def check_skewed_effect_bias(summary: SummaryView) -> Iterator[Check]:
    """B.2: with a skewed effect the extended SD is within 10%, but its PEP is nearer 0.64 than the truth."""
    sd = _select_appendix(summary, "b2_non_gaussian", "sd")
    yield check_less("SD bias", sd.absolute_bias, 0.1 * sd.truth)
    yield _check_closer_to_target("mean PEP", _select_appendix(summary, "b2_non_gaussian", "pep"), 0.64)


def check_nonlinear_effect_bias(summary: SummaryView) -> Iterator[Check]:
    """B.3: with a non-linear effect the extended SD is within 10%."""
    for rho in (0, 0.5):
        sd = _select_appendix(summary, "b3_non_linear", "sd", rho=rho)
        yield check_less(f"ρ = {rho}, SD bias", sd.absolute_bias, 0.1 * sd.truth)


def check_confounded_ate_bias(summary: SummaryView) -> Iterator[Check]:
    """B.4: with pure confounders the ATE is off by more than 0.1 without orthogonalization, and by less with it."""
    unadjusted_bias, adjusted_bias = (
        _select_appendix(summary, "b4_confounders", "ate", orthogonalized=flag).absolute_bias for flag in (False, True)
    )
    yield check_less("ATE bias without", 0.1, unadjusted_bias)
    yield check_less("ATE bias with and without", adjusted_bias, unadjusted_bias)


def check_randomized_ate_bias(summary: SummaryView) -> Iterator[Check]:
    """B.5: in a randomized trial the ATE is within 0.05, with or without orthogonalization."""
    for label, flag in (("with", True), ("without", False)):
        yield check_less(
            f"ATE bias {label}",
            _select_appendix(summary, "b5_randomized", "ate", orthogonalized=flag).absolute_bias,
            0.05,
        )


CLAIMS: dict[str, Callable[[SummaryView], Iterator[Check]]] = {
    "1": check_crf_underestimates_sd,
    "2": check_bias_grows_with_weak_proxy,
    "3": check_bias_shrinks_with_strong_proxy,
    "4": check_small_sample_pep_coverage,
    "5": check_strong_proxy_accuracy,
    "6": check_perfect_proxy_accuracy,
    "7": check_extended_forest_sd_bias,
    "8a": check_dependent_deviation_bias,
    "8b": check_skewed_effect_bias,
    "8c": check_nonlinear_effect_bias,
    "8d": check_confounded_ate_bias,
    "8e": check_randomized_ate_bias,
}


def check_claims(summary: pd.DataFrame, learners: dict[str, dict]) -> pd.DataFrame:
    """Return the table of `claims.csv`: a verdict for each claim and each variant of a learner that orthogonalizes.

    For the claims about orthogonalization, the control is the first unorthogonalized learner with the same forest.
    """
    variants = dict(_iter_learner_variants(learners))
    swept_columns = [name for name in summary.columns if _is_swept(name, learners)]
    summary = summary.assign(learner=format_learner_names(summary, swept_columns))
    rows = []
    for learner, settings in variants.items():
        if not settings["orthogonalize"]:
            continue
        controls = [
            name
            for name, other_settings in variants.items()
            if not other_settings["orthogonalize"] and other_settings["forest"] == settings["forest"]
        ]
        selected = summary[summary["learner"].isin([learner, *controls[:1]])]
        view = SummaryView(selected.assign(orthogonalized=selected["learner"] == learner).to_dict("records"))
        for claim_id, check_claim in CLAIMS.items():
            checks = list(check_claim(view))
            details = "; ".join(check.text for check in checks)
            rows.append((claim_id, learner, combine_verdicts(checks), check_claim.__doc__, details))
    return pd.DataFrame(rows, columns=["claim", "learner", "verdict", "statement", "figures"])


def _is_swept(name: str, learners: dict[str, dict]) -> bool:
    return any(isinstance(settings.get(name), list) for settings in learners.values())


def _iter_learner_variants(learners: dict[str, dict]) -> Iterator[tuple[str, dict]]:
    """Yield the name and settings of each learner at each combination of its swept values."""
    for learner, settings in learners.items():
        for swept in list_combinations({name: values for name, values in settings.items() if isinstance(values, list)}):
            yield format_learner_name(learner, select_values(swept, swept)), settings | swept
