"""`ExtendedCausalForest`: the public estimator, in scikit-learn's conventions."""

from __future__ import annotations  # so that `help` and `inspect.signature` work without importing Matplotlib

import functools
import warnings
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from itedist.estimation.bounds import Bounds
from itedist.estimation.coherence import BINARY_OUTCOME_REASON, CENSORED_OUTCOME_REASON
from itedist.estimation.data import Observations, Settings
from itedist.estimation.diagnostics import Calibration, Heterogeneity, compute_calibration
from itedist.estimation.distributions import FittedDistribution
from itedist.estimation.effects import (
    compute_number_needed_to_treat,
    estimate_arm_means,
    estimate_att,
    estimate_mean_ratio,
)
from itedist.estimation.estimands import DEFAULT_ESTIMANDS, parse_estimand
from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import MIN_RESAMPLES, Estimate
from itedist.estimation.methods.registry import METHODS
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.overlap import check_known_propensity, find_overlap
from itedist.estimation.prediction_intervals import NewRows
from itedist.estimation.targeting import TargetingCurve
from itedist.estimator import individuals, plotting, targeting, validation
from itedist.estimator.domain import TrainingDomain
from itedist.estimator.encoding import FeatureEncoder
from itedist.estimator.incomplete import WeightedSample
from itedist.estimator.migration import migrate_state
from itedist.estimator.modifiers import Modifiers
from itedist.estimator.resampling import BootstrapOptions, choose_resample_count
from itedist.estimator.results import FitResults, fit_method, tabulate_estimates
from itedist.estimator.serialization import deserialize_attributes, serialize_attributes
from itedist.estimator.subgroups import is_derived_from_cate, project_effect, summarize_subgroups
from itedist.exceptions import InputError
from itedist.forests.registry import FORESTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_ALPHA = 1e-6
_CACHED_PROPERTIES = ("_domain", "_modifiers")  # reset by `fit`, and not pickled


class OverlapWarning(UserWarning):
    """Warning that rows were trimmed, so that the estimates describe the overlap population."""

    __module__ = "itedist"


class ExtendedCausalForest(BaseEstimator):
    """Estimate the distribution of the individual treatment effect (ITE).

    A causal forest estimates the conditional average treatment effect (CATE). This estimator extends it to the ITE's
    standard deviation (SD), the probability of a positive effect (PEP) and the ITE's density. These three assume that,
    given the features, the effect is independent of the untreated outcome (assumption 4). `pep_bounds` does not.

    Parameters
    ----------
    forest : {"native", "econml"}, default="native"
        The causal forest: this package's implementation of grf's algorithm, or EconML's `CausalForestDML`.
    method : {"mixture", "debiased", "extended", "crf"}, default="mixture"
        The estimator of the ITE's distribution. "mixture" estimates its shape by deconvolution. "debiased" and
        "extended" (Post et al. 2024) assume that it is Gaussian given the features. "crf" takes the CATE as the ITE.
    n_estimators : int, default=2000
        The number of trees in the causal forest.
    min_node_size : int, default=5
        The minimum number of splitting rows of each arm in a child node, as in grf.
    random_state : int, RandomState instance or None, default=0
        The seed of all randomness in the fit.
    n_jobs : int or None, default=1
        The number of threads; -1 uses all cores. Results do not depend on it.
    trim : bool, default=True
        Whether to restrict the estimates to the overlap population if overlap is poor.
    nuisances : {"blended", "forest"} or None, default=None
        The models of the propensity and the outcome: a super learner of forests, boosted trees and linear models, or
        regression forests alone. None selects "blended" for "mixture" or if a feature has more than 50 levels,
        and otherwise "forest".
    missing_features : {"auto", "indicator"}, default="auto"
        "indicator" replaces a missing feature by its median and an indicator, which leaves the incomplete rows
        confounded unless treatment was randomized. "auto" does so if `propensity` is given. Otherwise it weights the
        complete rows, which assumes that values are missing at random given the arm, outcome and complete features.
    benefit : {"higher", "lower"}, default="higher"
        The direction of the outcome that is beneficial, for `benefit_bounds`, `harm_bounds` and `summarize_arms`.

    Attributes
    ----------
    ate_, ate_se_ : float
        The average treatment effect (ATE) and its standard error.
    att_, att_se_ : float
        The average effect on the treated and its standard error.
    sd_, pep_ : float
        The method's SD and PEP, even if `summary` withholds them. They are NaN for a binary outcome.
    cate_ : ndarray of shape (n_samples,)
        The out-of-bag CATE. Like the next three attributes, it is NaN where `in_overlap_` is False.
    effect_variance_ : ndarray of shape (n_samples,)
        The out-of-bag variance of the effect given the features. Sampling error can make it negative.
    effect_mean_ : ndarray of shape (n_samples,)
        The mean from which `row_pep_` is computed. Most methods shrink `cate_` towards the ATE for it.
    row_pep_ : ndarray of shape (n_samples,)
        Each row's probability of a positive effect. For ``"mixture"`` it is a posterior mean and `pep_` is a
        posterior median, so the rows' average can differ from `pep_` in small samples.
    propensity_ : ndarray of shape (n_samples,)
        The out-of-bag probability of treatment, before trimming.
    in_overlap_ : ndarray of shape (n_samples,), dtype=bool
        True for the rows that the estimates describe: those with a positive weight that were not trimmed.
    in_fit_ : ndarray of shape (n_samples,), dtype=bool
        True for those rows of `in_overlap_` that are complete. They are weighted to represent the others, whose
        `cate_` is a prediction as from `effect`.
    missing_data_ : dict
        How incomplete data were handled: `missing_outcome_count`, `censored_count` (before the horizon), `horizon`,
        and the lists of columns `weighted_features`, `indicator_features` and `unadjusted_confounders`. The last are
        apparent confounders that got indicators because too few rows are complete.
    feature_importances_ : ndarray of shape (n_features,)
        The `importance` of each column of `X` in `rank_modifiers`. It is computed on first access.
    two_valued_ : bool
        Whether the outcome is binary.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if they are all strings.

    Examples
    --------
    Effects have mean 1 and SD 2, but no feature predicts them, so the CATE hardly varies.

    >>> import numpy as np
    >>> from itedist import ExtendedCausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, T = rng.normal(size=(4000, 2)), rng.integers(2, size=4000)
    >>> Y = X[:, 0] + rng.normal(size=4000) + T * rng.normal(1, 2, size=4000)
    >>> model = ExtendedCausalForest(n_estimators=200).fit(Y, T, X=X)
    >>> round(model.ate_), round(model.sd_), round(float(model.cate_.std()))
    (1, 2, 0)
    >>> model.summary().index.tolist()
    ['ate', 'sd', 'pep']
    >>> bounds = model.pep_bounds()
    >>> bounds.lower < model.pep_ < bounds.upper
    True
    >>> model.effect(X[:3]).shape
    (3,)
    """

    __module__ = "itedist"  # pickles name the public path, which survives moves of this module

    def __init__(
        self,
        forest: str = "native",
        method: str = "mixture",
        n_estimators: int = 2000,
        min_node_size: int = 5,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        trim: bool = True,
        nuisances: str | None = None,
        missing_features: str = "auto",
        benefit: str = "higher",
    ) -> None:
        self.forest = forest
        self.method = method
        self.n_estimators = n_estimators
        self.min_node_size = min_node_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.trim = trim
        self.nuisances = nuisances
        self.missing_features = missing_features
        self.benefit = benefit

    def fit(
        self,
        Y: Any,
        T: Any,
        X: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        propensity: Any = None,
        event: Any = None,
        horizon: float | None = None,
    ) -> Self:
        """Fit the nuisance models, the causal forest and the method. No bootstrap is run.

        Parameters
        ----------
        Y : array-like of shape (n_samples,)
            The outcome. NaN is a missing outcome, which is assumed to be missing at random given the features and the
            arm. The rows with an outcome are weighted to represent all rows.
        T : array-like of shape (n_samples,)
            The treatment, as 0/1 or booleans.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features, which may contain text, categories, dates and missing values.
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights, on any scale. Rows with weight 0 are excluded.
        groups : array-like of shape (n_samples,), optional
            Each row's cluster label.
        propensity : float or array-like of shape (n_samples,), optional
            The known probability of treatment, as in a randomized trial.
        event : array-like of shape (n_samples,), optional
            If `Y` is a follow-up time, 1 where the event ended it and 0 where it is right-censored. Censoring is
            assumed to be independent of the event time given the features and the arm.
        horizon : float, optional
            The time at which `Y` is truncated, which `event` requires. The ATE is then the difference in restricted
            mean survival time.

        Returns
        -------
        self : ExtendedCausalForest
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or an input is invalid, if pandas inputs have different indexes, or if the arms are too small
            or do not overlap.

        Warns
        -----
        OverlapWarning
            If rows were trimmed.
        """
        validation.check_parameters(vars(self))
        X = validation.to_pandas(X)
        features = validation.to_frame(X)
        outcome, treatment = validation.validate_outcome_and_treatment(Y, T, X)
        validation.check_indexes(
            Y=Y, T=T, sample_weight=sample_weight, groups=groups, propensity=propensity, event=event
        )
        clusters, weights, *_ = validation.validate_design(X, treatment, sample_weight, groups)
        known_propensity = validation.broadcast_propensity(X, propensity)
        if follow_up := validation.validate_follow_up(X, outcome, event, horizon):
            outcome[np.isnan(follow_up.event) & (outcome <= follow_up.horizon)] = np.nan
        FORESTS[self.forest].load().check_groups(clusters)  # before the time-consuming nuisances
        encoder = FeatureEncoder.from_features(features)
        rows = np.arange(len(outcome)) if weights is None else np.flatnonzero(weights)
        if weights is not None and np.ptp(weights[rows]) == 0:
            weights = None
        data = Observations(outcome, treatment, encoder.transform(features), known_propensity, clusters, weights)
        data = data._replace(categorical_count=encoder.categorical_count).take(rows)
        settings = self._build_settings(has_level_codes=encoder.categorical_count > 0)
        check_known_propensity(data)
        state = self.random_state
        seed = [int(state) if isinstance(state, Integral) else int(check_random_state(state).randint(2**31 - 1))]

        sample = WeightedSample(data, settings, seed, self.trim)
        sample.weight_missing_outcomes()
        if follow_up:
            sample.weight_censored_times(follow_up._replace(event=follow_up.event[rows]))
        sample.weight_missing_features(
            encoder.list_incomplete_features(features, rows), self.missing_features == "auto"
        )
        complete_data = sample.select_complete_rows()
        overlap, nuisances = find_overlap(complete_data, settings, seed, self.trim)
        overlap.support_model = sample.build_support_model()
        results = fit_method(nuisances, self.method)
        if follow_up:
            results.non_identification_reason = CENSORED_OUTCOME_REASON

        # No attribute is set before this point, so that a failed fit leaves an earlier fit intact.
        validate_data(self, X, skip_check_array=True)
        for name in _CACHED_PROPERTIES:
            self.__dict__.pop(name, None)
        self._encoder, self._overlap, self._treatment = encoder, overlap, complete_data.treatment
        self._index, self.results_, self.two_valued_ = validation.find_index(X, Y, T), results, results.is_binary
        is_complete = sample.factors > 0
        self.missing_data_, self._weight_factors = sample.description, sample.factors[is_complete][overlap.mask]
        self.propensity_, self.in_fit_ = np.full(len(outcome), np.nan), np.zeros(len(outcome), bool)
        self.propensity_[rows[is_complete]], self.in_fit_[rows[is_complete]] = overlap.initial_propensity, overlap.mask
        self.in_overlap_ = self.in_fit_.copy()
        self._event_indicator = follow_up and ((follow_up.event == 1) & (outcome <= follow_up.horizon))[self.in_fit_]
        self._set_estimates()
        if not is_complete.all():
            self._predict_incomplete_rows(
                rows[~is_complete], data.take(~is_complete), sample.is_supported[~is_complete]
            )
        if overlap.is_trimmed:
            warnings.warn(f"Overlap is poor. The estimates describe {self.population()}.", OverlapWarning, stacklevel=2)
        return self

    def population(self) -> str:
        """Describe the population to which the estimates refer.

        Returns
        -------
        description : str
            A phrase such as "all 500 rows", or the size and propensity range of the overlap population.
        """
        check_is_fitted(self)
        row_count, rounds = np.count_nonzero(~np.isnan(self.propensity_)), self._overlap.rounds
        rows = f"{row_count:,} rows" if row_count == len(self.in_overlap_) else f"{row_count:,} rows with a weight"
        if not self._overlap.is_trimmed:
            return f"all {rows}"
        conditions = ["whose outcome can be observed in both arms"] if self._overlap.support_model else []
        if rounds:
            cutoff, refit_note = rounds[0].cutoff, " (and stays so when fitted again)" if rounds[1:] else ""
            limits = f"between {cutoff:.3f} and {1 - cutoff:.3f}{refit_note}"
            conditions.append(f"whose fitted probability of treatment lies {limits}")
        return f"the overlap population: {self.in_overlap_.sum():,} of {rows}, {' and '.join(conditions)}"

    def effect(self, X: Any) -> np.ndarray:
        """Predict the CATE of new rows. For the training rows, use the out-of-bag `cate_`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.

        Returns
        -------
        cate : ndarray of shape (n_rows,)
            The CATE, which is NaN outside the overlap population.

        Warns
        -----
        UserWarning
            If a value is far outside its training range, or a level is unknown. The other methods for new rows do too.
        """
        features = self._encode(X)
        return np.where(self._overlap.contains(features), self.results_.fit.predict_cate(features), np.nan)

    def effect_interval(self, X: Any, alpha: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
        """Compute a confidence interval for the CATE of new rows. For a person's effect, use `predict_ite_interval`.

        The interval allows for both variance and bias. Its coverage is an average over rows, and does not hold at
        every value of the features. The first call fits small models to half-samples.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.
        alpha : float, default=0.05
            One minus the coverage.

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,)
            The confidence limits, which are NaN outside the overlap population.
        """
        rows = NewRows(self._get_results().fit, self._encode(X), _to_level(alpha))
        return self._mask_limits(rows.X_new, rows.compute_cate_limits())

    def predict_ite_interval(
        self, X: Any, alpha: float = 0.05, dependence: str = "any"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute a prediction interval for the individual effect of new rows.

        Its width depends on how a person's two potential outcomes are related, which no data can show.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.
        alpha : float, default=0.05
            One minus the coverage.
        dependence : {"any", "independent_outcomes", "independent_effect"}, default="any"
            What is assumed, given the features. "any" assumes nothing. "independent_outcomes" assumes that the
            potential outcomes are independent, and is conservative if they are positively correlated.
            "independent_effect" is assumption 4. It can be far too narrow where that is false, so report it only
            beside "any".

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,)
            The prediction limits, inclusive, which are NaN outside the overlap population. For a 0/1 outcome each is
            -1, 0 or 1.

        Raises
        ------
        ValueError
            If `dependence` is "independent_effect" and the effect's distribution is withheld.
        """
        validation.check_choice("dependence", dependence, individuals.DEPENDENCES)
        if dependence == "independent_effect":
            self._get_reportable_distribution()
        rows = NewRows(self._get_results().fit, self._encode(X), _to_level(alpha))
        limits = individuals.compute_ite_limits(self.results_, rows, dependence, self._get_horizon())
        return self._mask_limits(rows.X_new, limits)

    def predict_individuals(self, X: Any, alpha: float = 0.05, progress: bool = False) -> pd.DataFrame:
        """Tabulate every prediction for new rows, and whether the training data support it.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.
        alpha : float, default=0.05
            One minus the coverage.
        progress : bool, default=False
            Whether to show a progress bar if the predictions take more than a second.

        Returns
        -------
        table : DataFrame
            With the index of `X`. It has `cate`, the limits `cate_lower` and `cate_upper` of `effect_interval`, those
            of `predict_ite_interval` with the prefixes `ite` (for "any"), `independent_outcomes` and
            `independent_effect`, the `pep` and the `status`. A withheld column is NaN.

        Notes
        -----
        The status is "ok", or lists the row's problems. With "imputed: <column>", a missing number was replaced by
        the median, and the intervals do not allow for that. The row is NaN with "unknown level: <column>", "outside
        the overlap population", or "outside the training range: <column>", which means by more than half that range.
        """
        level, frame = _to_level(alpha), self._validate_new_rows(X)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the status reports unknown levels
            features = self._encoder.transform(frame)
        statuses, is_supported = self._domain.assess_rows(frame, self._overlap.contains(features))
        table = individuals.tabulate_predictions(self.results_, features, level, self._get_horizon(), progress)
        table.loc[~is_supported] = np.nan
        return table.assign(status=statuses).set_axis(frame.index)

    def effect_variance(self, X: Any) -> np.ndarray:
        """Predict the variance of the individual effect given the features of new rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.

        Returns
        -------
        variance : ndarray of shape (n_rows,)
            The variance, which is NaN outside the overlap population. Sampling error can make it negative.

        Raises
        ------
        ValueError
            If the outcome is binary.
        """
        features = self._encode(X)
        variance = self._get_non_binary_results().distribution.predict_effect_variance(features)
        return np.where(self._overlap.contains(features), variance, np.nan)

    def predict_pep(self, X: Any) -> np.ndarray:
        """Predict the probability of a positive individual effect for new rows, under assumption 4.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The features, with the columns that `fit` received.

        Returns
        -------
        probability : ndarray of shape (n_rows,)
            P(ITE > 0 | x), which is NaN outside the overlap population.

        Raises
        ------
        ValueError
            If the effect's distribution is withheld.
        """
        features = self._encode(X)
        return np.where(
            self._overlap.contains(features), self._get_reportable_distribution().predict_pep(features), np.nan
        )

    def summary(
        self,
        resamples: int | None = None,
        n_jobs: int = -1,
        progress: bool = True,
        estimands: Sequence[str] = DEFAULT_ESTIMANDS,
    ) -> pd.DataFrame:
        """Return estimates with 95% intervals.

        Parameters
        ----------
        resamples : int, optional
            The number of half-samples that are refitted for intervals that need a bootstrap; "mixture" needs none. It
            is at least 39, or 0 to leave those intervals NaN. The default is `default_resamples()`.
        n_jobs : int, default=-1
            The number of parallel refits; -1 uses all cores.
        progress : bool, default=True
            Whether to show a progress bar during the bootstrap.
        estimands : sequence of str, default=("ate", "sd", "pep")
            The rows of the table. Names such as "att", "quantile(0.1)" and "below(-1)" are accepted too.

        Returns
        -------
        table : DataFrame
            The columns `estimate`, `lower` and `upper`, indexed by estimand. A withheld estimate is NaN, and
            ``table.attrs["withheld"]`` gives the reason. The PEP and "below(0)" are clipped to the confidence limits
            of their bounds; `pep_` is not.
        """
        options = self._build_bootstrap_options(resamples, n_jobs, progress)
        requested = [parse_estimand(name) for name in ([estimands] if isinstance(estimands, str) else estimands)]
        if unsupported := [estimand.name for estimand in requested if not estimand.has_truth]:
            raise InputError(f"the estimand {unsupported[0]} is available only in simulation studies")
        table = self.results_.summarize(requested, options)
        margin = self.results_.fit.design.critical_value * self.att_se_  # the distribution does not determine the ATT
        table.loc[[estimand.key == "att" for estimand in requested]] = self.att_ + margin * np.array([0, -1, 1])
        return table

    def default_resamples(self) -> int:
        """Return the number of resamples that `summary` and `subgroups` use by default.

        Returns
        -------
        resamples : int
            199, or 79 above 100,000 feature values, or 39 above a million.
        """
        return choose_resample_count(self._get_results().fit.data)

    def pep_bounds(self) -> Bounds:
        """Estimate bounds on P(ITE > 0) that hold for any dependence between the potential outcomes.

        Returns
        -------
        bounds : Bounds
            A named tuple of the bounds `lower` and `upper`, and their 95% limits `lower_limit` and `upper_limit`.
        """
        return self._get_results().bounds[0]

    def benefit_bounds(self) -> Bounds:
        """Estimate bounds on the proportion who benefit: P(ITE > 0), or P(ITE < 0) if `benefit` is "lower".

        Returns
        -------
        bounds : Bounds
            A named tuple with the same fields as that of `pep_bounds`.
        """
        return self._get_results().bounds[self.benefit == "lower"]

    def harm_bounds(self) -> Bounds:
        """Estimate bounds on the proportion who are harmed: P(ITE < 0), or P(ITE > 0) if `benefit` is "lower".

        Returns
        -------
        bounds : Bounds
            A named tuple with the same fields as that of `pep_bounds`.
        """
        return self._get_results().bounds[self.benefit != "lower"]

    def summarize_arms(self) -> pd.DataFrame:
        """Estimate the mean outcome if nobody were treated and if everybody were, and compare the two.

        Returns
        -------
        table : DataFrame
            The columns `estimate`, `lower` and `upper` for `untreated_mean`, `treated_mean`, their `ratio` and the
            number needed to treat `nnt`. The ratio is NaN if the outcome can be negative. The NNT is NaN unless the
            outcome is binary, negative if the treatment harms, and has an infinite limit if the ATE's interval
            includes 0.
        """
        results = self._get_results()
        fit, nnt = results.fit, Estimate(np.nan)
        if results.is_binary and not self.missing_data_["horizon"]:
            scale = (1 if self.benefit == "higher" else -1) / np.ptp(fit.data.outcome)
            nnt = compute_number_needed_to_treat(fit.design.estimate_mean(scale * fit.scores))
        estimates = [*estimate_arm_means(fit, results.is_binary), estimate_mean_ratio(fit), nnt]
        return tabulate_estimates(["untreated_mean", "treated_mean", "ratio", "nnt"], estimates)

    def summarize_risks(self) -> pd.DataFrame:
        """Estimate the risk of the event by the horizon, if nobody were treated and if everybody were.

        Returns
        -------
        table : DataFrame
            The columns `estimate`, `lower` and `upper` for `untreated_risk`, `treated_risk` and `risk_difference`.

        Raises
        ------
        ValueError
            If `fit` was called without `event` and `horizon`.
        """
        results = self._get_results()
        if self._event_indicator is None:
            raise InputError("summarize_risks needs a censored outcome: pass event and horizon to fit")
        fit = results.fit.refit_outcome(self._event_indicator.astype(float))
        estimates = [*estimate_arm_means(fit, is_binary=True), fit.ate]
        return tabulate_estimates(["untreated_risk", "treated_risk", "risk_difference"], estimates)

    def estimate_complete_case_ate(self) -> Estimate:
        """Estimate the ATE from the complete rows alone, without the weights for missing or censored values.

        Returns
        -------
        ate : Estimate
            A named tuple of the `value` and its 95% limits `lower` and `upper`. With complete data it is `ate_`.
        """
        fit = self._get_results().fit
        if fit.data.weights is None or np.ptp(self._weight_factors) == 0:
            return fit.ate
        weights = (fit.data.weights / self._weight_factors).astype(np.float32).astype(float)
        data = fit.data._replace(weights=weights if np.ptp(weights) else None)
        return ForestFit(data, fit.settings, fit.nuisances.seed).ate

    def cdf(self, c: Any) -> Any:
        """Evaluate the cumulative distribution function of the individual effect.

        Parameters
        ----------
        c : float or array-like
            The thresholds.

        Returns
        -------
        probability : float or ndarray
            P(ITE ≤ c), with the shape of `c`.

        Raises
        ------
        ValueError
            If the effect's distribution is withheld.
        """
        distribution = self._get_reportable_distribution()
        return np.vectorize(lambda point: distribution.cdf(point).value, [float])(validation.to_float_array("c", c))[()]

    def quantile(self, q: Any) -> Any:
        """Evaluate the quantile function of the individual effect.

        Parameters
        ----------
        q : float or array-like
            The levels, strictly between 0 and 1.

        Returns
        -------
        quantile : float or ndarray
            The quantiles, with the shape of `q`.

        Raises
        ------
        ValueError
            If the effect's distribution is withheld.
        """
        distribution, levels = self._get_reportable_distribution(), validation.to_float_array("q", q)
        if not ((levels > 0) & (levels < 1)).all():
            raise InputError(f"q must be strictly between 0 and 1; got {q!r:.60}")
        return np.vectorize(lambda level: distribution.quantile(level).value, [float])(levels)[()]

    def density(self, points: Any) -> np.ndarray:
        """Evaluate the density of the individual effect.

        Parameters
        ----------
        points : array-like of shape (n_points,)
            Values of the effect.

        Returns
        -------
        density : ndarray of shape (n_points,)
            The density at `points`.

        Raises
        ------
        ValueError
            If the outcome is binary.
        """
        return self._get_non_binary_results().distribution.density(np.atleast_1d(np.asarray(points, float)))

    def density_band(self, points: Any) -> np.ndarray:
        """Evaluate a pointwise 95% band for the density of the individual effect.

        Parameters
        ----------
        points : array-like of shape (n_points,)
            Values of the effect.

        Returns
        -------
        band : ndarray of shape (2, n_points)
            The lower and upper limits. They are NaN unless the method is "mixture".

        Raises
        ------
        ValueError
            If the effect's distribution is withheld.
        """
        distribution = self._get_reportable_distribution()
        return distribution.compute_density_band(np.atleast_1d(validation.to_float_array("points", points)))

    def subgroups(self, by: Any, resamples: int | None = None, n_jobs: int = -1, progress: bool = True) -> pd.DataFrame:
        """Return the estimates and bounds within subgroups of the training rows.

        Parameters
        ----------
        by : array-like of shape (n_samples,)
            The subgroup label of each training row.
        resamples : int, optional
            As in `summary`.
        n_jobs : int, default=-1
            As in `summary`.
        progress : bool, default=True
            As in `summary`.

        Returns
        -------
        table : DataFrame
            Indexed by `group` and `estimand`. It has the columns of `summary` and the fields of `pep_bounds`, the
            subgroup's size `rows`, the `reason` for a withheld estimate, and the p-value `difference_p` of the test
            that all subgroups have the same ATE. The bounds on P(ITE < 0) are named `harm_bounds`, or
            `benefit_bounds` if `benefit` is "lower".

        Raises
        ------
        ValueError
            If the labels are intervals of `cate_` and not a function of one column of `X`. Use `estimate_gates`.
        """
        options = self._build_bootstrap_options(resamples, n_jobs, progress)
        labels = validation.validate_subgroup_labels(by, len(self.in_overlap_), self._index)
        self._reject_cate_groups("by", labels.codes[self.in_fit_], "estimate_gates()")
        return summarize_subgroups(self.results_, labels[self.in_fit_], options, self.benefit)

    def projection(self, A: Any) -> pd.DataFrame:
        """Estimate the best linear projection of the effect on an intercept and the columns of `A`.

        Parameters
        ----------
        A : array-like or DataFrame of shape (n_samples, n_terms)
            The regressors of each training row. A categorical column is compared with its first level. A missing value
            becomes the median or the first level, with an indicator term such as "age=(missing)". Columns that are
            missing in the same rows share the first one's indicator.

        Returns
        -------
        table : DataFrame
            The columns `estimate`, `se`, `lower`, `upper` and `p`, indexed by term.
        """
        fit, terms = self._get_results().fit, pd.DataFrame(validation.to_pandas(A))
        if len(terms) != len(self.in_overlap_):
            raise InputError(f"A has {len(terms)} rows, but X had {len(self.in_overlap_)}")
        validation.check_training_index("A", A, self._index)
        return project_effect(fit, terms[self.in_fit_])

    @property
    def feature_importances_(self) -> np.ndarray:
        """The importance of each column of `X` as an effect modifier. They sum to 1; see `rank_modifiers`."""
        return self._modifiers.importances.copy()

    def rank_modifiers(self) -> pd.DataFrame:
        """Rank the columns of `X` by how much they modify the effect, and test each.

        Returns
        -------
        table : DataFrame
            Indexed by column, strongest first. `importance` is the column's proportion of the increase in held-out
            R-loss when it is permuted. Importances sum to 1 even if the effect is constant. `p_value` tests whether
            the average effect varies with the column, as it also does for a correlate of a modifier. It is NaN for a
            constant column. `adjusted_p_value` is corrected for the number of columns by Holm's method.
        """
        return self._modifiers.ranking.copy()

    def summarize_modifier(self, column: Hashable, bin_count: int = 5) -> pd.DataFrame:
        """Estimate the average effect in each level or quantile bin of one column of `X`.

        Parameters
        ----------
        column : str or int
            The name of the column, or its index if `X` had no column names.
        bin_count : int, default=5
            The maximum number of bins of a numeric column. Missing values form one more.

        Returns
        -------
        table : DataFrame
            Indexed by level or range. It has the doubly robust `estimate`, `lower` and `upper`, which are NaN with
            fewer than 5 rows in an arm or 5 clusters, the `mean_cate`, a numeric bin's `median`, and its size `rows`.
        """
        validation.check_integer("bin_count", bin_count, 2)
        return self._modifiers.tabulate_profile(column, bin_count)

    def estimate_gates(self, group_count: int = 4) -> pd.DataFrame:
        """Estimate the average effect in quantile groups of predicted CATE (GATES).

        The rows are split into five folds. Each fold after the first is ranked by a model of the earlier folds alone,
        so the groups are not those of `cate_`.

        Parameters
        ----------
        group_count : int, default=4
            The number of groups.

        Returns
        -------
        table : DataFrame
            Indexed by `group`, from 1 for the lowest predicted CATE. It has the columns `estimate`, `lower`, `upper`,
            the size `rows`, and the two-sided p-value `difference_p` of the highest group minus the lowest.
            ``table.attrs["difference"]`` is that difference with its limits.

        Raises
        ------
        ValueError
            If a group would have fewer than 10 rows.
        """
        validation.check_integer("group_count", group_count, 2)
        return targeting.tabulate_gates(self._get_results().fit, group_count)

    def estimate_rate(self, priorities: Any = None) -> pd.DataFrame:
        """Estimate the rank-weighted average treatment effect (RATE): the gain from treating in order of priority.

        A positive value means that the rows with high priority benefit more than average, in the direction `benefit`.

        Parameters
        ----------
        priorities : array-like of shape (n_samples,), optional
            A score for each training row that does not depend on the outcomes, such as a published risk score. The
            highest is treated first. The default is the predicted benefit, held out as in `estimate_gates`.

        Returns
        -------
        table : DataFrame
            The columns `estimate`, `lower`, `upper`, the two-sided `p_value` and `se`. The row `autoc` is more
            sensitive to a gain in a few rows, and `qini` to a gain in many.

        Raises
        ------
        ValueError
            If `priorities` is a monotone function of `cate_`.
        """
        return targeting.tabulate_rate(self._build_targeting_curve(priorities))

    def heterogeneity(self) -> Heterogeneity:
        """Test whether effects vary beyond the CATE, and decompose their variance.

        Returns
        -------
        heterogeneity : Heterogeneity
            A named tuple of the `verdict` ("found", "not detected" or "against assumptions"), the unexplained variance
            `remainder`, the `cate_variance`, its proportion of the total `share_explained`, and the total `sd`.
            The last two are NaN if the outcome has a floor, a ceiling or frequent ties.

        Raises
        ------
        ValueError
            If the outcome is binary.
        """
        return self._get_non_binary_results().heterogeneity

    def kappa_curve(self, kappas: Iterable[float] | None = None) -> pd.DataFrame:
        """Return the SD and PEP if the effect has correlation κ with the untreated outcome, given the features.

        Parameters
        ----------
        kappas : iterable of float, optional
            Correlations between -1 and 1. The default is 201 evenly spaced values.

        Returns
        -------
        table : DataFrame
            The columns `kappa`, `root`, `sd` and `pep`, and their confidence limits. A value of κ may have two
            solutions, whose `root` is "larger" and "smaller", or none, with `root` "none". The estimates are NaN if the
            outcome has a floor, a ceiling or frequent ties, and ``table.attrs["withheld"]`` gives the reason.

        Raises
        ------
        ValueError
            If the outcome is binary.
        """
        values = np.linspace(-1, 1, 201) if kappas is None else np.fromiter(kappas, float)
        if len(invalid := values[~(np.abs(values) <= 1)]):
            raise InputError(f"kappas must be correlations between -1 and 1; got {invalid[0]:g}")
        return self._get_non_binary_results().tabulate_kappa_curve(values)

    def calibration(self) -> Calibration:
        """Test whether the mean CATE, and the CATE's deviations from it, predict the outcome.

        Returns
        -------
        calibration : Calibration
            A named tuple of the coefficients `mean` and `differential`, for which 1 is ideal, each with its standard
            error (`_se`) and one-sided p-value (`_p`).
        """
        return compute_calibration(self._get_results().fit)

    def plot_densities(self, ax: Axes | None = None, individual: bool = True) -> Axes:
        """Plot the densities of the CATE and of the individual effect.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        individual : bool, default=True
            Whether to include the individual effect. It is omitted if its distribution is withheld.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        results = self._get_results()
        distribution = results.distribution if individual and not results.withheld else None
        return plotting.plot_densities(results.fit, distribution, ax)

    def plot_kappa_curve(self, ax: Axes | None = None, estimand: str = "sd") -> Axes:
        """Plot the result of `kappa_curve`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        estimand : {"sd", "pep"}, default="sd"
            The quantity on the vertical axis.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        validation.check_choice("estimand", estimand, ("sd", "pep"))
        curve = self.kappa_curve()
        if reason := curve.attrs["withheld"]:
            raise InputError(reason)
        return plotting.plot_kappa_curve(curve, estimand, ax)

    def plot_propensities(self, ax: Axes | None = None) -> Axes:
        """Plot each arm's distribution of propensities, and shade the trimmed range.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        check_is_fitted(self)
        return plotting.plot_propensities(self._overlap, self._treatment, ax)

    def plot_subgroups(self, subgroups: pd.DataFrame, ax: Axes | None = None, estimand: str = "ate") -> Axes:
        """Draw a forest plot of one estimand by subgroup.

        Parameters
        ----------
        subgroups : DataFrame
            A table from the `subgroups` method.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        estimand : {"ate", "sd", "pep", "pep_bounds", "harm_bounds", "benefit_bounds"}, default="ate"
            The quantity to plot.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        validation.check_choice("estimand", estimand, subgroups.index.unique("estimand"))
        return plotting.plot_subgroups(subgroups, estimand, ax)

    def plot_importances(self, ax: Axes | None = None) -> Axes:
        """Plot the importances of the 15 strongest columns in `rank_modifiers`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        return plotting.plot_importances(self.rank_modifiers(), ax)

    def plot_modifier(self, column: Hashable, ax: Axes | None = None) -> Axes:
        """Plot the effect against one column of `X`, from `summarize_modifier`.

        Parameters
        ----------
        column : str or int
            The name of the column, or its index if `X` had no column names. Its 15 largest levels are shown.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        return plotting.plot_modifier(self.summarize_modifier(column), self.ate_, ax)

    def plot_gates(self, ax: Axes | None = None, group_count: int = 4) -> Axes:
        """Plot the result of `estimate_gates`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        group_count : int, default=4
            The number of groups.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        return plotting.plot_gates(self.estimate_gates(group_count), self.ate_, ax)

    def plot_rate(self, ax: Axes | None = None, priorities: Any = None) -> Axes:
        """Plot the targeting operator characteristic, whose area is the `autoc` of `estimate_rate`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        priorities : array-like of shape (n_samples,), optional
            As in `estimate_rate`.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes with the plot.
        """
        return plotting.plot_toc(targeting.tabulate_toc(self._build_targeting_curve(priorities)), ax)

    def __getstate__(self) -> dict[str, Any]:
        return serialize_attributes(
            {name: value for name, value in vars(self).items() if name not in _CACHED_PROPERTIES}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(deserialize_attributes(state if "format_version" in state else migrate_state(state)))
        if "results_" in vars(self) and "att_" not in vars(self):  # format 1 stored fewer estimates
            self._set_estimates()

    @functools.cached_property
    def _domain(self) -> TrainingDomain:
        return TrainingDomain(self._encoder, self._get_untrimmed_nuisances().data.features)

    @functools.cached_property
    def _modifiers(self) -> Modifiers:
        fit = self._get_results().fit
        names = pd.Index(getattr(self, "feature_names_in_", range(self.n_features_in_)), name="feature")
        return Modifiers(fit, self._encoder, names)

    def _build_targeting_curve(self, priorities: Any) -> TargetingCurve:
        fit = self._get_results().fit
        if priorities is not None:
            validation.check_training_index("priorities", priorities, self._index)
            if np.shape(priorities) != self.in_fit_.shape:
                raise InputError(f"priorities must have shape {self.in_fit_.shape}; got {np.shape(priorities)}")
            priorities = validation.to_float_array("priorities", np.asarray(priorities)[self.in_fit_])
            codes = np.unique(priorities, return_inverse=True)[1]
            self._reject_cate_groups("priorities", codes, "estimate_rate() without priorities")
        return targeting.build_targeting_curve(fit, priorities, self.benefit)

    def _reject_cate_groups(self, name: str, codes: np.ndarray, alternative: str) -> None:
        if is_derived_from_cate(codes, self.results_.fit.cate, self._modifiers.features):
            raise InputError(
                f"{name} is derived from cate_, which was fitted to the same outcomes, so it would show differences "
                f"even if the effect were constant: use {alternative}"
            )

    def _build_settings(self, has_level_codes: bool) -> Settings:
        # Forests alone leave a feature with many levels confounded.
        nuisances = self.nuisances or ("blended" if has_level_codes else METHODS[self.method].default_nuisances)
        tree_count, node_size = int(self.n_estimators), int(self.min_node_size)
        return Settings(self.forest, tree_count, node_size, n_jobs=effective_n_jobs(self.n_jobs), nuisances=nuisances)

    def _set_estimates(self) -> None:
        fit, distribution = self.results_.fit, self.results_.distribution
        self.ate_, self.ate_se_ = fit.ate.value, fit.design.compute_standard_error(fit.scores)
        self.att_, self.att_se_ = estimate_att(fit)
        row_values = np.full((4, len(self.in_overlap_)), np.nan)
        row_values[0, self.in_fit_] = fit.cate
        self.sd_ = self.pep_ = np.nan
        if not self.two_valued_:
            self.sd_, self.pep_ = distribution.sd.value, distribution.estimate_probability_above(0.0).value
            row_values[1:, self.in_fit_] = distribution.means, distribution.effect_variance, distribution.row_peps
        self.cate_, self.effect_mean_, self.effect_variance_, self.row_pep_ = row_values

    def _predict_incomplete_rows(self, rows: np.ndarray, data: Observations, is_supported: np.ndarray) -> None:
        """Fill the row attributes at the indices `rows`, which the fit represents only through its weights."""
        fit, distribution, trimming = self.results_.fit, self.results_.distribution, self._overlap
        initial_nuisances = self._get_untrimmed_nuisances()
        is_known = data.propensity is not None
        self.propensity_[rows] = (
            data.propensity if is_known else initial_nuisances.propensity_model.predict(data.features)
        )
        is_inside = is_supported & trimming.contains(data.features)
        if not is_inside.any():
            return
        rows, features = rows[is_inside], data.features[is_inside]
        self.in_overlap_[rows], self.cate_[rows] = True, fit.predict_cate(features)
        if not self.two_valued_:
            self.effect_mean_[rows] = distribution.predict_means(self.cate_[rows], features)
            self.effect_variance_[rows] = distribution.predict_effect_variance(features)
            self.row_pep_[rows] = distribution.predict_pep(features)

    def _build_bootstrap_options(self, resamples: int | None, n_jobs: int, progress: bool) -> BootstrapOptions:
        check_is_fitted(self)
        resamples = self.default_resamples() if resamples is None else resamples
        if resamples != 0 and not (isinstance(resamples, Integral) and resamples >= MIN_RESAMPLES):
            raise InputError(f"resamples must be 0 or an integer >= {MIN_RESAMPLES}; got {resamples!r}")
        return BootstrapOptions(resamples, n_jobs, progress)

    def _validate_new_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        features = validation.to_frame(X := validation.to_pandas(X))
        validate_data(self, X, reset=False, skip_check_array=True)
        return features

    def _encode(self, X: Any) -> np.ndarray:
        frame = self._validate_new_rows(X)
        features = self._encoder.transform(frame)
        self._domain.warn_of_extrapolation(features, frame.columns)
        return features

    def _mask_limits(self, features: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.where(self._overlap.contains(features), limits, np.nan)
        return lower, upper

    def _get_untrimmed_nuisances(self) -> Nuisances:
        return self._overlap.rounds[0].nuisances if self._overlap.rounds else self.results_.fit.nuisances

    def _get_horizon(self) -> float | None:
        return self.missing_data_["horizon"]

    def _get_results(self) -> FitResults:
        check_is_fitted(self)
        return self.results_

    def _get_non_binary_results(self) -> FitResults:
        if self._get_results().is_binary:
            raise InputError(BINARY_OUTCOME_REASON)
        return self.results_

    def _get_reportable_distribution(self) -> FittedDistribution:
        if reason := self._get_results().withheld:
            raise InputError(f"The effect's distribution is withheld. {reason} See pep_bounds() and harm_bounds().")
        return self.results_.distribution


def _to_level(alpha: Any) -> float:
    if not (isinstance(alpha, Real) and _MIN_ALPHA <= float(alpha) < 1):
        raise InputError(f"alpha must be at least {_MIN_ALPHA:g} and less than 1; got {alpha!r:.60}")
    return 1 - float(alpha)
