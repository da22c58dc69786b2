"""A study with a user-defined method, and a helper that writes the method's source file."""

from helpers import TINY_STUDY, edit_study

USER_METHOD = {"name": "mine", "python": "mine.py:estimate"}
USER_STUDY = edit_study(TINY_STUDY, {"methods": ["crf", "extended", USER_METHOD]})
MEAN_DIFFERENCE = "data.outcome[data.treatment == 1].mean() - data.outcome[data.treatment == 0].mean()"


def write_user_method(directory, body, header="import numpy as np"):
    """Write mine.py, with `body` on line 3."""
    (directory / "mine.py").write_text(f"{header}\ndef estimate(data, **params):\n    {body}\n")
