"""The tables of estimates, as text, for the terminal and the HTML report."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from itedist.analysis.report import AnalysisReport, get_estimate
from itedist.analysis.wording import (
    Formatter,
    capitalize_first,
    format_mean,
    format_or_blank,
    format_proportion_name,
    format_range,
    make_effect_formatter,
)
from itedist.estimation.bounds import Bounds
from itedist.estimation.estimands import Quantile
from itedist.estimation.intervals import Estimate
from itedist.reporting.formatting import format_percent

_format_risk = partial(format_or_blank, spec="z.3f")


class EstimateRow(NamedTuple):
    label: str
    estimate: str
    interval: str
    last_assumption: int = 3  # the estimate needs the assumptions from 1 to this number

    @classmethod
    def from_estimate(
        cls, label: str, estimate: Estimate | None, formatter: Formatter, last_assumption: int = 3
    ) -> EstimateRow:
        """Return the row of `estimate`, which is withheld if it is None or NaN."""
        if estimate is None or math.isnan(estimate.value):
            return cls(label, "withheld", "", last_assumption)
        interval = format_range(estimate.lower, estimate.upper, formatter)
        return cls(label, formatter(estimate.value), interval, last_assumption)

    @classmethod
    def from_bounds(cls, label: str, bounds: Bounds) -> EstimateRow:
        limits = format_range(bounds.lower_limit, bounds.upper_limit, format_percent)
        return cls(label, format_range(bounds.lower, bounds.upper, format_percent), limits)


def list_main_estimates(report: AnalysisReport) -> list[EstimateRow]:
    """Return the rows of the opening table, ordered by their assumptions."""
    rows = [_make_ate_row(report)]
    if report.is_risk:
        rows += _list_ratio_rows(report)
    if report.risks is not None:
        rows.append(_list_risk_rows(report)[-1])
    return [*rows, *list_bounds(report), *list_distribution_estimates(report)]


def list_average_effects(report: AnalysisReport) -> list[EstimateRow]:
    """Return each arm's adjusted mean, and their comparisons."""
    format_effect = make_effect_formatter(report)
    mean = "Risk" if report.is_risk else "Mean outcome" if report.cohort.event is None else "Restricted mean time"
    rows = [
        EstimateRow.from_estimate(f"{mean} if {who}", get_estimate(report.arm_means, name), format_effect)
        for name, who in (("untreated_mean", "no one is treated"), ("treated_mean", "everyone is treated"))
    ]
    rows += [_make_ate_row(report), *_list_ratio_rows(report), *_list_number_needed_rows(report)]
    rows.append(EstimateRow.from_estimate("Average effect on the treated (ATT)", report.att, format_effect))
    if report.complete_case_ate:
        label = "ATE in the complete cases alone, for comparison"
        rows.append(EstimateRow.from_estimate(label, report.complete_case_ate, format_effect))
    return rows + _list_risk_rows(report)


def list_bounds(report: AnalysisReport) -> list[EstimateRow]:
    """Return the bounds on P(ITE > 0) and on P(ITE < 0)."""
    return [
        EstimateRow.from_bounds(f"Bounds on the {format_proportion_name(report, is_positive)}", bounds)
        for is_positive, bounds in ((True, report.positive_bounds), (False, report.negative_bounds))
    ]


def list_distribution_estimates(report: AnalysisReport) -> list[EstimateRow]:
    """Return the SD, the PEP on each scale, and the estimands of --estimand."""
    format_effect = make_effect_formatter(report)
    sd_assumption = 5 if report.results.method == "crf" else 4  # its SD is that of the CATE
    pep_label = f"{capitalize_first(format_proportion_name(report, is_positive=True))} (PEP)"
    rows = [
        EstimateRow.from_estimate("SD of the individual effects", report.sd, format_effect, sd_assumption),
        EstimateRow.from_estimate(pep_label, report.pep, format_percent, 5),
    ]
    if report.log_pep or "log_pep" in report.failures:
        rows.append(EstimateRow.from_estimate(f"{pep_label}, log scale", report.log_pep, format_percent, 5))
    for estimand in report.options.extra_estimands:
        argument = format_or_blank(estimand.argument, "z.12g")
        label, formatter = f"Proportion with an effect below {argument}", format_percent
        if isinstance(estimand, Quantile):
            label, formatter = f"{argument} quantile of the individual effects", format_effect  # type: ignore[assignment]
        rows.append(EstimateRow.from_estimate(label, get_estimate(report.summary, estimand.name), formatter, 5))
    return rows


def format_trimmed_rows(report: AnalysisReport, max_row_count: int) -> Sequence[list[str]]:
    """Return the leading rows of the comparison of trimmed with retained rows."""
    if report.trimmed_comparison is None:
        return []
    return [
        [name, format_mean(trimmed), format_mean(retained), format_or_blank(difference, "z.2f")]
        for name, trimmed, retained, difference in report.trimmed_comparison.head(max_row_count).itertuples()
    ]


def _make_ate_row(report: AnalysisReport) -> EstimateRow:
    label = "Risk difference (ATE)" if report.is_risk else "Average treatment effect (ATE)"
    if report.cohort.event is not None:
        label = "Difference in restricted mean time (ATE)"
    return EstimateRow.from_estimate(label, report.ate, make_effect_formatter(report))


def _list_ratio_rows(report: AnalysisReport) -> list[EstimateRow]:
    """Return the ratio of the arms' means, if it is defined."""
    ratio, label = get_estimate(report.arm_means, "ratio"), "Risk ratio" if report.is_risk else "Ratio of the means"
    return [] if math.isnan(ratio.value) else [EstimateRow.from_estimate(label, ratio, format_mean)]


def _list_number_needed_rows(report: AnalysisReport) -> list[EstimateRow]:
    """Return the number needed to treat as a positive number, with a label that gives its direction."""
    nnt = get_estimate(report.arm_means, "nnt")
    if not math.isfinite(nnt.value):
        return []
    if report.options.benefit is None:
        label = f"Number needed to treat for one {'more' if report.ate.value > 0 else 'fewer'} event"
    else:
        label = f"Number needed to {'treat for one to benefit' if nnt.value > 0 else 'harm'}"
    lower, upper = sorted([abs(nnt.lower), abs(nnt.upper)])
    interval = f"{format_mean(lower)} or more" if math.isinf(upper) else format_range(lower, upper, format_mean)
    return [EstimateRow(label, format_mean(abs(nnt.value)), interval)]


def _list_risk_rows(report: AnalysisReport) -> list[EstimateRow]:
    """Return the risks of a censored outcome's event by the horizon, and their difference."""
    if report.risks is None:
        return []
    by_horizon = f"by {report.cohort.horizon:g}"
    labels = {
        "untreated_risk": f"Risk of the event {by_horizon} if no one is treated",
        "treated_risk": f"Risk of the event {by_horizon} if everyone is treated",
        "risk_difference": f"Difference in the risk of the event {by_horizon}",
    }
    return [
        EstimateRow.from_estimate(label, get_estimate(report.risks, name), _format_risk)
        for name, label in labels.items()
    ]
