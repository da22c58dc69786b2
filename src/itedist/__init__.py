"""Estimate the distribution of the individual treatment effect with causal forests."""

import importlib
from typing import TYPE_CHECKING, Any

from itedist.version import __version__ as __version__

if TYPE_CHECKING:
    from itedist.estimator.forest import ExtendedCausalForest, OverlapWarning
    from itedist.pipeline.export import refit_replicate


__all__ = ["ExtendedCausalForest", "OverlapWarning", "refit_replicate"]

# Imported on first use: every cluster job imports this package, and most do not need scikit-learn.
_PUBLIC_MODULES = {
    "ExtendedCausalForest": "itedist.estimator.forest",
    "OverlapWarning": "itedist.estimator.forest",
    "refit_replicate": "itedist.pipeline.export",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'itedist' has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC_MODULES[name]), name)
