"""Sphinx configuration of the manual. `make docs` builds it."""

import sys
from pathlib import Path

from itedist import __version__

sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project = "itedist"
author = "The itedist authors"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc", "reference_pages"]
exclude_patterns = ["_build", "_generated"]
default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"itedist {release}"
html_show_copyright = False
