"""The registry of causal forests, keyed by the value of the `forest` option."""

import functools
import importlib.metadata
import pkgutil
from typing import Any, NamedTuple

_resolve_name = functools.cache(pkgutil.resolve_name)


class ForestEntry(NamedTuple):
    """A lazily imported forest class: every cluster job reads the registry, but not every job fits a forest."""

    target: str  # "module:class"
    version: int  # part of the keys of stored fits: increment it whenever results change
    library: str | None = None  # a package whose version also determines the results

    def load(self) -> Any:
        """Import and return the forest class."""
        return _resolve_name(self.target)

    def compute_fingerprint(self) -> list[object]:
        """Return the versions that determine this forest's results."""
        return [self.version, self.library and importlib.metadata.version(self.library)]


FORESTS = {
    "native": ForestEntry("itedist.forests.causal:NativeForest", version=1),
    "econml": ForestEntry("itedist.forests.econml:EconMLForest", version=1, library="econml"),
}
