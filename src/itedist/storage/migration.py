"""Support for stored format 1 (itedist 0.1). No other module knows how that format differs from the current one.

- Fits are read in place and never rewritten, so an interruption cannot corrupt them. One directory holds all
  methods of a cell, under a hash of the set of methods, with a row for each fit and columns for each method.
- A manifest is converted in memory.
- The published tables and `provenance.json` are upgraded on disk. They only gain columns and fields.
- The outputs of `itedist analyze` have no record of their hashes, so they are recognized by their content.

Every command imports this module, so modules that load Numba, pandas or PyArrow are imported inside functions.
"""

import dataclasses
import itertools
import json
import re
from collections.abc import Collection, Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from itedist.estimation.estimands import parse_estimand
from itedist.fileio import format_versioned_json, read_versioned_json, write_text
from itedist.scoring import COMPARISONS_FILE, PROVENANCE_FILE, RESULT_FILES
from itedist.scoring.schema import CALIBRATION_PREFIX, DENSITY, get_cell_columns, read_records
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.storage.batches import STAGES, Stage
from itedist.storage.manifest import Manifest, Request, StoredCell, compute_digest
from itedist.storage.provenance import FitCounts, describe_estimands, describe_methods
from itedist.storage.store import Store
from itedist.study.cells import Cell, to_column_name, to_columns
from itedist.study.resolved import ResolvedStudy

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from itedist.storage.keys import SecondsEstimator

_METHOD_NAMES = ("crf", "extended", "debiased")
_METHOD_VERSION = 1
_ESTIMANDS_BY_STAGE = {"fits": ["ate", "sd", "pep"], "bootstraps": ["sd", "pep"]}
_MADE_BY = {"versions": {"itedist": "0.1.1"}, "commit": None}  # fit files recorded no versions
_KEY_PATTERN = re.compile(r"[0-9a-f]{16}")
# The fields of a cell in provenance.json, apart from its labels and `fit_key`.
_CELL_SETTINGS = ("trees", "min_node_size", "replicates", "bootstrapped", "resamples")
_ADDED_METRICS = ("mean", "mean_mcse", "empirical_se", "interval_width", "at_boundary")

_NUMBER_REGEX = r"(?:-?\d+(?:\.\d+)?(?:e[-+]\d+)?)?"
_STATUS_REGEX = "(?:analysed|outside the overlap population|no outcome or treatment)"
_ANALYSIS_FILE_PATTERNS = {
    "report.html": r"(?s)<!DOCTYPE html>\n.*<li>itedist [\d.]+: the debiased estimator on .*</html>\n?",
    "individuals.csv": rf"row,cate,effect_variance,pep,status\n(?:\d+(?:,{_NUMBER_REGEX}){{3}},{_STATUS_REGEX}\n)++",
    "summary.csv": "estimand,estimate,lower,upper\n" + rf"\w+(?:,{_NUMBER_REGEX}){{3}}\n" * 3,
}


# Fit files


def is_legacy_fit_directory(directory: Path) -> bool:
    """Return True if `directory` contains format 1 fits, whose directory names have no request suffix."""
    return directory.parent.name in STAGES and bool(_KEY_PATTERN.fullmatch(directory.name))


def get_legacy_request(stage: Stage) -> Request:
    """Return the request that every format 1 fit file of `stage` satisfies."""
    return Request(_ESTIMANDS_BY_STAGE[stage])


def read_legacy_fits(path: Path, stage: Stage, method: str) -> pa.Table:
    """Return the columns of `method` in a format 1 fit file, as a table in the current schema."""
    import pyarrow as pa

    from itedist.storage.parquet import read_fits

    wide_table = read_fits(path)
    tables = []
    for estimand in _ESTIMANDS_BY_STAGE[stage]:
        column = estimand if estimand in wide_table.column_names else f"{method}_{estimand}"
        tables.append(
            _extract_rows(wide_table, estimand, value=column, lower=f"{column}_lower", upper=f"{column}_upper")
        )
    successful = wide_table.filter(wide_table["failure"].is_null())  # failed fits have no calibration or density
    tables += [
        _extract_rows(successful, name, value=name)
        for name in wide_table.column_names
        if name.startswith(CALIBRATION_PREFIX)
    ]
    if stage == "fits":
        tables.append(
            _extract_rows(successful, DENSITY, lower="density_from", upper="density_to", curve=f"{method}_density")
        )
    return pa.concat_tables(tables)


def _extract_rows(wide_table: pa.Table, estimand: str, **source_columns: str) -> pa.Table:
    """Return the rows of `estimand`. `source_columns` maps current column names to those of `wide_table`."""
    import pyarrow as pa

    from itedist.storage.parquet import FIT_SCHEMA, StoredEstimate

    defaults = StoredEstimate()._asdict() | {"estimand": estimand, "made_by": json.dumps(_MADE_BY)}
    columns = []
    for field in FIT_SCHEMA:
        source_name = source_columns.get(field.name, field.name)
        default = pa.scalar(defaults.get(field.name), field.type)
        if source_name in wide_table.column_names:
            column = wide_table[source_name].cast(field.type)
            columns.append(column.fill_null(default) if default.is_valid else column)
        else:
            columns.append(pa.repeat(default, len(wide_table)))
    return pa.table(columns, schema=FIT_SCHEMA)


# Manifests


def read_last_manifest(results_directory: Path, estimate_seconds: SecondsEstimator) -> Manifest:
    """Return the manifest of the study that last ran in `results_directory`, converted to the current format."""
    path = Store.get_manifest_path(results_directory)
    content = read_versioned_json(path)
    if content["format_version"] > 1:
        return Manifest.read(path)

    from itedist.storage.keys import KeyBuilder

    study = _upgrade_study(content["study"])
    builder = KeyBuilder(study, {}, estimate_seconds)
    cells = [builder.build_cell(_parse_cell(fields), fields["width"], fields["shipped"]) for fields in content["cells"]]
    manifest = Manifest(study, cells, None, {})
    stored_keys = _list_stored_keys(results_directory)
    linked_cells = []
    for cell, fields in zip(cells, content["cells"], strict=True):
        # The recorded key may hash library versions that are no longer installed, so it cannot always be recomputed.
        methods_by_key = _find_cell_keys(manifest, cell, stored_keys) | {fields["fit_key"]: list(cell.methods)}
        linked_cells.append(_link_cell(manifest, cell, methods_by_key))
    return dataclasses.replace(manifest, cells=linked_cells)


def link_legacy_fits(manifest: Manifest, results_directory: Path) -> Manifest:
    """Return `manifest` with the keys of the matching format 1 fits in `results_directory` added to its methods."""
    return link_legacy_keys(manifest, _list_stored_keys(results_directory))


def link_legacy_keys(manifest: Manifest, stored_keys: Collection[str]) -> Manifest:
    """Return `manifest` with those of `stored_keys` that format 1 computed for its cells added to its methods."""
    if not stored_keys:
        return manifest
    cells = [_link_cell(manifest, cell, _find_cell_keys(manifest, cell, stored_keys)) for cell in manifest.cells]
    return dataclasses.replace(manifest, cells=cells)


def _upgrade_study(study: dict[str, Any]) -> dict[str, Any]:
    """Return a resolved study with the fields that format 1 lacked."""
    learners = {name: _add_defaults(learner, nuisances="forest") for name, learner in study["learners"].items()}
    scenarios = {name: _add_defaults(scenario, assignment="row") for name, scenario in study["scenarios"].items()}
    study = study | {"learners": learners, "scenarios": scenarios}
    return _add_defaults(study, estimands=list(_ESTIMANDS_BY_STAGE["fits"]), labels={})


def _add_defaults(fields: dict[str, Any], **defaults: object) -> dict[str, Any]:
    return fields | {name: value for name, value in defaults.items() if name not in fields}


def _parse_cell(fields: dict[str, Any]) -> Cell:
    arguments = {field.name: fields[field.name] for field in dataclasses.fields(Cell) if field.name in fields}
    arguments["process"] = DataGeneratingProcess(**fields["process"])
    return Cell(**arguments)


def _list_stored_keys(results_directory: Path) -> set[str]:
    directories = (path for stage in STAGES for path in (results_directory / "store" / stage).glob("*/"))
    return {directory.name for directory in directories if is_legacy_fit_directory(directory)}


def _find_cell_keys(manifest: Manifest, cell: StoredCell, stored_keys: Container[str]) -> dict[str, list[str]]:
    """Return the method names of each key in `stored_keys` that format 1 could have computed for `cell`."""
    from itedist.storage.keys import compute_data_key, compute_fit_fingerprint

    settings, forest, scikit_learn_version = compute_fit_fingerprint(cell, manifest.files)
    methods_by_key = {}
    for fingerprint in _iter_fingerprint_variants(cell.process.compute_fingerprint(cell.process.sample_keys)):
        data_key = compute_data_key(manifest.study["seed"], cell, fingerprint)
        for methods in _iter_method_sets():
            key = compute_digest([data_key, settings, forest, methods, scikit_learn_version])
            if key in stored_keys:
                methods_by_key[key] = list(methods)
    return methods_by_key


def _link_cell(manifest: Manifest, cell: StoredCell, methods_by_key: dict[str, list[str]]) -> StoredCell:
    """Return `cell` with the keys added to each built-in method whose version is unchanged since format 1."""
    from itedist.estimation.methods.registry import METHODS

    methods = dict(cell.methods)
    for entry in manifest.resolved_study.methods:
        if entry.shares_fit and METHODS[entry.name].version == _METHOD_VERSION:
            keys = [key for key, names in methods_by_key.items() if entry.name in names]
            methods[entry.name] = dataclasses.replace(methods[entry.name], format_1_keys=keys)
    return dataclasses.replace(cell, methods=methods)


def _iter_method_sets() -> Iterator[dict[str, list[Any]]]:
    """Yield each possible set of methods, in the form that was hashed."""
    for size in range(1, len(_METHOD_NAMES) + 1):
        for names in itertools.combinations(_METHOD_NAMES, size):
            yield {name: [_METHOD_VERSION, None] for name in names}


def _iter_fingerprint_variants(fingerprint: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield `fingerprint` as each version of Python serialized it.

    Format 1 hashed `ast.dump` of each formula. Python 3.13 dropped empty lists from that output, and 3.15 dropped
    `ctx=Load()`. The current fingerprint equals the output of Python 3.11.
    """
    yield fingerprint
    for pattern in (r", \w+=\[\]", r", \w+=\[\]|, ctx=Load\(\)"):
        yield {
            key: re.sub(pattern, "", value) if isinstance(value, str) else value for key, value in fingerprint.items()
        }


# Published results


def read_provenance(results_directory: Path) -> dict[str, Any]:
    """Return the provenance of the published results in the current format, without writing any file."""
    provenance = read_versioned_json(results_directory / PROVENANCE_FILE)
    # Format 2 results that were rebuilt from a format 1 manifest contain a format 1 study too.
    provenance["study"] = _upgrade_study(provenance["study"])
    if provenance.pop("format_version") > 1:
        return provenance

    study = ResolvedStudy(provenance["study"])
    summary_rows = read_records(results_directory / RESULT_FILES["summary"])
    # All methods and estimands of a cell have the same counts, so its first row represents it.
    first_rows = summary_rows[:: len(study.methods) * len(study.estimands)]
    fit_counts = []
    for cell, row in zip(provenance["cells"], first_rows, strict=False):
        fit_count = int(row["replicates"]) + int(row["failures"])
        resample_count = cell["bootstrapped"] * cell["resamples"] if row["finished"] == "True" else 0
        labels = to_columns(_get_cell_labels(cell))
        fit_counts += [
            FitCounts(labels, name, [cell["fit_key"]], fit_count, resample_count) for name in study.method_names
        ]
    all_failed = not any(int(row["replicates"]) for row in first_rows) and any(
        int(row["failures"]) for row in first_rows
    )
    return provenance | {
        "cells": [
            to_columns(_get_cell_labels(cell)) | {name: cell[name] for name in _CELL_SETTINGS} | {"stop_early": False}
            for cell in provenance["cells"]
        ],
        "methods": describe_methods(study),
        "estimands": describe_estimands(study),
        "files": {},
        # The number of fits that these versions made was not recorded.
        "made_by": [{"versions": provenance["versions"], "commit": provenance["commit"], "fits": None}],
        "failed_methods": study.method_names if all_failed else [],
        "stored": [counts._asdict() for counts in fit_counts],
    }


def upgrade_results(results_directory: Path) -> None:
    """Upgrade the published results to the current format, without fits. Every existing value is preserved.

    `provenance.json` is written last and each step is idempotent, so an interrupted upgrade can be repeated.
    """
    from itedist.scoring.results import Results, write_table

    provenance_path = results_directory / PROVENANCE_FILE
    original = read_versioned_json(provenance_path)
    if original["format_version"] == 1:
        _upgrade_tables(results_directory, original)
    if original["format_version"] == 1 or original["study"] != _upgrade_study(original["study"]):
        write_text(provenance_path, format_versioned_json(read_provenance(results_directory), indent=1))
    if not (results_directory / COMPARISONS_FILE).exists():
        write_table(results_directory / COMPARISONS_FILE, Results.read(results_directory).comparisons)


def _get_cell_labels(cell: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in cell.items() if name not in (*_CELL_SETTINGS, "fit_key")}


def _upgrade_tables(results_directory: Path, provenance: dict[str, Any]) -> None:
    """Add the columns and the comparisons that format 1 lacked. Only the tables that change are rewritten."""
    from itedist.scoring.comparisons import compute_comparisons
    from itedist.scoring.results import read_table, write_table

    originals = {name: read_table(results_directory / file_name) for name, file_name in RESULT_FILES.items()}
    column_names = {name: to_column_name(name) for cell in provenance["cells"] for name in _get_cell_labels(cell)}
    tables = {
        name: table.rename(columns={old: new for old, new in column_names.items() if new not in table})
        for name, table in originals.items()
    }
    tables["estimates"] = tables["estimates"].assign(stopped=False)  # there was no early stopping
    if "method" not in tables["failures"]:  # a failure applied to all methods
        tables["failures"].insert(list(tables["failures"].columns).index("stage"), "method", None)
    if "truth_withheld" not in tables["summary"]:  # `itedist report` of version 0.2 upgraded only the summary
        tables["summary"] = _add_summary_columns(tables["summary"], tables["estimates"])
    reference = ResolvedStudy(provenance["study"]).reference
    comparisons = compute_comparisons(tables["summary"], tables["estimates"], reference)

    for name, table in tables.items():
        if list(table.columns) != list(originals[name].columns):
            write_table(results_directory / RESULT_FILES[name], table)
    write_table(results_directory / COMPARISONS_FILE, comparisons)


def _add_summary_columns(summary: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return `summary` with the missing metrics appended, computed from `estimates`."""
    from itedist.estimation.methods.registry import METHODS
    from itedist.scoring.metrics import compute_performance

    key_columns = [*get_cell_columns(summary.columns), "method", "estimand"]
    indexed = estimates.merge(summary[key_columns].assign(summary_row=summary.index), on=key_columns)
    estimates_by_row = dict(list(indexed[["estimate", "lower", "upper"]].groupby(indexed["summary_row"])))
    metrics_by_row = [
        compute_performance(estimates_by_row.get(row, estimates[:0]), truth, parse_estimand(estimand).limits)
        for row, truth, estimand in summary[["truth", "estimand"]].itertuples()
    ]
    is_resampled = [
        count > 0 and METHODS[method].needs_bootstrap(parse_estimand(estimand))
        for method, estimand, count in summary[["method", "estimand", "coverage_replicates"]].itertuples(index=False)
    ]
    columns = {name: [metrics[name] for metrics in metrics_by_row] for name in _ADDED_METRICS}
    return summary.assign(**columns, resamples_drawn=summary["resamples"].where(is_resampled), truth_withheld=None)


# Outputs of `itedist analyze`


def list_format_1_analysis_files(directory: Path) -> list[str]:
    """Return the names of the three format 1 outputs if all are in `directory` with their content's form, else []."""
    for name, pattern in _ANALYSIS_FILE_PATTERNS.items():
        path = directory / name
        if not (path.is_file() and re.fullmatch(pattern, path.read_text("utf-8", errors="replace"))):
            return []
    return list(_ANALYSIS_FILE_PATTERNS)
