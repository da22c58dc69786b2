import json

import jsonschema
import pytest
from helpers import TINY_STUDY, edit_study, write_study

from itedist.pipeline.preflight import build_manifest
from itedist.study.loader import load_study
from itedist.study.resolved import MethodEntry, ResolvedStudy
from itedist.study.schema import Study
from itedist.study.user_files import list_python_targets, split_target

ALL_OPTIONS = {
    "methods": ["crf", {"name": "extended", "label": "Ours"}, {"name": "dr", "python": "./code/mine.py:estimate"}],
    "estimands": ["sd", "quantile(.1)", "quantile(0.10)", "cate_rmse"],
    "reference": "dr",
    "labels": {"rho": "ρ", "min_node_size": "Leaf size"},
    "bootstrap": {"stop_early": True},
    "learners.quick": {"min_node_size": [5, 20], "orthogonalize": [True, False], "label": "Forests"},
    "learners.mixed": {"nuisances": "blended", "propensity": "known", "bootstrap": {"stop_early": False}},
    "learners.own": {"outcome": {"python": "code/mine.py:make", "params": {"depth": None}}, "bootstrap": None},
    "scenarios.main.grid": [{"rho": 0, "n": 100}, {"n": [200, 300], "rho": 0.5}, {"n": 100, "rho": 0.0}],
}


@pytest.fixture
def load_from_file(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text("raise SystemExit('reading a study runs no code')")
    return lambda study: load_study(write_study(tmp_path, study))


def test_grid_lists_and_sweeps_expand_to_expected_cells(load_from_file):
    study, cells = load_from_file(edit_study(TINY_STUDY, ALL_OPTIONS))
    resolved_study = ResolvedStudy(study.to_resolved_dict())
    points = [{"n": 100, "rho": 0}, {"n": 200, "rho": 0.5}, {"n": 300, "rho": 0.5}]
    swept = [{"min_node_size": size, "orthogonalize": flag} for size in (5, 20) for flag in ("true", "false")]
    variants = [*({"learner": "quick"} | setting for setting in swept), {"learner": "mixed"}, {"learner": "own"}]
    expected = [{"scenario": "main"} | point | variant for point in points for variant in variants]
    assert [list(cell.labels.items()) for cell in cells] == [list(labels.items()) for labels in expected]
    assert (resolved_study.list_grid_points("main"), resolved_study.list_variants("main")) == (points, variants)
    assert [cell.stop_early for cell in cells[:6]] == [True] * 4 + [False] * 2
    assert (cells[3].settings["min_node_size"], cells[3].settings["orthogonalize"]) == (20, False)
    assert cells[4].settings["nuisances"] == "blended"
    assert cells[5].settings["models"] == {"outcome": {"python": "code/mine.py:make", "params": {"depth": None}}}


def test_resolved_study_round_trips(load_from_file):
    study, cells = load_from_file(edit_study(TINY_STUDY, ALL_OPTIONS))
    resolved = json.loads(json.dumps(study.to_resolved_dict()))
    resolved_study = ResolvedStudy(resolved)
    user_method = MethodEntry("dr", "code/mine.py:estimate")
    assert resolved_study.methods == [MethodEntry("crf"), MethodEntry("extended", label="Ours"), user_method]
    assert (resolved_study.estimands, resolved_study.reference) == (["sd", "quantile(.1)", "cate_rmse"], "dr")
    assert [resolved_study.get_column_label(column) for column in ("rho", "n")] == ["ρ", None]
    assert {split_target(target)[0] for target in list_python_targets(study.to_resolved_dict()).values()} == {
        "code/mine.py"
    }
    assert load_from_file(resolved)[1] == cells
    for document in (resolved, edit_study(TINY_STUDY, ALL_OPTIONS)):
        jsonschema.validate(document, Study.model_json_schema())


def test_format_1_study_keeps_its_defaults_and_settings(load_from_file):
    study, (cell,) = load_from_file(edit_study(TINY_STUDY, {"methods": ..., "learners.quick.outcome": "Ridge"}))
    resolved_study = ResolvedStudy(study.to_resolved_dict())
    assert (resolved_study.method_names, resolved_study.estimands) == (
        ["crf", "extended", "debiased"],
        ["ate", "sd", "pep"],
    )
    assert cell.settings == {
        "forest": "native",
        "n_estimators": 40,
        "min_node_size": 5,
        "orthogonalize": True,
        "known_propensity": False,
        "models": {"outcome": {"model": "Ridge", "params": {}}},
    }


def test_grid_name_matching_newer_result_column_is_prefixed(load_from_file):
    _, (cell,) = load_from_file(
        edit_study(TINY_STUDY, {"scenarios.main.grid.mean": 2, "scenarios.main.effect": "mean"})
    )
    assert cell.labels == {"scenario": "main", "n": 100, "rho": 0, "grid_mean": 2, "learner": "quick"}


def test_label_is_inherited_only_by_unchanged_scenario_of_same_name(load_from_file):
    changed = {"extends": "constant_effect", "effect": 2}
    study, _ = load_from_file(
        edit_study(TINY_STUDY, {"scenarios.other": {"extends": "main"}, "scenarios.constant_effect": changed})
    )
    assert list(map(ResolvedStudy(study.to_resolved_dict()).get_scenario_label, study.scenarios)) == [
        "Main",
        "other",
        "constant_effect",
    ]


def test_scalars_follow_yaml_1_2(load_from_file):
    study, cells = load_from_file(
        "name: 2027-01-05\nseed: 0123\nreplicates: 0100\n"
        "scenarios: {no: {extends: main, grid: {n: 1e2, rho: 0, on: [-.5, +.5e1, 010, 1., 1_000]}, effect: on}}"
    )
    assert (study.name, study.seed, study.replicates, cells[0].scenario) == ("2027-01-05", 123, 100, "no")
    assert [cell.process.grid["on"] for cell in cells] == [-0.5, 5, 10, 1, 1000]


def test_bom_crlf_and_number_formats_give_same_manifest(tmp_path):
    canonical = (
        "replicates: {200: 1000}\nscenarios:\n  main: {extends: main, grid: {n: [200], rho: [1]}, replicates: 2000}\n"
    )
    variant = (
        canonical.replace("1000", "1e3").replace("2000", "2_000").replace("[200]", "[2.0e2]").replace("[1]", "[1, 1.0]")
    )
    assert build_manifest(write_study(tmp_path, "\ufeff" + variant.replace("\n", "\r\n"))) == build_manifest(
        write_study(tmp_path, canonical)
    )


def test_sweep_gives_one_method_for_each_combination_and_loads_again(tmp_path):
    (tmp_path / "mine.py").touch()
    method = {
        "name": "net",
        "python": "mine.py:fit",
        "params": {"a": [1, 2]},
        "sweep": {"k": [[3, 4], "x/y"], "b": True},
    }
    resolved = load_study(write_study(tmp_path, TINY_STUDY | {"methods": [method]}))[0].to_resolved_dict()
    assert {entry.name: entry.params for entry in ResolvedStudy(resolved).methods} == {
        "net, k=[3, 4], b=true": {"a": [1, 2], "k": [3, 4], "b": True},
        "net, k=x_y, b=true": {"a": [1, 2], "k": "x/y", "b": True},
    }
    assert load_study(write_study(tmp_path, resolved))[0].to_resolved_dict() == resolved
