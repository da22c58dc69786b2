"""Parsing of cells: text normalization, missing values, numbers with separators and units, and dates."""

import re
import unicodedata
import warnings
from decimal import Decimal
from numbers import Real
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itedist.tabular.ambiguity import AmbiguousColumnError, format_list_flag, format_value

MISSING_TOKENS = ("", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "#null!", ".", "nat")
# These may name a category, so they mean "missing" only in numeric and date columns. Stata writes .a to .z.
NUMERIC_MISSING_TOKENS = (
    *("none", "missing", "unknown", "-", "--", "–", "—", "?"),
    *(f".{letter}" for letter in ascii_lowercase),
)
_ARROW_MISSING_TOKENS = pa.array([*MISSING_TOKENS, *map(str.upper, MISSING_TOKENS)], pa.large_string())
PROBE_SIZE = 200  # leading cells that are tested first, so that most columns are rejected without a full scan

_CURRENCY_PATTERN = (
    r"[a-z]{0,3}[$¢£¥₠-₿]|(?:usd|eur|gbp|chf|jpy|cny|rmb|inr|aud|cad|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|krw|rub"
    r"|hkd|sgd|kes|ngn|ksh|rs|rp|kr|s?fr)\.?"
)
# Matches lowercase text. A unit starts with a letter or symbol, so that a range or a ratio does not match.
_QUANTITY_PATTERN = (
    rf"^(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY_PATTERN})? ?"
    r"(?P<number>[-+]?(?:[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:e[-+]?\d+)?|inf(?:inity)?$)) ?"
    r"(?P<unit>(?:/?[^-\d\s.,:;/+()<>=_|&]).{0,19})?$"
)
_CHOICE_PATTERN = r"(?:[1-9]|1\d|20)"  # the number of an option in a multiple-choice question
NUMBER_PREFIX_PATTERN = rf"(?:[^\pL\d]|{_CURRENCY_PATTERN})*\d"

MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY, _YEAR, _DELIMITER = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)", r"[-/., ]"
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<date>\d{{4}}{_DELIMITER}+(?:\d\d?|{MONTH_PATTERN}){_DELIMITER}+\d\d?"
    rf"|\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}|\d\d? \d\d? \d{{4}}"
    rf"|{_DAY}{_DELIMITER}*{MONTH_PATTERN}{_DELIMITER}*{_YEAR}|{MONTH_PATTERN}{_DELIMITER}*{_DAY}{_DELIMITER}+{_YEAR}"
    rf"|{MONTH_PATTERN}{_DELIMITER}*\d{{4}}|(?:19|20)\d\d[-/m](?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d)"
    r"(?:(?:t|,? |:)(?P<time>\d\d?:\d\d.*))?$"
)
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y", "%b %Y", "%Y %m", "%m %Y")
_DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y", "%d %b %y")
_MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y", "%d %b %y")
_YEAR_FIRST_FORMATS = ("%y %m %d", "%y %b %d")
_PLAUSIBLE_YEAR_COUNT = 15
_MAX_TWO_DIGIT_YEAR_SPAN = pd.Timedelta(days=60 * 365)
# 36:00, 36:00:00.5, or with days as Python and pandas write them: 1 day, 12:00:00
_DURATION_PATTERN = (
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
DATE_FORMAT_ADVICE = "write the dates as 2024-01-31"


def is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def normalize_text(cell: object) -> str:
    """Return `cell` as NFKC text with collapsed whitespace. The float 1.0 becomes "1"."""
    if isinstance(cell, float):
        return repr(float(cell) + 0.0).removesuffix(".0")
    return " ".join(unicodedata.normalize("NFKC", str(cell)).split())


def fold_text(cell: object) -> str:
    """Return `cell` as normalized lowercase text, for case-insensitive comparison."""
    return normalize_text(cell).lower()


def normalize_cells(cells: pd.Series) -> pd.Series:
    """Return `cells` as normalized text, with NaN for each of `MISSING_TOKENS`."""
    if isinstance(cells.dtype, pd.StringDtype):
        text = cells.astype("str")
        if not text.str.isascii().all():
            text = text.str.normalize("NFKC")
        text = text.str.replace(r"\s\s+|[\t\n\r]", " ", regex=True).str.strip()
    else:
        text = cells.astype(object).map(normalize_text, na_action="ignore").astype("str")
    return text.mask(text.str.lower().isin(MISSING_TOKENS))


def factorize_cells(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each row's index into the distinct cells (-1 if missing), and those cells, indexed by their first row."""
    try:
        indices, uniques = pd.factorize(column)
    except TypeError:  # unhashable cells, such as lists
        indices, uniques = pd.factorize(column.astype("str"))
    is_first = np.diff(np.maximum.accumulate(indices), prepend=-1) > 0  # indices follow the order of appearance
    return indices, pd.Series(uniques, column.index[is_first], name=column.name)


def expand_to_rows(values: pd.Series, indices: np.ndarray, column: pd.Series) -> pd.Series:
    """Invert `factorize_cells`: map `values`, one per distinct cell, to the rows of `column`."""
    return pd.Series(values.array.take(indices, allow_fill=True), column.index, name=column.name)


def parse_plain_numbers(text: pd.Series, decimal_mark: str) -> pd.Series | None:
    """Return `text` as floats, or None if any cell is more than a bare number. This is the fast path."""
    for subset in (text.head(PROBE_SIZE), text):  # a failed cast is slow
        cells = pa.array(subset)
        if (is_missing := pc.is_in(cells, _ARROW_MISSING_TOKENS)).to_numpy(zero_copy_only=False).any():
            cells = pc.if_else(is_missing, None, cells)
        if decimal_mark == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        try:
            values = pc.ascii_trim_whitespace(cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index, name=text.name)


def split_quantities(text: pd.Series) -> pd.DataFrame:
    """Return the `number` (as text) and the `unit` of each cell. Both are NaN if the cell is not a quantity."""
    lowercase = text.str.lower().str.replace("−", "-").str.replace("’", "'")
    matches = pc.extract_regex(pa.array(lowercase), _QUANTITY_PATTERN)
    sign, currency, number, unit = (
        pd.Series(pc.struct_field(matches, group), dtype="str").set_axis(text.index) for group in range(4)
    )
    return pd.DataFrame({"number": sign + number, "unit": currency + unit.str.replace(r"(...)s$", r"\1", regex=True)})


def is_parsable(numerals: pd.Series, decimal_mark: str) -> pd.Series:
    """Return a mask of the `numerals` that are valid numbers under `decimal_mark`."""
    point, thousands = re.escape(decimal_mark), _get_thousands_pattern(decimal_mark)
    integer = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|\d+"
    if decimal_mark == ".":
        integer += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Indian digit grouping
    return numerals.str.fullmatch(rf"[-+]?(?:(?:(?:{integer})(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)")


def find_decimal_marks(numerals: pd.Series, candidates: str = ".,") -> str:
    """Return the decimal marks in `candidates` under which all `numerals` are valid numbers."""
    return "".join(
        mark
        for mark in candidates
        if is_parsable(numerals.head(PROBE_SIZE), mark).all() and is_parsable(numerals, mark).all()
    )


def may_be_choice_lists(numerals: pd.Series) -> bool:
    """Return True if the commas in `numerals` may separate the answers to a multiple-choice question, as in 1,2."""
    pattern = rf"{_CHOICE_PATTERN}(?:,{_CHOICE_PATTERN})?|0"
    all_match = all(subset.str.fullmatch(pattern).all() for subset in (numerals.head(PROBE_SIZE), numerals))
    return all_match and bool(numerals.str.contains(",").any())


def parse_numbers(numerals: pd.Series, decimal_mark: str) -> pd.Series:
    """Return `numerals` as floats. They must be valid under `decimal_mark`."""
    canonical = numerals.str.replace(_get_thousands_pattern(decimal_mark), "", regex=True).str.replace(",", ".")
    return pd.Series(pa.array(canonical).cast(pa.float64()).to_numpy(zero_copy_only=False), numerals.index)


def _get_thousands_pattern(decimal_mark: str) -> str:
    return "[,' ]" if decimal_mark == "." else "[.' ]"


def is_date_like(text: pd.Series) -> pd.Series:
    """Return a mask of the cells that have the syntax of a date."""
    return text.str.lower().str.fullmatch(_DATE_PATTERN)


def parse_dates(text: pd.Series) -> pd.Series:
    """Return date-like `text` as UTC timestamps. Raise unless the whole column has exactly one interpretation."""
    parts = text.str.lower().str.extract(_DATE_PATTERN)
    fields = parts["date"].str.findall(rf"\d+|{MONTH_PATTERN}").map(_join_date_fields)
    candidates = [
        _parse_with_formats(fields, _UNAMBIGUOUS_FORMATS + formats)
        for formats in (_DAY_FIRST_FORMATS, _MONTH_FIRST_FORMATS, _YEAR_FIRST_FORMATS)
    ]
    valid_candidates = [dates for dates in candidates if dates.notna().all()]
    if not valid_candidates:
        is_invalid = min(candidates, key=lambda dates: dates.isna().sum()).isna()
        problem = "is not a valid date, or orders its fields unlike the other rows"
        raise _make_date_error(text[is_invalid], problem, may_be_code=True)
    # In 14/04/20 the first or the last field may be the year. The year is the one with far fewer distinct values.
    min_year_count = min(dates.dt.year.nunique() for dates in valid_candidates)
    max_year_count = max(2 * min_year_count, _PLAUSIBLE_YEAR_COUNT)
    dates, *alternatives = [dates for dates in valid_candidates if dates.dt.year.nunique() <= max_year_count]
    for alternative in alternatives:
        if (differs := dates != alternative).any():
            raise _make_date_error(text[differs], "is a date whose order of day and month, or year, is ambiguous")
    two_digit_years = text[~fields.str.contains(r"\d{4}")]
    if len(two_digit_years) and dates.max() - dates.min() > _MAX_TWO_DIGIT_YEAR_SPAN:
        raise _make_date_error(two_digit_years, "is a date whose century is ambiguous")
    if parts["time"].isna().all():
        return dates
    with warnings.catch_warnings(action="ignore"):
        iso_text = dates.dt.strftime("%Y-%m-%d ") + parts["time"].fillna("00:00").str.upper()
        timestamps = pd.to_datetime(iso_text, format="mixed", errors="coerce", utc=True)
    if timestamps.isna().any():
        raise _make_date_error(text[timestamps.isna()], "has an invalid time of day")
    return timestamps


def is_duration_like(text: pd.Series) -> pd.Series:
    """Return a mask of the cells that have the syntax of a duration or a time of day."""
    return text.str.fullmatch(_DURATION_PATTERN)


def parse_durations(text: pd.Series) -> pd.Series:
    """Return duration-like `text` as durations. Raise if only some cells have seconds, since 59:30 may be minutes."""
    parts = text.str.extract(_DURATION_PATTERN)
    fields = parts.drop(columns="sign").apply(pd.to_numeric)
    if (has_seconds := fields["seconds"].notna()).nunique() > 1:
        problem = f"{format_value(text[~has_seconds].iloc[0])} may be hours or minutes (write durations as 0:59:30)"
        raise AmbiguousColumnError.from_cell(text.name, text.index[~has_seconds][0], problem)
    fields = fields.fillna(0)
    seconds = 3600 * fields["hours"] + 60 * fields["minutes"] + fields["seconds"]
    return pd.to_timedelta(86_400 * fields["days"] + seconds.mask(parts["sign"] == "-", -seconds), unit="s")


def _join_date_fields(fields: list[str]) -> str:
    """Join `fields` with spaces, abbreviating month names to three letters."""
    return " ".join(field if field.isdigit() else field[:3] for field in fields)


def _parse_with_formats(text: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Parse each cell with the first of `formats` that matches it, or return NaT for it."""
    dates = pd.Series(pd.NaT, text.index, dtype="datetime64[us, UTC]")
    for date_format in formats:
        unparsed = dates.isna().to_numpy()
        dates[unparsed] = pd.to_datetime(text[unparsed], format=date_format, errors="coerce", utc=True).array
    return dates


def _make_date_error(cells: pd.Series, problem: str, may_be_code: bool = False) -> AmbiguousColumnError:
    """Return an error about the first of `cells`. With `may_be_code`, a single cell may be a missing-value code."""
    return AmbiguousColumnError.from_cell(
        cells.name,
        cells.index[0],
        f"{format_value(cells.iloc[0])} {problem} ({DATE_FORMAT_ADVICE})",
        flags=[format_list_flag("--categorical", [cells.name])] if len(cells) > 1 else [],
        codes=list(cells) if may_be_code and len(cells) == 1 else [],
    )
