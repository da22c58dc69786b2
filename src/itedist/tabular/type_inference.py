"""Inference of a column's type: numbers, times or labels. An ambiguous column raises `AmbiguousColumnError`."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from itedist.tabular.ambiguity import AmbiguousColumnError, format_list_flag, format_value
from itedist.tabular.parsing import (
    DATE_FORMAT_ADVICE,
    MONTH_PATTERN,
    NUMBER_PREFIX_PATTERN,
    NUMERIC_MISSING_TOKENS,
    PROBE_SIZE,
    expand_to_rows,
    factorize_cells,
    find_decimal_marks,
    fold_text,
    is_date_like,
    is_duration_like,
    is_number,
    is_parsable,
    may_be_choice_lists,
    normalize_cells,
    parse_dates,
    parse_durations,
    parse_numbers,
    parse_plain_numbers,
    split_quantities,
)

_MAX_CODE_COUNT = 15  # a column with more distinct numbers is a measurement
_MAX_PATTERN_COUNT = 50  # more distinct cells of one pattern, such as 120/80, are a measurement or an identifier
_MAX_MINIMUM_RATIO = 0.25  # a scale whose minimum is below this proportion of its maximum may start at 0
_GROUP_NOUNS = (
    "site|clinic|hospital|cent(?:er|re)|facility|practice|provider|physician|surgeon|ward|village|district|county"
    "|municipality|province|region|state|country|zip|postcode|postal"
)
# The name of a column whose values are places or providers. Without a suffix, `school` may be years of schooling.
_GROUP_NAME_PATTERN = re.compile(
    rf"(?i)(?:(?:study|trial)[\W_]?)?(?:{_GROUP_NOUNS}|school(?=.))[\W_]?(?:id|no|nr|num|number|code|name)?"
)
_LABEL_CODE_PATTERN = rf"\pL\d\d\.\d+|\d+(?:-\d+)+|(?:{_GROUP_NOUNS}|school)\W*\d+"
_MIN_PACKED_DATE, _MAX_PACKED_DATE = 1_011_900, 31_122_100  # as DDMMYYYY
_NUMERIC_INFERRED_DTYPES = ("floating", "integer", "mixed-integer-float", "decimal")


class Column(NamedTuple):
    """A parsed column."""

    kind: Literal["numbers", "times", "labels"]
    values: pd.Series  # by `kind`: floats; timestamps or durations; text or categories
    unit: str = ""
    decimal_mark: str | None = None  # the decimal mark, if any cell contains one


class ColumnReader:
    """Parser for the columns of `cells`. They share a decimal mark, so one column can disambiguate another."""

    def __init__(
        self, cells: pd.DataFrame, separator: str = "", decimal: str | None = None, none_is_missing: bool = False
    ) -> None:
        self._cells, self._separator, self._decimal = cells, separator, decimal
        self._none_is_missing = none_is_missing

    def read(self, column: pd.Series, missing_codes: Collection[str] = ()) -> Column:
        """Infer the type of `column` and parse it, treating `missing_codes`, such as 999, as missing values."""
        if not column.index.is_unique or column.index.nlevels > 1:
            column = column.set_axis(range(len(column)))
        parsed = self._infer_and_parse(column, missing_codes)
        if parsed.kind != "numbers":
            return parsed._replace(values=mask_codes(parsed.values, missing_codes))
        values = mask_codes(parsed.values, missing_codes)
        if (is_infinite := np.isinf(values)).any():
            code = fold_text(values[is_infinite].iloc[0])
            raise AmbiguousColumnError.from_cell(
                column.name, is_infinite.idxmax(), "the value is infinite", codes=[code]
            )
        _reject_packed_dates(values)
        return parsed._replace(values=values)

    def _infer_and_parse(self, column: pd.Series, missing_codes: Collection[str]) -> Column:
        """Parse `column` by its dtype if that determines the type, and otherwise by its distinct cells."""
        column = column.infer_objects()
        if isinstance(column.dtype, pd.CategoricalDtype):
            return Column("labels", column)
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype.kind in "Mm":
            return Column("times", column)
        if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in _NUMERIC_INFERRED_DTYPES:
            return Column("numbers", pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name))
        if isinstance(column.dtype, pd.StringDtype) and (parsed := self._parse_plain_numbers(column.astype("str"))):
            return parsed

        indices, uniques = factorize_cells(column)
        text = normalize_cells(mask_codes(uniques, missing_codes))
        is_present = (text.notna() & ~text.str.lower().isin(NUMERIC_MISSING_TOKENS)).to_numpy()
        if not is_present.any() and text.nunique() > 1:
            return Column("labels", column)
        parsed = self._parse_measurements(uniques[is_present], text[is_present], len(column))
        if parsed is None:
            return Column("labels", column)
        if parsed.kind == "numbers" and not self._none_is_missing:
            _reject_none_among_counts(text, mask_codes(parsed.values, missing_codes))
        return parsed._replace(values=expand_to_rows(parsed.values.reindex(uniques.index), indices, column))

    def _parse_plain_numbers(self, text: pd.Series) -> Column | None:
        """Parse numbers that have no unit or thousands separator, or return None. This is only a fast path."""
        for mark in self._decimal or ".,":
            if (values := parse_plain_numbers(text, mark)) is not None:
                if not text.str.contains(mark, regex=False).any():
                    return Column("numbers", values)
                for subset in (text.head(PROBE_SIZE), text):
                    numerals = subset[values.head(len(subset)).notna()].str.strip()
                    other_mark = "" if self._decimal else find_decimal_marks(numerals, ".,".replace(mark, ""))
                    if not other_mark and not may_be_choice_lists(numerals):
                        return Column("numbers", values, decimal_mark=mark)
                if (resolved_mark := self._resolve_decimal_mark(numerals, mark + other_mark)) in (mark, None):
                    return Column("numbers", values, decimal_mark=resolved_mark)
        return None

    def _parse_measurements(self, uniques: pd.Series, text: pd.Series, row_count: int) -> Column | None:
        """Parse `uniques`, the distinct non-missing cells, as numbers or times. Return None if they are labels."""
        is_numeric = _has_numeric_type(uniques)  # such cells have no decimal mark to resolve
        if is_numeric.all():
            return Column("numbers", uniques.astype(float))
        if not text.str.contains(r"(?i)\d|inf").any():
            return None
        if (is_duration := is_duration_like(text)).all():
            return Column("times", parse_durations(text))
        quantities = split_quantities(text)
        is_zero = quantities["number"] == "0"
        units = quantities["unit"][~is_zero | is_zero.all()].unique()  # zero needs no unit
        numerals = quantities["number"][~is_numeric]
        if len(units) <= 1 and (valid_marks := find_decimal_marks(numerals, self._decimal or ".,")):
            mark = self._resolve_decimal_mark(numerals.rename(text.name), valid_marks)
            values = parse_numbers(quantities["number"].mask(is_numeric), mark or ".")
            values[is_numeric] = uniques[is_numeric].to_numpy(float)
            return Column("numbers", values, "".join(units), mark)
        is_date = is_date_like(text)
        if is_date.all():
            return Column("times", parse_dates(text))
        if is_date.mean() >= 0.5 and is_date.sum() > 1:
            raise AmbiguousColumnError.from_mismatches(text[~is_date], "is not a date like the others")
        if is_duration.mean() >= 0.5 and is_duration.sum() > _MAX_CODE_COUNT:
            raise AmbiguousColumnError.from_mismatches(text[~is_duration], "is not a duration like the others")
        levels_repeat = 2 * len(text) < row_count
        if not (levels_repeat and is_group_name(text.name)):
            _reject_partly_numeric(text, quantities, self._decimal or ".,")
            _reject_embedded_numbers(text, levels_repeat)
        return None

    def _resolve_decimal_mark(self, numerals: pd.Series, valid_marks: str) -> str | None:
        """Return which of `valid_marks` is the decimal mark, or None if `numerals` contain no point or comma."""
        punctuated = numerals[numerals.str.contains(".", regex=False) | numerals.str.contains(",", regex=False)]
        if punctuated.empty:
            return None
        row, example = punctuated.index[0], format_value(punctuated.iloc[0])
        if (
            may_be_choice_lists(numerals)
            and not self._decimal
            and self._separator != ";"
            and self._table_marks != {","}
        ):
            flags = [format_list_flag("--categorical", [numerals.name]), "--decimal ','"]
            raise AmbiguousColumnError.from_cell(numerals.name, row, f"{example} may be a decimal or a list", flags)
        if len(valid_marks) == 1:
            return valid_marks
        if len(self._table_marks) == 1:
            return next(iter(self._table_marks))
        if not self._table_marks and self._separator != ";" and not punctuated.str.contains(",").any():
            return "."
        problem = f"{example} may have a decimal mark or a thousands separator"
        raise AmbiguousColumnError.from_cell(numerals.name, row, problem, ["--decimal .", "--decimal ','"])

    @cached_property
    def _table_marks(self) -> set[str]:
        """The decimal marks of the columns that are valid under exactly one mark."""
        marks = set()
        for _, column in self._cells.items():
            if column.dtype.kind == "O":
                uniques = factorize_cells(column.dropna().head(1000))[1]
                text = normalize_cells(uniques[~_has_numeric_type(uniques)]).dropna()
                numerals = split_quantities(text)["number"].dropna()
                if not may_be_choice_lists(numerals):
                    marks.add(find_decimal_marks(numerals))
        return marks & {".", ","}


def to_finite_matrix(frame: pd.DataFrame) -> np.ndarray | None:
    """Return a float copy of `frame` if all values are finite numbers that need no type inference, else None."""
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return None
    values = np.array(frame.to_numpy(float), order="C")
    return values if np.isfinite(values).all() and (values < _MIN_PACKED_DATE).any(axis=0).all() else None


def mask_codes(column: pd.Series, missing_codes: Collection[str]) -> pd.Series:
    """Return `column` with each cell that equals one of `missing_codes` set to missing."""
    if not missing_codes:
        return column
    if column.dtype.kind in "iuf":
        numeric_codes = pd.to_numeric(pd.Series(list(missing_codes), dtype=object), errors="coerce").dropna()
        is_code = column.isin(numeric_codes)
        if column.dtype.kind == "f":  # a file may store 99.99 in single precision, as 99.98999786
            with np.errstate(over="ignore"):
                is_code |= column.isin(numeric_codes.to_numpy(np.float32).astype(float))
        return column.mask(is_code)
    indices, uniques = factorize_cells(column)
    text, codes = normalize_cells(uniques).str.lower(), list(map(fold_text, missing_codes))
    is_code = text.isin(codes) | text.str.replace(r"[.,]0{1,2}$", "", regex=True).isin(codes)
    return column.mask(np.isin(indices, np.flatnonzero(is_code)))


def is_group_name(name: object) -> bool:
    """Return True if a column called `name` identifies places or providers, such as `site` or `clinic_id`."""
    return bool(_GROUP_NAME_PATTERN.fullmatch(str(name)))


def to_seconds(times: pd.Series) -> pd.Series:
    """Return durations in seconds, and timestamps in seconds since the Unix epoch."""
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
    return times.dt.total_seconds()


def _has_numeric_type(cells: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are stored as numbers and not as text."""
    if isinstance(cells.dtype, pd.StringDtype):
        return np.zeros(len(cells), bool)
    return np.array([is_number(cell) for cell in cells], bool)


def _reject_none_among_counts(text: pd.Series, values: pd.Series) -> None:
    """Raise if the distinct cells `text` include "none", and their numeric `values` are on a scale that may have 0."""
    cells = text[text.str.lower() == "none"]
    if len(cells) and 0 <= values.min() <= max(1, _MAX_MINIMUM_RATIO * values.max()):
        raise AmbiguousColumnError.from_mismatches(cells, "may mean 0 (then write 0) or a missing value")


def _reject_partly_numeric(text: pd.Series, quantities: pd.DataFrame, decimal_marks: str) -> None:
    """Raise if the distinct cells `text` are numbers except for words, detection limits or a second unit.

    `quantities` is `split_quantities(text)`. Levels such as 1, 2 and 3+ pass as labels.
    """
    is_valid = max((is_parsable(quantities["number"], mark) for mark in decimal_marks), key=np.sum)
    if not is_valid.any():
        return
    modal_unit = quantities["unit"][is_valid].mode()[0]
    conforms = is_valid & (quantities["unit"] == modal_unit)
    has_fractions = quantities["number"][conforms].str.contains(r"\.\d").any()
    has_words = not modal_unit and not text[~conforms].str.match(r"[^<≤]*\d").all()
    is_mostly_numeric = conforms.sum() > 1 and conforms.mean() >= 0.5
    if conforms.sum() > _MAX_CODE_COUNT or (is_mostly_numeric and (has_fractions or has_words)):
        problem = f"is not a number like {format_value(text[conforms].iloc[0])}"
        raise AmbiguousColumnError.from_mismatches(text[~conforms], problem)


def _reject_embedded_numbers(text: pd.Series, levels_repeat: bool) -> None:
    """Raise if many of the distinct cells `text` differ only in their digits, such as 120/80 or pH 7.4.

    Enumerations such as site 1, site 2 pass as labels, and so do codes such as E11.9 or 01-003 if `levels_repeat`.
    """
    lowercase = text.str.lower().str.replace(rf"\b{MONTH_PATTERN}\b", "1", regex=True)
    templates = lowercase[lowercase.str.contains(r"\d")].str.replace(r"(\B-)?\d+([.,' ]\d+)*", "0", regex=True)
    if templates.empty:
        return
    template = templates.mode()[0]
    matches = lowercase[templates.index[templates == template]]
    # This excludes a range such as 0-4 and a code such as E11.
    has_single_number = template.count("0") == 1 and not re.search(r"[^\W\d][-_]?0", template)
    is_enumeration = matches.str.contains(r"^\pL\D*0*[01]\D*$").any()
    is_measurement = matches.str.contains(rf"^{NUMBER_PREFIX_PATTERN}|\d[.,]\d").any()
    if levels_repeat and matches.str.fullmatch(_LABEL_CODE_PATTERN).all():
        return
    if levels_repeat and len(matches) > _MAX_PATTERN_COUNT and not is_measurement:
        numbers = matches.str.replace(r"\D", "", regex=True).astype(float)
        if not has_single_number or is_enumeration or np.ptp(numbers) < 2 * len(numbers):  # as in team 101, team 102
            return
    if len(matches) > _MAX_PATTERN_COUNT or (
        has_single_number and len(matches) > _MAX_CODE_COUNT and (is_measurement or not is_enumeration)
    ):
        row = matches.index[0]
        problem = f"{format_value(text[row])} cannot be read as a number, and is one of {len(text):,} distinct values"
        raise AmbiguousColumnError.from_cell(text.name, row, problem, [format_list_flag("--categorical", [text.name])])


def _reject_packed_dates(values: pd.Series) -> None:
    """Raise if `values` may be dates such as 31012024, whose numeric order is not chronological."""
    if values.min() >= _MIN_PACKED_DATE and values.max() <= _MAX_PACKED_DATE:
        present = values.dropna()
        if (present % 10_000).isin(range(1900, 2101)).all() and present.nunique() > _MAX_CODE_COUNT:
            problem = f"{format_value(present.iloc[0])} may be a date ({DATE_FORMAT_ADVICE})"
            raise AmbiguousColumnError.from_cell(values.name, present.index[0], problem)
