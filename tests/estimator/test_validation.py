import numpy as np
import pandas as pd
import pytest

from itedist import ExtendedCausalForest
from itedist.estimator import validation
from itedist.exceptions import InputError

DATA = pd.DataFrame({"y": [1.0, 2, 3, 5], "t": [0, 1, 0, 1], "x": [4, 3, 2, 1]}, index=[10, 11, 12, 13])
X = DATA[["x"]]


def test_mismatched_indexes_are_rejected():
    with pytest.raises(InputError, match="Y and T have different indexes, with row 11 beside row 10"):
        validation.validate_outcome_and_treatment(DATA["y"][1:], DATA["t"][:-1], X[:-1])
    with pytest.raises(InputError, match="different orders"):
        validation.validate_outcome_and_treatment(DATA["y"], DATA["t"], X[::-1])
    assert validation.validate_outcome_and_treatment(DATA["y"].to_numpy()[1:], DATA["t"][:-1], X[:-1])[0].tolist() == [
        2,
        3,
        5,
    ]


def test_design_arguments_become_arrays():
    design = validation.validate_design(X, DATA["t"].to_numpy(), [1, 0, 2, 3], pd.Series(list("bbab"), X.index))
    assert (design.weights.tolist(), design.groups.tolist()) == ([1, 0, 2, 3], [0, 0, 1, 0])
    assert validation.broadcast_propensity(X, 0.25).tolist() == [0.25] * 4
    assert validation.validate_design(X, DATA["t"].to_numpy())[:2] == (None, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight, row 11 holds '-1'"),
        ({"sample_weight": [1, 1, np.nan, 1]}, "row 12 is missing"),
        ({"sample_weight": [1, 1, "x", 1]}, "row 12 holds 'x'"),
        ({"sample_weight": [0, 0, 0, 0]}, "every weight is 0"),
        ({"sample_weight": [1, 0, 1, 0]}, "every weight of the treated is 0"),
        ({"sample_weight": [1, 1]}, "has 2 rows, but X has 4"),
        ({"sample_weight": 2}, "must be one column"),
        ({"groups": ["a", None, "b", "b"]}, "groups, row 11 is missing"),
        ({"groups": ["a", "a", " ", "b"]}, "groups, row 12"),
        ({"groups": pd.Series([1, 1, 2, 2])}, "X and groups have different indexes"),
        ({"propensity": 1}, "above 0 and below 1"),
        ({"propensity": [0.5, 0.5, 0.5, 0]}, "propensity, row 13 holds '0'"),
    ],
)
def test_invalid_design_error_names_row(arguments, message):
    with pytest.raises(InputError, match=message):
        ExtendedCausalForest().fit(DATA["y"].to_numpy(), DATA["t"].to_numpy(), X, **arguments)


def test_subgroup_labels_are_sorted_with_missing_last():
    groups = validation.validate_subgroup_labels([10, 2, None, 2], 4)
    assert (groups.categories.tolist(), groups.codes.tolist()) == ([2, 10, "(missing)"], [1, 0, 2, 0])
    with pytest.raises(InputError, match="different orders"):
        validation.validate_subgroup_labels(DATA["t"][::-1], 4, DATA.index)
