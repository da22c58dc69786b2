"""Detection of columns that identify rows or clusters, and so must not be used as features."""

import re

import numpy as np
import pandas as pd

from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError, format_flag, format_list_flag, format_value
from itedist.tabular.parsing import factorize_cells, normalize_cells
from itedist.tabular.type_inference import is_group_name

_IDENTIFIER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|ids|uuid|guid)$|^id[\W_]|^(seqn|u?subjid|patid|pid|eid|mrn|rownames)$)|[a-z]I[Dd]$"
)
# These two patterns need confirmation from the values: `index` may be a score, and `patient` may be yes or no.
_ROW_LABEL_PATTERN = re.compile(
    r"(?i)(index|row|obs|no\.?|nr\.?|#|unnamed: .*|__index.*|((first|last|full|sur)[\W_]?)?name)$"
)
_PERSON_PATTERN = re.compile(
    r"(?i)(subject|participant|patient|person|respondent|record)[\W_]?(id|no|nr|num|number|code)?\.?$"
)
_PROBE_SIZE = 2000
_MIN_CLUSTER_COUNT = 20
_MIN_MEAN_CLUSTER_SIZE = 5


def is_identifier(cells: pd.Series) -> bool:
    """Return True if the column is named like an identifier and its values are consistent with that."""
    if _IDENTIFIER_PATTERN.search(cells.name):
        return not _is_mostly_fractional(cells)
    if _ROW_LABEL_PATTERN.match(cells.name) or _PERSON_PATTERN.match(cells.name):
        text = normalize_cells(cells).dropna()
        return text.nunique() > 0.9 * len(text) and not _is_mostly_fractional(cells)
    return False


def is_group_code(cells: pd.Series, is_declared: bool) -> bool:
    """Return True if whole numbers or labels repeat in a column that is named like `site` or `clinic_id`.

    If it `is_declared` as a feature, any name of an identifier qualifies.
    """
    if not (is_group_name(cells.name) or (is_declared and _IDENTIFIER_PATTERN.search(cells.name))):
        return False
    return 2 * len(factorize_cells(cells)[1]) < cells.count() and not _is_mostly_fractional(cells)


def reject_undeclared_identifier(values: pd.Series) -> None:
    """Raise if `values` are mostly distinct labels, or unique integers that are sorted or nearly consecutive."""
    present = values.dropna()
    if len(present) < len(values) / 2 or values.dtype.kind in "Mm":
        return
    if values.dtype.kind != "f":
        may_be_identifier = present.nunique() > 0.5 * len(present)
    elif may_be_identifier := bool((present == np.floor(present)).all()) and present.is_unique:
        is_sorted = present.is_monotonic_increasing or present.is_monotonic_decreasing
        may_be_identifier = is_sorted or np.ptp(present) < 10 * len(present)
    if may_be_identifier:
        problem = f"{format_value(present.iloc[0])} and most other values are distinct, so it may be an identifier"
        feature_flag = "--features" if values.dtype.kind == "f" else format_list_flag("--categorical", [values.name])
        flags = [format_flag("--id", values.name), feature_flag]
        raise AmbiguousColumnError.from_cell(values.name, present.index[0], problem, flags)


def find_repeated_identifier(cells: pd.Series, is_declared: bool) -> pd.Series:
    """Return the rows of the first value that repeats, if the column is an identifier. `is_declared` means --id."""
    is_certain = is_declared or (_IDENTIFIER_PATTERN.search(cells.name) and not _is_mostly_fractional(cells))
    if is_certain or _PERSON_PATTERN.match(cells.name):
        text = normalize_cells(cells).dropna()
        if text.nunique() >= (2 if is_certain else _MIN_CLUSTER_COUNT) and (is_duplicate := text.duplicated()).any():
            return text[text == text[is_duplicate].iloc[0]]
    return cells.iloc[:0]


def reject_repeated_identifier(cells: pd.Series, is_declared: bool) -> None:
    """Raise if an identifier repeats, because such rows are not independent."""
    if len(duplicates := find_repeated_identifier(cells, is_declared)):
        raise InputError(
            f"the identifier {cells.name!r} repeats, as {format_value(duplicates.iloc[0])} in rows "
            f"{duplicates.index[0]} and {duplicates.index[1]}: {_format_cluster_advice(cells.name)}; "
            "if it is not an identifier, name it in --features or --categorical"
        )


def reject_clustered_assignment(features: pd.DataFrame, treatment: pd.Series) -> None:
    """Raise if `treatment` is constant within the levels of a feature, which are then the independent units."""
    level_counts = {}
    for name, column in features.items():
        head = pd.DataFrame({"level": column.head(_PROBE_SIZE), "arm": treatment.head(_PROBE_SIZE)})
        if not head.dropna().drop_duplicates()["level"].is_unique:  # the leading rows rule out most features
            continue
        indices, levels = factorize_cells(column)
        is_present = indices >= 0
        if _MIN_CLUSTER_COUNT <= len(levels) <= is_present.sum() / _MIN_MEAN_CLUSTER_SIZE:
            proportions = np.bincount(indices[is_present], treatment[is_present]) / np.bincount(indices[is_present])
            if set(proportions) == {0, 1}:
                level_counts[name] = len(levels)
    if level_counts:
        name = max(level_counts, key=level_counts.__getitem__)
        raise InputError(
            f"the treatment is constant within the {level_counts[name]:,} levels of {name!r}, as if assigned by "
            f"cluster: {_format_cluster_advice(name)}; if the column only recodes the treatment, give "
            f"{format_list_flag('--exclude', [name])}"
        )


def _is_mostly_fractional(cells: pd.Series) -> bool:
    return bool(normalize_cells(cells).dropna().str.fullmatch(r"-?\d*[.,](\d*[1-9]\d*)").mean() > 0.5)


def _format_cluster_advice(name: str) -> str:
    return f"give {format_flag('--cluster', name)} if such rows form a cluster, or --independent if they do not"
