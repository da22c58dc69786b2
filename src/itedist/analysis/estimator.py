"""The module path of the class in pickles of formats 1 and 2, which `pickle.load` imports before any other."""

from itedist.estimator.forest import ExtendedCausalForest
from itedist.estimator.migration import register_legacy_classes

__all__ = ["ExtendedCausalForest"]

register_legacy_classes()
