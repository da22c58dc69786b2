"""Validation of the estimator's parameters and input data."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from itedist.estimation import NUISANCE_KINDS
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.methods.registry import METHODS
from itedist.estimator.incomplete import FollowUp
from itedist.exceptions import InputError, format_suggestion
from itedist.forests.registry import FORESTS
from itedist.tabular.ambiguity import format_value
from itedist.tabular.columns import to_ordered_categories
from itedist.tabular.parsing import factorize_cells
from itedist.tabular.readers import MAX_ROWS


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Check the constructor's parameters."""
    check_choice("forest", parameters["forest"], FORESTS)
    check_choice("method", parameters["method"], METHODS)
    if parameters["nuisances"] is not None:
        check_choice("nuisances", parameters["nuisances"], NUISANCE_KINDS)
    check_choice("missing_features", parameters["missing_features"], ("auto", "indicator"))
    check_choice("benefit", parameters["benefit"], ("higher", "lower"))
    if not isinstance(parameters["trim"], Integral | np.bool_) or parameters["trim"] not in (0, 1):
        raise InputError(f"trim must be True or False; got {parameters['trim']!r}")
    for name in ("n_estimators", "min_node_size"):
        check_integer(name, parameters[name], minimum=1)
    if isinstance(parameters["random_state"], Integral):
        check_integer("random_state", parameters["random_state"], minimum=0)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in list(choices):  # a list also accepts an unhashable value
        raise InputError(f"unknown {name} {value!r}{format_suggestion(str(value), choices)}")


def check_integer(name: str, value: Any, minimum: int) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer >= {minimum}; got {value!r}")


def to_pandas(values: Any) -> Any:
    """Convert a PyArrow or Polars table to pandas, keeping its column names, and return anything else unchanged.

    scikit-learn rejects a mixture of string and other column names, so such names all become strings.
    """
    if hasattr(values, "to_pandas") and np.ndim(values) == 2:
        return values.to_pandas()
    if isinstance(values, pd.DataFrame) and len({isinstance(name, str) for name in values.columns}) > 1:
        return values.rename(columns=str)
    return values


def to_frame(X: Any) -> pd.DataFrame:
    """Return a two-dimensional, non-empty `X` as a data frame."""
    if np.ndim(X) != 2 or 0 in np.shape(X):
        raise InputError(f"X must have rows and a column for each feature; got shape {np.shape(X)}")
    return pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)


def to_float_array(name: str, values: Any) -> np.ndarray:
    """Return a numeric scalar or array as floats, and reject NaN."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise InputError(f"{name} must be numeric with no missing value; got {values!r:.60}")
    return array.astype(float)


def validate_outcome_and_treatment(Y: Any, T: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `Y`, which may contain NaN, and `T` as float arrays that are aligned with the rows of `X`."""
    outcome, treatment = _to_float_column("the outcome", Y), _to_float_column("the treatment", T)
    if np.isnan(treatment).any():
        raise InputError("the treatment contains missing values: drop those rows")
    row_count = np.shape(X)[0]
    if not len(outcome) == len(treatment) == row_count:
        raise InputError(f"Y, T and X have {len(outcome)}, {len(treatment)} and {row_count} rows")
    check_indexes(Y=Y, T=T, X=X)
    if row_count > MAX_ROWS:
        raise InputError(f"{row_count:,} rows exceed the limit of {MAX_ROWS:,}")
    if not np.isin(treatment, (0, 1)).all():
        raise InputError(f"the treatment must be 0/1 or true/false; got {np.unique(treatment)[:5].tolist()}")
    if np.ptp(treatment) == 0:
        raise InputError(f"the treatment has one arm only: every row is {'treated' if treatment[0] else 'untreated'}")
    if not len(observed := outcome[~np.isnan(outcome)]):
        raise InputError("the outcome is missing in every row")
    if np.ptp(observed) == 0:
        raise InputError(f"the outcome is constant: it is {observed[0]:g} in every row")
    if not 1e-50 < np.ptp(observed) < 1e50:
        raise InputError(f"the outcome's range must be between 1e-50 and 1e50; got {np.ptp(observed):g}: rescale it")
    return outcome, treatment


def validate_follow_up(X: Any, times: np.ndarray, event: Any, horizon: Any) -> FollowUp | None:
    """Return the event indicator and the horizon of censored `times`, or None if neither is given."""
    if event is None and horizon is None:
        return None
    if event is None or horizon is None:
        raise InputError("event and horizon must be given together; pass all ones as event if no time is censored")
    if not isinstance(horizon, Real) or not 0 < float(horizon) < np.inf:
        raise InputError(f"horizon must be a positive number in the outcome's unit; got {horizon!r}")
    if (times < 0).any():
        raise InputError(f"the outcome must be a time of 0 or more when event is given; got {np.nanmin(times):g}")
    values = _align_with_features("event", event, X)
    indicator = _to_numbers("event", values)
    is_invalid = ~np.isin(indicator, (0, 1)) & ~np.isnan(indicator)
    _reject_rows("event", values, is_invalid, "it must be 1 for an event and 0 for censoring")
    return FollowUp(indicator, float(horizon))


def find_index(*inputs: Any) -> pd.Index | None:
    """Return the index of the first pandas object among `inputs`."""
    return next((value.index for value in inputs if isinstance(value, pd.Series | pd.DataFrame)), None)


def check_indexes(**inputs: Any) -> None:
    """Check that all pandas objects among `inputs` have the same index, because rows are paired by position."""
    indexes = {name: value.index for name, value in inputs.items() if isinstance(value, pd.Series | pd.DataFrame)}
    for (first_name, first), (second_name, second) in pairwise(indexes.items()):
        names = f"{first_name} and {second_name}"
        if len(first) != len(second):
            raise InputError(f"{names} have {len(first)} and {len(second)} rows")
        if first.equals(second) or first.tolist() == second.tolist():
            continue
        if set(first) == set(second):
            raise InputError(f"{names} have the same index in different orders: sort them in the same way")
        first_label, second_label = next(pair for pair in zip(first, second, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"{names} have different indexes, with row {first_label} beside row {second_label}: take them from one "
            "data frame, or pass .to_numpy() to pair the rows by position"
        )


def check_training_index(name: str, values: Any, training_index: pd.Index | None) -> None:
    """Check that `values` has the index of the training rows, if both have one."""
    if training_index is not None:
        check_indexes(**{"the fitted rows": pd.DataFrame(index=training_index), name: values})


def validate_design(X: Any, treatment: np.ndarray, sample_weight: Any = None, groups: Any = None) -> SamplingDesign:
    """Return the clusters and weights of the rows of `X`."""
    weights = clusters = None
    if sample_weight is not None:
        weights = validate_weights("sample_weight", _align_with_features("sample_weight", sample_weight, X), treatment)
    if groups is not None:
        clusters = encode_clusters("groups", _align_with_features("groups", groups, X))
    return SamplingDesign(clusters, weights)


def broadcast_propensity(X: Any, propensity: Any) -> np.ndarray | None:
    """Return a known `propensity`, which may be a scalar, with one value for each row of `X`."""
    if propensity is None:
        return None
    values = np.full(np.shape(X)[0], propensity) if np.ndim(propensity) == 0 else propensity
    return validate_propensity("propensity", _align_with_features("propensity", values, X))


def validate_weights(name: str, values: pd.Series, treatment: np.ndarray | None) -> np.ndarray:
    """Return non-negative weights as floats, and require a positive weight in each arm."""
    weights = _to_numbers(name, values)
    _reject_rows(name, values, ~np.isfinite(weights) | (weights < 0), "a weight must be a number of 0 or more")
    if not weights.any():
        raise InputError(f"{name}: every weight is 0")
    for arm, label in enumerate(("untreated", "treated")):
        if treatment is not None and (treatment == arm).any() and not weights[treatment == arm].any():
            raise InputError(f"{name}: every weight of the {label} is 0")
    return weights


def validate_propensity(name: str, values: pd.Series) -> np.ndarray:
    """Return probabilities strictly between 0 and 1 as floats."""
    propensity = _to_numbers(name, values)
    _reject_rows(name, values, ~((propensity > 0) & (propensity < 1)), "a propensity must be above 0 and below 1")
    return propensity


def encode_clusters(name: str, labels: pd.Series) -> np.ndarray:
    """Return each row's cluster as an integer, numbered in order of first appearance."""
    codes, levels = factorize_cells(labels)
    blank_codes = np.flatnonzero(levels.astype("str").str.strip() == "")
    _reject_rows(name, labels, (codes < 0) | np.isin(codes, blank_codes), "every row needs its cluster's label")
    return codes.astype(np.int64)


def validate_subgroup_labels(by: Any, row_count: int, training_index: pd.Index | None = None) -> pd.Categorical:
    """Return the subgroup of each training row."""
    check_training_index("by", by, training_index)
    return to_ordered_categories(_to_series("by", by, row_count, training_index)).array


def _align_with_features(name: str, values: Any, X: Any) -> pd.Series:
    check_indexes(X=X, **{name: values})
    return _to_series(name, values, np.shape(X)[0], find_index(X))


def _to_series(name: str, values: Any, row_count: int, index: pd.Index | None) -> pd.Series:
    _check_single_column(name, values)
    if len(values) != row_count:
        raise InputError(f"{name} has {len(values)} rows, but X has {row_count}")
    column = pd.DataFrame(values).iloc[:, 0]
    return column if index is None else column.set_axis(index)


def _to_numbers(name: str, values: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(values.astype(object) if values.dtype.kind in "OMm" else values, errors="coerce")
    _reject_rows(name, values, (numbers.isna() & values.notna()).to_numpy(), "that is not a number")
    return numbers.to_numpy(float, copy=True, na_value=np.nan)


def _reject_rows(name: str, values: pd.Series, is_invalid: np.ndarray, requirement: str) -> None:
    """Raise `InputError` for the first invalid row, if there is one."""
    if is_invalid.any():
        row, value = values.index[is_invalid.argmax()], values.iloc[is_invalid.argmax()]
        problem = "is missing" if pd.isna(value) else f"holds {format_value(value)}"
        raise InputError(f"{name}, row {row} {problem}; {requirement}")


def _check_single_column(name: str, values: Any) -> None:
    if np.ndim(values) not in (1, 2) or np.shape(values)[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column; got shape {np.shape(values)}")


def _to_float_column(name: str, values: Any) -> np.ndarray:
    _check_single_column(name, values)
    try:
        column = pd.DataFrame(values).to_numpy(float, copy=True, na_value=np.nan)[:, 0]
    except TypeError, ValueError:
        raise InputError(f"{name} must be numeric") from None
    if np.isinf(column).any():
        raise InputError(f"{name} contains infinity")
    return column
