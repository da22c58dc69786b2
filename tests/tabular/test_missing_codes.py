import numpy as np
import pandas as pd
import pytest

from itedist.tabular.ambiguity import AmbiguousColumnError
from itedist.tabular.missing_codes import reject_off_scale_codes

WEIGHTS = np.linspace(50, 120, 100).tolist()


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (WEIGHTS, [999]),
        (WEIGHTS, [-9, -9, 998, 998, 999, 999]),
        (WEIGHTS, [-1, -1, -1]),
        (WEIGHTS, [5000, 5000, 5000]),
        (range(18, 66), [99, 99]),
        ([1, 2] * 20, [9, 9, 9]),
        (range(20), [np.float32(99.99)] * 2),
    ],
)
def test_off_scale_codes_are_listed(values, codes):
    with pytest.raises(AmbiguousColumnError) as error:
        reject_off_scale_codes(pd.Series([*values, *codes], dtype=float))
    assert error.value.codes == list(dict.fromkeys(map(str, codes)))


@pytest.mark.parametrize(
    "values",
    [
        [*range(18, 91), 99, 99],
        [*range(100)] * 3,
        [-1, 0, 1] * 20,
        [*range(-9, 30)] * 3,
        [0] * 50 + [1] * 20 + [2] * 9 + [4] * 3 + [9],
        [0] * 30 + [*range(1990, 2020)],
        [*WEIGHTS, 5000],
        [np.nan],
    ],
    ids=range(8),
)
def test_plausible_values_are_accepted(values):
    reject_off_scale_codes(pd.Series(values, dtype=float))
