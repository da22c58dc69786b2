"""Parsing of a table's columns under its value labels and the user's categorical and missing-value declarations."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError, collect_errors, format_list_flag, format_value
from itedist.tabular.missing_codes import format_valid_flag
from itedist.tabular.parsing import (
    MISSING_TOKENS,
    NUMERIC_MISSING_TOKENS,
    expand_to_rows,
    factorize_cells,
    fold_text,
    normalize_cells,
    normalize_text,
)
from itedist.tabular.readers import Table, read_table, resolve_column_name
from itedist.tabular.type_inference import Column, ColumnReader, mask_codes, to_seconds

_MISSING_LEVEL = "(missing)"
_SECONDS_PER_DAY = 86_400
_MAX_UNCHECKED_LEVELS = 50
_MAX_EXACT_INTEGER = 2**53
_SHORT_WORDS = ("m", "f", "y", "n", "t", "no", "ok", "on", "off", "all")
MISSING_LABEL_PATTERN = re.compile(
    r"refus|declin|missing|unknown|unsure|(n.?t|not) (know|sure|appl|ask|ans|avail|meas|rec|rep|stat|done|asc|in univ)"
    r"|inappl|no (ans|resp|data|info)|non.?resp|skip|invalid|prefer not|^(dk|na|n/a|niu)$",
    re.IGNORECASE,
)


class TableParser:
    """Parser for the columns of `table`, by name.

    An entry of `missing` is a missing-value code for every column or, in the form column=code, for one column.
    `for_covariates` keeps the rules that stored studies were simulated with: levels are lowercase, because they name
    indicator variables, and "none" among numbers is a missing value.
    """

    def __init__(
        self,
        table: Table,
        decimal: str | None = None,
        missing: Sequence[str] = (),
        categorical: Collection[str] = (),
        for_covariates: bool = False,
    ) -> None:
        self.table, self.column_names = table, list(table.cells.columns)
        self.categorical = set(map(self.resolve_name, categorical))
        self._reader = ColumnReader(table.cells, table.separator, decimal, none_is_missing=for_covariates)
        self._keeps_case = not for_covariates
        self._global_codes: list[str] = []
        self._column_codes: dict[str, list[str]] = {}
        for entry in missing:
            name, code = split_missing_entry(entry)
            if name:
                self._column_codes.setdefault(self.resolve_name(name), []).append(code)
            else:
                self._global_codes.append(code)

    def resolve_name(self, name: str) -> str:
        """Return `name` as the header spells it."""
        return resolve_column_name(name, self.column_names)

    def check_readable(self, name: str) -> None:
        """Raise the error that the reader recorded for the column, if any."""
        if name in self.table.column_errors:
            raise AmbiguousColumnError(self.table.column_errors[name], name)

    def is_declared_valid(self, name: str) -> bool:
        """Return True if `missing` has the entry "name=", which declares that all remaining values are valid."""
        return "" in self._column_codes.get(name, [])

    def list_unmatched_codes(self, names: Collection[str]) -> list[str]:
        """Return the entries of `missing` that match no cell. A code for every column is looked up in `names`."""
        entries = [(code, code, names) for code in self._global_codes]
        entries += [(f"{name}={code}", code, [name]) for name, codes in self._column_codes.items() for code in codes]
        return [
            entry
            for entry, code, scope in entries
            if fold_text(code) not in MISSING_TOKENS
            and not any(_contains_code(self.table.cells[name], code) for name in scope)
            and not any(self._contains_parsed_code(name, code) for name in scope)
        ]

    def get_cells(self, name: str) -> pd.Series:
        """Return the unparsed cells, with the declared missing-value codes masked."""
        return mask_codes(self.table.cells[name], self._get_missing_codes(name))

    def parse_identifiers(self, name: str) -> pd.Series:
        """Return the cells as text, keeping letter case and leading zeros."""
        return self.table.cells[name].astype(object).map(_format_identifier, na_action="ignore").astype("str")

    def parse_clusters(self, name: str) -> pd.Series:
        """Return cluster labels as text, because 1.1 and 1.10 may differ and long integers do not fit a float."""
        value_labels = self.table.value_labels.get(name, {})
        codes = [normalize_text(code) for code, label in value_labels.items() if MISSING_LABEL_PATTERN.search(label)]
        text = normalize_cells(mask_codes(self.get_cells(name), codes))
        text = text.mask(text.str.lower().isin(NUMERIC_MISSING_TOKENS))
        _reject_rounded_labels(self.table.cells[name], text)
        if text.dropna().str.fullmatch(r"\d+(\.0)?").all():
            return text.str.removesuffix(".0")
        return normalize_levels(text, keep_ambiguous_case=True)

    def parse_measurement(self, name: str) -> Column:
        """Parse a column that must be numeric, so that labeled codes and numeric categories stay numbers."""
        cells = self.table.cells[name]
        return self._parse_cells(cells.astype(object) if isinstance(cells.dtype, pd.CategoricalDtype) else cells)

    def parse_feature(self, name: str) -> Column:
        """Parse a feature. Labels get a categorical dtype, so that no later step parses them as numbers."""
        self.check_readable(name)
        value_labels = self.table.value_labels.get(name, {})
        if value_labels and (name in self.categorical or self.get_cells(name).dropna().isin(list(value_labels)).all()):
            levels = _apply_value_labels(self.get_cells(name), value_labels)
        elif name in self.categorical:
            levels = normalize_levels(self.get_cells(name), keep_ambiguous_case=True, keep_spelling=self._keeps_case)
        else:
            parsed = self._parse_cells(self.table.cells[name])
            if parsed.kind != "labels":
                return parsed
            if isinstance(parsed.values.dtype, pd.CategoricalDtype) and parsed.values.nunique() > _MAX_UNCHECKED_LEVELS:
                # R stores a measurement with one non-numeric cell as a factor. This raises for such a column.
                self._reader.read(parsed.values.astype(object))
            levels = normalize_levels(parsed.values, keep_spelling=self._keeps_case)
        return Column("labels", levels.astype("category"))

    def format_missing_flag(self, error: AmbiguousColumnError) -> str:
        """Return the --missing flag for `error.codes`, restricted to `error.column` if they occur in other columns."""
        codes = list(map(fold_text, error.codes))
        has_numeric_code = any(code[-1].isdigit() for code in codes)
        for name, column in self.table.cells.items():
            if has_numeric_code and name != error.column and _contains_code(column, *codes):
                return format_list_flag("--missing", [f"{error.column}={code}" for code in codes])
        return format_list_flag("--missing", codes)

    def _parse_cells(self, cells: pd.Series) -> Column:
        """Parse `cells`, and check their value labels unless the column has its own missing-value codes."""
        name = cells.name
        parsed = self._reader.read(cells, self._get_missing_codes(name))
        value_labels = self.table.value_labels.get(name)
        if parsed.kind == "numbers" and name not in self._column_codes and value_labels:
            _reject_labeled_missing_codes(parsed.values, value_labels)
        return parsed

    def _contains_parsed_code(self, name: str, code: str) -> bool:
        """Return True if a cell equals `code` only once it is parsed, as "999 mg" equals 999."""
        cells = self.table.cells[name]
        if cells.dtype.kind == "O" and code[-1].isdigit():
            with suppress(AmbiguousColumnError):
                other_codes = [other for other in self._get_missing_codes(name) if other != code]
                return _contains_code(self._reader.read(cells, other_codes).values, code)
        return False

    def _get_missing_codes(self, name: str) -> list[str]:
        return self._global_codes + self._column_codes.get(name, [])


def split_missing_entry(entry: str) -> tuple[str | None, str]:
    """Return the column name and the code of a --missing entry. The name is None if it applies to every column."""
    name, equals_sign, code = entry.partition("=")
    return (name, code) if equals_sign and any(map(str.isalnum, name)) else (None, entry)


def read_column_names(path: Path) -> list[str]:
    """Return the column names of the file at `path`."""
    return list(read_table(path, [], row_limit=1).cells.columns)


def read_columns(
    path: Path,
    names: Sequence[str],
    categorical: Sequence[str] = (),
    missing: Sequence[str] = (),
    advice: str = "Clean the data",
) -> pd.DataFrame:
    """Return the columns `names` of a covariate file, indexed by row number.

    Numbers and dates (in days since the Unix epoch) are floats, and labels are categories. `advice` ends the error
    message about ambiguous columns.
    """
    parser = TableParser(read_table(path, []), missing=missing, categorical=categorical, for_covariates=True)
    columns, errors = {}, list[AmbiguousColumnError]()
    for name in names:
        with collect_errors(errors):
            kind, values, *_ = parser.parse_feature(parser.resolve_name(name))
            columns[name] = to_seconds(values) / _SECONDS_PER_DAY if kind == "times" else values
    if errors:
        raise InputError(f"{'; '.join(map(str, errors))}. {advice}")
    return pd.DataFrame(columns, parser.table.cells.index)


def normalize_levels(column: pd.Series, keep_ambiguous_case: bool = False, keep_spelling: bool = False) -> pd.Series:
    """Return the labels in `column` as lowercase text or, with `keep_spelling`, in each level's most frequent spelling.

    If case may distinguish codes, as in the genotypes AA and Aa, raise or, with `keep_ambiguous_case`, preserve it.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    indices, uniques = factorize_cells(column)
    text = normalize_cells(uniques)
    spellings = text.dropna().drop_duplicates()
    collisions = spellings[spellings.str.lower().duplicated(keep=False)]
    for _, variants in collisions.groupby(collisions.str.lower().to_numpy()):
        if not all(map(_is_word, variants)):
            if keep_ambiguous_case:
                return expand_to_rows(text, indices, column)
            problem = f"{format_value(variants.iloc[1])} and {format_value(variants.iloc[0])} may be one level or two"
            flags = [format_list_flag("--categorical", [column.name])]
            raise AmbiguousColumnError.from_cell(column.name, variants.index[1], problem, flags)
    lowercase = text.str.lower()
    min_length = 2 if keep_spelling else 3  # the lowercase levels of covariate files must not change
    without_period = lowercase.str.replace(rf"^(\pL{{{min_length},}})\.$", r"\1", regex=True)  # "male." is "male"
    levels = without_period.where(without_period.isin(lowercase), lowercase)
    if keep_spelling:
        by_frequency = np.argsort(-np.bincount(indices[indices >= 0], minlength=len(text)), kind="stable")
        levels = levels.map(text.iloc[by_frequency].groupby(levels.iloc[by_frequency]).first()).astype("str")
    return expand_to_rows(levels, indices, column)


def to_ordered_categories(column: pd.Series) -> pd.Series:
    """Return `column` as ordered categories, in their existing or else sorted order, with missing values last."""
    levels = column.astype("category").cat.remove_unused_categories()
    if levels.dtype.categories.dtype.kind == "f" and (levels.dtype.categories % 1 == 0).all():
        levels = levels.cat.rename_categories(int)
    if levels.isna().any():
        categories = pd.Index([*levels.dtype.categories, _MISSING_LEVEL]).unique()
        levels = levels.cat.set_categories(categories).fillna(_MISSING_LEVEL)
    return levels.cat.as_ordered()


def _contains_code(column: pd.Series, *codes: str) -> bool:
    return mask_codes(column, codes).count() < column.count()


def _reject_rounded_labels(cells: pd.Series, text: pd.Series) -> None:
    """Raise if long integers were rounded by a float or by scientific notation, which may have merged labels."""
    is_rounded = text.str.fullmatch(r"\d[.,]\d{1,6}[eE]\+?1[1-9]", na=False)
    if not isinstance(cells.dtype, pd.StringDtype):
        is_rounded = text.notna() & np.array(
            [isinstance(cell, float) and abs(cell) >= _MAX_EXACT_INTEGER for cell in cells]
        )
    if is_rounded.any():
        problem = f"{format_value(text[is_rounded].iloc[0])} has lost its last digits: store the labels as text"
        raise AmbiguousColumnError.from_cell(cells.name, is_rounded.idxmax(), problem)


def _is_word(text: str) -> bool:
    """Return True if `text` looks like a natural-language word, whose case has no meaning."""
    letters = set(filter(str.isalpha, text.lower()))
    return text.lower() in _SHORT_WORDS or (len(letters) > 2 and not re.search("[a-z][A-Z]|[A-Z]{2}[a-z]", text))


def _format_identifier(cell: object) -> str:
    return cell.strip() if isinstance(cell, str) else normalize_text(cell)


def _apply_value_labels(codes: pd.Series, value_labels: dict[Any, str]) -> pd.Series:
    """Replace each code by its label, if it has one. Codes with the same label remain distinct levels."""
    label_counts = Counter(value_labels.values())
    levels = {
        code: label if label_counts[label] == 1 else f"{label} ({normalize_text(code)})"
        for code, label in value_labels.items()
    }
    return codes.map({code: levels.get(code, normalize_text(code)) for code in codes.dropna().unique()}).astype("str")


def _reject_labeled_missing_codes(values: pd.Series, value_labels: dict[Any, str]) -> None:
    """Raise if a labeled value lies outside the measurement's scale, or if its label means "missing"."""
    uniques = factorize_cells(values)[1]
    labeled = uniques[uniques.isin(list(value_labels))]
    scale = uniques[~uniques.isin(labeled)]
    if scale.empty:  # all values are labeled, so exclude conventional codes such as -1, 8 and 99
        scale = labeled[[not re.fullmatch(r"-.*|9*[6-9]", normalize_text(code)) for code in labeled]]
    low, high = scale.min(), scale.max()
    while (uniques == high + 1).any():
        high += 1
    while (uniques == low - 1).any() and (low != 0 or uniques.min() == -high):  # below 0 only if symmetric: -3 to 3
        low -= 1
    if high in (9, 99) and high in value_labels and low not in value_labels:  # a scale labels both of its endpoints
        high -= 1
    suspects = labeled[
        [bool(MISSING_LABEL_PATTERN.search(value_labels[code])) or code < low or code > high for code in labeled]
    ]
    if len(suspects):
        code = suspects.iloc[0]
        raise AmbiguousColumnError.from_cell(
            values.name,
            suspects.index[0],
            f"{normalize_text(code)} is labeled {value_labels[code]!r}, and may be a missing-value code",
            flags=[format_valid_flag(values.name)],
            codes=list(map(normalize_text, suspects)),
        )
