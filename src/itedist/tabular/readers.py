"""Readers that load a data file of any supported format as a table of unparsed cells."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from itedist.exceptions import InputError, format_suggestion
from itedist.tabular import workbooks
from itedist.tabular.parsing import fold_text, normalize_text
from itedist.tabular.statistical_files import STATISTICAL_SUFFIXES, ValueLabels, read_statistical_file

MAX_ROWS = 1_000_000
MAX_CELLS = 100_000_000
MAX_BYTES = 1_000_000_000
_HEADER_SEARCH_ROWS = 100
_CELLS_PER_BATCH = 100_000  # Python strings take ten times the memory of an Arrow array
_SEPARATORS = ",;\t|"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SUPPORTED_SUFFIXES = (*_TEXT_SUFFIXES, *_SPREADSHEET_SUFFIXES, ".parquet", *STATISTICAL_SUFFIXES)
_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # a float cannot hold 64 bits


class Table(NamedTuple):
    """The contents of a data file."""

    cells: pd.DataFrame  # indexed by the row number in the file
    value_labels: ValueLabels
    separator: str = ""  # of a delimited text file
    column_errors: Mapping[str, str] = MappingProxyType({})  # by column; raised only if that column is used
    skipped_rows: Collection[int] = ()


def read_table(
    path: Path,
    required_columns: Sequence[str],
    sheet: str | None = None,
    encoding: str | None = None,
    row_limit: int | None = None,
    skipped_rows: Collection[int] = (),
    preferred_sheet: str | None = None,
) -> Table:
    """Read the file at `path`, without the rows numbered `skipped_rows`.

    `required_columns` identify the header, and rows after `row_limit` may be omitted. Unlike `sheet`,
    `preferred_sheet` need not exist: it only chooses among several sheets that have `required_columns`.
    """
    suffix, byte_count, skipped_rows = path.suffix.lower(), path.stat().st_size, frozenset(skipped_rows)
    if suffix not in _SUPPORTED_SUFFIXES:
        raise InputError(f"the file extension must be one of {', '.join(_SUPPORTED_SUFFIXES)}; got {suffix!r}")
    if byte_count == 0:
        raise InputError("the file is empty")
    if byte_count > MAX_BYTES:
        raise InputError(f"the file exceeds the limit of {MAX_BYTES / 1e9:g} GB; got {byte_count:,} bytes")
    try:
        if suffix in _TEXT_SUFFIXES:
            table = _read_delimited(path, required_columns, encoding or "utf-8-sig", row_limit, skipped_rows)
        elif suffix in _SPREADSHEET_SUFFIXES:
            table = _read_spreadsheet(path, required_columns, sheet, preferred_sheet, skipped_rows)
        else:
            if suffix == ".parquet":
                table = _read_parquet(path)
            else:
                table = Table(*read_statistical_file(path, encoding, row_limit or MAX_ROWS + 1))
            _check_size(*table.cells.shape)
            _check_skipped_rows(skipped_rows, len(table.cells))
            table = table._replace(cells=table.cells.set_axis(range(1, len(table.cells) + 1)).drop(list(skipped_rows)))
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"the file cannot be decoded as {encoding or 'UTF-8'}: save it as UTF-8, or give --encoding, "
            "such as cp1252 or utf-16"
        ) from None
    except Exception as error:  # each library raises its own exception types
        advice = "; give --encoding, such as cp1252" if "encoding" in str(error) else ""
        raise InputError(f"cannot be read as {suffix}: {error}{advice}") from None
    if table.cells.empty:
        raise InputError("the file has no rows of data")
    return _drop_duplicate_columns(table)._replace(skipped_rows=skipped_rows)


def resolve_column_name(name: str, columns: Sequence[str]) -> str:
    """Return the one of `columns` that equals `name`, exactly if possible and otherwise ignoring case."""
    matches = [name] if name in columns else [column for column in columns if fold_text(column) == fold_text(name)]
    if not matches:
        raise InputError(f"no column {name!r}{format_suggestion(name, columns)}")
    if len(matches) > 1:
        raise InputError(f"duplicate header: {name!r} matches both {matches[0]!r} and {matches[1]!r}")
    return matches[0]


def format_skip_flag(row_numbers: Iterable[int]) -> str:
    """Return the --skip-rows flag for `row_numbers`."""
    return f"--skip-rows {','.join(map(str, sorted(row_numbers)))}"


def _read_delimited(
    path: Path, required_columns: Sequence[str], encoding: str, row_limit: int | None, skipped_rows: Collection[int]
) -> Table:
    """Read a delimited text file as strings, detecting its separator and header row."""
    csv.field_size_limit(MAX_BYTES)  # under a wrong candidate separator, a whole line is one field
    with path.open(encoding=encoding) as file:
        head = list(itertools.islice(file, _HEADER_SEARCH_ROWS))
        # A space is a candidate only if the rows contain no other separator. Commas may be decimal marks.
        last_line = next((line for line in reversed(head) if line.strip()), "")
        has_separator = set(last_line) & set(";\t|") or ("," in last_line and not required_columns)
        previews = {
            separator: list(csv.reader(head, delimiter=separator, skipinitialspace=True))
            for separator in (_SEPARATORS if has_separator else _SEPARATORS + " ")
        }
        separator, header_index = _find_headers(previews, required_columns, skipped_rows)[0]
        rows = _parse_rows(itertools.chain(head, file), separator, header_index)
        names, body = _split_header(rows, header_index, skipped_rows)
        column_count, row_numbers, blocks = len(names), list[int](), []
        batch_size = max(100, _CELLS_PER_BATCH // column_count)
        for batch in itertools.batched(itertools.islice(body, row_limit), batch_size, strict=False):
            row_numbers += [row_number for row_number, _ in batch]
            cells = pa.array(list(itertools.chain.from_iterable(row for _, row in batch)), pa.large_string())
            column_major_order = np.arange(len(cells)).reshape(-1, column_count).T.ravel()
            blocks.append((cells.take(column_major_order), len(batch)))
    columns = (
        pa.chunked_array([block.slice(index * size, size) for block, size in blocks], pa.large_string())
        for index in range(column_count)
    )
    arrays = {index: pd.array(column.combine_chunks(), dtype="str") for index, column in enumerate(columns)}
    return Table(pd.DataFrame(arrays, row_numbers).set_axis(names, axis=1), {}, separator)


def _parse_rows(lines: Iterator[str], separator: str, header_index: int) -> Iterator[list[str]]:
    """Yield the CSV rows of `lines`, raising if a stray quotation mark merges rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row_number, previous_line_number = 0, 0
    try:
        for row_number, row in enumerate(reader, 1):
            line_count = reader.line_num - previous_line_number
            if line_count > 1 and row_number > header_index + 1 and _has_merged_rows(row, separator):
                raise InputError(
                    f'row {row_number}: a quote mark (") joins {line_count} lines that each look like a row; '
                    "remove it, or the line breaks in the cell"
                )
            previous_line_number = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(f'row {row_number + 1}: {error}; look for a stray quote mark (") and remove it') from None


def _has_merged_rows(row: list[str], separator: str) -> bool:
    """Return True if most continuation lines of `row` have as many separators as a complete row."""
    lines = [line for line in separator.join(row).split("\n")[1:] if line.strip()]
    return 2 * sum(line.count(separator) >= len(row) - 1 for line in lines) > len(lines)


def _read_spreadsheet(
    path: Path,
    required_columns: Sequence[str],
    sheet: str | None,
    preferred_sheet: str | None,
    skipped_rows: Collection[int],
) -> Table:
    """Read `sheet`, or the only sheet that has `required_columns`."""
    worksheets = workbooks.load_worksheets(path, sheet)
    previews = {name: workbooks.read_rows(worksheet, _HEADER_SEARCH_ROWS) for name, worksheet in worksheets.items()}
    headers = _find_headers(previews, required_columns, skipped_rows)
    preferred_headers = [header for header in headers if header[0] == preferred_sheet]
    (sheet_name, header_index), *other_headers = preferred_headers or headers
    if other_headers:
        raise InputError(
            f"the sheets {sheet_name!r} and {other_headers[0][0]!r} both have these columns: choose one with --sheet"
        )
    worksheet = worksheets[sheet_name]
    _check_size(worksheet.height - _HEADER_SEARCH_ROWS, worksheet.width)
    all_rows = workbooks.read_rows(worksheet)
    header_index = workbooks.fill_merged_cells(all_rows, workbooks.list_merged_ranges(path, worksheet), header_index)
    names, body = _split_header(all_rows, header_index, skipped_rows)
    rows, column_errors = dict(body), dict[str, str]()
    for row_number, column_index in workbooks.find_uncached_formulas(path, sheet_name):
        if row_number in rows and column_index < len(names) and names[column_index] not in column_errors:
            column_errors[names[column_index]] = (
                f"column {names[column_index]!r}, row {row_number}: the formula has no stored value "
                "(recalculate and save the workbook in a spreadsheet program)"
            )
    cells = pd.DataFrame(rows.values(), index=list(rows), columns=names, dtype=object)
    return Table(cells.mask(cells.to_numpy() == ""), {}, column_errors=column_errors)


def _read_parquet(path: Path) -> Table:
    file = pq.ParquetFile(path)
    _check_size(file.metadata.num_rows, file.metadata.num_columns)
    contents, columns, column_errors = file.read(), {}, {}
    for index, (name, column) in enumerate(zip(contents.column_names, contents.columns, strict=True)):
        try:
            columns[index] = column.to_pandas(date_as_object=False, types_mapper=_NULLABLE_DTYPES.get)
        except (pa.ArrowException, ValueError) as error:
            columns[index] = pd.Series(np.nan, range(len(column)))
            column_errors[name] = f"column {name!r} cannot be read ({error})"
    return Table(pd.DataFrame(columns).set_axis(contents.column_names, axis=1), {}, column_errors=column_errors)


def _find_headers(
    previews: dict[str, list[Any]], required_columns: Sequence[str], skipped_rows: Collection[int]
) -> list[tuple[str, int]]:
    """Return the key and the header's row index for each preview that has a header.

    `previews` maps each candidate separator or sheet to the leading rows. The header is the first row that contains
    `required_columns` or, if that is empty, the first row with the most names.
    """
    required_names = set(map(fold_text, required_columns))
    rows = {
        (key, index): row
        for key, preview in previews.items()
        for index, row in enumerate(preview)
        if index + 1 not in skipped_rows and any(map(fold_text, row))
    }
    if not rows:
        raise InputError("the file is empty")
    header_indices: dict[str, int] = {}
    for (key, index), row in rows.items():
        if required_names and key not in header_indices and required_names <= set(map(fold_text, row)):
            header_indices[key] = index
    if header_indices:
        return list(header_indices.items())
    last_row_lengths = {key: len(row) for (key, _), row in rows.items()}

    def score_header(location: tuple[str, int]) -> tuple[int, bool, int]:
        names = [name for name in map(fold_text, rows[location]) if name[:1].isalpha()]
        return len(required_names & set(names)), len(rows[location]) == last_row_lengths[location[0]], len(names)

    best_location = max(rows, key=score_header)
    if not required_names:
        return [best_location]
    header = [_format_column_name(cell) for cell in rows[best_location] if fold_text(cell)]
    if len(header) == 1:
        raise InputError("found only one column: separate the columns with commas, semicolons or tabs")
    absent_name = next(name for name in required_columns if fold_text(name) not in map(fold_text, header))
    raise InputError(f"no column {absent_name!r}{format_suggestion(absent_name, header)}")


def _split_header(
    rows: Iterable[Sequence[Any]], header_index: int, skipped_rows: Collection[int]
) -> tuple[list[str], Iterator[tuple[int, Sequence[Any]]]]:
    """Return the column names, and an iterator over the non-empty rows below them with their row numbers."""
    numbered_rows = itertools.islice(enumerate(rows, 1), header_index, None)
    names = list(map(_format_column_name, next(numbered_rows)[1]))
    column_count = max(index for index, name in enumerate(names) if name) + 1  # without trailing unnamed columns

    def iterate_body() -> Iterator[tuple[int, Sequence[Any]]]:
        row_count, row_number = 0, header_index + 1
        for row_number, row in numbered_rows:
            if row_number in skipped_rows or not any(str(cell).strip() for cell in row):
                continue
            if len(row) < column_count or any(str(cell).strip() for cell in row[len(names) :]):
                raise InputError(
                    f"row {row_number} has {len(row)} values, but the header has {len(names)}: correct it or, if it "
                    f"is not data, give {format_skip_flag([*skipped_rows, row_number])}"
                )
            row_count += 1
            _check_size(row_count, column_count)
            yield row_number, row if len(row) == column_count else row[:column_count]
        _check_skipped_rows(skipped_rows, row_number)

    return [name or f"Unnamed: {index}" for index, name in enumerate(names[:column_count])], iterate_body()


def _check_size(row_count: int, column_count: int) -> None:
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise InputError(f"the table exceeds the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")


def _check_skipped_rows(skipped_rows: Collection[int], last_row_number: int) -> None:
    if max(skipped_rows, default=0) > last_row_number:
        raise InputError(f"--skip-rows must be at most {last_row_number}, the last row; got {max(skipped_rows)}")


def _format_column_name(cell: object) -> str:
    """Return a header cell as text. A spreadsheet stores the name 2019 as a float."""
    return normalize_text(cell) if isinstance(cell, float) else " ".join(str(cell).split())


def _drop_duplicate_columns(table: Table) -> Table:
    """Keep the first column of each name, and record an error for each name that is repeated."""
    is_duplicate = table.cells.columns.duplicated()
    if not is_duplicate.any():
        return table
    errors = {name: f"duplicate header: two columns are named {name!r}" for name in table.cells.columns[is_duplicate]}
    return table._replace(cells=table.cells.loc[:, ~is_duplicate], column_errors={**table.column_errors, **errors})
