"""A scenario that a user's Python function simulates, and validation of the function's return value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from itedist.exceptions import InputError, format_suggestion
from itedist.simulation.user_functions import (
    UserFunction,
    format_returned_value,
    seed_global_generators,
    to_float_array,
)

FEATURE_NAME = "x"  # the features form one vector variable, with the columns x[0], x[1], ...
_REQUIRED_KEYS = ("features", "propensity", "y0", "y1")
_KEYS = (*_REQUIRED_KEYS, "cate")


@dataclass(frozen=True)
class PythonScenario:
    """The function `target` of a scenario. The manifest stores its fields by name."""

    target: str  # file.py:function
    digest: str  # SHA-256 of the file
    params: dict[str, Any] = field(default_factory=dict)
    path: str | None = None  # of the file to execute; None in a manifest

    @property
    def fingerprint(self) -> list[Any]:
        """The inputs that determine its values. The file's name is not among them."""
        return [self.digest, self.target.rpartition(":")[2], self.params]

    def load_function(self, grid: Mapping[str, float]) -> UserFunction:
        """Return the function, bound to its `params` and to the values of `grid` other than n."""
        assert self.path
        arguments = {name: value for name, value in grid.items() if name != "n"} | self.params
        return UserFunction(Path(self.path), self.target, arguments)

    def draw_rows(self, grid: Mapping[str, float], row_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return `row_count` rows of each array that the function returns.

        The function is always called with the grid's n, because its distribution may depend on n.
        """
        function, n = self.load_function(grid), int(grid["n"])
        seed_global_generators(int(rng.spawn(1)[0].integers(2**32)))
        samples = [
            _parse_sample(function.call_or_report(n, rng), n, function.location)
            for _ in range(math.ceil(row_count / n))
        ]
        if len({(len(sample), sample["features"].shape) for sample in samples}) > 1:
            raise InputError(f"{function.location} must return the same keys and number of features in every call")
        # The function may return its rows sorted, so a partial sample is chosen at random.
        rows = rng.permutation(len(samples) * n)[:row_count] if row_count % n else slice(None)
        return {key: np.concatenate([sample[key] for sample in samples])[rows] for key in samples[0]}


def _parse_sample(result: object, n: int, location: str) -> dict[str, np.ndarray]:
    """Return the arrays of `result`: `features` with shape (n, columns), and the others with shape (n,)."""
    if not isinstance(result, Mapping):
        raise InputError(f"{location} must return a dictionary, not {type(result).__name__}")
    for key in result:
        if key not in _KEYS:
            raise InputError(f"{location} returned the unknown key {key!r:.60}{format_suggestion(str(key), _KEYS)}")
    for key in _REQUIRED_KEYS:
        if result.get(key) is None:
            raise InputError(f"{location} must return `{key}`")
    return {key: _parse_array(key, value, n, location) for key, value in result.items() if value is not None}


def _parse_array(key: str, value: object, n: int, location: str) -> np.ndarray:
    if (array := to_float_array(value)) is None:
        raise InputError(f"{location} must return numbers for `{key}`, not {format_returned_value(value)}")
    if key == "features":
        if array.ndim in (1, 2) and len(array) == n and array.size:
            return array.reshape(n, -1)
    elif array.shape in ((n,), (n, 1)):
        return array.ravel()
    elif not array.ndim and key in ("propensity", "cate"):
        return np.full(n, array)
    expected = "(n, columns)" if key == "features" else "(n,)"
    raise InputError(f"{location} must return shape {expected} for `{key}`; got {array.shape} with n = {n}")
