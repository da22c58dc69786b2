"""Names and number formats that the terminal output and the HTML report share."""

import math
from collections.abc import Callable, Sequence

from itedist.analysis.cohort import Cohort
from itedist.analysis.report import AnalysisReport
from itedist.estimation.intervals import Estimate
from itedist.reporting.formatting import format_estimate, format_number, format_p_value, join_words

type Formatter = Callable[[float], str]

_MAX_LISTED_NAMES = 30


def quote_name(name: object) -> str:
    return f"“{name}”"


def join_names(names: Sequence[object], max_count: int = _MAX_LISTED_NAMES) -> str:
    """Return the first `max_count` names quoted and joined, followed by the number of the others."""
    others = [f"{len(names) - max_count:,} more"] if len(names) > max_count else []
    return join_words([*map(quote_name, names[:max_count]), *others])


def format_count(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_outcome(cohort: Cohort) -> str:
    """Return the quoted name of the outcome, with its horizon or with the level that counts as 1."""
    name = str(cohort.outcome.name)
    if cohort.horizon is not None:
        return f"{quote_name(name)} up to {cohort.horizon:g}"
    label = cohort.positive_labels.get(name, "1")
    return quote_name(name if label == "1" else f"{name} = {label}")


def format_proportion_name(report: AnalysisReport, is_positive: bool) -> str:
    """Return a phrase for P(ITE > 0) or P(ITE < 0), which judges the direction only if --benefit was given."""
    if report.options.benefit is None:
        return f"proportion with a {'positive' if is_positive else 'negative'} effect"
    return "proportion who benefit" if is_positive == (report.options.benefit == "higher") else "proportion harmed"


def make_effect_formatter(report: AnalysisReport) -> Formatter:
    """Return a formatter of values on the outcome's scale, with the precision of the ATE."""
    return lambda value: format_estimate(value, report.model.ate_se_) if math.isfinite(value) else ""


def format_range(lower: float, upper: float, formatter: Formatter) -> str:
    return "" if math.isnan(lower) or math.isnan(upper) else f"{formatter(lower)} to {formatter(upper)}"


def format_with_interval(estimate: Estimate, formatter: Formatter) -> str:
    return f"{formatter(estimate.value)} (95% CI {format_range(estimate.lower, estimate.upper, formatter)})"


def format_p_statement(p_value: float) -> str:
    """Return "p = 0.012", "p < 0.001" or "p not defined"."""
    return f"p {'= ' if p_value >= 0.001 else ''}{format_p_value(p_value)}"


def format_mean(value: float) -> str:
    """Return `value` with at least three significant digits."""
    return format_or_blank(value, "z,.0f" if abs(value) >= 99.95 else "z#.3g")


def format_or_blank(value: float, spec: str) -> str:
    return "" if math.isnan(value) else format_number(value, spec)


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
