"""The fit that all methods share: both residuals, the causal forest, the CATE and the ATE."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from itedist.estimation.data import Nuisance, Observations, Settings
from itedist.estimation.inference import SamplingDesign
from itedist.estimation.intervals import Estimate
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.positivity import compute_assignment_probability
from itedist.exceptions import FitError
from itedist.forests.causal import CausalForest
from itedist.forests.registry import FORESTS

if TYPE_CHECKING:
    from itedist.estimation.stacking import cate, version_1
    from itedist.estimation.stacking.training import TrainingSet

MIN_ROWS = 8
_ROW_ATTRIBUTES = ("outcome_mean", "propensity", "y", "z", "weights", "cate", "residuals", "scores")
type RowFunction = Callable[[ForestFit], tuple[np.ndarray, ...]]
type TargetFunction = Callable[[ForestFit], np.ndarray]


class FittedValues(NamedTuple):
    """The out-of-bag predictions from which a `ForestFit` derives all its other arrays."""

    propensity: np.ndarray
    outcome_mean: np.ndarray
    cate: np.ndarray


class ForestFit:
    """A causal forest with its nuisance models. Every array has one out-of-bag value for each row.

    `nuisances`, if given, must have the same rows, settings and seed. With `fitted_values` nothing is fitted until a
    model is used, which then grows again from the seed. `planned_targets`, if given, lists the arguments that
    `compute_target_slopes` will get: their slopes share the CATE's pass over the trees, so no tree is cached.
    """

    def __init__(
        self,
        data: Observations,
        settings: Settings,
        seed: Sequence[int],
        nuisances: Nuisances | None = None,
        fitted_values: FittedValues | None = None,
        planned_targets: Sequence[TargetFunction] | None = None,
    ) -> None:
        _check_arms(data.treatment)
        self.data, self.settings = data, settings
        self.nuisances = nuisances or Nuisances(data, settings, seed)
        self._row_values: dict[RowFunction, tuple[np.ndarray, ...]] = {}
        self._derived_models: dict[Callable[[ForestFit], Any], Any] = {}
        self._planned_targets = planned_targets
        self._target_slopes: dict[TargetFunction, tuple[np.ndarray, np.ndarray]] = {}
        self._parent: tuple[ForestFit, np.ndarray] | None = None

        if fitted_values:
            self.nuisances.propensity = fitted_values.propensity
        self.propensity = self.nuisances.propensity  # ê
        self.weights = _compute_inverse_propensity_weights(data.treatment, self.propensity)  # w
        self.weights *= self.nuisances.compute_weight_factors()
        self.outcome_mean = fitted_values.outcome_mean if fitted_values else self.outcome_model.predict()  # m̂
        self.y = data.outcome - self.outcome_mean
        self.z = data.treatment - self.propensity
        self.cate = fitted_values.cate if fitted_values else self.predict_cate(None)  # τ̂
        self.residuals = self.y - self.cate * self.z  # r
        self.scores = self.cate + self.weights * self.residuals  # Γ
        self.ate: Estimate = self.design.estimate_mean(self.scores)

    @property
    def design(self) -> SamplingDesign:
        return self.data.design._replace(level=self.settings.level)

    @property
    def fitted_values(self) -> FittedValues:
        return FittedValues(self.propensity, self.outcome_mean, self.cate)

    @property
    def numeric_features(self) -> np.ndarray:
        """The features, with cross-fitted target encodings in place of level codes."""
        if self._parent is None:
            return self.nuisances.encode_features()
        parent, rows = self._parent
        return parent.numeric_features[rows]

    @property
    def is_stacked(self) -> bool:
        return self.settings.nuisances == "blended"

    @functools.cached_property
    def outcome_model(self) -> Any:
        nuisances = self.nuisances
        model = nuisances.build_model("outcome", self.data.outcome)
        if not self.is_stacked:
            return model
        from itedist.estimation.stacking import candidates, stacks  # SciPy's solvers are slow to import

        data = self.data
        arm_means: Nuisance
        if self.settings.stack_version == 1:
            from itedist.estimation.stacking.version_1 import ArmMeanCandidates

            arm_means = ArmMeanCandidates(data, nuisances.features, nuisances.spawn_seed("folds"), self.settings.n_jobs)
        else:
            arm_means = candidates.ArmCandidates(self._training_set, data.outcome, data.treatment)
        forest = None if data.categorical_count else model  # it shrinks the level effects, which would bias the ATE
        return stacks.StackedOutcome(forest, arm_means, nuisances.propensity_model, self.propensity, data)

    @functools.cached_property
    def _training_set(self) -> TrainingSet:
        return self.nuisances.get_training_set(self.data.outcome)

    @functools.cached_property
    def forest(self) -> CausalForest:
        settings = self.settings
        return FORESTS[settings.forest].load()(
            self.nuisances.features,
            self.y,
            self.z,
            settings.n_estimators,
            settings.min_node_size,
            self.nuisances.spawn_seed("causal"),
            settings.n_jobs,
            self.data.groups,
            self.data.weights,
            caches_trees=self._planned_targets is None,
        )

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """The causal forest's own CATE, before any stacking."""
        targets = {function: function(self) for function in self._planned_targets or ()}
        slopes, *target_slopes = self.forest.compute_joint_slopes([self.y, *targets.values()])
        self._target_slopes = dict(zip(targets, zip(targets.values(), target_slopes, strict=True), strict=True))
        return slopes

    def compute_target_slopes(self, function: TargetFunction) -> tuple[np.ndarray, np.ndarray]:
        """Return the target `function(self)` and its out-of-bag slopes in the causal forest."""
        if function in self._target_slopes:
            return self._target_slopes[function]
        target = function(self)
        return target, self.forest.compute_slopes(target)

    @functools.cached_property
    def _cate_stack(self) -> cate.StackedCate | version_1.StackedCate:
        inputs = self.outcome_model, self.slopes, self.y, self.z
        if self.settings.stack_version == 1:
            from itedist.estimation.stacking import version_1

            return version_1.StackedCate(*inputs, self.design)
        from itedist.estimation.stacking import cate

        return cate.StackedCate(self._training_set, *inputs, self.weights, self.design)

    def predict_cate(self, X_new: np.ndarray | None) -> np.ndarray:
        """Return the CATE of `X_new`, or the out-of-bag CATE of the training rows."""
        if not self.is_stacked:
            return self.slopes if X_new is None else self.forest.compute_slopes(self.y, X_new)
        stack = self._cate_stack
        return stack.predict(self.slopes if X_new is None else self.forest.compute_slopes(self.y, X_new), X_new)

    def make_rng(self, stream_name: str) -> np.random.Generator:
        return np.random.default_rng(self.nuisances.spawn_seed(stream_name))

    def compute_row_values(self, function: RowFunction) -> tuple[np.ndarray, ...]:
        """Return `function(self)`, cached so that all methods and all subsets share its forests."""
        if self._parent is not None:
            parent, rows = self._parent
            return tuple(values[rows] for values in parent.compute_row_values(function))
        if function not in self._row_values:
            self._row_values[function] = function(self)
        return self._row_values[function]

    def get_derived_model[Model](self, build: Callable[[ForestFit], Model]) -> Model:
        """Return `build(self)`, which is computed once."""
        if build not in self._derived_models:
            self._derived_models[build] = build(self)
        model: Model = self._derived_models[build]
        return model

    def subset(self, rows: np.ndarray) -> ForestFit:
        """Return the same fit, with its averages restricted to `rows`."""
        subset = copy.copy(self)
        subset._parent, subset.data = (self, rows), self.data.take(rows)
        subset._derived_models = {}
        vars(subset).update({name: getattr(self, name)[rows] for name in _ROW_ATTRIBUTES})
        subset.ate = subset.design.estimate_mean(subset.scores)
        return subset

    def refit_outcome(self, outcome: np.ndarray) -> ForestFit:
        """Return a fit of another outcome, with the same rows and propensities."""
        return ForestFit(self.data._replace(outcome=outcome), self.settings, self.nuisances.seed, self.nuisances)

    def clear_cache(self) -> None:
        """Free the causal forest's cached leaves, if it has grown."""
        if "forest" in vars(self):
            self.forest.clear_cache()


def _check_arms(treatment: np.ndarray) -> None:
    if not treatment.any():
        raise FitError("no treated row")
    if treatment.all():
        raise FitError("no untreated row")
    if len(treatment) < MIN_ROWS:
        raise FitError(f"fewer than {MIN_ROWS} rows")


def _compute_inverse_propensity_weights(treatment: np.ndarray, propensity: np.ndarray) -> np.ndarray:
    """Return z / (ê(1 − ê)), in the form that stays finite for an untreated row with ê = 0."""
    probability = compute_assignment_probability(treatment, propensity)
    if (probability < 1e-12).any():
        raise FitError("no overlap: a row's own arm has a fitted probability of 0")
    return (2 * treatment - 1) / probability


class Dataset:
    """One data set, as it is passed to a method. Each array is a copy, so that methods cannot affect each other."""

    def __init__(
        self, observations: Observations, settings: Settings, seed: Sequence[int], rows: np.ndarray | None = None
    ) -> None:
        self._observations, self._settings, self._seed = observations, settings, seed
        self.rows = rows  # for a resample, the indices of its rows in the original data
        self._fit: ForestFit | FitError | None = None

    @property
    def outcome(self) -> np.ndarray:
        return self._observations.outcome.copy()

    @property
    def treatment(self) -> np.ndarray:
        return self._observations.treatment.copy()

    @property
    def features(self) -> np.ndarray:
        return self._observations.features.copy()

    @property
    def groups(self) -> np.ndarray | None:
        return None if self._observations.groups is None else self._observations.groups.copy()

    @property
    def seed(self) -> int:
        """An integer seed that both NumPy and scikit-learn accept."""
        return int(np.random.SeedSequence(self._seed).generate_state(1)[0] >> 1)

    @property
    def fit(self) -> ForestFit:
        """The learner's shared fit, computed on first access. A failure is cached too."""
        if self._fit is None:
            try:
                self._fit = ForestFit(self._observations, self._settings, self._seed)
            except FitError as error:
                self._fit = error
        if isinstance(self._fit, FitError):
            raise self._fit
        return self._fit
