"""The encoding of features of any type as a numeric matrix.

Pickled models store each column's encoding by its name in `ENCODINGS` and by its fields, so the behavior of an
existing encoding must not change. A new behavior needs a new encoding.
"""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError, collect_errors
from itedist.tabular.parsing import fold_text
from itedist.tabular.type_inference import Column, ColumnReader, to_finite_matrix, to_seconds

MAX_COLUMNS = 2000
MAX_LEVELS = 10_000
MAX_VALUES = 200_000_000
_MAX_ONE_HOT_LEVELS = 50
_BIN_EDGE_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


class IncompleteFeature(NamedTuple):
    name: object
    columns: np.ndarray  # the indices of its encoded columns
    bins: np.ndarray  # each row's level or quantile bin, and −1 where the value is missing


@dataclass(frozen=True)
class NumericEncoding:
    """A number, time or ordered category. A missing value becomes the median, optionally with an indicator column."""

    median: float
    has_indicator: bool = False
    kind: str | None = "numbers"  # as `ColumnReader` inferred it; None accepts both numbers and times
    unit: str = ""
    decimal_mark: str | None = None
    ordered_levels: list[str] | None = None
    is_duration: bool = False

    @classmethod
    def from_column(cls, column: Column) -> Self:
        values, levels = column.values, None
        if isinstance(values.dtype, pd.CategoricalDtype):
            values, levels = values.cat.codes.where(values.notna()), list(map(str, values.dtype.categories))
        numbers = _to_floats(values)
        is_missing = np.isnan(numbers)
        median = 0.0 if is_missing.all() else float(np.nanmedian(numbers))
        has_indicator, is_duration = bool(is_missing.any()), values.dtype.kind == "m"
        return cls(median, has_indicator, column.kind, column.unit, column.decimal_mark, levels, is_duration)

    @property
    def column_count(self) -> int:
        return 1 + self.has_indicator

    @property
    def is_identity(self) -> bool:
        """Whether finite numbers are left unchanged."""
        return not self.has_indicator and self.ordered_levels is None and self.kind == "numbers"

    def transform(self, column: pd.Series) -> np.ndarray:
        if self.ordered_levels is None:
            numbers = _to_floats(self._parse(column))
        else:
            codes = _match_levels(self.ordered_levels, column.astype(object).map(str, na_action="ignore").fillna(""))
            numbers = np.where(codes < 0, np.nan, codes)
        return np.column_stack([np.nan_to_num(numbers, nan=self.median), np.isnan(numbers)][: self.column_count])

    def assign_bins(self, column: pd.Series) -> np.ndarray | None:
        """Return `IncompleteFeature.bins`, or None if no training value was missing."""
        if not self.has_indicator:
            return None
        values, is_missing = self.transform(column).T
        distinct = np.unique(values[is_missing == 0])
        edges = distinct if len(distinct) <= 10 else np.quantile(values[is_missing == 0], _BIN_EDGE_LEVELS)
        return np.where(is_missing, -1, edges.searchsorted(values))

    def _parse(self, column: pd.Series) -> pd.Series:
        """Read new values with the type, unit and decimal mark of the training values."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if pd.api.types.infer_dtype(column) == "boolean":
            return column.astype("boolean")
        parsed = ColumnReader(column.to_frame(), decimal=self.decimal_mark).read(column)
        if parsed.kind == "labels" or (self.kind not in (None, parsed.kind) and parsed.values.notna().any()):
            expected = "dates" if self.kind == "times" else "numbers"
            raise InputError(f"the feature {column.name!r} must contain {expected}, as it did in fit")
        if self.kind and parsed.unit not in ("", self.unit):
            raise InputError(f"the feature {column.name!r} has the unit {parsed.unit!r}, which it did not have in fit")
        return parsed.values


@dataclass(frozen=True)
class CategoricalEncoding:
    levels: list[str]  # sorted; "" is the missing value
    is_identity = False

    def match_levels(self, column: pd.Series) -> np.ndarray:
        """Return each value's index in `levels`, or −1 if fit did not see it."""
        return _match_levels(self.levels, _to_level_names(column))

    def assign_bins(self, column: pd.Series) -> np.ndarray | None:
        """Return `IncompleteFeature.bins`, or None if no training value was missing."""
        return self.match_levels(column) - 1 if self.levels[0] == "" else None

    def _encode_levels(self, column: pd.Series) -> np.ndarray:
        """Return `match_levels`, and warn of an unknown level."""
        codes = self.match_levels(column)
        if (codes < 0).any():
            level = column.iloc[(codes < 0).argmax()]
            warnings.warn(f"The feature {column.name!r} has a level that fit did not see: {level!r}.", stacklevel=2)
        return codes


@dataclass(frozen=True)
class OneHotEncoding(CategoricalEncoding):
    """An indicator column for each level. Two levels need only one column."""

    infrequent_indices: list[int] = field(default_factory=list)  # models of formats 1 and 2 pool these levels

    @property
    def column_count(self) -> int:
        return 1 if self._indicator_count == 2 else self._indicator_count

    @property
    def _indicator_count(self) -> int:
        return len(self.levels) - len(self.infrequent_indices) + bool(self.infrequent_indices)

    def transform(self, column: pd.Series) -> np.ndarray:
        is_infrequent = np.isin(np.arange(len(self.levels)), self.infrequent_indices)
        positions = np.where(is_infrequent, self._indicator_count - 1, np.cumsum(~is_infrequent) - 1)
        positions = np.append(positions, self._indicator_count - 1 if self.infrequent_indices else -1)  # if unknown
        indicators = positions[self._encode_levels(column), None] == np.arange(self._indicator_count)
        return indicators[:, -self.column_count :]


@dataclass(frozen=True)
class LevelCodeEncoding(CategoricalEncoding):
    """One column of level indices, from which the stack builds sparse indicators and the forests target encodings."""

    column_count = 1

    def transform(self, column: pd.Series) -> np.ndarray:
        return self._encode_levels(column)[:, None]


type ColumnEncoding = NumericEncoding | OneHotEncoding | LevelCodeEncoding
ENCODINGS: dict[str, type[ColumnEncoding]] = {
    "numeric": NumericEncoding,
    "one_hot": OneHotEncoding,
    "level_code": LevelCodeEncoding,
}


@dataclass(frozen=True)
class FeatureEncoder:
    """The encodings of all input columns. Encoded columns keep their order, but level codes come last."""

    encodings: Sequence[ColumnEncoding]

    @classmethod
    def from_features(cls, features: pd.DataFrame) -> Self:
        """Infer each column's encoding from the training rows."""
        encodings: list[ColumnEncoding]
        if (matrix := to_finite_matrix(features)) is not None:
            encodings = [NumericEncoding(float(median)) for median in np.median(matrix, axis=0)]
        else:
            encodings = [_select_encoding(column) for column in _infer_types(features)]
        _check_size(len(features), sum(encoding.column_count for encoding in encodings))
        return cls(encodings)

    @property
    def categorical_count(self) -> int:
        return sum(isinstance(encoding, LevelCodeEncoding) for encoding in self.encodings)

    @property
    def column_indices(self) -> list[np.ndarray]:
        """The indices of each input column's encoded columns."""
        counts = np.array([encoding.column_count for encoding in self.encodings])
        order = np.argsort([isinstance(encoding, LevelCodeEncoding) for encoding in self.encodings], kind="stable")
        stops = counts[order].cumsum()[np.argsort(order)]
        return [np.arange(stop - count, stop) for stop, count in zip(stops, counts, strict=True)]

    @property
    def _is_identity(self) -> bool:
        return all(encoding.is_identity for encoding in self.encodings)

    def transform(self, features: pd.DataFrame) -> np.ndarray:
        if self._is_identity and (matrix := to_finite_matrix(features)) is not None:
            return matrix
        matrix = np.empty((len(features), sum(encoding.column_count for encoding in self.encodings)))
        for encoding, indices, (_, column) in zip(self.encodings, self.column_indices, features.items(), strict=True):
            matrix[:, indices] = encoding.transform(column)
        return matrix

    def list_incomplete_features(self, features: pd.DataFrame, rows: np.ndarray) -> list[IncompleteFeature]:
        """Return the training features that have missing values, with their bins in `rows`."""
        if self._is_identity:
            return []
        columns = zip(self.encodings, self.column_indices, features.items(), strict=True)
        return [
            IncompleteFeature(name, indices, bins[rows])
            for encoding, indices, (name, column) in columns
            if (bins := encoding.assign_bins(column)) is not None
        ]


def _infer_types(features: pd.DataFrame) -> list[Column]:
    """Read every column, and report all ambiguous ones in one error."""
    reader, columns, errors = ColumnReader(features), [], list[AmbiguousColumnError]()
    for _, column in features.items():
        with collect_errors(errors):
            columns.append(reader.read(column))
    if errors:
        raise InputError(
            f"{'; '.join(map(str, errors))}. Clean or drop the {'columns' if errors[1:] else 'column'} of X, "
            'or mark labels with .astype("category")'
        )
    return columns


def _select_encoding(column: Column) -> ColumnEncoding:
    is_ordered = isinstance(column.values.dtype, pd.CategoricalDtype) and column.values.dtype.ordered
    if column.kind != "labels" or is_ordered:
        return NumericEncoding.from_column(column)
    levels = sorted(_to_level_names(column.values).unique())
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"the feature {column.values.name!r} has {len(levels):,} levels, beyond the limit of {MAX_LEVELS:,}: "
            "merge some, or drop it if it is an identifier"
        )
    return OneHotEncoding(levels) if len(levels) <= _MAX_ONE_HOT_LEVELS else LevelCodeEncoding(levels)


def _check_size(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or column_count * row_count > MAX_VALUES:
        raise InputError(
            f"the encoded features have {column_count:,} columns, "
            f"beyond the limit of {MAX_COLUMNS:,} columns or {MAX_VALUES:,} values"
        )


def _to_floats(column: pd.Series) -> np.ndarray:
    return (to_seconds(column) if column.dtype.kind in "Mm" else column).to_numpy(float, na_value=np.nan)


def _to_level_names(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "")


def _match_levels(levels: Sequence[str], names: pd.Series) -> np.ndarray:
    """Return the index in `levels` of each name, or −1.

    Names without an exact match are compared in normalized form, because a NaN casts integer levels to floats.
    """
    codes, unique_names = pd.factorize(names)
    exact = pd.Index(levels).get_indexer(unique_names)
    by_spelling = pd.Series(range(len(levels)), _normalize_spellings(levels))
    by_spelling = by_spelling[~by_spelling.index.duplicated(keep=False)]
    approximate = by_spelling.reindex(_normalize_spellings(unique_names), fill_value=-1).to_numpy()
    return np.where(exact >= 0, exact, approximate)[codes]


def _normalize_spellings(names: Iterable[str]) -> list[str]:
    return [re.sub(r"^(-?\d+)\.0$", r"\1", fold_text(name)) for name in names]
