"""Double selection among the features and their pairwise products (Belloni, Chernozhukov and Hansen 2014)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from itedist.estimation.stacking.kernels import solve_lasso
from itedist.estimation.stacking.linear import compute_gram

_SCREENED_PAIR_COUNT = 30
_SIGNIFICANCE_LEVEL = 0.1  # familywise, for the features and again for their products
_LOADING_ITERATIONS = 3
_REFIT_PENALTY = 1e-6


def select_terms(
    scaled: np.ndarray, targets: Sequence[np.ndarray], weights: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the features, and the index pairs of the products, that a lasso keeps for any target.

    `scaled` holds standardized features. A square is the product of a feature with itself.
    """
    width, unit_sums = scaled.shape[1], build_unit_sums(weights, groups)
    feature_limits = np.full(width, _compute_critical_value(width))
    gram, features, pairs = compute_gram(scaled, weights), np.zeros(width, bool), []
    for target in targets:
        centered = target - np.average(target, weights=weights)
        _, residuals = _fit_lasso(scaled, gram, centered, centered, weights, unit_sums, feature_limits)
        screened = _screen_pairs(scaled, weights * residuals)
        products = multiply_pairs(scaled, screened)
        terms = np.hstack([scaled, products - weights @ products / weights.sum()])
        border = terms.T @ (terms[:, width:] * weights[:, None])
        full_gram = np.hstack([np.vstack([gram, border[:width].T]), border])
        limits = np.append(feature_limits, [_compute_critical_value(width * (width + 1) // 2)] * len(screened))
        selected, _ = _fit_lasso(terms, full_gram, centered, residuals, weights, unit_sums, limits)
        features |= selected[:width]
        pairs.append(screened[selected[width:]])
    unique_pairs = np.unique(np.vstack(pairs), axis=0)
    features[unique_pairs] = True  # a product's factors, so that the model does not depend on their origins
    return np.flatnonzero(features), unique_pairs


def build_unit_sums(weights: np.ndarray, groups: np.ndarray | None) -> sparse.csr_array:
    """Return the matrix that computes the weighted sum of each cluster, or else weights each row."""
    rows = np.arange(len(weights))
    return sparse.csr_array((weights, (rows if groups is None else groups, rows)))


def compute_residuals(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the residuals of a weighted least-squares fit."""
    gram = compute_gram(columns, weights) + _REFIT_PENALTY * np.eye(columns.shape[1])
    return target - columns @ np.linalg.solve(gram, (weights * target) @ columns)


def multiply_pairs(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return scaled[:, pairs[:, 0]] * scaled[:, pairs[:, 1]]


def _compute_critical_value(term_count: int) -> float:
    return float(-ndtri(_SIGNIFICANCE_LEVEL / (2 * term_count)))


def _screen_pairs(scaled: np.ndarray, weighted_residuals: np.ndarray) -> np.ndarray:
    """The pairs with the largest score statistics. Every pair is tested, so neither factor needs a main effect."""
    scores = scaled.T @ (scaled * weighted_residuals[:, None])
    variances = compute_gram(scaled**2, weighted_residuals**2)
    first, second = np.nonzero(np.triu(variances > 0))
    statistics = scores[first, second] ** 2 / variances[first, second]
    best = np.argsort(-statistics, kind="stable")[:_SCREENED_PAIR_COUNT]
    return np.column_stack([first[best], second[best]])


def _fit_lasso(
    terms: np.ndarray,
    gram: np.ndarray,
    target: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    unit_sums: sparse.csr_array,
    critical_values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (a mask of the selected terms, the residuals of their least-squares refit).

    A term's penalty is its critical value times the cluster-robust standard error of its score, which is iterated
    from `residuals` (Belloni, Chernozhukov, Hansen and Kozbur 2016).
    """
    moments = (weights * target) @ terms
    coefficients, gradient = np.zeros(len(moments)), moments.copy()
    for _ in range(_LOADING_ITERATIONS):
        loadings = np.linalg.norm(unit_sums @ (terms * residuals[:, None]), axis=0)
        solve_lasso(gram, gradient, critical_values * loadings, coefficients)
        selected = coefficients != 0
        selected_gram = gram[np.ix_(selected, selected)] + _REFIT_PENALTY * np.eye(selected.sum())
        residuals = target - terms[:, selected] @ np.linalg.solve(selected_gram, moments[selected])
    return selected, residuals
