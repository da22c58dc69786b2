"""Data, studies and commands that many tests need."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from itedist.estimation.data import Observations

ITEDIST = str(Path(sys.executable).with_name("itedist"))
TINY_STUDY = {
    "name": "tiny",
    "replicates": 4,
    "methods": ["crf", "extended"],
    "learners": {"quick": {"n_estimators": 40}},
    "scenarios": {"main": {"extends": "main", "grid": {"n": [100], "rho": [0]}}},
}


def simulate_observations(n=300, seed=0, effect_sd=1.4):
    """Return confounded data whose effect has mean 1 + x0 and SD `effect_sd` given the features."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.integers(2, size=n)])
    treated = 1.0 * (rng.random(n) < 1 / (1 + np.exp(0.5 - 0.5 * X[:, 1])))
    effect = 1 + X[:, 0] + effect_sd * rng.normal(size=n)
    return Observations(3 + X[:, 1] + rng.normal(size=n) + treated * effect, treated, X)


def simulate_patients():
    """Return `simulate_observations(300)` as a data frame with an identifier, text and missing values."""
    Y, T, X = simulate_observations(300)[:3]
    return pd.DataFrame(
        {
            "patient_id": range(300),
            "y": Y.round(2),
            "a": T.astype(int),
            "age": pd.Series(X[:, 0].round(2)).mask(np.arange(300) % 50 == 0),
            "bmi": (1000 * X[:, 1]).round(1),
            "sex": np.where(X[:, 2], "female", "male"),
        }
    )


def edit_study(study, changes):
    """Return a copy of `study` with dotted keys set, or removed where the value is `...`."""
    study = copy.deepcopy(study)
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = study
        for parent in parents:
            section = section.setdefault(parent, {})
        if value is ...:
            del section[last]
        else:
            section[last] = value
    return study


def write_study(directory, study):
    path = directory / "study.yaml"
    if isinstance(study, str):
        path.write_text(study, encoding="utf-8")
    else:
        YAML().dump(study, path)
    return path


def run_itedist(directory, *arguments, succeeds=True, **options):
    result = subprocess.run(
        [ITEDIST, *arguments], cwd=directory, capture_output=True, text=True, timeout=600, **options
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout + result.stderr


def run_to_scores(directory, study, *arguments, **options):
    return run_itedist(
        directory, "run", write_study(directory, study).name, *arguments, "--until", "aggregate", **options
    )


def read_estimates(directory):
    return pd.read_parquet(directory / "results/tiny/estimates.parquet")
