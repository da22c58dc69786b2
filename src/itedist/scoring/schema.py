"""The key columns and values of the result tables. This module does not import pandas.

A cell is identified by `scenario`, the grid columns, `learner`, and the swept learner settings, in that order.
"""

import csv
import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

type Value = float | str
type Point = dict[str, Value]

# Values of a fit file's `estimand` column that are not estimands.
DENSITY = "density"
CPU_SECONDS = "cpu_seconds"  # of one method; unlike the other rows, it differs between runs
WITHHELD_PREFIX = "withheld: "  # followed by the reason that a method withheld the effect's distribution
CALIBRATION_PREFIX = "calibration_"  # followed by the name of a statistic of the calibration test


def get_cell_columns(summary_columns: Iterable[str]) -> list[str]:
    """Return the columns of a summary that identify a cell."""
    return list(itertools.takewhile(lambda name: name != "method", summary_columns))


def get_grid_columns(cell_columns: Iterable[str]) -> list[str]:
    """Return the columns between `scenario` and `learner`."""
    return list(itertools.takewhile(lambda name: name != "learner", cell_columns))[1:]


def get_swept_columns(cell_columns: Iterable[str]) -> list[str]:
    """Return the columns after `learner`."""
    return list(itertools.dropwhile(lambda name: name != "learner", cell_columns))[1:]


def normalize_value(value: Any) -> Value | None:
    """Return the canonical form of a key value from a study, a CSV file or a Parquet file, or None if missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if str(value).lower() in ("true", "false"):
        return str(value).lower()
    try:
        return float(value)
    except ValueError, TypeError:
        return str(value)


def select_values(cell: Mapping[Any, Any], names: Iterable[str]) -> Point:
    """Return the normalized values of `names` in `cell`, omitting those that are missing."""
    return {name: value for name in names if (value := normalize_value(cell.get(name))) is not None}


def format_learner_name(learner: str, settings: Mapping[str, Value]) -> str:
    """Return the name of `learner` with its swept `settings`, such as `native, min_node_size=5`."""
    return ", ".join([learner, *(f"{name}={format_key_value(value)}" for name, value in sorted(settings.items()))])


def format_key_value(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def read_records(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV result table as dictionaries of strings."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
