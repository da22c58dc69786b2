"""The data-generating process: a scenario's formulas at one grid point, and their dependency graph."""

import graphlib
import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from itedist.exceptions import InputError, format_suggestion
from itedist.simulation.covariates import Covariates
from itedist.simulation.formulas import get_formula_names, normalize_formula
from itedist.simulation.python_scenario import PythonScenario

OBSERVED_FORMULAS = ("propensity", "baseline", "effect")
CLUSTER_SIZE = "cluster_size"
TREATED_OUTCOME = "treated_outcome"
# The effect of a scenario that has `treated_outcome`. No variable can shadow a name that starts with an underscore.
OUTCOME_DIFFERENCE = "_treated_outcome - _baseline"
# The names by which a formula refers to a potential outcome, with the key of that outcome.
OUTCOME_KEYS = {"baseline": "baseline", "_baseline": "baseline", "_treated_outcome": TREATED_OUTCOME}
CONSTANTS = {"pi": math.pi}
MAX_SAMPLE_ROWS = 1_000_000


def to_variable_key(name: str) -> str:
    return f"variables.{name}"


@dataclass(frozen=True)
class DataGeneratingProcess:
    """A scenario's formulas at one grid point. The manifest stores its fields by name."""

    formulas: dict[str, str]  # by scenario key: `effect`, `variables.sex`, ...
    features: list[str]
    grid: dict[str, float]
    assignment: str = "row"
    covariates: Covariates | None = None
    python: PythonScenario | None = None  # in place of `formulas`

    def __post_init__(self) -> None:
        if isinstance(self.covariates, dict):  # deserialized from a manifest
            object.__setattr__(self, "covariates", Covariates(**self.covariates))
        if isinstance(self.python, dict):
            object.__setattr__(self, "python", PythonScenario(**self.python))

    def with_covariates_path(self, path: Path) -> DataGeneratingProcess:
        """Return this process with its covariates read from the copy at `path`."""
        return replace(self, covariates=self.covariates and replace(self.covariates, path=str(path)))

    def with_python_path(self, get_path: Callable[[str], Path]) -> DataGeneratingProcess:
        """Return this process with any Python function loaded from `get_path(file name)`."""
        if self.python is None:
            return self
        return replace(self, python=replace(self.python, path=str(get_path(self.python.target.rpartition(":")[0]))))

    @property
    def n(self) -> int:
        return int(self.grid["n"])

    @property
    def clustered(self) -> bool:
        return CLUSTER_SIZE in self.formulas

    @property
    def column_names(self) -> list[str]:
        """The variables read from the covariate file, which have keys but no formulas."""
        return self.covariates.variables if self.covariates else []

    @property
    def variable_names(self) -> list[str]:
        return [key.partition(".")[2] for key in self.formulas if "." in key] + self.column_names

    @property
    def sample_keys(self) -> list[str]:
        """The keys of the formulas that determine a simulated dataset."""
        return [*OBSERVED_FORMULAS, *map(to_variable_key, self.features)]

    def sort_topologically(self, keys: Iterable[str], exclude: Container[str] = ()) -> list[str]:
        """Return `keys` and their transitive dependencies in evaluation order, without traversing `exclude`."""
        graph: dict[str, list[str]] = {}
        pending = [key for key in keys if key not in exclude]
        while pending:
            if (key := pending.pop()) not in graph:
                graph[key] = [other for other in self.get_dependencies(key).values() if other not in exclude]
                pending += graph[key]
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            names = " → ".join(key.removeprefix("variables.") for key in reversed(cycle))
            raise InputError(f"{cycle[0]}: circular dependency: {names}") from None

    def get_dependencies(self, key: str) -> dict[str, str]:
        """Map each variable that the formula `key` references to its key. Variables shadow built-in names."""
        dependencies = {}
        for name in sorted(get_formula_names(self.formulas.get(key, "0")) - set(self.grid)):
            if to_variable_key(name) in self.formulas or name in self.column_names:
                dependencies[name] = to_variable_key(name)
            elif name == CLUSTER_SIZE and self.clustered:
                dependencies[name] = CLUSTER_SIZE
            elif OUTCOME_KEYS.get(name) in self.formulas:
                dependencies[name] = OUTCOME_KEYS[name]
            elif name not in CONSTANTS:
                hint = format_suggestion(name, [*self.variable_names, *self.grid])
                raise InputError(f"{key}: unknown name {name!r}, neither a variable nor in the grid{hint}")
        return dependencies

    def compute_fingerprint(self, keys: Iterable[str]) -> dict[str, object]:
        """Return exactly the inputs that determine the values of the formulas `keys`."""
        if self.python:
            return {"python": self.python.fingerprint, "grid": self.grid}
        design: dict[str, object] = {}
        if self.clustered:
            keys, design["assignment"] = [*keys, CLUSTER_SIZE], self.assignment
        required_keys = self.sort_topologically(keys)
        formulas = {key: self.formulas[key] for key in required_keys if key in self.formulas}
        if self.covariates and len(formulas) < len(required_keys):
            design["covariates"] = self.covariates.fingerprint
        names = {name for formula in formulas.values() for name in get_formula_names(formula)}
        used_grid = {name: value for name, value in self.grid.items() if name in names}
        return {key: normalize_formula(formula) for key, formula in formulas.items()} | {"grid": used_grid} | design
