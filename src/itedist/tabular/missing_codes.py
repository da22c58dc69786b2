"""Detection of unlabeled missing-value codes, such as 999, among the values of a measurement."""

import re

import numpy as np
import pandas as pd

from itedist.tabular.ambiguity import AmbiguousColumnError, format_list_flag
from itedist.tabular.parsing import normalize_text

_CODE_PATTERN = re.compile(r"-?(9+[6-9]|9{2,}\.9+|9\.9+|7{2,}|8{2,}|6{3,})|-[17-9]|[89]")
_CHECKED_VALUE_COUNT = 6  # at each end of the scale
_MIN_MEASUREMENT_VALUE_COUNT = 10  # distinct values
_MIN_SPIKE_COUNT = 3  # rows with the same value
# The distance of a code from the other values, as a multiple of their range
_MIN_GAP_IF_REPEATED, _MIN_GAP_IF_SINGLE, _MIN_GAP_IF_UNCONVENTIONAL = 0.5, 2, 10
_MIN_DIGIT_GAP = 4  # between a single-digit code and the other values


def reject_off_scale_codes(values: pd.Series) -> None:
    """Raise if the numbers `values` include a probable missing-value code that lies far from the others."""
    uniques, counts = np.unique(values.dropna().to_numpy(), return_counts=True)
    if codes := _find_conventional_codes(uniques, counts) or _find_distant_spikes(uniques, counts):
        is_code = values.isin(codes)
        first_code, scale = values[is_code].iloc[0], values[~is_code]
        raise AmbiguousColumnError.from_cell(
            values.name,
            is_code.idxmax(),
            f"{_format_code(first_code)} occurs in {(values == first_code).sum():,} of {len(values):,} rows, far from "
            f"the other values ({scale.min():.6g} to {scale.max():.6g}), and may be a missing-value code",
            flags=[format_valid_flag(values.name)],
            codes=list(map(_format_code, codes)),
        )


def format_valid_flag(name: object) -> str:
    """Return the flag that declares all values of the column `name` valid, with its explanation."""
    return f"{format_list_flag('--missing', [f'{name}='])} (if all values are valid)"


def _find_conventional_codes(uniques: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return the values that are customary codes and off the scale. `counts` belongs to the sorted `uniques`."""
    is_candidate = np.zeros(len(uniques), bool)
    positions = range(len(uniques))
    for index in {*positions[:_CHECKED_VALUE_COUNT], *positions[-_CHECKED_VALUE_COUNT:]}:
        is_candidate[index] = bool(_CODE_PATTERN.fullmatch(_format_code(uniques[index])))
    scale, scale_counts = uniques[~is_candidate], counts[~is_candidate]
    if len(scale) < 2:
        return []
    low, high, codes = scale[0], scale[-1], []
    is_measurement = len(scale) >= _MIN_MEASUREMENT_VALUE_COUNT
    for code, count in zip(uniques[is_candidate], counts[is_candidate], strict=True):
        gap = max(code - high, low - code)
        if code == -1:  # it may extend a scale of integers that starts at 0
            is_code = count >= _MIN_SPIKE_COUNT and is_measurement and (low > 1 or (low >= 0 and (scale % 1).any()))
        elif code < 0 <= low:
            is_code = count > 1 or gap > _MIN_GAP_IF_SINGLE * (high - low)
        elif code in (8, 9):  # in the tail of a count, it would be rarer than the next lower value
            is_frequent = count >= _MIN_SPIKE_COUNT and (count > scale_counts[-1] or len(scale) == 2)
            is_code = is_frequent and code - high >= _MIN_DIGIT_GAP
        else:
            is_code = gap > (_MIN_GAP_IF_REPEATED if count > 1 else _MIN_GAP_IF_SINGLE) * (high - low)
        if is_code:
            codes.append(code)
    return codes


def _find_distant_spikes(uniques: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return a measurement's minimum or maximum if it is repeated and very far from all other values. 0 is no code."""
    if len(uniques) <= _MIN_MEASUREMENT_VALUE_COUNT:
        return []
    min_gap = _MIN_GAP_IF_UNCONVENTIONAL * (uniques[-2] - uniques[1])
    return [
        uniques[end]
        for end, neighbor in ((0, 1), (-1, -2))
        if uniques[end] and counts[end] >= _MIN_SPIKE_COUNT and abs(uniques[end] - uniques[neighbor]) > min_gap
    ]


def _format_code(value: float) -> str:
    """Return `value` as it was entered, even if it was stored in single precision."""
    return str(np.float32(value)) if value % 1 and float(np.float32(value)) == value else normalize_text(float(value))
