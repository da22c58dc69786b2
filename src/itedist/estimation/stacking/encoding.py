"""Cross-fitted target encoding, which gives the forests numbers in place of level codes."""

from typing import NamedTuple

import numpy as np

from itedist.estimation.data import FOLD_COUNT, Observations
from itedist.estimation.stacking.cross_fitting import CrossFitting
from itedist.estimation.stacking.levels import build_indicators, estimate_level_penalties, split_features
from itedist.estimation.stacking.losses import standardize_target
from itedist.forests.kernels.ranking import RankedFeatures

_MIN_T_STATISTIC = 2.0


class EncodedFeatures(RankedFeatures):
    """Ranked features that encode the level codes of new rows before ranking them."""

    encoder: TargetEncoder

    def rank(self, X_new: np.ndarray) -> np.ndarray:
        return super().rank(self.encoder.encode_features(X_new))


def rank_encoded_features(encoder: TargetEncoder, encoded: np.ndarray) -> EncodedFeatures:
    features = EncodedFeatures(*RankedFeatures.from_matrix(encoded))
    features.encoder = encoder
    return features


class TargetEncoder(NamedTuple):
    """Replaces each column of codes by two shrunken level means: of the treatment and of the outcome."""

    level_counts: np.ndarray
    means: np.ndarray  # (levels, 2), averaged over the folds

    def encode_features(self, features: np.ndarray) -> np.ndarray:
        dense, codes = split_features(features, len(self.level_counts))
        return np.hstack([dense, *(_look_up_levels(codes, self.level_counts, means) for means in self.means.T)])


def fit_target_encoder(data: Observations, folds: np.ndarray) -> tuple[TargetEncoder, np.ndarray]:
    """Return the encoder for new rows, and the training features with each fold encoded from the other folds."""
    fitting = CrossFitting.create(folds, data.weights)
    dense, codes = split_features(data.features, data.categorical_count)
    level_counts = codes.max(axis=0) + 1
    indicators, weights = build_indicators(codes, level_counts), fitting.get_training_weights()
    tables, encodings = [], []
    for target in (data.treatment, standardize_target(data.outcome)[0]):
        centered = target - np.average(target, weights=fitting.weights)
        penalties = estimate_level_penalties(indicators, level_counts, centered, fitting.weights)
        means = (weights * centered) @ indicators / (weights @ indicators + penalties)
        tables.append(means.mean(axis=0))
        encodings.append(
            fitting.select_held_out(np.array([_look_up_levels(codes, level_counts, row) for row in means]))
        )
    return TargetEncoder(level_counts, np.column_stack(tables)), np.hstack([dense, *encodings])


def find_unadjusted_rows(data: Observations, encoded: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose level of a confounder occurs in no other fold, so that no model has seen it.

    A feature is a confounder if its held-out encodings in `encoded` predict both the treatment and the outcome.
    """
    dense, codes = split_features(data.features, data.categorical_count)
    encodings = encoded[:, dense.shape[1] :].T.reshape(2, data.categorical_count, -1)
    design, is_unadjusted = data.design._replace(variance_inflation=1.0), np.zeros(len(codes), bool)
    targets = [target - design.mean(target) for target in (data.treatment, standardize_target(data.outcome)[0])]
    for column, feature_encodings in zip(codes.T, encodings.swapaxes(0, 1), strict=True):
        products = feature_encodings * targets
        if all(design.mean(scores) > _MIN_T_STATISTIC * design.compute_standard_error(scores) for scores in products):
            cells = column * FOLD_COUNT + folds
            is_unadjusted |= np.bincount(column)[column] == np.bincount(cells)[cells]
    return is_unadjusted


def _look_up_levels(codes: np.ndarray, level_counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    is_known = (codes >= 0) & (codes < level_counts)
    return np.append(values, 0.0)[np.where(is_known, codes + level_counts.cumsum() - level_counts, -1)]
