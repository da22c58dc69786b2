"""Sampling of the effect's distribution in each stratum of a fit."""

import functools
import math
from typing import NamedTuple

import numpy as np

from itedist.estimation.deconvolution import prior
from itedist.estimation.deconvolution.gaussians import Mixtures
from itedist.estimation.deconvolution.likelihood import Likelihood
from itedist.estimation.deconvolution.sampler import PARTICLE_COUNT, sample_posterior
from itedist.estimation.methods.debiased import DebiasedDistribution
from itedist.estimation.methods.mixture.null_region import find_null_region
from itedist.estimation.methods.mixture.partition import get_predictors, partition_rows, select_rows
from itedist.estimation.methods.mixture.residuals import compute_orientation, estimate_cate_sd, split_residuals
from itedist.estimation.methods.mixture.selection import Support, assess_point_mass
from itedist.estimation.methods.mixture.stratum import Stratum
from itedist.estimation.threads import limit_threads
from itedist.exceptions import FitError

_CATE_QUANTILE_COUNT = 40


class _ModelDraws(NamedTuple):
    response_rates: np.ndarray
    deviations: Mixtures  # in the outcome's unit
    null_radius: float
    log_evidence: float


class _LeafSampler:
    """The posterior draws of both models in one stratum. Those of the zero-inflated model are sampled on demand."""

    def __init__(self, moments: DebiasedDistribution, stratum_count: int, rng: np.random.Generator) -> None:
        self._rng, arms = rng, split_residuals(moments)
        self._scale = scale = math.sqrt(max(arm.variance for arm in arms))
        if not scale:
            raise FitError("the features and the treatment determine the outcome exactly")
        # In this unit, the sampler's input is invariant to the outcome's unit and sign.
        self._unit, self._noise_sd = compute_orientation(moments) * scale, math.sqrt(arms[0].variance)
        untreated, treated = (arm._replace(residuals=arm.residuals / self._unit) for arm in arms)
        cate_sd, cate_sd_error = estimate_cate_sd(moments)
        self._prior = prior.Prior(
            ate=moments.mean.value / self._unit,
            ate_error=moments.fit.design.compute_standard_error(moments.fit.scores) / scale,
            origin_error=math.sqrt(untreated.variance * (1 / untreated.effective_size + 1 / treated.effective_size)),
            cate_sd=cate_sd / scale,
            cate_sd_error=cate_sd_error / scale,
            arm_size=min(arm.effective_size for arm in arms),
            stratum_count=stratum_count,
            is_zero_inflated=False,
        )
        with limit_threads("blas"):
            self._likelihood = Likelihood(untreated, treated)
        self.continuous = self._sample_model(self._prior)
        self.cates = _sample_cates(moments, self._prior.arm_size, rng)
        self.support = Support.NONE
        if moments.detect_variation():
            log_bayes_factor = self.zero_inflated.log_evidence - self.continuous.log_evidence
            self.support = assess_point_mass(moments, arms, self.zero_inflated.response_rates, log_bayes_factor)

    @functools.cached_property
    def zero_inflated(self) -> _ModelDraws:
        return self._sample_model(self._prior._replace(is_zero_inflated=True))

    def _sample_model(self, model_prior: prior.Prior) -> _ModelDraws:
        def compute_log_likelihoods(normals: np.ndarray) -> np.ndarray:
            return self._likelihood(model_prior.compute_residual_mixtures(normals))

        with limit_threads("blas"):
            normals, log_evidence = sample_posterior(compute_log_likelihoods, prior.DIMENSION, self._rng)
        response_rates, (weights, means, sds) = model_prior.compute_parameters(normals)
        deviations = Mixtures(weights, self._unit * means, self._scale * sds)
        null_radius = self._noise_sd if model_prior.is_zero_inflated else 0.0
        return _ModelDraws(response_rates, deviations, null_radius, log_evidence)


def sample_strata(moments: DebiasedDistribution) -> list[Stratum]:
    """Return the strata. Their draws with the same index form one draw of the whole distribution."""
    rng, leaves, sign = moments.fit.make_rng("mixture"), partition_rows(moments), compute_orientation(moments)
    samplers = [_LeafSampler(leaf.moments, len(leaves), rng) for leaf in leaves]
    # Non-responders in one stratum suggest them in the others, where the effects may be too small to show them.
    has_non_responders = any(sampler.support >= Support.PREFERRED for sampler in samplers)
    is_null, strata = find_null_region(moments), []
    for (conditions, leaf_moments), sampler in zip(leaves, samplers, strict=True):
        mask, models = select_rows(conditions, get_predictors(moments)), [sampler.continuous]
        if has_non_responders or sampler.support >= Support.POSSIBLE:
            models.insert(0 if sampler.support >= Support.PREFERRED else 1, sampler.zero_inflated)
        cates, null_proportions = sampler.cates, _average_by_cate_quantile(leaf_moments, is_null[mask])
        candidates = [
            Stratum(
                conditions,
                moments.fit.design.mean(mask),
                leaf_moments.means,
                model.response_rates,
                cates._replace(means=cates.means * prior.compute_cate_multipliers(model.response_rates)),
                model.deviations,
                null_proportions,
                sampler.support >= Support.PREFERRED,
                model.null_radius,
            )
            for model in models
        ]
        preferred, *others = (_sort_draws(candidate, sign) for candidate in candidates)
        strata.append(preferred._replace(alternative=others[0] if others else None))
    return strata


def _sort_draws(stratum: Stratum, sign: float) -> Stratum:
    """Sort the draws by the PEP, which makes the strata comonotonic.

    What the data leave unidentified is likely to be alike in all strata, and independent draws would average it away.
    """
    peps = stratum.compute_tail_probabilities(0.0, sign).mean(axis=0)
    return stratum.take_draws(np.argsort(peps.round(9), kind="stable"))


def _sample_cates(moments: DebiasedDistribution, effective_size: float, rng: np.random.Generator) -> Mixtures:
    """Return point masses at the quantiles of τ*, with a random location and scale and Bayesian bootstrap weights."""
    design, ate, sign = moments.fit.design, moments.mean.value, compute_orientation(moments)
    levels = (np.arange(_CATE_QUANTILE_COUNT) + 0.5) / _CATE_QUANTILE_COUNT
    quantiles = design.quantiles(sign * (moments.means - ate), levels)
    standardized = (quantiles - quantiles.mean()) / quantiles.std() if np.ptp(quantiles) else np.zeros_like(quantiles)
    sd, sd_error = estimate_cate_sd(moments)
    sds = (sd + sd_error * rng.standard_normal(PARTICLE_COUNT)).clip(0)
    shifts = design.compute_standard_error(moments.means) * rng.standard_normal(PARTICLE_COUNT)
    weights = rng.dirichlet(np.full(_CATE_QUANTILE_COUNT, effective_size / _CATE_QUANTILE_COUNT), PARTICLE_COUNT).T
    return Mixtures(weights, ate + sign * (np.outer(standardized, sds) + shifts), np.array(0.0))


def _average_by_cate_quantile(moments: DebiasedDistribution, values: np.ndarray) -> np.ndarray:
    """Return the mean of `values` among the rows that each point mass of `_sample_cates` represents."""
    order = np.argsort(compute_orientation(moments) * moments.cate, kind="stable")
    weights = moments.fit.design.normalize_weights(len(order))[order]
    edges = np.linspace(0, len(order), _CATE_QUANTILE_COUNT + 1)
    totals = np.interp(edges, np.append(0, weights.cumsum()), np.append(0, (weights * values[order]).cumsum()))
    return (np.diff(totals) / np.diff(edges)).clip(0, 1)
