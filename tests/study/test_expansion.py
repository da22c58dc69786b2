import pytest
from helpers import TINY_STUDY, edit_study, write_study

from itedist.pipeline.preflight import build_manifest


def build_cells(tmp_path, changes):
    return build_manifest(write_study(tmp_path, edit_study(TINY_STUDY, changes))).cells


def compute_fit_key(tmp_path, changes):
    return build_cells(tmp_path, changes)[0].methods["extended"].key


@pytest.mark.parametrize(
    "changes",
    [
        {"scenarios.main.effect": "(0.45+0.1*sex)+0.150*sbp+u1"},
        {"scenarios.main.cate": None},
        {"learners.quick.nuisances": "forest", "learners.quick.min_node_size": [5, 9], "learners.quick.label": "Q"},
        {"scenarios.main.variables.unused": "normal(0, 1)"},
        {"methods": ["extended", "crf"], "replicates": 9, "name": "other"},
        {"learners": {"renamed": {"n_estimators": {100: 40, "default": 7}, "min_node_size": 5}}},
    ],
)
def test_irrelevant_change_preserves_fit_key(tmp_path, changes):
    assert compute_fit_key(tmp_path, changes) == compute_fit_key(tmp_path, {})


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 2},
        {"scenarios.main.variables.u0": "normal(0, 2)"},
        {"scenarios.main.features": ["sex", "sbp"]},
        {"learners.quick.min_node_size": 4},
        {"learners.quick.propensity": "known"},
        {"learners.quick.forest": "econml"},
        {"learners.quick.nuisances": "blended"},
        {"scenarios.main.cluster_size": 5},
    ],
)
def test_relevant_change_alters_fit_key(tmp_path, changes):
    assert compute_fit_key(tmp_path, changes) != compute_fit_key(tmp_path, {})


def test_scenario_overrides_counts_and_learner_caps_them(tmp_path):
    changes = {
        "bootstrap": {"resamples": 50},
        "learners.capped": {"replicates": 6, "bootstrap": {"replicates": 2, "resamples": 99}},
        "learners.plain": {"replicates": 99, "bootstrap": None},
        "scenarios.main.replicates": 10,
        "scenarios.other": {"extends": "main", "bootstrap": None, "learners": ["quick"]},
    }
    counts = [(cell.replicates, cell.bootstrapped, cell.resamples) for cell in build_cells(tmp_path, changes)]
    assert counts == [(10, 10, 50), (6, 2, 50), (10, 0, 0), (10, 0, 0)]


@pytest.mark.parametrize(
    ("key", "value", "is_inherited"), [("propensity", 0.5, True), ("effect", 1, False), ("variables.u1", 0, False)]
)
def test_inherited_cate_is_dropped_when_its_inputs_change(tmp_path, key, value, is_inherited):
    (cell,) = build_cells(tmp_path, {f"scenarios.main.{key}": value})
    assert ("cate" in cell.process.formulas) == is_inherited
    assert not cell.shipped
