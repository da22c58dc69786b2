import pytest
from simulation.scenarios import build_process

from itedist.exceptions import InputError

PROXY_VARIABLES = {"u": "normal(0, 1)", "x": "normal(u, 1)"}
TWO_FEATURES = {"variables": {"z": "normal(0, 1)"}, "features": ["x", "z"]}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"effect": "1 + x + normal()", "cate": "-1 + x"}, "over all rows the effect averages"),
        ({"effect": "x + normal()", "cate": "0.8 * x"}, "in one range of x"),
        ({"effect": "x**2 + student_t(3)", "cate": 1}, "in one range of x"),
        (TWO_FEATURES | {"effect": "x * z + normal()", "cate": 0}, "in one range of x and z"),
        ({"variables": PROXY_VARIABLES, "effect": "u", "cate": 0}, "in one range of x"),
        ({"variables": PROXY_VARIABLES, "effect": "u", "cate": "u"}, "it depends on u"),
        ({"effect": "normal()", "cate": "normal()"}, "its own random draw"),
    ],
)
def test_incorrect_cate_is_rejected(tmp_path, keys, expected):
    with pytest.raises(InputError, match=f"scenarios.example.cate: .*{expected}"):
        build_process(tmp_path, **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"variables": PROXY_VARIABLES, "effect": "u", "cate": "x / 2"},
        {"variables": {"u": "normal(0, 1)", "x": "normal(2 * u, 0)"}, "effect": "u", "cate": "u"},
        {"variables": {"u": "normal(0, 1)", "x": "exp(u)"}, "effect": "u + normal()", "cate": "u"},
        {"effect": "x / 3", "cate": "0.333 * x"},
        {"effect": "x + student_t(1.5)", "cate": "x"},
        {"effect": "lognormal(0, 3)", "cate": "exp(4.5)"},
        {"effect": "bernoulli(0.0002 * expit(x))", "cate": "0.0002 * expit(x)"},
        {"effect": "(x + 0.1) + 0.2 - (x + 0.3)", "cate": 0},
        {"effect": "x + per_cluster(normal())", "cate": "x", "cluster_size": "1 + 200 * bernoulli(0.05)"},
    ],
)
def test_correct_cate_is_accepted(tmp_path, keys):
    assert "cate" in build_process(tmp_path, **keys).formulas


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"baseline": "log(x + 3.6)"}, "baseline: the formula gives NaN"),  # in one row of 6000
        ({"variables": {f"z{i}": "mvnormal(1000)" for i in range(400)}}, "400,004 columns.* limit of 10,000"),
        ({"variables": {"z": "mvnormal(1000)"}, "grid": {"n": 500_000}}, "limit of 200,000,000"),
    ],
)
def test_invalid_values_and_oversized_samples_are_rejected(tmp_path, keys, expected):
    with pytest.raises(InputError, match=expected):
        build_process(tmp_path, **keys)
