"""Read-only access to a resolved study, as stored in a manifest or `provenance.json` of the current format."""

from dataclasses import dataclass, field
from typing import Any

from itedist.estimation.estimands import CateRmse, Estimand, UserEstimand, parse_estimand
from itedist.estimation.intervals import DEFAULT_LEVEL
from itedist.estimation.methods.registry import METHODS
from itedist.study.cells import list_combinations, list_points, normalize_swept_value, to_columns


@dataclass(frozen=True)
class MethodEntry:
    """One entry of a study's `methods`."""

    name: str
    python: str | None = None  # "file.py:function", or None for a built-in method
    params: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    inputs: list[str] = field(default_factory=list)
    timeout_seconds: float | None = None

    @property
    def shares_fit(self) -> bool:
        """Whether it is a built-in method that derives its estimates from the learner's fit."""
        return self.python is None and self.name in METHODS


@dataclass(frozen=True)
class ResolvedStudy:
    """A view of the output of `Study.to_resolved_dict`, which is already validated."""

    study: dict[str, Any]

    @property
    def methods(self) -> list[MethodEntry]:
        entries = self.study["methods"]
        return [MethodEntry(entry) if isinstance(entry, str) else MethodEntry(**entry) for entry in entries]

    @property
    def method_names(self) -> list[str]:
        return [method.name for method in self.methods]

    @property
    def estimands(self) -> list[str]:
        """The names of the estimands."""
        return [entry if isinstance(entry, str) else entry["name"] for entry in self.study["estimands"]]

    @property
    def level(self) -> float:
        return self.study.get("level", DEFAULT_LEVEL)

    @property
    def test_size(self) -> int | None:
        """None for a study that was stored by a version without test rows."""
        return self.study.get("test_size")

    def get_estimand(self, name: str) -> Estimand:
        """Return the built-in or user-defined estimand `name`."""
        for entry in self.study["estimands"]:
            if isinstance(entry, dict) and entry["name"] == name:
                return UserEstimand(**entry)
        estimand = parse_estimand(name)
        if isinstance(estimand, CateRmse) and self.test_size is None:
            estimand.description = "the root mean squared error of the CATEs of the training rows"
        return estimand

    @property
    def reference(self) -> str:
        return self.study.get("reference") or self.method_names[0]

    def list_learners(self, scenario: str) -> list[str]:
        """Return the names of the learners that `scenario` runs."""
        return self.study["scenarios"][scenario].get("learners") or list(self.study["learners"])

    def list_grid_points(self, scenario: str) -> list[dict[str, float]]:
        """Return the grid points of `scenario`, keyed by result column."""
        return [to_columns(point) for point in list_points(self.study["scenarios"][scenario]["grid"])]

    def get_grid(self, scenario: str) -> dict[str, list[float]]:
        """Return the distinct values of each grid column of `scenario`."""
        points = self.list_grid_points(scenario)
        return {column: list(dict.fromkeys(point[column] for point in points)) for column in points[0]}

    def get_sweep(self, learner: str) -> dict[str, list[Any]]:
        """Return the values of each swept setting of `learner`."""
        settings = self.study["learners"][learner].items()
        return {name: list(map(normalize_swept_value, values)) for name, values in settings if isinstance(values, list)}

    def list_variants(self, scenario: str) -> list[dict[str, Any]]:
        """Return the learner and swept values of each cell at one grid point of `scenario`."""
        return [
            {"learner": learner, **swept}
            for learner in self.list_learners(scenario)
            for swept in list_combinations(self.get_sweep(learner))
        ]

    def get_scenario_label(self, name: str) -> str:
        return self.study["scenarios"][name].get("label") or name

    def get_learner_label(self, name: str) -> str:
        return self.study["learners"][name].get("label") or name

    def get_column_label(self, column: str) -> str | None:
        return to_columns(self.study["labels"]).get(column)
