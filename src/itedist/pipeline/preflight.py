"""Conversion of a study file to a manifest, with all the checks that do not execute user code."""

import dataclasses
from pathlib import Path
from typing import Any

from itedist.estimation.named_models import build_named_model, check_model
from itedist.exceptions import InputError, prefix_errors
from itedist.fileio import hash_file, write_text
from itedist.pipeline.cost_model import estimate_method_seconds
from itedist.storage.batches import get_batch_sizes
from itedist.storage.keys import KeyBuilder
from itedist.storage.manifest import Manifest, compute_digest
from itedist.storage.migration import link_legacy_fits
from itedist.storage.store import get_results_directory
from itedist.study.cells import Cell
from itedist.study.loader import is_builtin, load_study
from itedist.study.user_files import check_source, list_python_targets, list_user_files, split_target
from itedist.study.validation import check_cells

_MAX_JOBS = 500_000


def build_manifest(study_path: Path, content: dict[str, Any] | None = None) -> Manifest:
    """Validate a study file, or `content` in its place, and return its cells with their storage keys."""
    study, cells = load_study(study_path, content)
    resolved, study_directory = study.to_resolved_dict(), study_path.parent
    targets = list_python_targets(resolved)
    with prefix_errors(study_path):
        _check_job_count(cells)
        for key, target in targets.items():
            with prefix_errors(key):
                check_source(study_directory / split_target(target)[0], target)
        _check_named_models(cells)
        feature_counts = check_cells(cells)
    file_hashes = {name: hash_file(study_directory / name) for name in list_user_files(resolved)}
    key_builder = KeyBuilder(resolved, file_hashes, estimate_method_seconds)
    stored_cells = []
    for cell, feature_count in zip(cells, feature_counts, strict=True):
        process = cell.process
        if process.covariates:  # relative, like the Python files, so that the manifest is portable
            relative_path = Path(process.covariates.path).relative_to(study_directory.resolve(), walk_up=True)
            file_hashes[str(relative_path)] = process.covariates.digest
            process = process.with_covariates_path(relative_path)
        portable_cell = dataclasses.replace(cell, process=process)
        stored_cells.append(key_builder.build_cell(portable_cell, feature_count, is_builtin(cell)))
    manifest = Manifest(resolved, stored_cells, _format_source_path(study_path), file_hashes)
    return link_legacy_fits(manifest, get_results_directory(study.name))


def freeze_manifest(study_path: Path, content: dict[str, Any] | None = None) -> Path:
    """Write the manifest of a study to an immutable file for the jobs to read, and return its path."""
    text = build_manifest(study_path, content).to_json()
    manifest_path = Path(".snakemake", "itedist", f"{compute_digest(text)}.json")
    if not manifest_path.exists():
        write_text(manifest_path, text)
    return manifest_path


def _check_job_count(cells: list[Cell]) -> None:
    job_count = 0.0
    for cell in cells:
        sizes = get_batch_sizes(cell.process.n)
        job_count += cell.replicates / sizes.replicates
        job_count += cell.bootstrapped / sizes.bootstrapped * max(1, cell.resamples / sizes.resamples)
        if job_count > _MAX_JOBS:
            raise InputError(
                f"scenarios.{cell.scenario}.replicates: beyond the limit of {_MAX_JOBS:,} jobs; got {cell.replicates:,}"
            )


def _check_named_models(cells: list[Cell]) -> None:
    for learner, models in {cell.learner: cell.settings["models"] for cell in cells}.items():
        for nuisance, model in models.items():
            if "python" not in model:
                with prefix_errors(f"learners.{learner}.{nuisance}"):
                    check_model(build_named_model(**model), binary=nuisance == "propensity")


def _format_source_path(study_path: Path) -> str:
    """Return the path relative to the working directory if it lies inside it, so that a project can be moved."""
    absolute_path = study_path.parent.resolve() / study_path.name
    return str(absolute_path.relative_to(Path.cwd()) if absolute_path.is_relative_to(Path.cwd()) else absolute_path)
