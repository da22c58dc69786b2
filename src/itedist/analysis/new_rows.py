"""Reading of the --predict file, whose columns must have the types of the fitted features."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from itedist.analysis.cohort import Cohort, ColumnOptions
from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError, collect_errors, format_value
from itedist.tabular.columns import TableParser, split_missing_entry
from itedist.tabular.parsing import fold_text, normalize_text
from itedist.tabular.readers import read_table

_TYPE_NAMES = {"f": "numbers", "M": "dates", "m": "durations"}  # by the dtype's kind


class NewRowTable(NamedTuple):
    source_name: str
    features: pd.DataFrame  # with the columns of `Cohort.features`
    ids: pd.Series | None


def read_new_rows(
    path: Path, cohort: Cohort, options: ColumnOptions, sheet: str | None = None, encoding: str | None = None
) -> NewRowTable:
    """Read the features of `cohort` from `path`, under the options of the data file. Other columns are ignored."""
    names = list(cohort.features)
    table = read_table(path, names, encoding=encoding, preferred_sheet=sheet)
    header = {None, *map(fold_text, table.cells)}
    missing = [
        entry for entry in options.missing if ((name := split_missing_entry(entry)[0]) and fold_text(name)) in header
    ]
    categorical = [name for name in names if isinstance(cohort.features[name].dtype, pd.CategoricalDtype)]
    parser = TableParser(table, options.decimal, missing, categorical)
    columns, errors = {}, list[AmbiguousColumnError]()
    for name in names:
        with collect_errors(errors):
            parser.check_readable(parser.resolve_name(name))
            columns[name] = (_parse_levels if name in categorical else _parse_measurements)(parser, cohort, name)
    if errors:
        raise InputError("; ".join(_format_ambiguity(error, parser) for error in errors))
    ids = None
    if cohort.ids is not None and fold_text(cohort.ids.name) in header:
        ids = parser.parse_identifiers(parser.resolve_name(str(cohort.ids.name)))
    return NewRowTable(path.name, pd.DataFrame(columns), ids)


def _parse_levels(parser: TableParser, cohort: Cohort, name: str) -> pd.Series:
    """Return the categorical feature `name`, with the data file's value labels in place of bare codes."""
    values = parser.parse_feature(parser.resolve_name(name)).values.astype(object)
    fitted_levels = cohort.features[name].dropna().unique()
    known_levels = set(map(fold_text, fitted_levels))
    labels = {normalize_text(code): label for code, label in cohort.value_labels.get(name, {}).items()}
    values = values.replace({code: label for code, label in labels.items() if code.lower() not in known_levels})
    if values.count() and known_levels.isdisjoint(map(fold_text, values.dropna().unique())):
        problem = (
            f"{format_value(values.dropna().iloc[0])} is not a level in the data file, which has levels such as "
            f"{format_value(fitted_levels[0])}"
        )
        raise AmbiguousColumnError.from_cell(name, values.first_valid_index(), problem)
    return values.astype("category")


def _parse_measurements(parser: TableParser, cohort: Cohort, name: str) -> pd.Series:
    """Return the feature `name`, which has numbers, dates or durations in the data file."""
    column, fitted_kind = parser.parse_measurement(parser.resolve_name(name)), cohort.features[name].dtype.kind
    values, fitted_unit = column.values, cohort.units.get(name, "")
    if values.count() and values.dtype.kind != fitted_kind:
        cells = parser.get_cells(str(values.name)).dropna()
        row = pd.to_numeric(cells.astype(str), errors="coerce").isna().idxmax()
        problem = f"expected {_TYPE_NAMES[fitted_kind]}, as in the data file; got {format_value(cells[row])}"
        raise AmbiguousColumnError.from_cell(name, row, problem)
    if column.unit and column.unit != fitted_unit:
        problem = f"the unit is {column.unit!r}, but the data file has {repr(fitted_unit) if fitted_unit else 'none'}"
        raise AmbiguousColumnError.from_cell(name, values.first_valid_index(), problem)
    return values


def _format_ambiguity(error: AmbiguousColumnError, parser: TableParser) -> str:
    """Return the message of `error` with the flags that resolve it. The data file alone decides a column's type."""
    flags = [parser.format_missing_flag(error)] if error.codes else []
    flags += [flag for flag in error.flags if not flag.startswith("--categorical")]
    return f"{error}: give {' or '.join(flags)} or clean the column" if flags else f"{error}: clean the column"
