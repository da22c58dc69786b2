"""Estimators of the ATE and of the distribution of the individual effect. They read and write no files."""

NUISANCE_KINDS = ("forest", "blended")
STACK_VERSION = 3  # increment it whenever results with `nuisances="blended"` change


def count_nuisance_trees(causal_tree_count: int) -> int:
    """Return the number of trees in a nuisance forest, as grf chooses it."""
    return max(50, causal_tree_count // 4)
