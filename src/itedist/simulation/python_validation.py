"""Trial calls of a Python scenario, which check what the formula language guarantees by construction."""

import contextlib
from typing import Any, override

import numpy as np

from itedist.exceptions import InputError, prefix_errors
from itedist.simulation.dgp import DataGeneratingProcess, to_variable_key
from itedist.simulation.python_scenario import FEATURE_NAME
from itedist.simulation.sampling import Draw

_FEATURE_KEY = to_variable_key(FEATURE_NAME)
_CALL_COUNT = 10
_MAX_CHECKED_FEATURES = 10
# Under independent, identically distributed rows the F ratio has 9 degrees of freedom, and exceeds 12 with p < 1e-9.
_MAX_F_RATIO = 12
_MIN_ROWS = 20
_MAX_REPLACED_CALLS = 30


def check_python_scenario(process: DataGeneratingProcess, requires_cate: bool, has_test_rows: bool) -> None:
    """Raise `InputError` unless the function of `process` is reproducible and returns what the study scores."""
    assert process.python
    with prefix_errors("python"):
        function = process.python.load_function(process.grid)
        function.check_signature("n", "rng")
    draws = [Draw(process, process.n, [0, index]) for index in range(2)]
    with prefix_errors("python"):
        if not _is_equal(draws[0], Draw(process, process.n, draws[0].seed)) or _is_equal(*draws):
            raise InputError(f"{function.location} must draw its random numbers from its argument `rng`")
        if requires_cate and not draws[0].has_cate:
            raise InputError(f"{function.location} must return `cate`, because the study's estimands require it")
    if not draws[0].has_cate:
        return
    if has_test_rows and process.n >= _MIN_ROWS and _compute_max_f_ratio(process) > _MAX_F_RATIO:
        raise InputError(
            f"python: {function.location} gives another CATE in each call, so the test rows would not match the "
            "training rows; draw its coefficients once, with a fixed seed"
        )
    if name := _find_unobserved_draw(process):
        raise InputError(
            f"python: {function.location}: cate: must be a function of the features, but it depends on a call of "
            f"rng.{name}() that does not change them"
        )


class _PerturbedGenerator(np.random.Generator):
    """A generator that logs its sampling calls, and takes the result of call `replaced_index` from another stream."""

    def __init__(self, bit_generator: np.random.BitGenerator, replaced_index: int | None = None) -> None:
        super().__init__(bit_generator)
        self._call_names: list[str] = []
        self._replaced_index = replaced_index

    @override
    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in ("bit_generator", "spawn"):
            return super().__getattribute__(name)

        def draw_values(*arguments: Any, **keywords: Any) -> Any:
            values = getattr(np.random.Generator(self.bit_generator), name)(*arguments, **keywords)
            if len(self._call_names) == self._replaced_index:
                values = getattr(np.random.default_rng(1), name)(*arguments, **keywords)
            self._call_names.append(name)
            return values

        return draw_values


def _find_unobserved_draw(process: DataGeneratingProcess) -> str | None:
    """Return the name of a sampling call whose result changes the CATE but not the features, or None."""
    assert process.python
    rng = _PerturbedGenerator(np.random.PCG64(0))
    with contextlib.suppress(InputError):  # a mixture of two streams may be invalid for the function
        original = process.python.draw_rows(process.grid, process.n, rng)
        for index, name in enumerate(rng._call_names[:_MAX_REPLACED_CALLS]):
            rows = process.python.draw_rows(process.grid, process.n, _PerturbedGenerator(np.random.PCG64(0), index))
            tolerance = 1e-9 * max(np.abs(rows[key]).max() for key in ("y0", "y1"))  # `cate` may be y1 - y0
            if (
                np.array_equal(rows["features"], original["features"])
                and np.ptp(rows["cate"] - original["cate"]) > tolerance
            ):
                return name
    return None


def _is_equal(first: Draw, second: Draw) -> bool:
    return all(np.array_equal(first[key], second[key]) for key in first.process.sample_keys)


def _compute_max_f_ratio(process: DataGeneratingProcess) -> float:
    """Return the largest F ratio, between calls, of the CATE and of its products with the first features."""
    means, variances = [], []
    for index in range(_CALL_COUNT):
        draw = Draw(process, process.n, [1, index])
        products = draw["cate"] * np.vstack([np.ones(process.n), draw[_FEATURE_KEY][:_MAX_CHECKED_FEATURES]])
        means.append(products.mean(axis=1))
        variances.append(products.var(axis=1, ddof=1) + (1e-9 * means[-1]) ** 2)
    return float((process.n * np.var(means, axis=0, ddof=1) / np.mean(variances, axis=0).clip(1e-300)).max())
