"""The error for a column that has several interpretations, and the command-line flags that would resolve it."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import pandas as pd

from itedist.exceptions import InputError

_MAX_SUGGESTED_CODES = 8
_MAX_VALUE_LENGTH = 40


class AmbiguousColumnError(InputError):
    """A column cannot be parsed without a guess.

    `flags` are the command-line flags that would resolve it, and `codes` the values that may be missing-value codes.
    Only `message` is required, because pickle and `prefix_errors` rebuild an exception from its message.
    """

    def __init__(
        self, message: str, column: object = None, flags: Sequence[str] = (), codes: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.column, self.flags, self.codes = column, list(flags), list(codes)

    @classmethod
    def from_cell(
        cls, column: object, row: object, problem: str, flags: Sequence[str] = (), codes: Sequence[str] = ()
    ) -> Self:
        """Return an error that locates `problem` at `column` and `row`."""
        return cls(f"column {column!r}, row {row}: {problem}", column, flags, codes)

    @classmethod
    def from_mismatches(cls, mismatches: pd.Series, problem: str) -> Self:
        """Return an error about `mismatches`, the distinct cells whose format differs from the rest of the column."""
        # A cell with digits, such as <0.1, carries information about its value, so it is no missing-value code.
        is_informative = mismatches.str.contains(r"^(?:[^#].*)?\d") & ~mismatches.str.fullmatch(r"-?9+")
        may_be_codes = len(mismatches) <= _MAX_SUGGESTED_CODES and not is_informative.any()
        return cls.from_cell(
            mismatches.name,
            mismatches.index[0],
            f"{format_value(mismatches.iloc[0])} {problem}",
            flags=[format_list_flag("--categorical", [mismatches.name])],
            codes=list(mismatches.str.lower().unique()) if may_be_codes else [],
        )


def format_flag(option: str, value: object) -> str:
    """Return `option` and `value`, quoted for a shell."""
    return f"{option} {shlex.quote(str(value))}"


def format_list_flag(option: str, values: Iterable[object]) -> str:
    """Return `option` with `values` as one CSV row, quoted for a shell."""
    fields = ['"' + text.replace('"', '""') + '"' if set(text) & set(',"') else text for text in map(str, values)]
    return format_flag(option, ",".join(fields))


def format_value(cell: object) -> str:
    """Return `cell` quoted and truncated for an error message."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    return repr(text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "...")


@contextmanager
def collect_errors(errors: list[AmbiguousColumnError]) -> Iterator[None]:
    """Append an `AmbiguousColumnError` to `errors` and suppress it, so that all columns can be reported together."""
    try:
        yield
    except AmbiguousColumnError as error:
        errors.append(error)
