"""Simulation of datasets and true values from a scenario's formulas."""

# Both versions are hashed into storage keys. Increment one whenever the samples or the true values change.
SAMPLE_VERSION = 1
TRUTH_VERSION = 2
