import itertools
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from itedist.reporting.labels import format_cell_subset

CELLS = [(("", "s"), ("a = ", a), ("b = ", b)) for a, b in itertools.product("123", "45")] + [
    (("", "t"), ("a = ", "1"))
]


def test_format_cell_subset_merges_values_and_omits_complete_keys():
    assert format_cell_subset([*CELLS[:4], CELLS[-1]], CELLS) == "s (a = 1 or 2); t"


@settings(max_examples=100, deadline=None, derandomize=True)
@given(subset=st.lists(st.sampled_from(CELLS), min_size=1, unique=True))
def test_format_cell_subset_names_each_cell_exactly_once(subset):
    named_cells = []
    for product in format_cell_subset(subset, CELLS).split("; "):
        values = {"": product[0]} | dict(re.findall(r"([ab] = )([\d, or]+)", product))
        named_cells += [cell for cell in CELLS if all(value in values.get(key, value) for key, value in cell)]
    assert sorted(named_cells) == sorted(subset)
