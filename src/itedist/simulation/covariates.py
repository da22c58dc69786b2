"""The covariate file of a plasmode scenario, whose columns become formula variables."""

import functools
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from itedist.exceptions import InputError, format_suggestion, prefix_errors
from itedist.fileio import hash_file

if TYPE_CHECKING:
    import pandas as pd

MAX_INDICATOR_LEVELS = 50


@dataclass(frozen=True)
class Covariates:
    """A reference to columns of a covariate file. The manifest stores its fields by name."""

    path: str
    digest: str  # hash of the file's content
    columns: list[str]  # the columns that the scenario uses, as named in the file
    categorical: list[str]
    missing: list[str]
    variables: list[str]  # their names in formulas; a categorical column has one for each level

    @property
    def fingerprint(self) -> list[object]:
        """Includes every column, because the columns jointly determine the complete cases."""
        return [self.digest, self.columns, self.categorical, self.missing]

    def load_variables(self) -> dict[str, np.ndarray]:
        """Return each variable's values over the complete cases, shape (complete_count,)."""
        with prefix_errors(self.path):
            return _load_variables(_CacheKey.from_covariates(self))


@dataclass(frozen=True)
class _CacheKey:
    """The fields of `Covariates` that determine what is read, in hashable form."""

    path: str
    digest: str
    columns: tuple[str, ...]
    categorical: tuple[str, ...]
    missing: tuple[str, ...]

    @classmethod
    def from_covariates(cls, source: Covariates) -> _CacheKey:
        return cls(source.path, source.digest, tuple(source.columns), tuple(source.categorical), tuple(source.missing))


@dataclass(frozen=True)
class CovariateMetadata:
    """The properties of a covariate file that are needed to validate a scenario against it."""

    covariates: Covariates
    all_names: list[str]  # identifiers of all columns, including unused ones
    indicators: dict[str, list[str]]  # indicator variables by categorical column
    missing_summary: str | None  # None if no value is missing


def to_identifier(name: str) -> str:
    """Convert a column name: `Weight (kg)` to Weight_kg, `2020 income` to x2020_income, `class` to class_."""
    identifier = unicodedata.normalize("NFKC", name)  # Python's parser applies the same normalization
    if not identifier.isidentifier() or identifier.startswith("_"):
        identifier = _join_words(identifier)
    if not identifier.isidentifier():
        identifier = f"x{identifier}"
    return f"{identifier}_" if keyword.iskeyword(identifier) else identifier


def read_covariate_metadata(
    path: Path, requested_names: Collection[str], categorical: list[str], missing: list[str]
) -> CovariateMetadata:
    """Read and validate only the columns of `path` that provide one of `requested_names`."""
    from itedist.tabular.columns import read_column_names  # slow import; most studies have no covariate file

    columns_by_name: dict[str, list[str]] = {}
    for column in read_column_names(path):
        columns_by_name.setdefault(to_identifier(column), []).append(column)
    source_names = {_find_source_column(name, columns_by_name) for name in requested_names}
    columns = []
    for name in sorted(source_names & columns_by_name.keys()):
        matches = columns_by_name[name]
        if len(matches) > 1:
            raise InputError(f"{name} is ambiguous: it matches columns {' and '.join(map(repr, matches))}; rename one")
        columns += matches
    all_columns = [column for matches in columns_by_name.values() for column in matches]
    for name in categorical:
        if to_identifier(name) not in columns_by_name:
            raise InputError(f"categorical: no column {name!r}{format_suggestion(name, all_columns)}")
    categorical = [column for column in columns if to_identifier(column) in map(to_identifier, categorical)]
    covariates = Covariates(str(path), hash_file(path), columns, categorical, missing, variables=[])
    table = _read_table(_CacheKey.from_covariates(covariates))
    indicators = {
        to_identifier(column): list(_map_indicators_to_levels(table[column]))
        for column in _list_categorical_columns(table)
    }
    variables = [name for column in map(to_identifier, columns) for name in indicators.get(column, [column])]
    for name, count in Counter([*columns_by_name, *(name for names in indicators.values() for name in names)]).items():
        if count > 1:
            raise InputError(f"{name} is ambiguous: it matches a column or a categorical column's level; rename one")
    if columns and table.dropna().empty:
        raise InputError(f"no row is complete in the columns {', '.join(columns)}")
    return CovariateMetadata(
        replace(covariates, variables=variables), list(columns_by_name), indicators, _describe_missing_values(table)
    )


def _find_source_column(name: str, columns: Collection[str]) -> str:
    """Return the column called `name`, or else the column of which `name` could be an indicator."""
    candidates = [column for column in columns if column == name or name.startswith(_get_indicator_prefix(column))]
    return max(candidates, key=len, default=name)


def _get_indicator_prefix(column: str) -> str:
    return f"{column.removesuffix('_')}_"


def _join_words(text: str) -> str:
    """Join the alphanumeric runs of `text` with underscores."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text)))


def _list_categorical_columns(table: pd.DataFrame) -> Iterable[str]:
    return table.select_dtypes("category").columns


def _map_indicators_to_levels(column: pd.Series) -> dict[str, object]:
    """Map indicator names to levels. Levels whose names would collide, such as A+ and A-, are numbered."""
    levels = sorted(column.dropna().unique(), key=str)
    if len(levels) > MAX_INDICATOR_LEVELS:
        raise InputError(f"column {column.name!r} must have at most {MAX_INDICATOR_LEVELS} levels; got {len(levels)}")
    names = [_get_indicator_prefix(to_identifier(str(column.name))) + _join_words(str(level)) for level in levels]
    return {
        f"{name}_{names[: index + 1].count(name)}" if names.count(name) > 1 else name: level
        for index, (name, level) in enumerate(zip(names, levels, strict=True))
    }


def _describe_missing_values(table: pd.DataFrame) -> str | None:
    """Return a summary of the incomplete rows, or None if there are none."""
    is_missing = table.isna()
    if not (incomplete_count := is_missing.any(axis=1).sum()):
        return None
    columns = [f"{name!r} (first in row {is_missing[name].idxmax()})" for name in table if is_missing[name].any()]
    return f"{incomplete_count:,} of {len(table):,} rows have missing values, in {', '.join(columns[:10])}"


@functools.lru_cache(4)
def _read_table(key: _CacheKey) -> pd.DataFrame:
    """Read the columns of `key`, after verifying the file's digest."""
    from itedist.tabular.columns import read_columns

    if hash_file(Path(key.path)) != key.digest:
        raise InputError("the file has changed since the study was read")
    advice = "Clean the data, or declare the values with `covariates: {file: ..., categorical: [...], missing: [...]}`"
    return read_columns(Path(key.path), key.columns, key.categorical, key.missing, advice)


@functools.lru_cache(4)
def _load_variables(key: _CacheKey) -> dict[str, np.ndarray]:
    """Return the complete cases as float arrays, with categorical columns one-hot encoded."""
    table = _read_table(key)
    complete_cases, categorical_columns = table.dropna(), set(_list_categorical_columns(table))
    variables = {}
    for column in key.columns:
        if column in categorical_columns:
            for name, level in _map_indicators_to_levels(table[column]).items():
                variables[name] = (complete_cases[column] == level).to_numpy(float)
        else:
            variables[to_identifier(column)] = complete_cases[column].to_numpy(float)
    return variables
