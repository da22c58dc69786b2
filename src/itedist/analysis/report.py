"""The estimates and diagnostics that an analysis reports, independent of the output format."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from itedist.analysis.accounting import tabulate_arms, tabulate_columns, tabulate_excluded_rows
from itedist.analysis.balance import compare_trimmed_rows, compute_balance
from itedist.analysis.cohort import Cohort
from itedist.analysis.log_scale import estimate_log_scale_pep, has_log_scale
from itedist.analysis.options import ReportOptions
from itedist.estimation.estimands import DEFAULT_ESTIMANDS
from itedist.estimation.intervals import Estimate
from itedist.estimator.forest import ExtendedCausalForest
from itedist.exceptions import FitError, InputError, prefix_errors

SIGNIFICANCE_LEVEL = 0.05
_MIN_TARGETING_ROWS = 50


class Targeting(NamedTuple):
    gates: pd.DataFrame
    rate: pd.DataFrame

    @property
    def difference(self) -> Estimate:
        """The average effect in the group with the highest predicted CATE, minus that in the lowest."""
        return Estimate(*self.gates.attrs["difference"])

    @property
    def is_significant(self) -> bool:
        """Whether GATES or RATE finds heterogeneity. Each test is one-sided at 2.5%, so their union is at most 5%."""
        return bool(self.difference.lower > 0 or self.rate["lower"]["autoc"] > 0)


class AnalysisReport:
    """The results of `model`, which is fitted to the included rows of `cohort`.

    An optional section is None if it does not apply, or if it cannot be computed; then `failures` has the reason.
    """

    def __init__(self, cohort: Cohort, model: ExtendedCausalForest, options: ReportOptions) -> None:
        self.cohort, self.model, self.results, self.options = cohort, model, model.results_, options
        self.failures: dict[str, str] = {}  # by attribute name
        fit, resamples = self.results.fit, options.resamples or model.default_resamples()
        self.is_risk = self.results.is_binary and cohort.event is None

        extra_names = [estimand.name for estimand in options.extra_estimands]
        self.summary = model.summary(resamples, estimands=[*DEFAULT_ESTIMANDS, *extra_names])
        self.ate, self.sd, self.pep = (get_estimate(self.summary, name) for name in DEFAULT_ESTIMANDS)
        att_margin = fit.design.critical_value * model.att_se_
        self.att = Estimate(model.att_, model.att_ - att_margin, model.att_ + att_margin)
        self.positive_bounds, self.negative_bounds = self.results.bounds
        self.arm_means, self.calibration = model.summarize_arms(), model.calibration()
        self.risks = self._compute_optional("risks", model.summarize_risks, cohort.event is not None)
        self.complete_case_ate = self._compute_optional(
            "complete_case_ate", model.estimate_complete_case_ate, (model.in_overlap_ & ~model.in_fit_).any()
        )
        self.log_pep = self._compute_optional(
            "log_pep",
            partial(estimate_log_scale_pep, self.results, resamples),
            not self.results.withheld and has_log_scale(fit.data.outcome),
        )
        self.modifiers = self._compute_optional("modifiers", model.rank_modifiers)
        self.targeting = self._compute_optional("targeting", self._estimate_targeting)
        self.predictions = self._compute_optional("predictions", self._predict_new_rows, options.new_rows is not None)
        self.subgroups: dict[str, pd.DataFrame] = {}
        for name, labels in () if cohort.subgroups is None else cohort.subgroups.items():
            with prefix_errors(f"--subgroups {name}"):
                self.subgroups[str(name)] = model.subgroups(labels[cohort.is_included], resamples)

        self.has_zero_weight = np.isnan(model.propensity_)
        self.is_trimmed = ~model.in_overlap_ & ~self.has_zero_weight
        self.input_row_count = len(cohort.outcome) + cohort.skipped_row_count
        self.column_table = tabulate_columns(cohort)
        self.excluded_rows = tabulate_excluded_rows(
            cohort, {"a weight of 0": self.has_zero_weight, "trimmed for poor overlap": self.is_trimmed}
        )
        self.arm_summary, self.balance = tabulate_arms(cohort, model), _compute_model_balance(cohort, model)
        self.trimmed_comparison = None
        if self.is_trimmed.any():
            columns = pd.concat([cohort.treatment.indicator.rename("treated"), cohort.features], axis=1)
            self.trimmed_comparison = compare_trimmed_rows(
                columns[cohort.is_included], self.is_trimmed, _get_sampling_weights(cohort)
            )

    @property
    def combined_pep_interval(self) -> tuple[float, float]:
        """The smallest interval that contains the PEP's confidence intervals on the original and the log scale."""
        log_pep = self.log_pep or self.pep
        return min(self.pep.lower, log_pep.lower), max(self.pep.upper, log_pep.upper)

    @property
    def significant_modifiers(self) -> list[str]:
        """The features whose adjusted p-value is significant, strongest first."""
        if self.modifiers is None:
            return []
        return list(self.modifiers.index[self.modifiers["adjusted_p_value"] < SIGNIFICANCE_LEVEL])

    def _compute_optional[T](self, name: str, compute: Callable[[], T], is_applicable: object = True) -> T | None:
        """Return the result of `compute`, or record its error under `name` and return None."""
        try:
            return compute() if is_applicable else None
        except InputError as error:
            message = str(error)
            self.failures[name] = f"{message[0].upper()}{message[1:].removesuffix('.')}."
            return None

    def _estimate_targeting(self) -> Targeting:
        row_count = int(self.model.in_fit_.sum())
        advice = "each quartile of predicted CATE needs 10 held-out rows"
        if row_count < _MIN_TARGETING_ROWS:
            raise FitError(f"there are only {row_count} complete rows, and {advice}")
        try:
            gates = self.model.estimate_gates()
        except InputError:  # its message advises fewer groups, which the command does not offer
            raise FitError(f"the rows or clusters are too few or too unequal in size or weight: {advice}") from None
        return Targeting(gates, self.model.estimate_rate())

    def _predict_new_rows(self) -> pd.DataFrame:
        assert self.options.new_rows is not None
        table = self.model.predict_individuals(self.options.new_rows.features, progress=True)
        if self.results.cate_withholding_reason:
            table[["cate", "cate_lower", "cate_upper"]] = np.nan
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def get_estimate(table: pd.DataFrame, name: object) -> Estimate:
    """Return the row `name` of a table with the columns `estimate`, `lower` and `upper`."""
    return Estimate(*(float(table[column][name]) for column in ("estimate", "lower", "upper")))


def _compute_model_balance(cohort: Cohort, model: ExtendedCausalForest) -> pd.DataFrame:
    """Return the balance of the features before and after weighting for the treatment and for incomplete rows."""
    fit, treatment = model.results_.fit, cohort.treatment.indicator[cohort.is_included].to_numpy()
    weights_after = np.zeros(len(treatment))
    weights_after[model.in_fit_] = fit.design.normalize_weights(len(fit.weights)) * np.abs(fit.weights)
    return compute_balance(cohort.features[cohort.is_included], treatment, _get_sampling_weights(cohort), weights_after)


def _get_sampling_weights(cohort: Cohort) -> np.ndarray:
    is_included = cohort.is_included
    return np.ones(is_included.sum()) if cohort.weights is None else cohort.weights[is_included].to_numpy(float)
