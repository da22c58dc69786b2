"""Calls of user-defined methods, estimands and nuisance models, and validation of their return values."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from itedist.estimation.estimands import ESTIMANDS, Population, TestRowEstimand, parse_estimand
from itedist.estimation.intervals import Estimate
from itedist.estimation.predictions import ARRAY_KEYS
from itedist.exceptions import FitError, InputError, format_suggestion
from itedist.simulation.user_functions import (
    UserFunction,
    describe_error,
    describe_import_error,
    format_returned_value,
    seed_global_generators,
    to_float_array,
)

# Returns a value that is computed only if a method uses it. "fit" is the shared fit's attributes by name.
type LazyValueName = Literal["fit", "test_features", "test_cate"]
type LazyValueSource = Callable[[LazyValueName], Any]


class MethodError(Exception):
    """A user-defined method failed on one dataset. The study records the failure and continues."""


class InvalidReturnError(MethodError):
    """A user-defined method returned a value that is invalid for any dataset."""


def build_user_model(function: UserFunction) -> Any:
    """Call `function`, and return the scikit-learn estimator that it must return."""
    function.check_signature()
    model = function.call_or_report()
    is_estimator = all(hasattr(model, name) for name in ("fit", "predict", "get_params", "__sklearn_tags__"))
    if isinstance(model, type) or not is_estimator:
        raise InputError(f"{function.location} must return a scikit-learn estimator, not {model!r:.60}")
    return model


def compute_user_truth(function: UserFunction, population: Population) -> float:
    """Call the `function` of a user's estimand, and return the one number that it must return."""
    seed_global_generators(0)
    value = function.call_or_report(population)
    if value is None or (array := to_float_array(value)) is None or array.size != 1:
        raise InputError(f"{function.location} must return one number, not {format_returned_value(value)}")
    return array.item()


class MethodInputs(NamedTuple):
    """The attributes of `MethodData` that are known before the call."""

    outcome: np.ndarray
    treatment: np.ndarray
    features: np.ndarray
    groups: np.ndarray | None
    seed: int
    level: float
    test_size: int


class MethodData:
    """The argument `data` of a user's method. docs/how-to/own-methods.md lists its attributes."""

    def __init__(self, inputs: MethodInputs, get_lazy_value: LazyValueSource) -> None:
        vars(self).update(inputs._asdict())
        self._get_lazy_value = get_lazy_value

    @functools.cached_property
    def test_features(self) -> np.ndarray:
        return self._get_lazy_value("test_features")

    @functools.cached_property
    def fit(self) -> SharedFit:
        return SharedFit(self._get_lazy_value)


class SharedFit:
    """A copy of the results of the learner's fit."""

    def __init__(self, get_lazy_value: LazyValueSource) -> None:
        vars(self).update(get_lazy_value("fit"))
        self._get_lazy_value = get_lazy_value

    @functools.cached_property
    def test_cate(self) -> np.ndarray:
        return self._get_lazy_value("test_cate")


class MethodResult(NamedTuple):
    """The validated return value of a user's method."""

    estimates: dict[str, Estimate]  # by estimand key
    arrays: dict[str, np.ndarray]  # by a key of `ARRAY_KEYS`


class UserMethod:
    """A user-defined method: a function from `MethodData` to a dictionary, in a study with `estimand_keys`."""

    def __init__(self, function: UserFunction, estimand_keys: Collection[str]) -> None:
        function.check_signature("data")
        self._function, self._estimand_keys = function, estimand_keys

    def __call__(self, inputs: MethodInputs, get_lazy_value: LazyValueSource) -> MethodResult:
        result = self._call_function(MethodData(inputs, get_lazy_value), inputs.seed)
        if not isinstance(result, Mapping):
            raise self._make_return_error(f"must return a dictionary, not {type(result).__name__}")
        outputs = {name: value for name, value in result.items() if value is not None}
        if "cate_rmse" in self._estimand_keys and "cate" in outputs and "test_cate" not in outputs:
            raise self._make_return_error(
                "returned `cate` for the training rows, but cate_rmse is scored on test rows; add "
                '`"test_cate": model.effect(data.test_features)` to the dictionary, with your own model\'s prediction'
            )
        row_counts = {"cate": len(inputs.outcome), "test_cate": inputs.test_size}
        arrays = {
            name: self._parse_interval(name, value, inputs.test_size)
            if name.endswith("_interval")
            else self._parse_array(name, value, row_counts.get(name))
            for name, value in outputs.items()
            if name in ARRAY_KEYS
        }
        estimates = {
            self._parse_key(name): self._parse_estimate(name, value)
            for name, value in outputs.items()
            if name not in ARRAY_KEYS
        }
        return MethodResult(estimates, arrays)

    def _call_function(self, data: MethodData, seed: int) -> Any:
        """Call the user function on `data`, and convert its exceptions to `MethodError` or `InputError`."""
        seed_global_generators(seed)
        try:
            return self._function(data)
        except FitError, MemoryError:
            raise
        except ImportError as error:
            raise InputError(describe_import_error(error)) from None
        except (Exception, SystemExit) as error:
            # `refit_replicate` re-raises the original exception from `__context__`.
            raise MethodError(describe_error(error)) from None

    def _parse_key(self, name: object) -> str:
        """Return the estimand key for the returned dictionary key `name`."""
        if name in self._estimand_keys and name not in ESTIMANDS:
            return str(name)
        try:
            estimand = parse_estimand(str(name))
        except InputError as error:
            if str(name).partition("(")[0] in ESTIMANDS:
                raise self._make_return_error(f"returned {error}") from None
            hint = format_suggestion(str(name), [*ESTIMANDS, *ARRAY_KEYS, *self._estimand_keys])
            raise self._make_return_error(f"returned the unknown key {name!r:.60}{hint}") from None
        if isinstance(estimand, TestRowEstimand):
            raise self._make_return_error(f"returned `{name}`, which the study computes from `{estimand.prediction}`")
        return estimand.key

    def _to_float_array(self, name: str, value: object) -> np.ndarray:
        """Convert the output `name` to a float array without axes of length 1."""
        if (array := to_float_array(value)) is None:
            raise self._make_return_error(f"must return numbers for `{name}`, not {format_returned_value(value)}")
        return array.squeeze()

    def _parse_array(self, name: str, value: object, row_count: int | None) -> np.ndarray:
        """Convert the output `name` to a finite, nonempty 1D array, of length `row_count` if that is given."""
        numbers = np.atleast_1d(self._to_float_array(name, value))
        if numbers.ndim > 1 or not len(numbers):
            raise self._make_return_error(f"must return a flat array for `{name}`, not one of shape {numbers.shape}")
        if row_count not in (None, len(numbers)):
            rows = "the data have" if name == "cate" else "data.test_features has"
            raise self._make_return_error(f"returned a `{name}` of length {len(numbers)}, but {rows} {row_count} rows")
        return self._require_finite(name, numbers)

    def _parse_interval(self, name: str, value: object, row_count: int) -> np.ndarray:
        """Convert the output `name` to limits with shape (2, row_count), which may be infinite."""
        limits = self._to_float_array(name, value)
        if limits.shape != (2, row_count):
            raise self._make_return_error(
                f"must return (lower, upper) for `{name}`, each of length {row_count}; got shape {limits.shape}"
            )
        if (limits[0] > limits[1]).any():
            raise self._make_return_error(f"returned a lower limit above the upper one for `{name}`")
        if not ((limits[0] < math.inf) & (limits[1] > -math.inf)).all():
            raise MethodError(f"{self._function.location} returned NaN or an empty interval for `{name}`")
        return limits

    def _parse_estimate(self, name: str, value: object) -> Estimate:
        """Convert a number or an (estimate, lower, upper) sequence to an `Estimate`."""
        if isinstance(value, tuple | list):  # libraries often return each element as an array of size 1
            parts = [self._to_float_array(name, part).ravel() for part in value]
        else:
            parts = [self._to_float_array(name, value).ravel()]
        numbers = np.concatenate([[], *parts])
        if len(numbers) not in (1, 3):
            raise self._make_return_error(
                f"must return one number or (estimate, lower, upper) for `{name}`, not {len(numbers)}"
            )
        estimate = Estimate(*numbers.tolist())
        self._require_finite(name, numbers[:1])
        if estimate.lower > estimate.upper:
            raise self._make_return_error(f"returned a lower limit above the upper one for `{name}`")
        if math.isnan(estimate.lower) != math.isnan(estimate.upper):
            raise MethodError(f"{self._function.location} returned only one limit for `{name}`")
        return estimate

    def _require_finite(self, name: str, numbers: np.ndarray) -> np.ndarray:
        if not np.isfinite(numbers).all():
            raise MethodError(f"{self._function.location} returned NaN or infinity for `{name}`")
        return numbers

    def _make_return_error(self, message: str) -> InvalidReturnError:
        return InvalidReturnError(f"{self._function.location} {message}")
