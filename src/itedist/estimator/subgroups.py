"""Estimates within subgroups of one fit, and the best linear projection of the effect."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr

from itedist.estimation.bounds import Bounds
from itedist.estimation.estimands import DEFAULT_ESTIMANDS, Estimand, parse_estimand
from itedist.estimation.fit import Dataset, ForestFit
from itedist.estimation.inference import regress
from itedist.estimation.intervals import Estimate, compute_percentile_interval
from itedist.estimation.modifiers import Feature
from itedist.estimation.overlap import describe_small_arm
from itedist.estimator.features import MISSING_LABEL
from itedist.estimator.resampling import BootstrapOptions, run_bootstrap
from itedist.estimator.results import FitResults, compute_point_estimates
from itedist.exceptions import InputError

MAX_SUBGROUPS = 100
MAX_TERMS = 200
BOUND_NAMES = ("pep_bounds", "harm_bounds")
_MIN_ROWS_PER_VALUE = 2  # on average, for a column to count as discrete


def summarize_subgroups(
    results: FitResults, labels: pd.Categorical, options: BootstrapOptions, benefit: str
) -> pd.DataFrame:
    """Return the estimates and bounds by group and estimand. `labels` has one value for each row of the fit."""
    if len(labels.categories) > MAX_SUBGROUPS:
        raise InputError(
            f"by has {len(labels.categories):,} subgroups, beyond the limit of {MAX_SUBGROUPS}: merge some"
        )
    estimands = [parse_estimand(name) for name in DEFAULT_ESTIMANDS]
    members = {code: np.flatnonzero(labels.codes == code) for code in range(len(labels.categories))}
    size_problems = {code: describe_small_arm(results.fit.data.take(rows)) for code, rows in members.items()}
    subsets = {code: results.subset(rows) for code, rows in members.items() if not size_problems[code]}
    estimates = {
        (code, name): Estimate(*row)
        for code, subset in subsets.items()
        for name, row in subset.summarize(estimands, BootstrapOptions(0)).iterrows()
    }
    if options.resamples:
        for (code, name), limits in _bootstrap_limits(results, subsets, labels.codes, estimands, options).items():
            estimate = Estimate(estimates[code, name].value, *limits)
            estimates[code, name] = subsets[code].clip_to_bounds(parse_estimand(name), estimate)

    records, bound_names = {}, ("pep_bounds", "benefit_bounds") if benefit == "lower" else BOUND_NAMES
    for code, label in enumerate(labels.categories):
        subset, size = subsets.get(code), {"rows": len(members[code])}
        for estimand in estimands:
            value, lower, upper = estimates.get((code, estimand.name), Estimate(math.nan))
            reason = size_problems[code] if subset is None else subset.get_withholding_reason(estimand)
            records[label, estimand.name] = {"estimate": value, "lower": lower, "upper": upper, "reason": reason} | size
        for name, bounds in zip(bound_names, subset.bounds if subset else [Bounds(*[math.nan] * 4)] * 2, strict=True):
            records[label, name] = bounds._asdict() | size | {"reason": size_problems[code]}
    index = pd.MultiIndex.from_tuples(records, names=["group", "estimand"])
    table = pd.DataFrame(list(records.values()), index, ["estimate", *Bounds._fields, "rows", "reason"])
    p_value = _test_equal_ates(results.fit, labels.codes, list(subsets))
    is_ate = table.index.isin(["ate"], "estimand")
    return table.assign(reason=table["reason"].astype("str"), difference_p=np.where(is_ate, p_value, math.nan))


def is_derived_from_cate(codes: np.ndarray, cate: np.ndarray, features: Sequence[Feature]) -> bool:
    """Return True if `codes` number disjoint intervals of `cate`, and are not a function of one feature."""
    group_count = len(np.unique(codes))
    if not _is_discrete(codes):  # single rows are intervals of anything, so their order must match
        return _is_monotone(codes, cate) and not any(_is_monotone(codes, feature.values) for feature in features)
    if group_count < 2 or _count_runs(codes, cate) != group_count:
        return False
    # Any labels are a function of a continuous feature, so they must also be a few intervals of it.
    return not any(
        _count_runs(codes, feature.values) <= (len(codes) if _is_discrete(feature.values) else 2 * group_count)
        for feature in features
    )


def _is_discrete(values: np.ndarray) -> bool:
    return _MIN_ROWS_PER_VALUE * len(np.unique(values)) <= len(values)


def _is_monotone(codes: np.ndarray, values: np.ndarray) -> bool:
    steps = np.diff(codes[np.argsort(values)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _count_runs(codes: np.ndarray, values: np.ndarray) -> float:
    """Return the number of runs of equal `codes` in the order of `values`, or infinity if tied rows differ in code."""
    ranks = np.unique(values, return_inverse=True)[1]
    order = np.argsort(ranks)
    is_new_run = np.diff(codes[order]) != 0
    return math.inf if (is_new_run & (np.diff(ranks[order]) == 0)).any() else 1 + int(is_new_run.sum())


def _test_equal_ates(fit: ForestFit, codes: np.ndarray, compared_codes: list[int]) -> float:
    """Return the Wald p-value for equal ATEs in the compared subgroups. Clusters may span subgroups."""
    if len(compared_codes) < 2:
        return math.nan
    rows = np.flatnonzero(np.isin(codes, compared_codes))
    regressors = np.column_stack([np.ones(len(rows)), codes[rows, None] == compared_codes[1:]])
    regression = regress(fit.scores[rows], regressors, fit.data.take(rows).design)
    differences, influence = regression.coefficients[1:], regression.influence[1:]
    # Hotelling's correction: with few clusters, the covariance of many differences is itself uncertain.
    if (denominator_df := regression.degrees_of_freedom - len(differences) + 1) < 1:
        return math.nan
    t_squared = differences @ np.linalg.pinv(influence @ influence.T) @ differences
    statistic = t_squared * denominator_df / (len(differences) * regression.degrees_of_freedom)
    return float(fdtrc(len(differences), denominator_df, statistic))


def _bootstrap_limits(
    results: FitResults,
    subsets: dict[int, FitResults],
    codes: np.ndarray,
    estimands: Sequence[Estimand],
    options: BootstrapOptions,
) -> dict[tuple[int, str], np.ndarray]:
    """Return percentile intervals by subgroup code and estimand name, for the estimands that need them."""
    requested = {code: selected for code, subset in subsets.items() if (selected := subset.select_resampled(estimands))}
    if not requested:
        return {}
    statistic = functools.partial(_estimate_resample_subgroups, results.method, requested, codes)
    table = pd.DataFrame(resample.value for resample in run_bootstrap(results.fit, statistic, options))
    return {key: compute_percentile_interval(values.dropna().to_numpy()) for key, values in table.items()}


def _estimate_resample_subgroups(
    method: str, requested: dict[int, list[Estimand]], codes: np.ndarray, resample: Dataset
) -> dict[tuple[int, str], float]:
    estimates: dict[tuple[int, str], float] = {}
    for code, estimands in requested.items():
        rows = np.flatnonzero(codes[resample.rows] == code)
        if len(rows) > 1 and resample.fit.data.take(rows).design.count_units(len(rows)) > 1:
            values = compute_point_estimates(resample.fit.subset(rows), method, estimands)
            estimates |= {(code, estimand.name): values[estimand.key] for estimand in estimands}
    return estimates


def project_effect(fit: ForestFit, terms: pd.DataFrame) -> pd.DataFrame:
    """Return the best linear projection (Semenova and Chernozhukov 2021) on an intercept and `terms`."""
    terms = _encode_terms(terms.reset_index(drop=True))
    if not np.isfinite(values := terms.to_numpy()).all():
        raise InputError("A contains infinity")
    # A common scale keeps a column's unit from affecting the rank.
    scales = np.append(1, np.abs(values).max(axis=0).clip(1e-300))
    regressors = np.column_stack([np.ones(len(values)), values]) / scales
    if np.linalg.matrix_rank(regressors) < len(scales):
        raise InputError("a column of A is constant or collinear with the others: drop it (the intercept is added)")
    regression = regress(fit.scores, regressors, fit.design)
    estimates, errors = regression.coefficients / scales, regression.standard_errors / scales
    margins = fit.design.critical_value * errors
    p_values = 2 * stdtr(regression.degrees_of_freedom, -np.abs(estimates / errors))
    return pd.DataFrame(
        {
            "estimate": estimates,
            "se": errors,
            "lower": estimates - margins,
            "upper": estimates + margins,
            "p": p_values,
        },
        pd.Index(["intercept", *terms.columns], name="term"),
    )


def _encode_terms(terms: pd.DataFrame) -> pd.DataFrame:
    """Return numeric columns, with each category as indicators against its first level."""
    terms, indicators = _fill_missing_values(terms)
    for name, column in terms.items():
        if column.dtype.kind not in "biuf" and not _is_categorical(column):
            raise InputError(f"the column {name!r} must contain numbers or labels: use pd.to_numeric or a category")
    categories = terms.select_dtypes("category")
    terms[categories.columns] = categories.apply(lambda column: column.cat.remove_unused_categories())
    term_count = sum(column.nunique() - 1 if _is_categorical(column) else 1 for _, column in terms.items())
    if term_count > MAX_TERMS:
        raise InputError(f"A expands to {term_count:,} terms, beyond the limit of {MAX_TERMS}")
    return pd.concat([pd.get_dummies(terms, prefix_sep="=", drop_first=True), indicators], axis=1).astype(float)


def _fill_missing_values(terms: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `terms` with medians or first levels for missing values, and an indicator for each distinct pattern."""
    filled, indicators = terms.infer_objects(), dict[bytes, pd.Series]()
    for index, (name, column) in enumerate(filled.items()):
        if not (is_missing := column.isna()).any():
            continue
        if is_missing.all():
            raise InputError(f"the column {name!r} has only missing values in the rows of the fit: drop it")
        observed = column.dropna().infer_objects()
        is_numeric = observed.dtype.kind in "biuf"
        observed = observed.astype(float) if is_numeric else observed
        fill_value = (
            observed.median() if is_numeric else pd.Categorical(observed).remove_unused_categories().categories[0]
        )
        filled.isetitem(index, observed.reindex(column.index, fill_value=fill_value))
        indicators.setdefault(is_missing.to_numpy().tobytes(), is_missing.rename(f"{name}={MISSING_LABEL}"))
    return filled, pd.DataFrame({indicator.name: indicator for indicator in indicators.values()}, terms.index)


def _is_categorical(column: pd.Series) -> bool:
    """Return True for a categorical column, or for text in which no value is a number."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return pd.api.types.is_string_dtype(column) and pd.to_numeric(column, errors="coerce").isna().all()
