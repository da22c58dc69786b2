"""Cautions about conditions under which an analysis's estimates may mislead."""

from itedist.analysis.report import AnalysisReport
from itedist.estimation.overlap import has_poor_overlap
from itedist.estimator.results import Caution

_MISSING_CAUTION_THRESHOLD = 0.1  # proportion of rows in which a feature is missing
_MAX_VARIANCE_PROPORTION = 0.5  # of the ATE's variance that one row may contribute without a caution


def list_cautions(report: AnalysisReport) -> list[Caution]:
    """Return the model's cautions, and those about overlap, missing values and the choice of features."""
    cautions = [*_list_overlap_cautions(report), *report.results.cautions, *_list_influence_cautions(report)]
    cautions += _list_missing_feature_cautions(report)
    if not report.cohort.has_explicit_features:
        text = (
            "Without --features, all other columns are used. If one was measured after the treatment began, every "
            "estimate may be biased, so check the table of columns."
        )
        cautions.append(Caution("The features were not chosen.", text))
    return cautions


def _list_overlap_cautions(report: AnalysisReport) -> list[Caution]:
    model = report.model
    if report.is_trimmed.any():
        text = (
            "For some values of the features, one arm has almost no rows with an observed outcome, so the effect "
            f"cannot be estimated there. Those {report.is_trimmed.sum():,} rows were trimmed, and no estimate "
            "applies to them."
        )
    elif report.cohort.propensity is None and has_poor_overlap(
        model.propensity_[model.in_fit_], report.results.fit.data.treatment
    ):
        text = (
            "For some values of the features, almost everyone or almost no one was treated. No row was trimmed, so "
            "the effect is extrapolated there, and the intervals may cover the true value less than 95% of the time."
        )
    else:
        return []
    return [Caution("Overlap is poor.", text)]


def _list_missing_feature_cautions(report: AnalysisReport) -> list[Caution]:
    """Return a caution for each possible confounder whose missing values only got an indicator."""
    cohort, model = report.cohort, report.model
    missing_rates = cohort.features[cohort.is_included].isna().mean()
    names = model.missing_data_["unadjusted_confounders"]
    text = "It appears to be a confounder, but too few rows are complete to weight for it. Estimates may be biased."
    if model.missing_features == "indicator" and cohort.propensity is None:
        names = [missing_rates.idxmax()] if missing_rates.max() >= _MISSING_CAUTION_THRESHOLD else []
        text = "Those rows are not adjusted for it. If it is a confounder, every estimate is biased."
    return [Caution(f"“{name}” is missing in {missing_rates[name]:.0%} of the rows.", text) for name in names]


def _list_influence_cautions(report: AnalysisReport) -> list[Caution]:
    """Return a caution if one row contributes most of the ATE's variance."""
    cohort, fit = report.cohort, report.results.fit
    contributions = (fit.design.normalize_weights(len(fit.scores)) * (fit.scores - fit.ate.value)) ** 2
    if contributions.max() <= _MAX_VARIANCE_PROPORTION * contributions.sum():
        return []
    outcomes, index = cohort.outcome[cohort.is_included][report.model.in_fit_], contributions.argmax()
    proportion = contributions[index] / contributions.sum()
    title = f"Row {outcomes.index[index]} contributes {proportion:.0%} of the ATE’s variance."
    text = (
        f"Its “{outcomes.name}” is {outcomes.iloc[index]:.10g}, and the median is {outcomes.median():.6g}. "
        "Check that value and any weight. --skip-rows leaves the row out."
    )
    return [Caution(title, text)]
