"""The built-in methods by name. A method's module is imported when it first runs, so this module imports quickly."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from itedist.estimation import count_nuisance_trees

if TYPE_CHECKING:
    from itedist.estimation.distributions import FittedDistribution
    from itedist.estimation.estimands import Estimand
    from itedist.estimation.fit import Dataset, ForestFit

_GAUSSIAN_ASSUMPTION = "Among people with the same features, effects follow a normal distribution."


@dataclass(frozen=True)
class Method:
    module: str  # it defines `estimate(fit)`
    label: str
    description: str  # for use inside a sentence
    shape_assumption: str  # what its PEP and density assume in addition to assumption 4
    version: int  # part of the stored keys: increment it whenever results change
    # Its additional nuisance forests, each with its tree count as a function of the causal forest's.
    nuisances: Mapping[str, Callable[[int], int]] = field(default_factory=dict)
    # The estimands whose intervals need no bootstrap, in addition to those of the shared fit.
    direct_intervals: tuple[str, ...] | Literal["all"] = ()
    default_nuisances: Literal["forest", "blended"] = "forest"  # in `ExtendedCausalForest`
    fixed_seconds: float = 0.0

    @property
    def estimate(self) -> Callable[[ForestFit], FittedDistribution]:
        return importlib.import_module(self.module).estimate

    def needs_bootstrap(self, estimand: Estimand) -> bool:
        has_direct_interval = self.direct_intervals == "all" or estimand.key in self.direct_intervals
        return estimand.has_truth and not (estimand.is_shared or estimand.needs_population or has_direct_interval)

    def estimate_seconds(self, row_count: int) -> float:
        """Return the CPU time that the method adds to a fit, excluding its nuisance forests."""
        return self.fixed_seconds + 1.5e-6 * row_count


@dataclass(frozen=True)
class Comparator:
    """One of EconML's estimators. Only a study can run it, and it does not use the learner's fit."""

    function_name: str  # in the module `comparators`
    label: str
    description: str
    regression_count: int  # the number of boosted models that it fits
    version: int = 1  # part of the stored keys: increment it whenever results change

    @property
    def fit_model(self) -> Callable[[Dataset], Any]:
        return getattr(importlib.import_module("itedist.estimation.methods.comparators"), self.function_name)

    def needs_bootstrap(self, estimand: Estimand) -> bool:
        return estimand.has_truth and (estimand.is_shared or estimand.needs_distribution)

    def estimate_seconds(self, row_count: int, feature_count: int) -> float:
        """Return the CPU time of one fit."""
        return self.regression_count * (0.04 + 2e-6 * row_count * feature_count)


# The names are part of the stored keys.
METHODS = {
    "crf": Method(
        "itedist.estimation.methods.crf",
        label="Causal forest",
        description="the causal forest (crf)",
        shape_assumption="People with the same features have the same effect.",
        version=1,
    ),
    "debiased": Method(
        "itedist.estimation.methods.debiased",
        label="Debiased",
        description="the debiased estimator",
        shape_assumption=_GAUSSIAN_ASSUMPTION,
        version=1,
        nuisances={"squared_residual": count_nuisance_trees},
        direct_intervals=("sd",),
    ),
    "extended": Method(
        "itedist.estimation.methods.extended",
        label="Extended forest",
        description="the extended causal forest",
        shape_assumption=_GAUSSIAN_ASSUMPTION,
        version=1,
        nuisances={"squared_outcome": lambda tree_count: tree_count},
    ),
    "mixture": Method(
        "itedist.estimation.methods.mixture",
        label="Mixture",
        description="the mixture estimator",
        shape_assumption=(
            "Within each of up to four strata of the features, an effect is either exactly 0 or deviates from its mean "
            "by one distribution, whose shape is estimated. Unless effects vary by more than the noise does, effects "
            "of exactly 0 are allowed for only if the data show them."
        ),
        version=3,
        nuisances={"squared_residual": count_nuisance_trees},
        direct_intervals="all",
        default_nuisances="blended",
        fixed_seconds=0.2,
    ),
}
COMPARATORS = {
    "s_learner": Comparator("fit_s_learner", "S-learner", "EconML’s S-learner with boosted trees", 1, version=2),
    "t_learner": Comparator("fit_t_learner", "T-learner", "EconML’s T-learner with boosted trees", 2),
    "x_learner": Comparator("fit_x_learner", "X-learner", "EconML’s X-learner with boosted trees", 4),
    "dr_learner": Comparator("fit_dr_learner", "DR-learner", "EconML’s DR-learner with boosted trees", 3),
    "linear_dml": Comparator("fit_linear_dml", "Linear DML", "EconML’s LinearDML, whose CATE is linear", 2),
}
STUDY_METHODS: dict[str, Method | Comparator] = {**METHODS, **COMPARATORS}
