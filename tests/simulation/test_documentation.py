"""Tests of docs/reference/scenarios.md, and of the user estimand in docs/how-to/published-design.md."""

import re

import pytest
from helpers import write_study
from in_process import read_result_table, run_study
from simulation.scenarios import compute_true_values
from test_guides import read_code_blocks

from itedist.estimation.estimands import ESTIMANDS
from itedist.estimation.methods.registry import STUDY_METHODS
from itedist.resources import BUILTIN_STUDIES, RESOURCE_DIRECTORY
from itedist.simulation.evaluator import DISTRIBUTIONS, FUNCTIONS
from itedist.study.loader import load_study
from itedist.study.schema import Study
from itedist.study.validation import check_cells

REFERENCE = (RESOURCE_DIRECTORY / "docs/reference/scenarios.md").read_text("utf-8")


@pytest.mark.usefixtures("reduced_truth_rows")
@pytest.mark.parametrize(
    ("name", "feature_counts", "ate"), [("leaves", [3] * 6, 0.5), ("plasmode", [3], 1), ("schools", [1], 0.75)]
)
def test_example_has_documented_features_and_ate(tmp_path, name, feature_counts, ate):
    rows = [f"{30 + i},{'No' if i % 3 else 'Yes'},{60.5 + i % 7}" for i in range(30)]
    (tmp_path / "cohort.csv").write_text("\n".join(["age,smoker,Weight (kg)", *rows]))
    _, cells = load_study(
        write_study(tmp_path, re.search(rf"```yaml\n(name: {name}\n.*?)```", REFERENCE, re.DOTALL)[1])
    )
    assert check_cells(cells) == feature_counts
    assert compute_true_values(cells[0].process, "ate") == pytest.approx([ate], abs=0.008)


def test_reference_names_every_function_distribution_estimand_method_and_study():
    names = [*FUNCTIONS, *DISTRIBUTIONS, *ESTIMANDS, *STUDY_METHODS, *BUILTIN_STUDIES]
    assert [name for name in names if not re.search(rf"`{name}[`(]", REFERENCE)] == []


def test_schema_describes_every_key_for_generated_reference():
    schema = Study.model_json_schema()
    fields = [item for mapping in (schema, *schema["$defs"].values()) for item in mapping.get("properties", {}).items()]
    assert len(fields) > len(Study.model_fields)
    assert [key for key, field in fields if not field.get("description")] == []


@pytest.mark.usefixtures("reduced_truth_rows")
def test_python_scenario_and_own_estimand_run(tmp_path):
    (tmp_path / "design.py").write_text(read_code_blocks("how-to/published-design.md", "python")[1])
    run_study(tmp_path, read_code_blocks("how-to/published-design.md", "yaml")[1])
    summary = read_result_table(tmp_path, "summary.csv").set_index(["method", "estimand"]).sort_index()
    assert summary.loc[("crude", "risk_ratio"), "truth"].tolist() == pytest.approx([1, 2], abs=0.01)
    assert (summary.loc[("crude", "risk_ratio"), "bias"] > 0).all()  # confounding
    assert summary.loc[("crf", "ate"), "truth"].tolist() == pytest.approx([0, 0.2], abs=0.002)
    assert summary.loc[("crf", "risk_ratio"), ["replicates", "failures"]].to_numpy().tolist() == [[0, 0]] * 2
