"""Tempered sequential Monte Carlo from a standard normal prior."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

PARTICLE_COUNT = 512
_MOVES_PER_STEP = 8  # a limit of the PEP then has an SD of up to 0.02 between seeds, as it has with 12
_STEP_SIZE_DECADES = 1.3  # the range of the log-uniform step size


def sample_posterior(
    log_likelihood: Callable[[np.ndarray], np.ndarray], dimension: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return equally weighted posterior draws with shape (dimension, particles), and the log marginal likelihood."""
    particles = rng.standard_normal((dimension, PARTICLE_COUNT))
    values, power, log_evidence = log_likelihood(particles), 0.0, 0.0
    while power < 1:
        step = _find_tempering_step(values - values.max(), 1 - power)
        power = 1.0 if step == 1 - power else power + step
        weights = np.exp(step * (values - values.max()))
        log_evidence += step * values.max() + np.log(weights.mean())
        indices = _resample_systematically(weights, rng)
        particles, values = particles[:, indices], values[indices]
        for _ in range(_MOVES_PER_STEP):
            proposals = particles + _propose_steps(particles, rng)
            proposal_values = log_likelihood(proposals)
            log_ratio = power * (proposal_values - values) - 0.5 * (proposals**2 - particles**2).sum(axis=0)
            is_accepted = log_ratio > -rng.standard_exponential(PARTICLE_COUNT)
            particles = np.where(is_accepted, proposals, particles)
            values = np.where(is_accepted, proposal_values, values)
    return particles, log_evidence


def _find_tempering_step(log_likelihoods: np.ndarray, max_step: float) -> float:
    """Return the increase in the likelihood's power that halves the particles' effective sample size."""

    def compute_excess_size(step: float) -> float:
        weights = np.exp(step * log_likelihoods)
        return float(weights.sum() ** 2 / (weights**2).sum() - len(weights) / 2)

    return max_step if compute_excess_size(max_step) > 0 else brentq(compute_excess_size, 0, max_step)


def _resample_systematically(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = (np.arange(len(weights)) + rng.random()) / len(weights)
    return np.searchsorted(np.cumsum(weights[:-1]), points * weights.sum())


def _propose_steps(particles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return differential evolution steps (ter Braak 2006) in a random half of the dimensions."""
    differences = particles[:, rng.permutation(PARTICLE_COUNT)] - particles[:, rng.permutation(PARTICLE_COUNT)]
    step_sizes = 10 ** -rng.uniform(0, _STEP_SIZE_DECADES, PARTICLE_COUNT)
    return differences * step_sizes * (rng.random(particles.shape) < 0.5)
