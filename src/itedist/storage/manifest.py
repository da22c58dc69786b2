"""The manifest: a resolved study, its cells, and the keys under which their files are stored.

Jobs read the manifest instead of the study file, so editing that file does not affect a run in progress.
The field names of these classes are serialized.
"""

import dataclasses
import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from itedist.fileio import format_versioned_json, read_versioned_json
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.storage.batches import Batch, Stage
from itedist.study.cells import Cell
from itedist.study.resolved import ResolvedStudy

TRUTH_SEPARATOR = "@"  # in an estimand key, precedes the hash of the ground truth that the estimand depends on
# Increment this when the rule in scoring/early_stopping.py changes, so that stopped bootstraps are reevaluated.
_STOPPING_VERSION = 2


def compute_digest(content: object) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `content` as JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class Request(NamedTuple):
    """The outputs requested of a method. All finished files in one fit directory satisfy the same request."""

    estimands: list[str]  # estimand keys
    stopping: str | None = None  # a hash of the inputs of the early stopping rule, or None without early stopping

    def satisfies(self, other: Request) -> bool:
        """Return True if fits made for this request also provide all that `other` requires."""
        return set(other.estimands) <= set(self.estimands) and self.stopping in (None, other.stopping)


@dataclass(frozen=True)
class StoredMethod:
    """A method in one cell."""

    key: str
    format_1_keys: list[str]  # additional keys, set by `migration.link_legacy_fits`
    resampled: list[str]  # names of the estimands whose interval may need the bootstrap
    seconds: float = dataclasses.field(repr=False)  # estimated cost beyond the shared fit; it affects no result

    @property
    def keys(self) -> list[str]:
        """All keys under which fits of the method may be stored."""
        return [self.key, *self.format_1_keys]


@dataclass(frozen=True)
class StoredCell(Cell):
    """A cell with the keys of its files."""

    _: dataclasses.KW_ONLY
    data_key: str
    truth_key: str
    curves_key: str | None  # set only at the grid point where the true densities are plotted
    estimand_keys: dict[str, str]  # by the estimand's name in the study file
    methods: dict[str, StoredMethod]
    width: int  # number of feature columns
    shipped: bool  # the scenario equals the built-in one of the same name, so the paper's claims apply

    @property
    def requires_truth(self) -> bool:
        """Whether the fits need the ground truth to compute some estimand."""
        return any(TRUTH_SEPARATOR in key for key in self.estimand_keys.values())

    def get_full_batch(self, stage: Stage) -> Batch:
        """Return the batch of all fits in `stage`."""
        if stage == "fits":
            return Batch(range(self.replicates))
        return Batch(range(self.bootstrapped), range(self.resamples))

    def list_methods(self, stage: Stage) -> list[str]:
        """Return the names of the methods that run in `stage`."""
        if stage == "fits":
            return list(self.methods)
        return [name for name, method in self.methods.items() if method.resampled and self.bootstrapped]

    def get_request(self, stage: Stage, method: str) -> Request:
        """Return the outputs that `method` must provide in `stage`."""
        estimand_names = self.estimand_keys if stage == "fits" else self.methods[method].resampled
        estimand_keys = sorted({self.estimand_keys[name] for name in estimand_names})
        if stage == "bootstraps" and self.stop_early:
            return Request(estimand_keys, compute_digest([self.truth_key, self.resamples, _STOPPING_VERSION]))
        return Request(estimand_keys)


@dataclass(frozen=True)
class Manifest:
    """All that a job needs to know about its study."""

    study: dict[str, Any]  # resolved, so it contains no `extends`
    cells: list[StoredCell]
    source: str | None  # path of the study file
    files: dict[str, str]  # SHA-256 of each user file, by its path relative to the study file's directory

    @functools.cached_property
    def resolved_study(self) -> ResolvedStudy:
        return ResolvedStudy(self.study)

    def to_json(self) -> str:
        return format_versioned_json(dataclasses.asdict(self))

    @classmethod
    def read(cls, path: Path) -> Manifest:
        """Read a manifest in the current format. `migration.read_last_manifest` accepts any format."""
        content = read_versioned_json(path)
        cells = [_parse_cell(fields) for fields in content["cells"]]
        return cls(content["study"], cells, content["source"], content["files"])


def _parse_cell(fields: dict[str, Any]) -> StoredCell:
    methods = {name: StoredMethod(**method) for name, method in fields["methods"].items()}
    fields.update(process=DataGeneratingProcess(**fields["process"]), methods=methods)
    return StoredCell(**fields)
