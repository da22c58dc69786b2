"""Jinja environments that escape user-supplied text for HTML, LaTeX and Markdown."""

import functools
import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pylatexenc.latexencode import unicode_to_latex


def _finalize_latex(value: object) -> str:
    """Escape `value` for LaTeX, unless the template marked it as safe."""
    return value if isinstance(value, Markup) else _escape_latex(str(value))


@functools.cache
def _escape_latex(text: str) -> str:
    text = unicode_to_latex(" ".join(text.split()), unknown_char_policy="replace", unknown_char_warning=False)
    return text.replace("|", r"\textbar{}")


def _escape_markdown(value: object) -> str:
    return re.sub(r"([\\`*_<>|&$~]|\](?=[(\[]))", r"\\\1", " ".join(str(value).split()))


_BASE_ENVIRONMENT = Environment(
    loader=PackageLoader("itedist.reporting"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
HTML = _BASE_ENVIRONMENT.overlay(autoescape=True)
MARKDOWN = _BASE_ENVIRONMENT.overlay(finalize=_escape_markdown)
LATEX = _BASE_ENVIRONMENT.overlay(
    finalize=_finalize_latex,
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
)
