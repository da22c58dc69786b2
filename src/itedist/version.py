"""The package version. It has a module of its own so that subpackages need not import the public API."""

__version__ = "0.3.0"
