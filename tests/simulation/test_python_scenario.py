"""Scenarios that a Python function simulates, and their validation."""

import numpy as np
import pytest
from helpers import write_study
from simulation.scenarios import compute_true_values

from itedist.exceptions import InputError
from itedist.simulation.population import draw_test_rows
from itedist.simulation.python_validation import check_python_scenario
from itedist.study.loader import load_study
from itedist.study.validation import check_cells

SOURCE = """import numpy as np
def simulate(n, rng, slope):
    X, y0, noise = rng.normal(size=(n, 2)), rng.normal(size=n), rng.normal(size=n)
    cate = slope * X[:, 0]
    data = {{"features": X, "propensity": 0.5, "y0": y0, "y1": y0 + cate + noise, "cate": cate}}
    return {result}
"""


def build_python_process(directory, result="data", n=500, **keys):
    """Return the validated process whose function returns the expression `result`."""
    (directory / "design.py").write_text(SOURCE.format(result=result))
    scenario = {"python": "design.py:simulate", "grid": {"n": n, "slope": 2}} | keys
    _, (cell,) = load_study(write_study(directory, {"scenarios": {"example": scenario}}))
    object.__setattr__(cell, "process", cell.process.with_python_path(directory.joinpath))
    check_python_scenario(cell.process, requires_cate=True, has_test_rows=True)
    assert check_cells([cell], run_python=True) == [2]
    return cell.process


@pytest.mark.usefixtures("reduced_truth_rows")
def test_true_values_use_the_cells_sample_size(tmp_path):
    process = build_python_process(tmp_path, "data | {'y1': data['y1'] + 500 / n, 'cate': cate + 500 / n}")
    assert compute_true_values(process, "ate", "att", "sd") == pytest.approx([1, 1, 5**0.5], abs=0.008)


@pytest.mark.usefixtures("reduced_truth_rows")
def test_rounding_error_does_not_split_a_constant_effect(tmp_path):
    process = build_python_process(tmp_path, "data | {'y1': y0 + 0.1, 'cate': y0 + 0.1 - y0}")
    assert compute_true_values(process, "ate", "sd", "below(0.1)") == [0.1, 0, 0]


def test_partial_sample_of_sorted_rows_is_representative(tmp_path):
    result = "{key: value if key == 'propensity' else value[np.argsort(cate)] for key, value in data.items()}"
    rows = draw_test_rows(build_python_process(tmp_path, result, n=5000), 1000, [0])
    assert rows.features.mean(axis=0) == pytest.approx([0, 0], abs=0.13)
    np.testing.assert_array_equal(rows.cate, 2 * rows.features[:, 0])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("X", "must return a dictionary, not ndarray"),
        ("data | {'y_1': y0}", "unknown key 'y_1'; did you mean 'y1'"),
        ("data | {'y0': None}", "must return `y0`"),
        ("data | {'cate': None}", "must return `cate`"),
        ("data | {'y0': 'low'}", "must return numbers for `y0`"),
        ("data | {'y0': y0[1:]}", r"shape \(n,\) for `y0`; got \(499,\)"),
        ("data | {'features': X.T}", r"shape \(n, columns\) for `features`; got \(2, 500\)"),
        ("data | {'y1': np.inf + y0}", "y1: the function gives infinity"),
        ("data | {'propensity': X[:, 0] > 0}", "propensity: must lie strictly between 0 and 1"),
        ("data | {'cate': cate / 2}", "cate: is not the effect's mean given the features"),
        ("data | {'cate': cate + noise}", r"cate: must be a function of the features.*rng.normal\(\)"),
        ("data | {'cate': cate * rng.normal()}", "another CATE in each call"),
        ("data | {'y0': np.random.default_rng().normal(size=n)}", "random numbers from its argument `rng`"),
    ],
)
def test_invalid_function_is_refused_with_its_line(tmp_path, result, message):
    with pytest.raises(InputError, match=rf"python: design.py, line 2: simulate\(\).*{message}"):
        build_python_process(tmp_path, result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"result": "data['x']"}, "design.py, line 6: KeyError"),
        ({"params": {"shape": 1}}, r"cannot be called with \(n, rng, slope=…, shape=…\)"),
        ({"params": {"slope": 1}}, "params.slope: the grid has the same name"),
        ({"effect": 1}, "effect: cannot be combined with `python`"),
    ],
)
def test_invalid_call_is_refused(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        build_python_process(tmp_path, **arguments)
