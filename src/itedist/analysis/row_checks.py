"""Detection of rows that are not observations: duplicates, and headings or totals around the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from itedist.exceptions import InputError
from itedist.tabular.parsing import factorize_cells, fold_text, normalize_cells

_MIN_DUPLICATE_PROPORTION = 0.1
_MIN_DISTINCT_ROW_COUNT = 20
_MIN_EXCESS_RATIO = 10  # of exact duplicates to partial duplicates
_MAX_ANNOTATION_ROW_COUNT = 5  # at each end of the table


def reject_duplicate_rows(cells: pd.DataFrame, outcome_name: str, treatment_name: str) -> None:
    """Raise if many rows of `cells` are identical, and chance does not explain it."""
    other_names = [name for name in cells if name not in (outcome_name, treatment_name)]
    min_duplicate_count = _MIN_DUPLICATE_PROPORTION * len(cells)
    row_codes = np.zeros(len(cells), np.int64)
    for name in (outcome_name, treatment_name, *other_names):
        row_codes = _refine_codes(row_codes, cells[name])
        if len(cells) - (row_codes.max() + 1) < min_duplicate_count:
            return
    is_duplicate = pd.Index(row_codes).duplicated()
    distinct_rows = cells[~is_duplicate]
    if len(distinct_rows) < _MIN_DISTINCT_ROW_COUNT:
        return
    multiplicities = np.bincount(row_codes)
    repeated_count = np.count_nonzero(multiplicities > 1)
    # If rows coincided by chance, more of them would coincide in only some columns, and the multiplicities would vary.
    partial_duplicate_count = min(_count_duplicates(distinct_rows, names) for names in ([outcome_name], other_names))
    exceeds_expectation = repeated_count > max(
        _MIN_EXCESS_RATIO * partial_duplicate_count, _MIN_DUPLICATE_PROPORTION * len(distinct_rows)
    )
    if exceeds_expectation or np.gcd.reduce(multiplicities) > 1:
        first, second = cells.index[row_codes == row_codes[is_duplicate][0]][:2]
        raise InputError(
            f"{is_duplicate.sum():,} of {len(cells):,} rows duplicate another, as row {second} does row {first}: "
            "remove the duplicates, or give --cluster if they are the same people, or --independent if they are not"
        )


def find_annotation_rows(outcome_cells: pd.Series, treatment_cells: pd.Series) -> list[int]:
    """Return the numbers of the rows that look like further header rows, notes or totals."""
    outcome, treatment = (normalize_cells(cells) for cells in (outcome_cells, treatment_cells))
    has_unique_treatment = treatment.notna() & ~treatment.duplicated(keep=False)
    is_word = outcome.str.match(r"[^\d<>+.,-]", na=False) & ~outcome.duplicated(keep=False)
    is_annotation = has_unique_treatment | (is_word & treatment.isna())
    is_outside_data = is_annotation | (outcome.isna() & treatment.isna())
    row_numbers = set(treatment.index[treatment.str.lower() == fold_text(treatment.name)])  # a repeated header
    for flags in (is_outside_data, is_outside_data[::-1]):
        run = flags.index[flags.cummin()]
        if len(run) <= _MAX_ANNOTATION_ROW_COUNT and is_annotation[run].any():
            row_numbers.update(run)
    return sorted(row_numbers) if 2 * len(row_numbers) < len(outcome) else []


def _refine_codes(row_codes: np.ndarray, column: pd.Series) -> np.ndarray:
    """Return consecutive codes that are equal for the rows that agree in both `row_codes` and `column`."""
    return pd.factorize(row_codes * (len(column) + 1) + factorize_cells(column)[0] + 1)[0]


def _count_duplicates(cells: pd.DataFrame, names: Sequence[str]) -> int:
    """Return the number of rows that equal an earlier row in the columns `names`."""
    row_codes = np.zeros(len(cells), np.int64)
    for name in names:
        row_codes = _refine_codes(row_codes, cells[name])
    return len(cells) - int(row_codes.max() + 1)
