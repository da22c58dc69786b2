import math

import pytest

from itedist.reporting import formatting


@pytest.mark.parametrize(
    ("value", "standard_error", "expected"),
    [(-3.14159, 0.42, "−3.14"), (12345.6, 120, "12,346"), (-0.001, 2, "0.0"), (1, 0, "1.000"), (2e-9, 1e-10, "2e−09")],
)
def test_format_estimate_shows_two_digits_of_standard_error(value, standard_error, expected):
    assert formatting.format_estimate(value, standard_error) == expected


@pytest.mark.parametrize(
    ("value", "mcse", "expected"),
    [
        (-0.5, 0.02, ("−0.500", "(0.020)")),
        (0.5, 0.0002, ("0.5000", "(0.0002)")),
        (250.4, 3, ("250", "(3)")),
        (1, 1e-16, ("1.000", "(0.000)")),
        (1, math.nan, ("1.000", "")),
        (0.9999999, 9.06e-8, ("1.000", "(<0.001)")),
        (0.002, 1e-7, ("0.00200", "(<0.00001)")),
        (math.inf, math.nan, ("∞", "")),
        (2e-6, 1e-7, ("2.00e−06", "(1.00e−07)")),
    ],
)
def test_format_with_mcse_shows_first_digit_of_mcse(value, mcse, expected):
    assert formatting.format_with_mcse(value, mcse) == expected


def test_format_proportion_with_mcse_shows_interval_at_boundary():
    assert formatting.format_proportion_with_mcse(0.95, 0.004, (0.94, 0.96)) == ("0.950", "(0.004)")
    assert formatting.format_proportion_with_mcse(1, 0, (0.999, 1)) == ("1.00", "[0.99, 1]")
    assert formatting.format_proportion_with_mcse(0, 0, (0, 0.07)) == ("0.00", "[0, 0.07]")


def test_format_percent_adds_decimal_near_boundary():
    assert list(map(formatting.format_percent, (0, 0.004, 0.256, 0.996))) == ["0%", "0.4%", "26%", "99.6%"]


def test_format_p_value_handles_small_and_undefined_values():
    assert list(map(formatting.format_p_value, (0.0321, 0.0004, math.nan))) == ["0.032", "< 0.001", "not defined"]
