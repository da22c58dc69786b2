"""Helpers that build a validated process from scenario keys and compute its true values."""

from helpers import write_study

from itedist.estimation.estimands import parse_estimand
from itedist.simulation.truth import compute_truth
from itedist.study.loader import load_study
from itedist.study.validation import check_cells

BASE_SCENARIO = {"grid": {"n": 1000}, "features": ["x"], "propensity": 0.5, "baseline": "normal(0, 1)", "effect": 1}


def build_process(directory, variables=None, **keys):
    """Return the validated process of a one-cell study whose scenario overrides `BASE_SCENARIO`."""
    scenario = BASE_SCENARIO | {"variables": {"x": "normal(0, 1)"} | (variables or {})} | keys
    _, cells = load_study(write_study(directory, {"scenarios": {"example": scenario}}))
    check_cells(cells)
    return cells[0].process


def compute_true_values(process, *names):
    """Return the true value of each estimand, or the reason why it is withheld."""
    estimands = [parse_estimand(name) for name in names]
    truth = compute_truth(process, estimands)
    assert {key for key, value in truth["values"].items() if value is None} == set(truth["withheld"])
    return [(truth["values"] | truth["withheld"])[estimand.key] for estimand in estimands]
