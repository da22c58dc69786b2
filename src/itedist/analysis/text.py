"""The sentences that describe an analysis's data, assumptions and conclusions, for the terminal and the HTML report."""

from itedist.analysis.report import AnalysisReport, get_estimate
from itedist.analysis.wording import (
    format_count,
    format_outcome,
    format_p_statement,
    format_proportion_name,
    format_with_interval,
    join_names,
    make_effect_formatter,
)
from itedist.estimation.intervals import Estimate
from itedist.estimation.methods.registry import METHODS
from itedist.estimator.domain import STATUS_OK
from itedist.reporting.formatting import format_percent

_MAX_INFORMATIVE_WIDTH = 0.95  # of an interval for a proportion
_MAX_NAMED_MODIFIERS = 3
_SECTION_NAMES = {
    "risks": "The risks by the horizon",
    "complete_case_ate": "The complete-case ATE",
    "predictions": "The predictions for new rows",
    "modifiers": "The ranking of effect modifiers",
}


def describe_population(report: AnalysisReport) -> str:
    """Return the sentences that say which rows the estimates describe, and what the two arms are."""
    cohort, row_count = report.cohort, int(report.model.in_overlap_.sum())
    sentences = [f"The estimates describe all {row_count:,} rows of the file."]
    if excluded_count := report.input_row_count - row_count:
        reasons = "; ".join(f"{row.reason}: {row.total:,}" for row in report.excluded_rows.itertuples())
        others = "The other row was" if excluded_count == 1 else f"The other {excluded_count:,} were"
        sentences = [
            f"The estimates describe {row_count:,} of the file’s {report.input_row_count:,} rows.",
            f"{others} left out ({reasons}).",
        ]
    treatment, (treated_count, untreated_count) = cohort.treatment, report.arm_summary["row_count"]
    sentences.append(
        f"The treated have {treatment.indicator.name} = “{treatment.treated_label}” ({treated_count:,} rows), "
        f"and the untreated have “{treatment.untreated_label}” ({untreated_count:,} rows)."
    )
    meaning = "counts as 1" if cohort.event is None else "marks an event"
    for name, label in cohort.positive_labels.items():
        if label != "1" or cohort.event is not None:
            sentences.append(f"The level “{label}” of {name} {meaning}.")
    return " ".join(sentences)


def describe_missing_data(report: AnalysisReport) -> list[str]:
    """Return one statement for each kind of incomplete data: how it was handled, and under what assumption."""
    missing_data, sentences = report.model.missing_data_, []
    if count := missing_data["missing_outcome_count"]:
        sentences.append(
            f"The outcome was missing in {format_count(count)}. The other rows were weighted by the inverse "
            "probability of an observed outcome, which assumes that outcomes are missing at random given the arm and "
            "the features."
        )
    if count := missing_data["censored_count"]:
        sentences.append(
            f"Follow-up was censored before the horizon in {format_count(count)}. The other rows were weighted by the "
            "inverse probability of remaining uncensored, which assumes that censoring is independent of the event "
            "time given the arm and the features."
        )
    if names := missing_data["weighted_features"]:
        sentences.append(
            f"Values were missing in {join_names(names)}. The complete rows were weighted by the inverse probability "
            "of being complete, which assumes that values are missing at random given the arm, the outcome and the "
            "complete features."
        )
    if names := missing_data["indicator_features"]:
        condition = (
            "which assumes that the unobserved values are not confounders"
            if report.cohort.propensity is None
            else "which is valid because the probability of treatment is known"
        )
        sentences.append(
            f"Missing values in {join_names(names)} were replaced by the median or a separate level, with a missing "
            f"indicator, {condition}."
        )
    return sentences


def list_assumptions(report: AnalysisReport) -> list[tuple[str, str]]:
    """Return the name and the statement of assumptions 1 to 5."""
    exchangeability = (
        "No unmeasured confounding",
        "Among people with the same features, the treatment is as good as random. Only randomization ensures this.",
    )
    if report.cohort.propensity is not None:
        exchangeability = ("Randomization", "The treatment was assigned at random, with the given probability.")
    return [
        exchangeability,
        ("Consistency", "The treatment is well defined, and does not affect anyone else’s outcome."),
        ("Positivity", "Everyone whom the estimates describe could have been in either arm."),
        (
            "Independent effect deviation",
            "Among people with the same features, a person’s effect is independent of their untreated outcome. No "
            "data can confirm this, and randomization does not ensure it.",
        ),
        ("Shape of the effect’s distribution", METHODS[report.results.method].shape_assumption),
    ]


def list_conclusions(report: AnalysisReport) -> list[str]:
    """Return a short paragraph for each question, ordered by the assumptions that its answer needs."""
    conclusions = [_describe_ate(report), describe_heterogeneity(report), _describe_bounds(report)]
    if report.results.withheld:
        conclusions.append(f"The estimates that need assumption 4 are withheld. {report.results.withheld}")
    else:
        conclusions += [_describe_sd(report), _describe_pep(report)]
    return conclusions


def describe_heterogeneity(report: AnalysisReport) -> str:
    """Return the sentences on whether the average effect differs with the features."""
    targeting, names = report.targeting, join_names(report.significant_modifiers, _MAX_NAMED_MODIFIERS)
    if targeting is None:
        untested = f"Targeting by the features could not be evaluated. {report.failures['targeting']}"
        return (
            f"{untested} Tests of single features find that the average effect varies with {names}."
            if names
            else untested
        )
    gates_test = _describe_test("GATES", targeting.gates["difference_p"].iloc[0], targeting.difference)
    rate_test = _describe_test("RATE", targeting.rate["p_value"]["autoc"], get_estimate(targeting.rate, "autoc"))
    tests = f"{gates_test}; {rate_test}"
    if not targeting.is_significant:
        if names:
            return (
                f"The average effect varies with {names}, but there is no clear evidence that a model of all features "
                f"identifies the groups with larger effects ({tests})."
            )
        return f"There is no clear evidence that the features identify groups with larger average effects ({tests})."
    sentences = [f"The average effect differs with the features ({tests})."]
    if targeting.difference.lower > 0:
        lowest, highest = map(make_effect_formatter(report), targeting.gates["estimate"].iloc[[0, -1]])
        sentences.append(
            f"It is {lowest} in the quarter of people with the lowest predicted effect, and {highest} in the quarter "
            "with the highest. These are group averages, not individual effects."
        )
    if names:
        sentences.append(f"It varies with {names}.")
    return " ".join(sentences)


def describe_predictions(report: AnalysisReport) -> str:
    """Return the sentences that count the new rows by whether they have predictions, or "" without --predict."""
    if (table := report.predictions) is None:
        return ""
    is_predicted, is_ok = table["ite_lower"].notna(), table["status"] == STATUS_OK
    sentences = [
        f"The file predictions.csv has predictions for {is_predicted.sum():,} of {format_count(len(table), 'new row')}."
    ]
    for mask, problem in ((~is_predicted, "no prediction"), (is_predicted & ~is_ok, "an imputed feature")):
        if count := int(mask.sum()):
            row, verb = mask.idxmax(), "has" if count == 1 else "have"
            example = f"{'' if count == 1 else 'for example, '}row {row}, “{table['status'][row]}”"
            sentences.append(f"{format_count(count)} {verb} {problem} ({example}).")
    return " ".join(sentences)


def describe_failures(report: AnalysisReport) -> list[str]:
    """Return a statement for each section that could not be computed, unless a conclusion mentions it."""
    return [
        f"{title} could not be computed. {report.failures[name]}"
        for name, title in _SECTION_NAMES.items()
        if name in report.failures
    ]


def _describe_test(name: str, p_value: float, gain: Estimate) -> str:
    """Return a two-sided test of targeting, and say so if the ranking did significantly worse than a random one."""
    return f"{name} {format_p_statement(p_value)}{', in the wrong direction' if gain.upper < 0 else ''}"


def _describe_ate(report: AnalysisReport) -> str:
    outcome, format_effect, ate = format_outcome(report.cohort), make_effect_formatter(report), report.ate
    quantity = f"the probability of {outcome}" if report.is_risk else f"the mean of {outcome}"
    if report.cohort.event is not None:
        quantity = f"the restricted mean survival time ({outcome})"
    if ate.lower > 0 or ate.upper < 0:
        magnitude = format_with_interval(Estimate(abs(ate.value), *sorted(map(abs, ate[1:]))), format_effect)
        sentence = f"The treatment {'raises' if ate.value > 0 else 'lowers'} {quantity} by {magnitude}."
    else:
        sentence = (
            f"There is no clear effect on {quantity}: the estimate is {format_with_interval(ate, format_effect)}."
        )
    risks = report.arm_means if report.is_risk else report.risks
    if risks is not None:
        untreated, treated = (format_percent(get_estimate(risks, name).value) for name in risks.index[:2])
        risk = "probability" if report.is_risk else "risk of the event by then"
        sentence += f" The {risk} is {treated} with treatment and {untreated} without."
    return sentence


def _describe_bounds(report: AnalysisReport) -> str:
    """Return the sentence on the bounds' confidence limits, for the beneficial direction or else the positive one."""
    is_positive = report.options.benefit != "lower"
    *_, lower, upper = report.positive_bounds if is_positive else report.negative_bounds
    proportion = format_proportion_name(report, is_positive)
    sentence = f"Without assumption 4, the {proportion} is {_describe_proportion(lower, upper)}, with 95% confidence."
    if upper - lower > _MAX_INFORMATIVE_WIDTH:
        sentence = f"Without assumption 4, the data are uninformative about the {proportion}."
    if report.cohort.event is not None:
        sentence += " The effect counts as 0 for anyone who would reach the horizon in both arms."
    return sentence


def _describe_sd(report: AnalysisReport) -> str:
    """Return the sentences on the total SD of the individual effects, and on the test of the unexplained part."""
    estimate = format_with_interval(report.sd, make_effect_formatter(report))
    if report.results.method == "crf":
        total = f"The estimated CATEs, which this method takes as the individual effects, have an SD of {estimate}."
    else:
        total = f"Under assumption 4, the individual effects have a total SD of {estimate}."
    if report.results.heterogeneity.verdict == "found":
        return f"{total} A separate test finds that effects vary even among people with the same features."
    return f"{total} A separate test does not establish that effects vary among people with the same features."


def _describe_pep(report: AnalysisReport) -> str:
    """Return the sentences on the probability of a positive effect."""
    (lower, upper), proportion = report.combined_pep_interval, format_proportion_name(report, is_positive=True)
    scales = " This allows for an effect that either adds to the outcome or multiplies it." if report.log_pep else ""
    if reason := report.failures.get("log_pep"):
        scales = f" The estimate on the log scale is withheld, for a reason that concerns that scale only. {reason}"
    if upper - lower > _MAX_INFORMATIVE_WIDTH:
        return f"Even under assumptions 4 and 5, the data are uninformative about the {proportion}.{scales}"
    prefix = f"Under assumptions 4 and 5, the {proportion} is"
    if report.log_pep:
        return f"{prefix} {_describe_proportion(lower, upper)}, with 95% confidence.{scales}"
    return f"{prefix} {format_with_interval(report.pep, format_percent)}.{scales}"


def _describe_proportion(lower: float, upper: float) -> str:
    lower_text, upper_text = format_percent(lower), format_percent(upper)
    if lower_text == upper_text:
        return f"about {lower_text}"
    if lower_text == "0%" or upper_text == "100%":
        return f"at most {upper_text}" if lower_text == "0%" else f"at least {lower_text}"
    return f"between {lower_text} and {upper_text}"
