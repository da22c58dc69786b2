"""Parsing of the outcome and of its event indicator. A binary column's direction never follows from its code order."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from itedist.analysis.levels import Levels
from itedist.exceptions import InputError
from itedist.tabular.ambiguity import format_flag, format_value
from itedist.tabular.columns import MISSING_LABEL_PATTERN, TableParser
from itedist.tabular.parsing import NUMERIC_MISSING_TOKENS, PROBE_SIZE, fold_text, normalize_cells
from itedist.tabular.type_inference import Column

_BOOLEAN_VALUES = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), 0.0
)
_AFFIRMATIVE_PATTERN = re.compile(r"(\d\W+)?(yes|true|present|positive)\b")
_NEGATIVE_PATTERN = re.compile(r"(\d\W+)?(no|not|non|none|never|did not|false|absent|negative)\b")
_EVENT_LABEL_PATTERN = re.compile(r"(\d\W+)?(dead|died|death|deceased|event)$")
_NO_EVENT_LABEL_PATTERN = re.compile(r"(\d\W+)?(alive|living|survived|censored)$")
_MAX_SPELLING_COUNT = 50  # a column with more distinct cells is not binary
# These patterns match a column's name as lowercase words, separated by spaces.
_NO_EVENT_NAME_PATTERN = re.compile(r"\b(cens\w*|cnsr|alive|living|surv(ived?|ivor|ival)?$)")
_TIME_NAME_PATTERN = re.compile(
    r"\b(\w{0,8}time|time\w*|(fu|os|surv)?(days?|weeks?|months?|years?|yrs)|os|[pdre]fs|tte|ttp|fu|follow ?up"
    r"|surv(ival)?|duration|t?stop|aval|^t$)\b"
)
_EVENT_NAME_PATTERN = re.compile(
    r"((os|[pdre]fs|fu|surv\w*|vital|death|event|final|patient|cens\w*|relapse|recurrence) ?)?(status|stat|ind)"
    r"|(.* )?(events?|death|dead|died|deceased|alive|cens|censor(ed|ing)?|cnsr)( (flag|indicator|ind|observed|\d+))?"
    r"|delta|recur(rence)?|relapsed?|fail(ed|ure)?"
)
_MAX_EVENT_LEVEL_COUNT = 3  # with a competing event


class Outcome(NamedTuple):
    """A parsed outcome or event indicator."""

    column: Column
    positive_label: str | None = None  # of the level that counts as 1, if the column is binary


def parse_outcome(parser: TableParser, name: str, requested_level: str | None) -> Outcome:
    """Parse the outcome column. `requested_level` is the value of --outcome-level."""
    subject, levels = f"the outcome {name!r}", _read_levels(parser, name)
    if levels and len(levels.labels) == 2:
        return _encode_binary(levels, subject, requested_level, _infer_positive_code(levels, name))
    column = parse_numeric(parser, name, "the outcome")
    if requested_level is not None:
        raise InputError(
            f"--outcome-level needs a binary outcome; {name!r} has {column.values.nunique():,} distinct values: "
            "omit the option, or declare all but two of them --missing"
        )
    if levels and column.values.nunique() > 2 and {"yes", "no"} <= set(map(fold_text, levels.labels.values())):
        raise InputError(
            f"{subject} has the levels {levels.format_labels()}, whose codes are not a scale: declare all but two of "
            f"the codes ({', '.join(levels.labels)}) --missing, or recode the column"
        )
    return Outcome(column)


def parse_event(parser: TableParser, name: str, requested_level: str | None) -> Outcome:
    """Parse the --event column, in which 1 is an event and 0 a censored time. --outcome-level names the event."""
    subject, levels = f"--event: column {name!r}", _read_levels(parser, name)
    if not levels or not 1 <= len(levels.labels) <= 2:
        description = "more" if not levels else f"{len(levels.labels)} ({levels.format_labels()})"
        raise InputError(f"{subject} must have 2 levels, for an event and for a censored time; got {description}")
    labels = list(map(fold_text, levels.labels.values()))
    event_code = _find_event_code(levels)
    if event_code is None and not _NO_EVENT_NAME_PATTERN.search(_split_name(name)):  # in `censored`, 1 may be no event
        if len(labels) == 2:
            event_code = _infer_positive_code(levels, name)
        elif _BOOLEAN_VALUES.get(labels[0]):
            event_code = next(iter(levels.labels))
    return _encode_binary(levels, subject, requested_level, event_code, "means that the event occurred")


def parse_numeric(parser: TableParser, name: str, role: str) -> Column:
    """Parse a column of numbers or Boolean words. `role` describes the column in error messages."""
    column = parser.parse_measurement(name)
    if column.kind == "numbers":
        return column
    text = normalize_cells(column.values).str.lower()
    text = text.mask(text.isin(NUMERIC_MISSING_TOKENS))
    values = text.map(_BOOLEAN_VALUES).astype(float)
    non_boolean = text[text.notna() & values.isna()]
    if len(words := non_boolean[pd.to_numeric(non_boolean, errors="coerce").isna()]):
        raise InputError(
            f"{role} {name!r} is not numeric: row {words.index[0]} contains {format_value(words.iloc[0])}; clean it"
        )
    if len(non_boolean):
        raise InputError(f"{role} {name!r} mixes words with numbers, as in row {non_boolean.index[0]}; clean it")
    return Column("numbers", values)


def reject_undeclared_censoring(parser: TableParser, outcome: pd.Series, candidate_names: Iterable[str]) -> None:
    """Raise if `outcome` looks like a time to an event, and one of `candidate_names` like its event indicator."""
    outcome_words = _split_name(str(outcome.name))
    if not _TIME_NAME_PATTERN.search(outcome_words) or outcome.min() < 0 or outcome.nunique() <= 2:
        return
    indicators = []
    for name in candidate_names:
        words = _split_name(name)
        if _EVENT_NAME_PATTERN.fullmatch(words) or outcome_words in (f"{words} time", f"time to {words}"):
            levels = _read_levels(parser, name)
            if levels and 2 <= len(levels.labels) <= _MAX_EVENT_LEVEL_COUNT:
                indicators.append(name)
    if indicators:
        flags = " or ".join(format_flag("--event", name) for name in indicators)
        raise InputError(
            f"the outcome {outcome.name!r} may be a censored time, since {indicators[0]!r} looks like an event "
            f"indicator: give {flags} with --horizon, or --uncensored if every time was observed in full"
        )


def _read_levels(parser: TableParser, name: str) -> Levels | None:
    """Return the column's levels, or None if it has too many distinct cells to be binary."""
    cells = parser.get_cells(name)
    if any(subset.astype("str").nunique() > _MAX_SPELLING_COUNT for subset in (cells.head(PROBE_SIZE), cells)):
        return None
    levels = Levels.from_cells(cells, parser.table.value_labels.get(name, {}))
    return levels.drop(set(NUMERIC_MISSING_TOKENS) - {"none"})


def _encode_binary(
    levels: Levels, subject: str, requested_level: str | None, inferred_code: str | None, meaning: str = "counts as 1"
) -> Outcome:
    """Return the indicator of `requested_level` or else of `inferred_code`, and raise if both are None."""
    code = inferred_code if requested_level is None else levels.find_code(requested_level, "--outcome-level", subject)
    if code is None:
        flags = " or ".join(format_flag("--outcome-level", label) for label in levels.labels.values())
        raise InputError(
            f"{subject} has the levels {levels.format_labels()}: specify the level that {meaning} with {flags}"
        )
    indicator = (levels.codes == code).astype(float).where(levels.codes.notna())
    return Outcome(Column("numbers", indicator), levels.labels[code])


def _infer_positive_code(levels: Levels, column_name: str) -> str | None:
    """Return the code of the one of two levels that counts as 1, or None if the labels do not determine it."""
    labels = {code: fold_text(label) for code, label in levels.labels.items()}
    boolean_values = {_BOOLEAN_VALUES.get(label): code for code, label in labels.items()}
    if boolean_values.keys() == {0, 1}:
        return boolean_values[1]
    if any(MISSING_LABEL_PATTERN.search(label) and "respon" not in label for label in labels.values()):
        return None
    affirmative = [code for code, label in labels.items() if _AFFIRMATIVE_PATTERN.match(label)]
    not_negative = [code for code, label in labels.items() if not _NEGATIVE_PATTERN.match(label)]
    code = next((codes[0] for codes in (affirmative, not_negative) if len(codes) == 1), None)
    if code is None and not _NO_EVENT_NAME_PATTERN.search(_split_name(column_name)):
        code = _find_event_code(levels)
    # If 0 is "smoking" and 1 is "not smoking", the labels and the 0/1 coding disagree.
    return None if code == "0" and "1" in labels and code not in affirmative else code


def _find_event_code(levels: Levels) -> str | None:
    """Return the code of the level that its label, or the other level's label, marks as the event."""
    labels = {code: fold_text(label) for code, label in levels.labels.items()}
    events = [code for code, label in labels.items() if _EVENT_LABEL_PATTERN.match(label)]
    others = [code for code, label in labels.items() if not _NO_EVENT_LABEL_PATTERN.match(label)]
    return next((codes[0] for codes in (events, others) if len(codes) == 1 < len(labels)), None)


def _split_name(name: str) -> str:
    """Return the words of a column name, in lowercase and separated by spaces."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
