"""Batches of Gaussian mixtures, and their Fourier transforms."""

import math
from typing import NamedTuple

import numpy as np

from itedist.forests.kernels.jit import compile_kernel


class Mixtures(NamedTuple):
    """A batch of Gaussian mixtures. Each array broadcasts to (components, mixtures). An SD of 0 is a point mass."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def take(self, indices: np.ndarray) -> Mixtures:
        return Mixtures(*(array[:, indices] if array.ndim else array for array in self))

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each mixture's mean and variance."""
        mean = (self.weights * self.means).sum(axis=0)
        return mean, (self.weights * ((self.means - mean) ** 2 + self.sds**2)).sum(axis=0)

    def transform(self, step: float, frequency_count: int) -> np.ndarray:
        """Return the Fourier transforms at multiples of `step`, with shape (mixtures, frequency_count)."""
        real, imaginary = self.compute_transform_parts(step, frequency_count)
        return (real + 1j * imaginary).T

    def compute_transform_parts(self, step: float, frequency_count: int) -> np.ndarray:
        """Return the real and imaginary parts of `transform`, with shape (2, frequency_count, mixtures)."""
        weights, means, sds = (np.array(array, float, order="C") for array in np.broadcast_arrays(*self))
        parts, buffer = np.zeros((2, frequency_count, weights.shape[1])), np.empty((4, weights.shape[1]))
        _accumulate_transforms(weights, step * means, np.exp(-0.5 * (sds * step) ** 2), buffer, parts)
        return parts


@compile_kernel
def _accumulate_transforms(
    weights: np.ndarray, phases: np.ndarray, decays: np.ndarray, buffer: np.ndarray, parts: np.ndarray
) -> None:
    """Add weight · decay^(k²) · exp(−ik · phase) to `parts` at each frequency index k."""
    # A recurrence replaces the exponentials. The innermost loops are over mixtures, so that they are vectorized.
    real, imaginary, ratio_real, ratio_imaginary = buffer[0], buffer[1], buffer[2], buffer[3]
    for component in range(len(weights)):
        decay, phase = decays[component], phases[component]
        for index in range(len(real)):
            real[index], imaginary[index] = weights[component, index], 0.0
            ratio_real[index] = decay[index] * math.cos(phase[index])
            ratio_imaginary[index] = -decay[index] * math.sin(phase[index])
        for frequency in range(parts.shape[1]):
            real_sum, imaginary_sum = parts[0, frequency], parts[1, frequency]
            for index in range(len(real)):
                real_sum[index] += real[index]
                imaginary_sum[index] += imaginary[index]
            for index in range(len(real)):
                a, b, c, d = real[index], imaginary[index], ratio_real[index], ratio_imaginary[index]
                real[index], imaginary[index] = a * c - b * d, a * d + b * c
                ratio_real[index], ratio_imaginary[index] = c * decay[index] ** 2, d * decay[index] ** 2
