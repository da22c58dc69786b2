"""A fast R-learner (Nie and Wager 2021) for predictions that must not depend on the rows that evaluate them.

A fit's out-of-bag CATE does not qualify: each row's value depends on the outcomes of all the other rows.
"""

import numpy as np

from itedist.estimation.data import FOLD_COUNT, assign_folds
from itedist.estimation.fit import ForestFit
from itedist.estimation.threads import limit_threads
from itedist.forests.causal import NativeForest
from itedist.forests.kernels.ranking import RankedFeatures

MAX_LEARNER_COLUMNS = 50
_LEVEL_PRIOR_ROWS = 10
_MIN_NODE_SIZE = 5
_MIN_FOREST_ROWS = 20
_RELATIVE_PENALTIES = np.logspace(-4, 2, 13)  # times the mean eigenvalue of the Gram matrix
_MAX_Z_SCORE = 4.0  # limits the leverage of an outlying feature value


def assign_evaluation_folds(fit: ForestFit) -> np.ndarray:
    """Return each row's fold index, for training and evaluating `EffectLearner`."""
    return assign_folds(fit.data.treatment, fit.design, fit.make_rng("evaluation_folds"))


class EffectLearner:
    """The CATE minus a constant, from the rows `rows` of `fit`: a ridge regression stacked with a causal forest."""

    def __init__(self, fit: ForestFit, rows: np.ndarray, tree_count: int = 100, max_penalty: float = np.inf) -> None:
        z, features = fit.z[rows], fit.data.features[rows]
        weights = fit.data.take(rows).design.normalize_weights(len(rows))
        self.intercept = float(weights * z @ fit.y[rows] / (weights @ z**2))
        y = fit.y[rows] - self.intercept * z
        # The fit's target encodings depend on all outcomes, so level codes get encodings from `rows` alone.
        self._level_effects: dict[int, np.ndarray] = {}
        for column in range(features.shape[1] - fit.data.categorical_count, features.shape[1]):
            self._level_effects[column], features[:, column] = _encode_levels(features[:, column], y, z, weights)
        self._center, scale = np.average(features, 0, weights * z**2), features.std(axis=0)
        self._scale = np.where(np.ptp(features, axis=0) > 0, scale, np.inf)
        with limit_threads("blas"):
            standardized = self._standardize(features, slice(None))
            self.columns = _screen_columns(standardized, weights * z * y)
            regressors = standardized[:, self.columns] * z[:, None]
            self._coefficients, ridge_residuals = _fit_ridge(regressors, y, weights, max_penalty)

        node_size = max(_MIN_NODE_SIZE, int(np.sqrt(len(rows)) / 4))
        ranked, seed = RankedFeatures.from_matrix(features[:, self.columns]), fit.nuisances.spawn_seed("learner")
        forest_weights, self._y = None if fit.data.weights is None else weights, y
        self._forest = NativeForest(
            ranked, y, z, tree_count, node_size, seed, fit.settings.n_jobs, None, forest_weights
        )
        self._has_forest, self.forest_weight = len(rows) >= _MIN_FOREST_ROWS, 0.0
        if self._has_forest:
            gain = ridge_residuals - (y - z * self._predict_forest(None))
            self.forest_weight = float(np.clip(weights * gain @ ridge_residuals / (weights @ gain**2 or 1.0), 0, 1))
            self._forest.clear_cache()

    def predict(self, X_new: np.ndarray) -> np.ndarray:
        """Return the CATE of `X_new` minus `intercept`. `X_new` has only the screened `columns`."""
        linear, forest = self.predict_candidates(X_new)
        return linear + self.forest_weight * (forest - linear)

    def predict_candidates(self, X_new: np.ndarray) -> np.ndarray:
        """Return the ridge's and the forest's parts of `predict`, with shape (2, rows)."""
        X_new = X_new.copy()
        for index, column in enumerate(self.columns):
            if (effects := self._level_effects.get(column)) is not None:
                X_new[:, index] = effects[X_new[:, index].astype(int).clip(max=len(effects) - 1)]
        linear = (self._standardize(X_new, self.columns) * self._coefficients).sum(axis=1)
        return np.array([linear, self._predict_forest(X_new) if self._has_forest else linear])

    def _standardize(self, X: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        return ((X - self._center[columns]) / self._scale[columns]).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    def _predict_forest(self, X_new: np.ndarray | None) -> np.ndarray:
        """Return the local slope through the origin, which exists even among neighbors from one arm."""
        z = self._forest.z
        product, square = self._forest.compute_means([self._y * z, z**2], X_new)
        return np.divide(product, square, out=np.zeros(len(square)), where=square > 0)


def _encode_levels(
    codes: np.ndarray, y: np.ndarray, z: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's shrunken slope of `y` on `z`, then 0 for other levels, and the rows' cross-fitted slopes."""
    cells = codes.astype(int), np.arange(len(codes)) % FOLD_COUNT
    sums = np.zeros((cells[0].max() + 2, FOLD_COUNT, 2))
    np.add.at(sums, cells, np.column_stack([weights * z * y, weights * z**2]))
    totals = sums.sum(axis=1) + np.array([0, _LEVEL_PRIOR_ROWS * np.mean(weights * z**2)])
    return np.divide(*totals.T), np.divide(*(totals[cells[0]] - sums[cells]).T)


def _screen_columns(standardized: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return the indices of the columns whose linear and quadratic terms have the largest score statistics."""
    if standardized.shape[1] <= MAX_LEARNER_COLUMNS:
        return np.arange(standardized.shape[1])
    statistics = np.zeros(standardized.shape[1])
    for terms in (standardized, standardized**2 - np.mean(standardized**2, axis=0)):
        variances = gradients**2 @ terms**2
        statistics += (gradients @ terms) ** 2 / np.where(variances > 0, variances, np.inf)
    return np.sort(np.argsort(-statistics, kind="stable")[:MAX_LEARNER_COLUMNS])


def _fit_ridge(
    regressors: np.ndarray, target: np.ndarray, weights: np.ndarray, max_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and leave-one-out residuals for the penalty with the least leave-one-out error."""
    eigenvalues, eigenvectors = np.linalg.eigh(regressors.T * weights @ regressors)
    components = regressors @ eigenvectors
    inverses = 1 / (eigenvalues[:, None] + _RELATIVE_PENALTIES.clip(max=max_penalty) * (eigenvalues.mean() or 1.0))
    coefficients = inverses * (weights * target @ components)[:, None]
    residuals = (target[:, None] - components @ coefficients) / (1 - weights[:, None] * (components**2 @ inverses))
    best = np.argmin(weights @ residuals**2)
    return eigenvectors @ coefficients[:, best], residuals[:, best]
