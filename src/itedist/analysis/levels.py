"""The levels of a treatment, outcome or event column, and the lookup of a level by its code or its label."""

import re
from typing import Any, NamedTuple, Self

import pandas as pd

from itedist.exceptions import InputError
from itedist.tabular.parsing import expand_to_rows, factorize_cells, fold_text, normalize_cells

_BOOLEAN_CODES = {"false": "0", "true": "1"}
_MAX_LISTED_LEVELS = 8


class Levels(NamedTuple):
    """A column as normalized codes."""

    codes: pd.Series  # of each row; NaN if missing
    labels: dict[str, str]  # by code, in sorted order: the value label, or else the cell's text

    @classmethod
    def from_cells(cls, cells: pd.Series, value_labels: dict[Any, str]) -> Self:
        indices, uniques = factorize_cells(cells)
        text = normalize_cells(uniques)
        codes = text.map(normalize_code, na_action="ignore").astype("str")
        labels = {
            code: value_labels.get(uniques[row]) or (code if code[-1].isdigit() and code[0].isdigit() else text[row])
            for row, code in codes.dropna().drop_duplicates().sort_values().items()
        }
        return cls(expand_to_rows(codes, indices, cells), labels)

    def drop(self, codes: set[str]) -> Levels:
        """Return the levels with `codes` set to missing."""
        labels = {code: label for code, label in self.labels.items() if code not in codes}
        return Levels(self.codes.mask(self.codes.isin(codes)), labels)

    def format_labels(self) -> str:
        """Return the leading labels as a list for an error message."""
        labels = list(map(repr, self.labels.values()))
        return ", ".join(labels[:_MAX_LISTED_LEVELS] + ["..."] * (len(labels) > _MAX_LISTED_LEVELS))

    def find_code(self, level: str, option: str, subject: str) -> str:
        """Return the code that `level`, the value of `option`, matches by code or label. False is 0, and true is 1."""
        requested = normalize_code(level)
        matches = [
            code
            for code, label in self.labels.items()
            if _BOOLEAN_CODES.get(requested, requested) == _BOOLEAN_CODES.get(code, code)
            or requested == fold_text(label)
        ]
        if len(matches) != 1:
            raise InputError(
                f"{option} must match exactly one level of {subject} ({self.format_labels()}); got {level!r}"
            )
        return matches[0]


def normalize_code(text: str) -> str:
    """Return the canonical spelling of a level, so that 1, 1.0 and 1,00 are equal."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0+$", r"\1\2", fold_text(text))
