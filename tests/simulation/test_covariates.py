import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, write_study
from simulation.scenarios import build_process, compute_true_values

from itedist.exceptions import InputError
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.sampling import draw_sample
from itedist.study.loader import load_study
from itedist.tabular import columns as tabular_columns

AGE = np.arange(20.0, 80.0)
COHORT = pd.DataFrame(
    {
        "age": AGE,
        "Weight (kg)": 50.25 + AGE / 2,
        "smoker": np.where(AGE < 35, "Yes", "No"),
        "blood": np.resize(["A+", "A-", "B+"], 60),
        "class": np.resize([1, 2, 3], 60),
        "sbp": np.where(AGE == 30, np.nan, 100.5 + AGE),
        "note": [f"seen on ward {i}" for i in range(60)],
    }
)


@pytest.fixture
def build_plasmode(tmp_path):
    COHORT.to_csv(tmp_path / "cohort.csv", index=False)
    return lambda **keys: build_process(tmp_path, **{"covariates": "cohort.csv", "features": ["age"]} | keys)


def test_rows_are_sampled_jointly_and_text_is_one_hot_encoded(build_plasmode):
    process = build_plasmode(
        features=["age", "Weight (kg)", "smoker", "blood"], baseline="Weight_kg + class_ * smoker_no"
    )
    sample = draw_sample(process, 2000, [0])
    features, age = sample.features, sample.features["age"]
    assert list(features) == ["age", "Weight_kg", "smoker_yes", "blood_a_1", "blood_a_2", "blood_b"]
    assert set(age) == set(AGE)
    assert np.array_equal(features["smoker_yes"], age < 35)
    assert np.array_equal(features["blood_a_2"], (age - 20) % 3 == 1)
    assert np.array_equal(sample.y0, 50.25 + age / 2 + ((age - 20) % 3 + 1) * (age >= 35))


@pytest.mark.usefixtures("reduced_truth_rows")
def test_true_values_match_the_covariate_file(build_plasmode):
    effect = AGE / 20 - 3 * (AGE < 35)
    values = compute_true_values(build_plasmode(effect="age / 20 - 3 * smoker_yes"), "ate", "sd", "pep")
    assert values == pytest.approx([effect.mean(), effect.std(), 0.75], abs=0.006)


def test_incomplete_rows_require_complete_cases(build_plasmode):
    with pytest.raises(
        InputError, match=r"1 of 60 rows have missing values, in 'sbp' \(first in row 12\).*complete_cases"
    ):
        build_plasmode(effect="sbp")
    process = build_plasmode(
        effect="sbp", covariates={"file": "cohort.csv", "complete_cases": True, "missing": "age=79"}
    )
    assert set(draw_sample(process, 2000, [0]).features["age"]) == set(AGE) - {30, 79}


def test_numeric_column_can_be_declared_categorical(build_plasmode):
    process = build_plasmode(features=["class"], covariates={"file": "cohort.csv", "categorical": ["class"]})
    assert process.features == ["class_1", "class_2", "class_3"]


def test_file_is_identified_by_content_and_read_once(build_plasmode, tmp_path, monkeypatch):
    process = build_plasmode(effect="age")
    expected, copy = draw_sample(process, 50, [0]), shutil.copy(tmp_path / "cohort.csv", tmp_path / "copy.csv")
    COHORT.assign(age=AGE + 1).to_csv(tmp_path / "cohort.csv", index=False)
    assert build_plasmode(effect="age").compute_fingerprint(["effect"]) != process.compute_fingerprint(["effect"])

    stored = DataGeneratingProcess(**json.loads(json.dumps(dataclasses.asdict(process.with_covariates_path(copy)))))
    read_paths, read_columns = [], tabular_columns.read_columns
    monkeypatch.setattr(
        tabular_columns, "read_columns", lambda *arguments: read_paths.append(arguments[0]) or read_columns(*arguments)
    )
    assert stored.compute_fingerprint(["effect"]) == process.compute_fingerprint(["effect"])
    assert all(np.array_equal(draw_sample(stored, 50, [0]).outcome, expected.outcome) for _ in range(3))
    assert read_paths == [copy]
    with pytest.raises(InputError, match="has changed"):
        draw_sample(process.with_covariates_path(shutil.copy(tmp_path / "cohort.csv", tmp_path / "new.csv")), 50, [0])


@pytest.mark.usefixtures("build_plasmode")
def test_column_replaces_inherited_variable_only_if_it_is_dropped(tmp_path):
    study = edit_study(TINY_STUDY, {"scenarios.main.covariates": {"file": "cohort.csv", "complete_cases": True}})
    with pytest.raises(InputError, match=r"sbp is both a column.*\{sbp: null\}"):
        load_study(write_study(tmp_path, study))
    study = edit_study(study, {"scenarios.main.variables.sbp": None, "scenarios.main.propensity": 0.5})
    _, (cell,) = load_study(write_study(tmp_path, study))
    assert draw_sample(cell.process, 50, [0]).features["sbp"].min() > 120


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"covariates": "cohrt.csv"}, "covariates: cohrt.csv: no such file.*did you mean 'cohort.csv'"),
        ({"covariates": "../cohort.csv"}, "inside the study directory"),
        ({"covariates": {"file": "cohort.csv", "categorical": ["clas"]}}, "did you mean 'class'"),
        ({"effect": "weight_kg"}, "effect: unknown name 'weight_kg'.*did you mean 'Weight_kg'"),
        ({"features": ["aeg"]}, "features: unknown name 'aeg'"),
        ({"effect": "smoker"}, "effect: smoker is categorical; use its indicators: smoker_no, smoker_yes"),
        ({"features": ["note"]}, "column 'note'"),
        ({"features": ["x"]}, "no formula or feature uses any of its columns"),
        ({"effect": "log(age - 20)"}, "effect: the formula gives infinity"),
        ({"effect": "class_", "cate": "class_"}, "cate: must be a function of the features"),
    ],
)
def test_invalid_covariates_are_rejected(build_plasmode, keys, expected):
    with pytest.raises(InputError, match=expected):
        build_plasmode(**keys)
