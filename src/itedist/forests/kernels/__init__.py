"""Numba kernels shared by the regression and causal forests: sampling, splitting, tree building and prediction."""
