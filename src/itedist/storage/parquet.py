"""Readers and writers of the store's Parquet files.

A data file has a row group for each replicate in a range. A fit file belongs to one method and one batch, and has a
row for each fit and estimand. Both have a checksum, which is verified whenever they are opened.
"""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from itedist.estimation.data import Observations
from itedist.exceptions import FitError, InputError
from itedist.fileio import make_damaged_file_error, write_atomically
from itedist.storage.batches import Batch
from itedist.storage.checksums import PLACEHOLDER_METADATA, verify_checksum, write_checksum

_FEATURE_PREFIX = "feature:"


@contextmanager
def _open_writer(path: Path, schema: pa.Schema, **options: Any) -> Iterator[pq.ParquetWriter]:
    """Yield a writer whose file gets a checksum and then replaces `path` atomically."""
    with write_atomically(path) as temporary_path:
        with pq.ParquetWriter(temporary_path, schema, compression="zstd", **options) as writer:
            yield writer
            writer.add_key_value_metadata(PLACEHOLDER_METADATA)
        write_checksum(temporary_path)


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    """Convert a parsing error, which a file without a checksum can raise, to an `InputError` that names `path`."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        # PyArrow's parsing errors have no errno. Deleting the file would not resolve a system error.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise make_damaged_file_error(path) from None


def write_data(
    path: Path,
    replicates: Iterable[tuple[int, Observations | str]],
    width: int,
    clustered: bool,
    density_points: tuple[float, float, int],
) -> None:
    """Write a data file with `width` feature columns.

    `replicates` yields each replicate's index with its data, or with the error message if its simulation failed.
    `density_points` is the start, stop and length of the grid on which densities are evaluated.
    """
    feature_names = (f"{_FEATURE_PREFIX}{index}" for index in range(width))
    names = ["replicate", "outcome", "treatment", "propensity", *feature_names]
    schema = pa.schema(dict.fromkeys(names, pa.float64()) | ({"cluster": pa.int64()} if clustered else {}))
    row_groups: dict[int, int | str] = {}  # by replicate: the row group's index, or the error message
    row_group_count = 0
    with _open_writer(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for replicate, data in replicates:
            if isinstance(data, str):
                row_groups[replicate] = data
                continue
            row_count = len(data.outcome)
            columns = [np.full(row_count, float(replicate)), data.outcome, data.treatment, data.propensity]
            columns.extend(data.features.T)
            writer.write_table(pa.table([*columns, data.groups] if clustered else columns, schema=schema), row_count)
            row_groups[replicate] = row_group_count
            row_group_count += 1
        writer.add_key_value_metadata({"itedist": json.dumps({"groups": row_groups, "density_points": density_points})})


class DataFile:
    """An open data file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        verify_checksum(path)
        with _report_damage(path):
            self._file = pq.ParquetFile(path)
            metadata = json.loads(self._file.metadata.metadata[b"itedist"])
            self._row_groups = metadata["groups"]
            self.density_points = np.linspace(*metadata["density_points"])

    def read_observations(self, replicate: int) -> Observations:
        """Return the data of `replicate`, with the true propensity. Raise `FitError` if its simulation failed."""
        row_group = self._row_groups[str(replicate)]
        if isinstance(row_group, str):
            raise FitError(row_group)
        with _report_damage(self._path):
            table = self._file.read_row_group(row_group, use_threads=False)
        columns = {name: table[name].to_numpy() for name in table.column_names}
        features = np.column_stack([values for name, values in columns.items() if name.startswith(_FEATURE_PREFIX)])
        return Observations(
            columns["outcome"], columns["treatment"], features, columns["propensity"], groups=columns.get("cluster")
        )


class StoredEstimate(NamedTuple):
    """A method's result for one estimand. It has neither `value` nor `failure` if the method omits the estimand."""

    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    failure: str | None = None
    curve: list[float] | None = None  # a density on an evenly spaced grid from `lower` to `upper`
    redraws: int = 0


class FitMetadata(NamedTuple):
    """The fields that all estimates of one fit share."""

    cpu_seconds: float
    fitted_at: float  # Unix time
    made_by: str  # software versions, as JSON


class FitRow(NamedTuple):
    """A row of a fit file."""

    replicate: int
    resample: int
    estimand: str
    estimate: StoredEstimate
    metadata: FitMetadata


_DICTIONARY_STRING = pa.dictionary(pa.int32(), pa.string())
FIT_SCHEMA = pa.schema(
    {
        "replicate": pa.int32(),
        "resample": pa.int32(),
        "estimand": _DICTIONARY_STRING,
        "value": pa.float64(),
        "lower": pa.float64(),
        "upper": pa.float64(),
        "failure": _DICTIONARY_STRING,
        "curve": pa.list_(pa.field("element", pa.float32())),
        "redraws": pa.int32(),
        "cpu_seconds": pa.float64(),
        "fitted_at": pa.float64(),
        "made_by": _DICTIONARY_STRING,
    }
)


def write_fits(path: Path, rows: Iterable[FitRow]) -> None:
    """Write a fit file atomically."""
    dictionary_columns = [name for name in FIT_SCHEMA.names if name not in ("value", "curve")]
    with _open_writer(path, FIT_SCHEMA, use_dictionary=dictionary_columns) as writer:
        writer.write_table(_to_table(rows))


def read_fits(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read a fit file. Raise `InputError` if it is damaged."""
    verify_checksum(path)
    with _report_damage(path):
        # Files from earlier releases have page checksums only.
        return pq.ParquetFile(path, page_checksum_verification=True).read(columns, use_threads=False)


def read_checkpointed_fits(progress_path: Path) -> set[tuple[int, int]]:
    """Return the (replicate, resample) pairs in a progress file, or none if it is damaged or was just replaced."""
    try:
        table = read_fits(progress_path, ["replicate", "resample"])
    except InputError, OSError:
        return set()
    return set(zip(table["replicate"].to_pylist(), table["resample"].to_pylist(), strict=True))


def merge_fit_tables(tables: list[pa.Table], batch: Batch) -> pa.Table:
    """Return one row for each fit and estimand of `batch` in `tables`, sorted. Of duplicates, the oldest is kept."""
    if not tables:
        return _to_table([])
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    if not len(table):
        return table
    replicates, resamples = table["replicate"].to_numpy(), table["resample"].to_numpy()
    estimands, resample_range = table["estimand"].chunk(0), batch.resample_indices
    in_batch = (batch.replicates.start <= replicates) & (replicates < batch.replicates.stop)
    in_batch &= (resample_range.start <= resamples) & (resamples < resample_range.stop)
    rows = np.flatnonzero(in_batch)
    fit_indices = replicates[rows].astype(int) * len(resample_range) + (resamples[rows] - resample_range.start)
    sort_keys = fit_indices * len(estimands.dictionary) + estimands.indices.to_numpy()[rows]
    if (np.diff(sort_keys) <= 0).any():  # consecutive files need no sorting
        order = np.lexsort((table["fitted_at"].to_numpy()[rows], sort_keys))
        rows = rows[order[np.diff(sort_keys[order], prepend=-1) > 0]]
    elif len(rows) == len(table):
        return table
    return table.take(rows)


def to_fit_rows(table: pa.Table) -> list[FitRow]:
    """Convert a table with the schema `FIT_SCHEMA` to rows."""
    columns = [column.to_pylist() for column in table.columns]
    metadata_start = -len(FitMetadata._fields)
    return [
        FitRow(*values[:3], StoredEstimate(*values[3:metadata_start]), FitMetadata(*values[metadata_start:]))  # type: ignore[call-arg]
        for values in zip(*columns, strict=True)
    ]


def _to_table(rows: Iterable[FitRow]) -> pa.Table:
    records = [(*row[:3], *row.estimate, *row.metadata) for row in rows]
    return pa.table([[record[index] for record in records] for index in range(len(FIT_SCHEMA))], schema=FIT_SCHEMA)
