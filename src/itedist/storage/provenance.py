"""The provenance of fits and of published results: software versions, the study, and counts of fits."""

import functools
import importlib.metadata
import json
import platform
import shutil
import subprocess
from typing import TYPE_CHECKING, Any, NamedTuple

from itedist.resources import RESOURCE_DIRECTORY
from itedist.storage.manifest import Manifest
from itedist.study.resolved import ResolvedStudy
from itedist.version import __version__

if TYPE_CHECKING:
    import pandas as pd

_RECORDED_PACKAGES = ("econml", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "snakemake")


class FitCounts(NamedTuple):
    """The numbers of replicate fits and resample fits of one method in one cell. The field names are serialized."""

    cell: dict[str, Any]  # the cell's labels
    method: str
    keys: list[str]
    fits: int
    bootstraps: int

    @property
    def identity(self) -> tuple[frozenset[tuple[str, Any]], str]:
        """A hashable identifier of the cell and method."""
        return frozenset(self.cell.items()), self.method


def build_provenance(
    manifest: Manifest, summary: pd.DataFrame, version_counts: pd.DataFrame, fit_counts: list[FitCounts]
) -> dict[str, Any]:
    """Return the content of `provenance.json`.

    `version_counts` has the columns `made_by`, a value of `describe_software`, and `fits`, its number of fits.
    """
    fits_by_version = version_counts.groupby("made_by")["fits"].sum().sort_values(ascending=False, kind="stable")
    made_by = [json.loads(str(software)) | {"fits": int(count)} for software, count in fits_by_version.items()]
    most_used = made_by[0] if made_by else {"versions": {}, "commit": None}
    totals = summary.groupby("method", sort=False)[["replicates", "failures"]].sum()
    return {
        "study": manifest.study,
        "methods": describe_methods(manifest.resolved_study),
        "estimands": describe_estimands(manifest.resolved_study),
        "files": manifest.files,
        "versions": most_used["versions"],
        "commit": most_used["commit"],
        "made_by": made_by,
        "failed_methods": totals.index[(totals["replicates"] == 0) & (totals["failures"] > 0)].tolist(),
        "shipped_scenarios": sorted({cell.scenario for cell in manifest.cells if cell.shipped}),
        "cells": [
            cell.labels
            | {"trees": cell.settings["n_estimators"], "min_node_size": cell.settings["min_node_size"]}
            | {name: getattr(cell, name) for name in ("replicates", "bootstrapped", "resamples", "stop_early")}
            for cell in manifest.cells
        ],
        "stored": [counts._asdict() for counts in fit_counts],
        "estimand_keys": [{"cell": cell.labels, "keys": cell.estimand_keys} for cell in manifest.cells],
    }


def describe_methods(study: ResolvedStudy) -> list[dict[str, Any]]:
    """Return the name, label, description and Python target of each method."""
    from itedist.estimation.methods.registry import STUDY_METHODS

    records = []
    for entry in study.methods:
        if entry.python:
            label, description = entry.name, f"the study’s own method in {entry.python}"
        else:
            label, description = STUDY_METHODS[entry.name].label, STUDY_METHODS[entry.name].description
        records.append(
            {"name": entry.name, "label": entry.label or label, "description": description, "python": entry.python}
        )
    return records


def describe_estimands(study: ResolvedStudy) -> list[dict[str, str]]:
    """Return the name and label of each estimand."""
    return [{"name": name, "label": study.get_estimand(name).label} for name in study.estimands]


@functools.cache
def describe_software() -> str:
    """Return the installed versions and the commit as JSON, which is stored with each fit as `made_by`."""
    versions = {"itedist": __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _RECORDED_PACKAGES}
    return json.dumps({"versions": versions, "commit": _find_commit()})


def _find_commit() -> str | None:
    """Return the commit of the checkout or of the installed Git URL, or None for a wheel."""
    if (RESOURCE_DIRECTORY / ".git").exists() and shutil.which("git"):
        commit = _run_git("rev-parse", "HEAD")
        return f"{commit}-modified" if commit and _run_git("status", "--porcelain", "src") else commit or None
    direct_url = importlib.metadata.distribution("itedist").read_text("direct_url.json")
    return json.loads(direct_url or "{}").get("vcs_info", {}).get("commit_id")


def _run_git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(RESOURCE_DIRECTORY), *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
