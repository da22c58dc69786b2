"""The methods paragraph of the report, written so that it can be copied into a paper."""

from collections.abc import Iterator

from itedist.analysis.report import AnalysisReport
from itedist.analysis.text import describe_missing_data
from itedist.analysis.wording import format_count, format_outcome, join_names, quote_name
from itedist.version import __version__

_DISTRIBUTION_METHODS = {
    "mixture": (
        "by Bayesian deconvolution of the two arms’ residuals. The effect’s deviation from the CATE was modeled as a "
        "Gaussian mixture, with an optional point mass at an effect of zero, within up to four data-driven strata; its "
        "intervals are derived from the posterior distribution"
    ),
    "debiased": (
        "from a doubly robust estimate of the difference between the arms’ conditional variances, with effects taken "
        "to be Gaussian given the features"
    ),
    "extended": (
        "by the extended causal forest, from the difference between the arms’ conditional variances, with effects "
        "taken to be Gaussian given the features"
    ),
}


def write_methods_paragraph(report: AnalysisReport) -> str:
    """Return the description of what this analysis did, with citations from `references.REFERENCES`."""
    parts = (_describe_design, _describe_models, _describe_heterogeneity, _describe_individual_effects)
    sentences = [sentence for describe_part in parts for sentence in describe_part(report)]
    return " ".join([*sentences, f"We used itedist {__version__}, with random seed {report.model.random_state}."])


def _describe_design(report: AnalysisReport) -> Iterator[str]:
    cohort, model = report.cohort, report.model
    yield (
        f"We estimated the effect of {quote_name(cohort.treatment.indicator.name)} on {format_outcome(cohort)} in "
        f"{format_count(int(model.in_overlap_.sum()), 'observation')}, adjusting for "
        f"{format_count(cohort.features.shape[1], 'feature')} ({join_names(list(cohort.features))})."
    )
    if cohort.event is not None:
        yield "The outcome was the event time up to that horizon, whose mean is the restricted mean survival time."
    yield from describe_missing_data(report) or ["No outcome or feature was missing in these observations."]
    if model.missing_data_["censored_count"]:
        yield "The censoring weights came from a Cox model in each arm (Robins and Finkelstein 2000)."
    if trimmed_count := int(report.is_trimmed.sum()):
        yield (
            f"Because overlap was poor, we trimmed {format_count(trimmed_count, 'observation')} "
            f"(cf. Crump et al. 2009), so the estimates describe {model.population()}."
        )
    if cohort.weights is not None:
        yield f"All estimates used the sampling weights {quote_name(cohort.weights.name)}."
    if cohort.clusters is not None:
        cluster_count = report.results.fit.design.count_units(int(model.in_fit_.sum()))
        yield (
            f"Sample splitting and standard errors respected the {cluster_count:,} clusters of "
            f"{quote_name(cohort.clusters.name)}."
        )


def _describe_models(report: AnalysisReport) -> Iterator[str]:
    model, nuisances = report.model, "The propensity score and the mean outcome were"
    if report.cohort.propensity is not None:
        nuisances = "The probability of treatment was known, and the mean outcome was"
    implementation = "EconML’s implementation, " if model.forest == "econml" else ""
    forest = f"an honest causal forest ({implementation}{model.n_estimators:,} trees; Athey et al. 2019)"
    if report.results.fit.settings.nuisances == "blended":
        yield (
            f"{nuisances} estimated by a super learner (van der Laan et al. 2007) with five-fold cross-fitting, from "
            "random forests, gradient boosting, ridge regression and regression after double selection by the lasso "
            "(Belloni et al. 2014)."
        )
        yield (
            f"The conditional average treatment effect (CATE) was estimated by stacking {forest}, contrasts of the "
            "outcome models and R-learners, with weights that minimize the R-loss (Nie and Wager 2021)."
        )
    else:
        yield f"{nuisances} estimated out of bag by random forests."
        yield f"The conditional average treatment effect (CATE) was estimated by {forest}."
    yield (
        "The average treatment effect and each arm’s mean were estimated by augmented inverse probability weighting "
        "(AIPW; Robins et al. 1994), with 95% Wald confidence intervals."
    )


def _describe_heterogeneity(report: AnalysisReport) -> Iterator[str]:
    if report.modifiers is not None:
        yield (
            "We ranked effect modifiers by permutation importance in the held-out R-loss, and tested each by "
            "regressing the AIPW scores on it, with Holm’s correction."
        )
    if report.targeting:
        yield (
            "We assessed heterogeneity by sorted group average treatment effects (GATES; Chernozhukov et al. 2017) and "
            "the rank-weighted average treatment effect (RATE; Yadlowsky et al. 2025), ranking each fold with an "
            "R-learner fitted to the earlier folds."
        )


def _describe_individual_effects(report: AnalysisReport) -> Iterator[str]:
    results = report.results
    yield (
        "The proportions with a positive and a negative individual effect were bounded by covariate-adjusted Makarov "
        "bounds (Fan and Park 2010), with doubly robust estimates and one-sided confidence limits (Kallus 2022; Ji et "
        "al. 2023)."
    )
    if results.withheld:
        yield "We do not report the distribution of individual effects, because the data did not meet its conditions."
    elif results.method == "crf":
        yield "The distribution of the estimated CATEs was taken as that of the individual effects."
    else:
        yield (
            "Assuming that the individual effect is independent of the untreated outcome given the features (Post et "
            f"al. 2024), we estimated its distribution {_DISTRIBUTION_METHODS[results.method]}."
        )
    if not results.withheld:
        yield "The probability of a positive effect was restricted to the confidence limits of its bounds."
    if report.log_pep or "log_pep" in report.failures:
        has_zeros = results.fit.data.outcome.min() <= 0
        floor = ", after raising values of zero or less to half the smallest positive value" if has_zeros else ""
        yield f"As a sensitivity analysis, we estimated it again from the logarithm of the outcome{floor}."
    if resample_count := report.summary.attrs["resamples"]:
        redraw_count = report.summary.attrs["redraws"]
        redraws = f" ({redraw_count} could not be fitted and were drawn again)" if redraw_count else ""
        yield f"Intervals without a closed form are percentile intervals from {resample_count} half-samples{redraws}."
    if report.predictions is not None:
        yield (
            "For new observations, confidence intervals for the CATE came from half-sample refits with an allowance "
            "for bias. Prediction intervals for the individual effect combined "
            + (
                "the two arms’ predicted risks."
                if results.is_binary
                else "weighted quantiles of each arm’s scaled residuals (cf. Lei and Candès 2021)."
            )
        )
