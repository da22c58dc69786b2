"""Errors that users see as one line, without a traceback."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_LISTED_CHOICES = 30


class InputError(ValueError):
    """An argument, option or input file is invalid."""


class FitError(InputError):
    """The data cannot support a fit. A study counts the replicate as failed and continues."""


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return the suffix of a message about an unknown `name`: the closest of `choices`, or else a list of them."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if closest := difflib.get_close_matches(name.lower(), choices_by_lowercase, n=1):
        return f"; did you mean {choices_by_lowercase[closest[0]]!r}?"
    if not (names := list(choices_by_lowercase.values())):
        return ""
    return f"; choose from {', '.join(names[:_MAX_LISTED_CHOICES])}{', ...' if names[_MAX_LISTED_CHOICES:] else ''}"


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix the message of any `InputError` with `location`, such as a file path or a study key."""
    try:
        yield
    except InputError as error:
        error.args = (f"{location}: {error}",)
        raise


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an `InputError` or `OSError` as one line, and exit with status 2."""
    try:
        yield
    except (InputError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print("Error:", " ".join(message.splitlines()), file=sys.stderr)
        raise SystemExit(2) from None
