"""`itedist verify`: refit a sample of the replicates of a results directory, and compare with what is stored."""

import dataclasses
import json
import math
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from itedist.exceptions import InputError
from itedist.fileio import hash_file
from itedist.pipeline.comparison import RELATIVE_TOLERANCE, iter_differences
from itedist.pipeline.jobs.fitter import Fitter
from itedist.pipeline.jobs.recompute import iter_fit_differences, open_scratch_store, read_stored_estimates
from itedist.pipeline.jobs.simulate import simulate_batch, write_missing_truths
from itedist.pipeline.naming import CellName
from itedist.pipeline.preflight import build_manifest
from itedist.pipeline.published_estimates import (
    Estimates,
    PublishedEstimates,
    format_estimate_name,
    has_published_estimates,
)
from itedist.storage.batches import NO_RESAMPLE, Batch
from itedist.storage.manifest import StoredCell
from itedist.storage.provenance import describe_software
from itedist.storage.store import SourceStore, Store
from itedist.storage.study_file import STUDY_FILE, relocate_covariates


@dataclasses.dataclass
class Verification:
    """The outcome of `verify_results`."""

    cell_count: int = 0
    fit_count: int = 0
    estimate_count: int = 0
    differences: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    def format_summary(self) -> str:
        outcome = "some differ" if self.differences else f"all agree within {RELATIVE_TOLERANCE:g} (relative)"
        counts = f"Replicates refitted: {self.fit_count:,}. Cells: {self.cell_count:,}."
        return f"{counts} Estimates compared: {self.estimate_count:,}; {outcome}."


def verify_results(results_directory: Path, replicate_count: int) -> Verification:
    """Simulate and fit `replicate_count` replicates of each cell again. Nothing in `results_directory` changes."""
    if not has_published_estimates(results_directory):
        raise InputError(f"{results_directory}: contains no itedist results; pass a directory such as results/default")
    published = PublishedEstimates(results_directory)
    study, digests = relocate_covariates(published.provenance["study"], published.provenance["files"])
    _check_user_files(results_directory, digests)
    manifest = published.link_keys(build_manifest(results_directory / STUDY_FILE, study))
    store = SourceStore(results_directory, manifest)
    verification = Verification(notes=list(_describe_skipped(published, manifest.cells)))
    with open_scratch_store(store) as scratch:
        for cell in tqdm(manifest.cells, unit="cell", leave=False, disable=None):
            estimates = published.select_estimates(cell)
            replicates = _sample_replicates(cell, estimates, replicate_count)
            if replicates and cell.requires_truth:
                write_missing_truths(scratch, cell)
            for replicate in replicates:
                sampled = {key: values for key, values in estimates.items() if key[2] == replicate}
                verification.differences += _compare_replicate(store, scratch, cell, replicate, sampled)
                verification.estimate_count += len(sampled)
            verification.cell_count += bool(replicates)
            verification.fit_count += len(replicates)
    if verification.differences or verification.notes:
        verification.notes += _describe_version_changes(published.provenance["versions"])
    return verification


def _check_user_files(results_directory: Path, digests: dict[str, str]) -> None:
    for name, digest in digests.items():
        path = results_directory / name
        if not path.is_file():
            raise InputError(f"{path}: no such file; the study needs it, so copy the original {path.name} to that path")
        if hash_file(path) != digest:
            raise InputError(f"{path}: differs from the file that made these results, whose SHA-256 is {digest}")


def _sample_replicates(cell: StoredCell, estimates: Estimates, count: int) -> list[int]:
    """Return up to `count` of the replicates in `estimates`. The sample differs by cell, but not between calls."""
    replicates = sorted({replicate for _, _, replicate in estimates})
    return sorted(random.Random(str(CellName.from_cell(cell))).sample(replicates, min(count, len(replicates))))


def _compare_replicate(
    store: Store, scratch: Store, cell: StoredCell, replicate: int, published: Estimates
) -> Iterator[str]:
    """Yield the differences of a refit from the `published` estimates, and from the fits in `store` if it has any."""
    batch = Batch(range(replicate, replicate + 1))
    simulate_batch(scratch, cell, batch)
    requested = {method: cell.get_request("fits", method).estimands for method, _, _ in published}
    new_rows = Fitter(scratch, cell).compute_rows(replicate, NO_RESAMPLE, requested)
    refits = {(method, row.estimand): row.estimate for method, rows in new_rows.items() for row in rows}
    for key, values in published.items():
        refit = refits[key[0], cell.estimand_keys[key[1]]]
        recomputed = {"estimate": refit.value}
        if not math.isnan(refit.lower):  # otherwise any published limits come from the bootstrap
            recomputed |= {"lower": refit.lower, "upper": refit.upper}
        stored = {name: values[name] for name in recomputed}
        yield from iter_differences(stored, recomputed, format_estimate_name(cell, key))
    for stored_estimates in read_stored_estimates(store, cell, batch).values():
        for difference in iter_fit_differences(stored_estimates, new_rows):
            yield f"store: {CellName.from_cell(cell)}: {difference}"


def _describe_skipped(published: PublishedEstimates, cells: list[StoredCell]) -> Iterator[str]:
    """Yield a message for each method and estimand that the installed code is not expected to reproduce."""
    methods: Counter[tuple[str, str]] = Counter()  # cell counts, by method and learner
    estimands: Counter[str] = Counter()
    for cell in cells:
        comparable_methods = published.list_comparable_methods(cell)
        comparable_estimands = published.list_comparable_estimands(cell)
        methods.update((name, cell.learner) for name in cell.methods if name not in comparable_methods)
        estimands.update(name for name in cell.estimand_keys if name not in comparable_estimands)
    for (method, learner), count in methods.items():
        yield (
            f"Not compared: {method} on the learner {learner} (cells: {count}). Its stored estimates come from "
            "another version of the method, the learner or a library that they use."
        )
    for estimand, count in estimands.items():
        yield f"Not compared: {estimand} (cells: {count}). Its stored estimates come from another definition of it."


def _describe_version_changes(recorded_versions: dict[str, Any]) -> list[str]:
    installed_versions = json.loads(describe_software())["versions"]
    changes = [
        f"{name} {version} (now {installed_versions[name]})"
        for name, version in recorded_versions.items()
        if installed_versions.get(name, version) != version
    ]
    return [f"The results were made with {', '.join(changes)}."] if changes else []
