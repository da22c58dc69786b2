import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from itedist.reporting.artifacts import list_artifacts

VALUES = st.lists(st.integers(1, 99), min_size=1, max_size=6, unique=True)
SINGLE_POINTS = st.fixed_dictionaries(dict.fromkeys("na", VALUES.map(lambda values: values[:1])))
GRIDS = st.fixed_dictionaries(dict.fromkeys("na", VALUES)) | st.lists(SINGLE_POINTS, min_size=1)
NAMES = st.text("aA .é-2", min_size=1, max_size=3) | st.sampled_from(["overview", "methods", "density"])


def make_study(scenarios, **overrides):
    defaults = {"methods": ["crf", "extended"], "estimands": ["ate", "sd", "pep"], "learners": {"x": {}}}
    return defaults | {"replicates": 100, "scenarios": scenarios} | overrides


def list_figure_stems(study, **options):
    return {artifact.stem for artifact in list_artifacts(study, **options) if artifact.directory == "figures"}


@settings(max_examples=40, deadline=None)
@given(grid=GRIDS, scenarios=st.sets(NAMES, min_size=1, max_size=3), methods=st.sets(NAMES, min_size=1, max_size=3))
def test_list_artifacts_covers_each_cell_once_with_unique_file_names(grid, scenarios, methods):
    learners = {"x": {"min_node_size": [1, 5]}, "X": {}}
    estimands = ["below(1)", "below(-1)", "below(.1)", "sd"]
    study = make_study(
        {name: {"grid": grid} for name in scenarios}, methods=[*methods], learners=learners, estimands=estimands
    )
    artifacts = list_artifacts(study, include_supplementary=True)
    files = [file.lower() for artifact in artifacts for file in artifact.files]
    assert len(files) == len(set(files))
    assert {file.lower() for artifact in list_artifacts(study) for file in artifact.files} <= set(files)

    products = grid if isinstance(grid, list) else [grid]
    points = {point for product in products for point in itertools.product(product["a"], product["n"])}
    expected = sorted((name, *point, size) for name in scenarios for point in points for size in (0, 1, 5))
    method, x_axis = min(methods), next(artifact.subject for artifact in artifacts if artifact.kind == "performance")
    if x_axis == "min_node_size":  # the grid has one point, so no figure has it on the x axis
        assert len(points) == 1
        x_axis = None
    for kind, subjects in (("table", [method]), ("density", [method]), ("zip", learners), ("performance", [x_axis])):
        actual = [
            (cell.scenario, cell.values["a"], cell.values["n"], cell.values.get("min_node_size", 0))
            for artifact in artifacts
            if artifact.kind == kind and artifact.subject in subjects and "sd" in artifact.estimands
            for cell in artifact.cells
        ]
        assert sorted(actual) == (expected if all(subjects) else [])


def test_list_artifacts_keeps_released_file_names():
    scenario = {"cate": "x", "grid": {"n": [200, 2000], "rho": [0, 1]}}
    study = make_study({"other": scenario, "main": scenario})
    stems = {artifact.stem for artifact in list_artifacts(study)}
    assert stems >= {"table1", "table2", "figure1", "figure2", "figure3", "main-performance-n", "main-zip-x"}
    assert "other-crf" in stems
    manuscript_stems = list_figure_stems(study, include_supplementary=True)
    assert manuscript_stems >= {"other-truth", "other-density-extended", "other-performance-rho"}


def test_list_artifacts_shows_single_cell_scenarios_in_overview_figures():
    study = make_study({name: {"grid": {"n": [500]}} for name in "abcd"}, methods=["crf", "extended", "debiased"])
    overview_stems = {"overview-ate", "overview-sd", "overview-pep", "overview-density"}
    assert list_figure_stems(study) == {"figure2", "figure3", "a-zip-x"} | overview_stems
    assert not any("performance" in stem for stem in list_figure_stems(study, include_supplementary=True))


def test_list_artifacts_draws_scores_against_longest_axis_only():
    study = make_study({"s": {"grid": {"n": [50, 90], "rho": [0.1, 0.2, 0.3]}}})
    assert {stem for stem in list_figure_stems(study) if "performance" in stem} == {"s-performance-rho"}


def test_list_artifacts_omits_zip_plots_of_few_replicates():
    study = make_study({"s": {"grid": {"n": [50, 90], "a": [1, 2, 3, 4, 5]}}}, replicates={"50": 10, "default": 50})
    (page,) = (artifact for artifact in list_artifacts(study) if artifact.kind == "zip")
    assert ({cell.values["n"] for cell in page.cells}, page.page_count) == ({90}, 1)


def test_list_artifacts_uses_swept_settings_and_cell_lists_as_x_axes():
    grid = [{"n": [500], "p": [0.1]}, {"n": [2000], "p": [0.5]}]
    artifacts = list_artifacts(make_study({"s": {"grid": grid}}, learners={"x": {"min_node_size": [5, 20]}}))
    axes = {artifact.stem: artifact.x_parameters for artifact in artifacts if artifact.kind == "performance"}
    assert axes == {"s-performance-cells": ["p", "n"], "s-performance-min_node_size": ["min_node_size"]}


def test_list_artifacts_separates_learners_with_unequal_replicate_limits():
    for replicate_limit, expected_page_count in ((None, 1), (10, 2)):
        study = make_study({"s": {"grid": {"n": [50, 90]}}}, learners={"x": {}, "y": {"replicates": replicate_limit}})
        assert sum(artifact.kind == "performance" for artifact in list_artifacts(study)) == expected_page_count
