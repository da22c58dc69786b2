"""The fit of the untreated residuals plus a deviation to the treated residuals."""

import math
from typing import NamedTuple

import numpy as np

from itedist.estimation.deconvolution.gaussians import Mixtures

_PERIOD = 16.0
_FREQUENCY_STEP = 2 * math.pi / _PERIOD
_MAX_RESIDUAL = 6.8  # a larger residual would wrap around the period
_LIKELIHOOD_POWER = 0.75  # below 1 because the residuals include the nuisance models' errors
_KERNEL_CUTOFF = math.sqrt(2 * math.log(1e4))  # beyond it, a Gaussian's Fourier transform is below 1e-4


class ArmResiduals(NamedTuple):
    residuals: np.ndarray
    weights: np.ndarray  # they sum to 1
    effective_size: float

    @property
    def variance(self) -> float:
        return float(np.sum(self.weights * (self.residuals - np.sum(self.weights * self.residuals)) ** 2))


class Likelihood:
    """The likelihood of the deviation's distribution. Residuals are in units of the larger arm SD."""

    def __init__(self, untreated: ArmResiduals, treated: ArmResiduals) -> None:
        # Smoothing both arms with the same kernel causes no bias. A small untreated arm needs a wider kernel.
        untreated_sd = math.sqrt(untreated.variance)
        self._kernel_sd = max(max(0.3, untreated.effective_size**-0.2) * untreated_sd, 0.1)
        self._frequency_count = math.ceil(_KERNEL_CUTOFF / self._kernel_sd / _FREQUENCY_STEP)
        # The quadrature points are one kernel SD apart, and span the support of the treated density.
        lower, upper = np.clip([treated.residuals.min(), treated.residuals.max()], -_MAX_RESIDUAL, _MAX_RESIDUAL)
        points = np.arange(lower - 3 * self._kernel_sd, upper + 3.5 * self._kernel_sd, self._kernel_sd)
        inverse_transform = np.exp(1j * _FREQUENCY_STEP * np.outer(points, np.arange(self._frequency_count))) / _PERIOD
        inverse_transform[:, 1:] *= 2  # the negative frequencies are complex conjugates
        convolution = inverse_transform * self._transform_residuals(untreated)
        self._convolution = np.hstack([convolution.real, -convolution.imag])

        # The minimum density limits the influence of an outlier.
        self._min_density = 2 / min(untreated.effective_size, treated.effective_size) / _PERIOD
        treated_density = (inverse_transform @ self._transform_residuals(treated)).real.clip(0) + self._min_density
        # The untreated arm's sampling error has a relative weight of 1 for a narrow peak, and of its variance for the
        # mean. Its SD is the geometric mean of the two.
        sample_size = 1 / (1 / treated.effective_size + untreated_sd / untreated.effective_size)
        self._counts = _LIKELIHOOD_POWER * sample_size * self._kernel_sd * treated_density

    def __call__(self, deviations: Mixtures) -> np.ndarray:
        """Return the log likelihood of each mixture, up to a constant."""
        parts = deviations.compute_transform_parts(_FREQUENCY_STEP, self._frequency_count)
        densities = self._convolution @ parts.reshape(2 * self._frequency_count, -1)
        return self._counts @ np.log(np.maximum(densities, 0) + self._min_density)

    def _transform_residuals(self, arm: ArmResiduals) -> np.ndarray:
        """Return the Fourier transform of an arm's kernel density estimate."""
        residuals = arm.residuals.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
        # Each row is a mixture of its own, because the transform is vectorized over mixtures.
        kernels = Mixtures(arm.weights[None], residuals[None], np.array(self._kernel_sd))
        real, imaginary = kernels.compute_transform_parts(_FREQUENCY_STEP, self._frequency_count).sum(axis=2)
        return real + 1j * imaginary
