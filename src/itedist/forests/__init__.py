"""Honest forests with out-of-bag predictions, independent of estimands, studies and files."""

# A tree samples half of the clusters, and divides them into a splitting half and an estimation half.
MIN_CLUSTERS = 4
