"""Models of conditional means. No row contributes to its own prediction."""

import functools
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from itedist.estimation import count_nuisance_trees
from itedist.estimation.data import FOLD_COUNT, Nuisance, Observations, Settings, assign_folds, check_arm_sizes
from itedist.exceptions import FitError
from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.regression import RegressionForest

if TYPE_CHECKING:
    from itedist.estimation.stacking.encoding import TargetEncoder
    from itedist.estimation.stacking.training import TrainingSet


class Nuisances:
    """The factory of one fit's nuisance models.

    The outcome only selects terms and encodes levels, so the fits of its transformations can share an instance.
    """

    def __init__(self, data: Observations, settings: Settings, seed: Sequence[int]) -> None:
        self.data, self.settings, self.seed = data, settings, list(seed)

    @functools.cached_property
    def features(self) -> RankedFeatures:
        if not self.data.categorical_count:
            return RankedFeatures.from_matrix(self.data.features)
        from itedist.estimation.stacking.encoding import rank_encoded_features

        return rank_encoded_features(*self._target_encoding)

    def encode_features(self, X_new: np.ndarray | None = None) -> np.ndarray:
        """Return `X_new`, or the training features, with cross-fitted target encodings in place of level codes."""
        if not self.data.categorical_count:
            return self.data.features if X_new is None else X_new
        encoder, encoded = self._target_encoding
        return encoded if X_new is None else encoder.encode_features(X_new)

    def compute_weight_factors(self) -> np.ndarray | float:
        """Return the factors of the inverse-propensity weights: 0 for a row whose confounding level is unadjusted.

        Its residual contains the level's whole effect, which would bias the ATE. The other rows represent it.
        """
        if not self.data.categorical_count:
            return 1.0
        from itedist.estimation.stacking.encoding import find_unadjusted_rows

        is_adjusted = ~find_unadjusted_rows(self.data, self._target_encoding[1], self._assign_folds())
        return is_adjusted / self.data.design.mean(is_adjusted)

    @functools.cached_property
    def _target_encoding(self) -> tuple[TargetEncoder, np.ndarray]:
        from itedist.estimation.stacking.encoding import fit_target_encoder

        return fit_target_encoder(self.data, self._assign_folds())

    def build_model(self, name: str, target: np.ndarray, tree_count: int | None = None) -> Nuisance:
        """Return the model of `target` that the settings select. A forest grows only when it predicts."""
        settings = self.settings
        if not settings.orthogonalize:
            return SampleMean(self.data.design.mean(target), len(target))
        if name in settings.models:
            return CrossFittedModel(settings.models[name], self.data, target, self.spawn_seed(name))
        tree_count = tree_count or count_nuisance_trees(settings.n_estimators)
        seed, data = self.spawn_seed(name), self.data
        return RegressionForest(self.features, target, tree_count, seed, settings.n_jobs, data.groups, data.weights)

    @functools.cached_property
    def propensity_model(self) -> Nuisance:
        """The model of the treatment. If the propensity is known, it is used only for new rows."""
        data = self.data
        model = self.build_model("propensity", data.treatment)
        if self.settings.nuisances != "blended" or data.propensity is not None:
            return model
        from itedist.estimation.stacking import candidates, stacks  # SciPy's solvers are slow to import

        if self.settings.stack_version == 1:
            from itedist.estimation.stacking.version_1 import PropensityCandidates

            seed, n_jobs = self.spawn_seed("folds"), self.settings.n_jobs
            return stacks.StackedPropensity(model, PropensityCandidates(data, self.features, seed, n_jobs), data)
        # A forest would read the outcome's encoding, so its errors would correlate with the outcome model's.
        forest = None if data.categorical_count else model
        probabilities = candidates.ProbabilityCandidates(self._training_set, data.treatment)
        return stacks.StackedPropensity(forest, probabilities, data)

    @functools.cached_property
    def propensity(self) -> np.ndarray:
        return self.propensity_model.predict() if self.data.propensity is None else self.data.propensity

    def get_training_set(self, outcome: np.ndarray) -> TrainingSet:
        """Return the stack's inputs, with the terms that predict `outcome` or the treatment."""
        return self._training_set if np.array_equal(outcome, self.data.outcome) else self._build_training_set(outcome)

    @functools.cached_property
    def _training_set(self) -> TrainingSet:
        return self._build_training_set(self.data.outcome)

    def _build_training_set(self, outcome: np.ndarray) -> TrainingSet:
        from itedist.estimation.stacking.training import build_training_set

        data = self.data
        check_arm_sizes(data)
        targets, folds, n_jobs = (outcome, data.treatment), self._assign_folds(), self.settings.n_jobs
        return build_training_set(data.features, targets, data.design, folds, data.categorical_count, n_jobs)

    def _assign_folds(self) -> np.ndarray:
        data = self.data
        strata = data.treatment
        if data.categorical_count and data.groups is None:
            # A level that lies in one fold is not adjusted for, so the feature with most levels stratifies the folds.
            codes = data.features[:, -data.categorical_count :]
            strata = strata + 2 * codes[:, codes.max(axis=0).argmax()]
        return assign_folds(strata, data.design, np.random.default_rng(self.spawn_seed("folds")))

    def spawn_seed(self, stream_name: str) -> np.random.SeedSequence:
        """Return the seed of a named random stream, so that no method's results depend on which others run."""
        return np.random.SeedSequence(self.seed, spawn_key=[zlib.crc32(stream_name.encode())])


class SampleMean:
    """A constant prediction, for fits without orthogonalization."""

    def __init__(self, mean: float, row_count: int) -> None:
        self.mean, self.row_count = mean, row_count

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        return np.full(self.row_count if X_new is None else len(X_new), self.mean)


class CrossFittedModel:
    """A scikit-learn regressor or classifier, fitted once for each fold."""

    def __init__(self, model: Any, data: Observations, target: np.ndarray, seed: np.random.SeedSequence) -> None:
        # scikit-learn takes a second to import, and most fits do not need it.
        from sklearn.base import clone, is_classifier
        from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold

        state = int(seed.generate_state(1)[0])
        seeds = {
            key: state for key, value in model.get_params().items() if key.endswith("random_state") and value is None
        }
        self._is_classifier = is_classifier(model)
        splitter = (StratifiedKFold if self._is_classifier else KFold)(FOLD_COUNT, shuffle=True, random_state=state)
        if data.groups is not None:
            splitter = PredefinedSplit(assign_folds(data.treatment, data.design, np.random.default_rng(state)))
        X = data.features
        self._models, self._held_out = [], np.empty(len(X))
        try:
            for train, test in splitter.split(X, target):
                fold_model = clone(model).set_params(**seeds).fit(X[train], target[train])
                self._held_out[test] = self._predict_mean(fold_model, X[test])
                self._models.append(fold_model)
        except (ValueError, IndexError) as error:
            raise FitError(f"{type(model).__name__} failed: {str(error).splitlines()[0]}") from error

    def _predict_mean(self, model: Any, X: np.ndarray) -> np.ndarray:
        return model.predict_proba(X)[:, 1] if self._is_classifier else model.predict(X)

    def predict(self, X_new: np.ndarray | None = None) -> np.ndarray:
        if X_new is None:
            return self._held_out
        return np.mean([self._predict_mean(model, X_new) for model in self._models], axis=0)
