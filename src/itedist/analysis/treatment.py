"""Encoding of the treatment column as treated and untreated arms. An ambiguous coding raises an error."""

import re
from typing import Any, NamedTuple

import pandas as pd

from itedist.analysis.levels import Levels, normalize_code
from itedist.exceptions import InputError
from itedist.tabular.ambiguity import format_flag
from itedist.tabular.parsing import NUMERIC_MISSING_TOKENS, fold_text

_CONVENTIONAL_CODINGS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))  # (untreated, treated)
_UNTREATED_PATTERN = re.compile(
    r"0$|(\d\W+)?(no|not|non|none|never|false|controls?|comparison|placebo|sham|usual|un(treated|exposed))\b"
)
_TREATED_PATTERN = re.compile(
    r"1$|(\d\W+)?(yes|true|treat(ed|ment)|intervention|exposed|experimental|active)( group| arm)?$"
)


class Treatment(NamedTuple):
    """The encoded treatment column."""

    indicator: pd.Series  # 1 if treated, 0 if untreated, otherwise NaN
    treated_label: str
    untreated_label: str
    labels: pd.Series  # each row's arm, which may be a third arm; NaN if missing


def encode_treatment(
    cells: pd.Series, value_labels: dict[Any, str], treated: str | None, control: str | None
) -> Treatment:
    """Encode `cells`. `treated` and `control` are the values of --treated and --control."""
    levels = Levels.from_cells(cells, value_labels)
    if sum(bool(re.fullmatch(r"-?\d[\d.]*|-?\.\d+", code)) for code in levels.labels) > 1:
        requested_codes = {normalize_code(level) for level in (treated, control) if level is not None}
        levels = levels.drop(set(NUMERIC_MISSING_TOKENS) - requested_codes)
    treated_code, untreated_code = _select_arms(levels, bool(value_labels), treated, control)
    codes, labels = levels
    indicator = codes.map({treated_code: 1.0, untreated_code: 0.0})
    return Treatment(indicator, labels[treated_code], labels[untreated_code], codes.map(labels))


def _select_arms(levels: Levels, has_value_labels: bool, treated: str | None, control: str | None) -> tuple[str, str]:
    """Return the codes of the treated and the untreated arm."""
    subject, labels, level_list = f"the treatment {levels.codes.name!r}", levels.labels, levels.format_labels()
    if len(labels) < 2:
        raise InputError(f"{subject} has one arm only: {level_list}" if labels else f"{subject} is empty")
    if len(labels) > 2 and (treated is None or control is None):
        raise InputError(
            f"{subject} must have 2 levels; got {len(labels)} levels ({level_list}): compare two of them with "
            "--treated and --control, or declare the others --missing"
        )
    selected_codes = {
        option: levels.find_code(level, option, subject)
        for option, level in (("--treated", treated), ("--control", control))
        if level is not None
    }
    if len(set(selected_codes.values())) < len(selected_codes):
        raise InputError(f"--treated and --control must name different levels; got {treated!r} and {control!r}")
    if not selected_codes and not (
        tuple(labels) in _CONVENTIONAL_CODINGS and (not has_value_labels or _is_second_treated(*labels.values()))
    ):
        flags = " or ".join(format_flag("--treated", label) for label in labels.values())
        raise InputError(f"{subject} has the levels {level_list}: specify the treated level with {flags}")
    other_codes = [code for code in labels if code not in selected_codes.values()]
    return selected_codes.get("--treated") or other_codes[-1], selected_codes.get("--control") or other_codes[0]


def _is_second_treated(first_label: str, second_label: str) -> bool:
    """Return True if the value labels of codes 0 and 1 confirm that 1 is the treated arm."""
    first_label, second_label = fold_text(first_label), fold_text(second_label)
    if _TREATED_PATTERN.match(first_label) or _UNTREATED_PATTERN.match(second_label):
        return False
    return bool(_UNTREATED_PATTERN.match(first_label) or _TREATED_PATTERN.match(second_label))
