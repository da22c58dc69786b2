"""Reading of Stata, SPSS and SAS files, with their value labels, dates and durations."""

import codecs
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyreadstat

type ValueLabels = dict[str, dict[Any, str]]  # by column, then by code

_SECONDS_PER_DAY = 86_400
# The years 1 to 9999, in seconds since the Unix epoch
_MIN_SECONDS, _MAX_SECONDS = -62_135_596_800, 253_402_300_799


class _TimeFormat(NamedTuple):
    """A family of display formats that mark numbers as times."""

    pattern: str
    unit_seconds: float
    epoch: str | None  # None for a duration or a time of day


_STATA_FORMATS = (
    _TimeFormat(r"%-?t[cC][Hh][HhMmSsAaPp:._]*", 0.001, None),
    _TimeFormat(r"%-?t[cC].*", 0.001, "1960-01-01"),
    _TimeFormat(r"%-?t?d.*", _SECONDS_PER_DAY, "1960-01-01"),
)
_SPSS_FORMATS = (
    _TimeFormat(r"[DM]?TIME[\d.]*", 1, None),
    _TimeFormat(r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*", 1, "1582-10-14"),
)
_SAS_FORMATS = (
    _TimeFormat(r"(TIME(AMPM)?|HHMM|MMSS|TOD|(IS|E|B)8601TM)[\d.]*", 1, None),
    _TimeFormat(r"(DATETIME|DTDATE|(DATE|MDY)AMPM|(IS|E|B)8601D[TN])[\d.]*", 1, "1960-01-01"),
    _TimeFormat(
        r"(DATE|(WEEK|WORD)DAT[EX]|MONYY|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(IS|E|B)8601DA)[\d.]*",
        _SECONDS_PER_DAY,
        "1960-01-01",
    ),
)
_READERS: dict[str, tuple[Callable[..., Any], tuple[_TimeFormat, ...]]] = {
    ".dta": (pyreadstat.read_dta, _STATA_FORMATS),
    ".sav": (pyreadstat.read_sav, _SPSS_FORMATS),
    ".zsav": (pyreadstat.read_sav, _SPSS_FORMATS),
    ".sas7bdat": (pyreadstat.read_sas7bdat, _SAS_FORMATS),
    ".xpt": (pyreadstat.read_xport, _SAS_FORMATS),
}
STATISTICAL_SUFFIXES = tuple(_READERS)


def read_statistical_file(path: Path, encoding: str | None, row_limit: int) -> tuple[pd.DataFrame, ValueLabels]:
    """Return the cells and the value labels. Without `encoding`, the one that the file declares is used."""
    read_file, time_formats = _READERS[path.suffix.lower()]
    if encoding is not None:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")  # iconv does not know aliases such as latin-1
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "column .* is duplicated")
        # pyreadstat's own conversion wraps durations at 24 hours, and fails on any date that is out of range.
        cells, metadata = read_file(str(path), encoding=encoding, row_limit=row_limit, disable_datetime_conversion=True)
    for name, display_format in metadata.original_variable_types.items():
        matches = (candidate for candidate in time_formats if re.fullmatch(candidate.pattern, display_format or ""))
        if metadata.readstat_variable_types[name] != "string" and (time_format := next(matches, None)):
            cells[name] = _convert_times(cells[name].astype(float), time_format)
    value_labels = metadata.variable_value_labels
    if time_formats is _SAS_FORMATS:
        value_labels = _read_sas_catalog(path, metadata.original_variable_types, encoding)
    original_names = {name: re.sub(r"_duplicated\d+$", "", name) for name in cells}  # pyreadstat appends this suffix
    return cells.rename(columns={name: stem for name, stem in original_names.items() if stem in cells}), value_labels


def _convert_times(numbers: pd.Series, time_format: _TimeFormat) -> pd.Series:
    """Return `numbers` as timestamps or durations. One that is out of range stays a number, for `--missing`."""
    seconds = numbers * time_format.unit_seconds
    if time_format.epoch:
        seconds += pd.Timestamp(time_format.epoch).timestamp()
    is_invalid = (seconds < _MIN_SECONDS) | (seconds > _MAX_SECONDS)
    microseconds = (seconds.mask(is_invalid).to_numpy() * 1e3).round() * 1e3  # a double resolves milliseconds here
    times = pd.Series(microseconds.astype("datetime64[us]" if time_format.epoch else "timedelta64[us]"), numbers.index)
    return times.astype(object).mask(is_invalid, numbers) if is_invalid.any() else times


def _read_sas_catalog(data_path: Path, column_formats: dict[str, str | None], encoding: str | None) -> ValueLabels:
    """Return each column's value labels from the catalog beside `data_path`, which stores them by format name."""
    for catalog_path in (data_path.with_suffix(".sas7bcat"), data_path.with_name("formats.sas7bcat")):
        if catalog_path.is_file():
            catalog = pyreadstat.read_sas7bcat(str(catalog_path), encoding=encoding)[1].value_labels
            format_labels = {_normalize_format_name(name): labels for name, labels in catalog.items()}
            format_names = {column: _normalize_format_name(name) for column, name in column_formats.items() if name}
            return {column: format_labels[name] for column, name in format_names.items() if name in format_labels}
    return {}


def _normalize_format_name(name: str) -> str:
    """Return a SAS format's name without its width and period, which pyreadstat keeps since version 1.3.8."""
    return name.rstrip("0123456789.").upper()
