import pytest
from reporting.synthetic import SCENARIO, SMALL_STUDY, find_artifact, make_results, make_user_method

from itedist.reporting.captions import format_note
from itedist.reporting.index import ResultsIndex
from itedist.reporting.tables import build_table

GRID_SCENARIO = SCENARIO | {"grid": {"n": [100, 200]}}
STUDY = SMALL_STUDY | {"estimands": ["sd"], "scenarios": {"s": GRID_SCENARIO}}


def build_first_table(results, kind="table"):
    """Return the last entry of each row as text, and the note."""
    index, artifact = ResultsIndex(results), find_artifact(results, kind)
    blocks = build_table(index, artifact).blocks
    return [" ".join(row.entries[-1]).strip() for row in blocks[0].rows], format_note(index, artifact, blocks)


@pytest.mark.parametrize(
    ("changes", "expected_count", "expected_advice"),
    [
        ({}, 2, "add “bootstrap: {resamples: 200}” to the study file, and run"),
        ({"bootstrap": {"replicates": {100: 5, "default": 0}}}, 1, "set bootstrap.replicates above 0 for n = 200, and"),
        (
            {"bootstrap": {}, "scenarios": {"s": GRID_SCENARIO | {"bootstrap": None}}},
            2,
            "bootstrap, set scenarios.s.bootstrap to “{resamples: 200}”, and run",
        ),
        (
            {"bootstrap": {}, "learners": {"slow": {"bootstrap": {"replicates": {100: 0, 200: 0}}}}},
            2,
            "bootstrap, set learners.slow.bootstrap.replicates above 0 for n = 100 and 200, and run",
        ),
    ],
)
def test_missing_coverage_names_key_that_prevents_bootstrap(tmp_path, changes, expected_count, expected_advice):
    entries, note = build_first_table(make_results(tmp_path, STUDY | changes, needs_bootstrap=True))
    assert entries.count("needs bootstrap") == expected_count
    assert expected_advice in note


def test_complete_table_has_no_advice(tmp_path):
    _, note = build_first_table(make_results(tmp_path, STUDY | {"bootstrap": {}}, needs_bootstrap=True))
    assert "To fill" not in note


def test_missing_difference_names_key_of_first_learner(tmp_path):
    study = STUDY | {"bootstrap": {}, "learners": {"first": {"bootstrap": None}, "second": {}}}
    entries, note = build_first_table(make_results(tmp_path, study, needs_bootstrap=True), "learners")
    assert entries == ["needs bootstrap"] * 2
    assert "set learners.first.bootstrap to" in note


def test_missing_estimate_names_keys_to_return(tmp_path):
    study = STUDY | {"methods": [make_user_method("dr")], "estimands": ["ate", "sd", "ite_width"]}
    entries, note = build_first_table(make_results(tmp_path, study, outputs={"dr": ["ate"]}))
    assert entries == ["–"] * 2
    assert "return “sd” and “test_ite_interval” from mine.py:estimate" in note
