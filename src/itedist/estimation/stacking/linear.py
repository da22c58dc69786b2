"""Cross-fitted linear models with ridge penalties. Coefficients have the shape (folds, columns)."""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dposv
from scipy.optimize import minimize

from itedist.estimation.stacking.cross_fitting import CrossFitting
from itedist.estimation.stacking.losses import Loss

# Per unit of weight, in descending order. The first leaves a standardized column almost no coefficient.
_PENALTY_PATH = (1e3, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-5)
_MIN_PENALTY = 1e-3  # keeps collinear and empty columns solvable
_OPTIMIZER_OPTIONS = {"maxiter": 200, "gtol": 1e-3, "ftol": 0.0}


def compute_gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = columns * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def fit_ridge(
    columns: np.ndarray, target: np.ndarray, fitting: CrossFitting, penalized: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (coefficients, each column's penalty), at the first minimum of the held-out loss along the path.

    `penalized` marks the columns that are shrunk. `target` is shaped (rows,) or (folds, rows). Each row enters one
    Gram matrix, and a fold's training matrix is the total less its own.
    """
    members = (fitting.folds == fold for fold in range(fitting.fold_count))
    test_grams = np.array([compute_gram(columns[rows], fitting.weights[rows]) for rows in members])
    total_gram, training_weights = test_grams.sum(axis=0), fitting.get_training_weights()
    training_moments = (training_weights * target) @ columns
    test_moments = ((fitting.weights - training_weights) * target) @ columns
    best_loss = np.inf
    for strength in _PENALTY_PATH:
        penalties = _MIN_PENALTY + strength * fitting.weights.sum() * penalized
        coefficients, loss, penalized_gram = np.empty_like(training_moments), 0.0, total_gram + np.diag(penalties)
        for fold, test_gram in enumerate(test_grams):
            # The wrappers in scipy.linalg take longer than a small Cholesky solve.
            _, solution, status = dposv((penalized_gram - test_gram).T, training_moments[fold], lower=1, overwrite_a=1)
            if status:
                raise np.linalg.LinAlgError(f"the penalized Gram matrix of fold {fold} is not positive definite")
            coefficients[fold] = solution
            loss += solution @ (test_gram @ solution - 2 * test_moments[fold])
        if loss >= best_loss:
            break
        best_loss, best = loss, (coefficients, penalties)
    return best


def fit_glm(
    columns: np.ndarray,
    target: np.ndarray,
    fitting: CrossFitting,
    loss: Loss,
    penalties: np.ndarray,
    offsets: np.ndarray | float = 0.0,
    indicators: sparse.csr_array | None = None,
) -> np.ndarray:
    """Minimize the weighted loss plus Σ penalty × coefficient² / 2, in each fold.

    `penalties` and the coefficients cover `columns` and then the sparse `indicators`. The folds are independent
    problems, solved in one L-BFGS run and preconditioned by one Gram matrix.
    """
    width, weights = columns.shape[1], fitting.get_training_weights()
    if indicators is None:
        indicators = sparse.csr_array((len(target), 0))
    curvatures = fitting.weights * loss.compute_curvature(np.average(target, weights=fitting.weights))
    factor = np.linalg.cholesky(compute_gram(columns, curvatures) + np.diag(penalties[:width] + _MIN_PENALTY))
    whitener = solve_triangular(factor, np.eye(width), lower=True)
    transposed = indicators.T
    level_scales = (transposed @ curvatures + penalties[width:]) ** -0.5

    def get_coefficients(parameters: np.ndarray) -> np.ndarray:
        by_fold = parameters.reshape(fitting.fold_count, -1)
        return np.hstack([by_fold[:, :width] @ whitener, by_fold[:, width:] * level_scales])

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = get_coefficients(parameters)
        scores = offsets + coefficients[:, :width] @ columns.T + (indicators @ coefficients[:, width:].T).T
        errors = weights * (loss.invert_link(scores) - target)
        gradient = np.hstack([errors @ columns, (transposed @ errors.T).T]) + penalties * coefficients
        value = np.sum(weights * loss.compute_loss(target, scores)) + np.sum(penalties * coefficients**2) / 2
        return value, np.hstack([gradient[:, :width] @ whitener.T, gradient[:, width:] * level_scales]).ravel()

    start = np.zeros(fitting.fold_count * len(penalties))
    return get_coefficients(
        minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=_OPTIMIZER_OPTIONS).x
    )
