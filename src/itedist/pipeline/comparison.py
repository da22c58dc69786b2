"""Comparison of recomputed values with stored ones, for forced jobs and `itedist verify`."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from itedist.exceptions import InputError

RELATIVE_TOLERANCE = 1e-9
_FLOAT32_TOLERANCE = 1e-6  # densities are stored in single precision
_MAX_LISTED_DIFFERENCES = 20


def iter_differences(stored: Any, recomputed: Any, name: str) -> Iterator[str]:
    """Yield a message for each item of two nested mappings that differs. Of an array, name the first element."""
    if isinstance(stored, Mapping) and isinstance(recomputed, Mapping):
        for key in dict.fromkeys([*stored, *recomputed]):
            yield from iter_differences(stored.get(key), recomputed.get(key), f"{name} {key}")
        return
    old, new = np.asarray(stored), np.asarray(recomputed)
    if old.shape != new.shape:
        yield f"{name}: stored with shape {old.shape}, recomputed with shape {new.shape}"
        return
    if old.dtype.kind in "fiu" and new.dtype.kind in "fiu":
        tolerance = _FLOAT32_TOLERANCE if old.dtype == np.float32 else RELATIVE_TOLERANCE
        differs = ~np.isclose(old, new, rtol=tolerance, atol=0, equal_nan=True)
    else:
        differs = old.astype(str) != new.astype(str)
    if len(indices := np.flatnonzero(differs)):
        position = f"[{indices[0]}], the first of {len(indices)}" if old.ndim else ""
        yield f"{name}{position}: stored {old.item(indices[0])!r}, recomputed {new.item(indices[0])!r}"


def check_no_differences(differences: list[str]) -> None:
    """Print the first `differences`, and raise `InputError` if there is any."""
    for difference in differences[:_MAX_LISTED_DIFFERENCES]:
        print(difference, file=sys.stderr)
    if differences:
        raise InputError(
            f"recomputed values that differ from the stored ones by more than {RELATIVE_TOLERANCE:g} (relative): "
            f"{len(differences):,}. The stored values were kept"
        )
