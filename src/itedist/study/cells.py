"""Parameter grids, their column names in the results, and the cells of a study."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from itedist.estimation.intervals import DEFAULT_LEVEL
from itedist.simulation.dgp import DataGeneratingProcess

type Product = dict[str, list[Any]]
type Grid = Product | list[Product]

DEFAULT_TEST_SIZE = 1000
# Result columns, whose names a grid may not use.
RESERVED_COLUMNS = frozenset(
    "scenario learner method estimand truth replicate replicates failures bias mse coverage "  # noqa: SIM905
    "coverage_replicates bias_mcse mse_mcse coverage_mcse estimate lower upper point density stage reason "
    "count atom curve finished resamples trees bootstrapped min_node_size fit_key orthogonalized self".split()
)
# Result columns added after format 1. A grid may still use these names, and its column then has a prefix.
PREFIXED_COLUMNS = frozenset(
    "mean mean_mcse empirical_se interval_width at_boundary resamples_drawn truth_withheld stopped stop_early "  # noqa: SIM905
    "fit_keys compared against mean_difference bias_difference mse_difference coverage_difference "
    "mean_difference_mcse bias_difference_mcse mse_difference_mcse coverage_difference_mcse "
    "rejection_rate rejection_rate_mcse bias_eliminated_coverage bias_eliminated_coverage_mcse withheld "
    "cpu_seconds".split()
)


def to_column_name(name: str) -> str:
    """Return the result column of the grid parameter `name`."""
    return f"grid_{name}" if name in PREFIXED_COLUMNS else name


def to_columns[T](by_name: dict[str, T]) -> dict[str, T]:
    """Return `by_name` with its grid parameter names replaced by their result columns."""
    return {to_column_name(name): value for name, value in by_name.items()}


def normalize_swept_value(setting: Any) -> Any:
    """Convert a boolean to its YAML text, because a boolean column could not be empty for other learners."""
    return str(setting).lower() if isinstance(setting, bool) else setting


def list_products(grid: Grid) -> list[Product]:
    """Return the Cartesian products whose union is `grid`."""
    return grid if isinstance(grid, list) else [grid]


def list_combinations(product: Product) -> list[dict[str, Any]]:
    """Return every combination of the values in `product`."""
    return [dict(zip(product, values, strict=True)) for values in itertools.product(*product.values())]


def count_points(grid: Grid) -> int:
    """Count the points of `grid`, including duplicates, without enumerating them."""
    return sum(math.prod(map(len, product.values())) for product in list_products(grid))


def list_points(grid: Grid) -> list[dict[str, float]]:
    """Return the distinct points of `grid`, with n as the first key."""
    names = list(dict.fromkeys(["n", *list_products(grid)[0]]))
    points = [
        point for product in list_products(grid) for point in list_combinations({name: product[name] for name in names})
    ]
    return list({tuple(point.values()): point for point in points}.values())


@dataclass(frozen=True)
class Cell:
    """One grid point of a scenario with one learner variant. The manifest stores its fields by name."""

    scenario: str
    learner: str
    process: DataGeneratingProcess
    settings: dict[str, Any]  # the learner's settings at this n
    replicates: int
    bootstrapped: int  # the number of leading replicates that are bootstrapped
    resamples: int
    stop_early: bool = field(default=False, kw_only=True)
    swept: dict[str, Any] = field(default_factory=dict, kw_only=True)  # this cell's value of each swept setting

    @property
    def level(self) -> float:
        return self.settings.get("level", DEFAULT_LEVEL)

    @property
    def grid_columns(self) -> dict[str, float]:
        return to_columns(self.process.grid)

    @property
    def labels(self) -> dict[str, Any]:
        """The values of the result columns that identify this cell."""
        return {"scenario": self.scenario, **self.grid_columns, "learner": self.learner, **self.swept}

    @property
    def fit_count(self) -> int:
        """The number of fits, including bootstrap refits."""
        return self.replicates + self.bootstrapped * self.resamples
