"""Number formatting for the tables, figures and reports of studies and of `itedist analyze`."""

import math
from collections.abc import Iterable


def format_number(value: float, spec: str = "z.6g") -> str:
    """Return `value` formatted by `spec`, with a typographic minus sign."""
    return format(value, spec).replace("-", "−")


def format_estimate(value: float, standard_error: float) -> str:
    """Return `value` with enough decimals to show two significant digits of `standard_error`."""
    decimals = max(0, 1 - math.floor(math.log10(standard_error))) if standard_error > 0 else 3
    return format_number(value, f"z,.{decimals}f" if decimals < 9 else ".3g")


def format_with_mcse(value: float, mcse: float) -> tuple[str, str]:
    """Return `value` and its parenthesized `mcse`, with enough decimals to show the first significant digit of `mcse`.

    The second string is empty if `mcse` is NaN, and is an upper bound if `mcse` is negligible beside `value`.
    """
    if math.isinf(value):
        return format_number(value).replace("inf", "∞"), ""
    if mcse < 1e-12 * abs(value):  # floating-point error: all estimates are equal
        mcse = 0
    decimals = max(3 if abs(value) < 100 else 0, -math.floor(math.log10(mcse))) if 0 < mcse < math.inf else 3
    if decimals > 5 and 1e-3 <= abs(value) < 1e6:
        decimals = 3 if abs(value) >= 0.1 else 5
        return format_number(value, f".{decimals}f"), f"(<{10**-decimals:.{decimals}f})"
    spec = f"z.{decimals}f" if decimals <= 5 and abs(value) < 1e6 else ".2e"
    return format_number(value, spec), "" if math.isnan(mcse) else f"({format_number(mcse, spec)})"


def format_proportion_with_mcse(value: float, mcse: float, interval: tuple[float, float]) -> tuple[str, str]:
    """Return a proportion and its parenthesized `mcse`. At 0 and 1, where `mcse` is 0, `interval` replaces it."""
    lower, upper = interval
    boundary_interval = {0.0: f"[0, {max(upper, 0.01):.2f}]", 1.0: f"[{min(lower, 0.99):.2f}, 1]"}.get(value)
    decimals = 3 if 0 < mcse < 0.005 else 2
    return f"{value:.{decimals}f}", boundary_interval or f"({mcse:.{decimals}f})"


def format_seconds(seconds: float) -> str:
    """Return `seconds` with at least two significant digits."""
    return format_estimate(seconds, seconds)


def format_percent(proportion: float) -> str:
    """Return `proportion` as a whole percentage, or with one decimal if it is within 1% of 0 or 1."""
    return f"{proportion:.1%}" if 0.0005 <= min(proportion, 1 - proportion) < 0.01 else f"{proportion:.0%}"


def format_p_value(p_value: float) -> str:
    """Return `p_value` with three decimals, "< 0.001", or "not defined" for NaN."""
    return "not defined" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Join `words` as in "a, b and c"."""
    *leading, last = list(words) or [""]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last
