import importlib.metadata

import pytest

from itedist.storage import keys

# The versions that were installed when the format 2 keys were computed.
LIBRARY_VERSIONS = {"econml": "0.17.1", "scikit-learn": "1.9.1"}


@pytest.fixture
def pinned_library_versions(monkeypatch):
    """Make keys hash `LIBRARY_VERSIONS` instead of the installed versions."""
    get_installed_version = importlib.metadata.version

    def get_version(name):
        return LIBRARY_VERSIONS.get(name) or get_installed_version(name)

    monkeypatch.setattr(importlib.metadata, "version", get_version)
    # Bypass both caches, so that no version is shared with another test.
    monkeypatch.setattr(keys, "_get_package_version", get_version)
    monkeypatch.setattr(keys, "_get_forest_fingerprint", keys._get_forest_fingerprint.__wrapped__)
