import pytest
from reporting.synthetic import SCENARIO, SPECIAL_LABEL, SPECIAL_NAME, find_artifact, make_results, make_user_method

from itedist.reporting.figures import rendering
from itedist.reporting.index import ResultsIndex
from itedist.reporting.writer import write_manuscript, write_report

STUDY = {
    "replicates": 30,
    "methods": ["crf", "extended", make_user_method("dr", label=SPECIAL_LABEL), make_user_method("broken")],
    "estimands": ["ate", "sd", "below(-1)", "distance"],
    "learners": {"forests": {"min_node_size": [5, 20], "label": "Grown"}},
    "labels": {"p": "Share " + SPECIAL_LABEL},
    "scenarios": {
        SPECIAL_NAME: SCENARIO | {"grid": [{"n": 100, "p": 0.1}, {"n": 200, "p": 0.5}], "propensity": "p"},
        "heavy": SCENARIO | {"label": "Heavy tails"},
    },
}
BENCHMARK_STUDY = {
    "replicates": 50,
    "level": 0.9,
    "methods": [
        *("crf", "extended", "debiased", "mixture", "s_learner", "t_learner", "x_learner", "dr_learner", "linear_dml"),
        make_user_method("grf", sweep={"depth": [2, 4]}),
    ],
    "estimands": ["ate", "sd", "cate_rmse", "ite_coverage", {"name": "risk_ratio", "python": "mine.py:estimate"}],
    "scenarios": {name: SCENARIO | {"grid": {"n": [500, 2000]}} for name in ("smooth", "spike")},
}


@pytest.fixture(scope="session")
def benchmark_results(tmp_path_factory):
    """Return the results of eleven methods, with a user's estimand and a level other than the default."""
    return make_results(tmp_path_factory.mktemp("benchmark"), BENCHMARK_STUDY)


@pytest.fixture(scope="session")
def report_directory(tmp_path_factory):
    """Return a results directory with a report and a manuscript. All figures share one image, for speed."""
    directory = tmp_path_factory.mktemp("report")
    results = make_results(directory, STUDY, outputs={"dr": ["ate"]}, withheld=[("heavy", "sd")], failing=["broken"])
    files = rendering.render_figure(ResultsIndex(results), find_artifact(results, "density"), "", "", for_print=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rendering, "render_figure", lambda *_: files)
        write_report(directory, results)
        write_manuscript(directory, results)
    return directory
