"""The scores of predictions for test rows, comparators, withheld replicates and a study's own estimands."""

import dataclasses
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, write_study
from in_process import count_new_fits, read_result_table, run_study
from pipeline.user_methods import USER_METHOD, write_user_method
from scipy import stats

from itedist import refit_replicate
from itedist.estimation.methods.registry import COMPARATORS, METHODS
from itedist.exceptions import InputError
from itedist.pipeline.jobs import method_runner
from itedist.pipeline.jobs.score import load_cell_scores
from itedist.simulation import sampling, truth
from itedist.storage.index import FitIndex
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

LINEAR_STUDY = {
    "name": "tiny",
    "replicates": 4,
    "methods": [USER_METHOD],
    "estimands": ["cate_rmse", "cate_coverage", "cate_width", "ite_coverage", "ite_width"],
    "learners": {"quick": {"n_estimators": 40}},
    "scenarios": {
        "linear": {
            "grid": {"n": 100},
            "variables": {"x": "normal(0, 1)"},
            "features": "x",
            "propensity": "normal_cdf(x / 2)",
            "baseline": "normal(0, 0.5)",
            "effect": "1 + 2 * x + normal(0, 0.5)",
            "cate": "1 + 2 * x",
        }
    },
}


@pytest.fixture(autouse=True)
def reduce_truth_rows(monkeypatch):
    monkeypatch.setattr(truth, "MAX_TRUTH_ROWS", 1_000_000)


def read_summary(directory):
    return read_result_table(directory, "summary.csv").set_index(["method", "estimand"])


def test_prediction_scores_match_closed_forms(tmp_path):
    """The method halves the slope, so its error is a standard normal."""
    body = (
        "cate = 1 + data.test_features[:, 0]; return {'test_cate': cate, "
        "'test_cate_interval': (cate - data.level, cate + data.level), 'test_ite_interval': (cate - 2, cate + 1)}"
    )
    write_user_method(tmp_path, body)
    run_study(tmp_path, LINEAR_STUDY | {"level": 0.8, "test_size": 20_000})
    ite_error = stats.norm(0, np.hypot(1, 0.5))
    expected = [1, 2 * stats.norm.cdf(0.8) - 1, 1.6, ite_error.cdf(1) - ite_error.cdf(-2), 3]
    assert read_summary(tmp_path)["mean"].tolist() == pytest.approx(expected, abs=0.008)


def test_infinite_interval_covers_and_has_infinite_width(tmp_path):
    write_user_method(tmp_path, "return {'test_ite_interval': np.outer([-np.inf, np.inf], np.ones(1000))}")
    run_study(tmp_path, LINEAR_STUDY)
    assert read_summary(tmp_path)["mean"].dropna().tolist() == [1, np.inf]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("{'cate': data.outcome}", r'scored on test rows; add `"test_cate": model.effect\(data.test_features\)`'),
        ("{'test_cate': data.outcome}", "`test_cate` of length 99, but data.test_features has 100 rows"),
        ("{'test_cate_interval': data.test_features * [1, 2]}", r"\(lower, upper\) .* got shape \(100, 2\)"),
        ("{'test_ite_interval': (np.ones(100), np.zeros(100))}", "lower limit above the upper"),
        ("{'cate_rmse': 0}", "which the study computes from `test_cate`"),
    ],
)
def test_invalid_prediction_is_refused_before_any_fit(tmp_path, result, message):
    write_user_method(tmp_path, f"return {result}")
    with pytest.raises(InputError, match=rf"methods.mine: mine.py, line 2: estimate\(\) .*{message}"):
        run_study(tmp_path, LINEAR_STUDY | {"test_size": 100}, max_jobs=0)


def test_test_rows_are_drawn_only_if_needed(unfitted_directory, monkeypatch):
    monkeypatch.setattr(method_runner, "draw_test_rows", lambda *_: pytest.fail("test rows were drawn"))
    assert count_new_fits(unfitted_directory, TINY_STUDY) == 4


def test_changed_random_stream_is_refused(tmp_path, monkeypatch):
    study = LINEAR_STUDY | {"methods": ["crf"]}
    run_study(tmp_path, study | {"estimands": ["ate"]})
    monkeypatch.setattr(sampling, "_make_rng", lambda seed, name: np.random.default_rng([*seed, *name.encode()]))
    with pytest.raises(InputError, match="replicate 0 no longer reproduces its stored data"):
        run_study(tmp_path, study)


def test_stored_in_sample_cate_rmse_opens_under_its_own_key(tmp_path):
    fixture_directory = Path(__file__).parents[2] / "storage/format_2_interrupted"
    shutil.copytree(fixture_directory / "store", tmp_path / "store")
    store = Store(tmp_path, Manifest.read(Store.get_manifest_path(tmp_path)))
    scores = load_cell_scores(store, FitIndex(store.root), store.manifest.cells[0])["summary"]
    expected = pd.read_csv(fixture_directory / "summary.csv").query("learner == 'econml' and estimand == 'cate_rmse'")
    assert scores.query("estimand == 'cate_rmse'")["mean"].tolist() == pytest.approx(expected["mean"].tolist())
    assert "training rows" in store.manifest.resolved_study.get_estimand("cate_rmse").description


def test_comparators_recover_linear_cate_and_att(tmp_path):
    changes = {"methods": ["crf", *COMPARATORS], "estimands": ["cate_rmse", "att", "cate_width"], "replicates": 1}
    run_study(tmp_path, edit_study(LINEAR_STUDY, changes | {"scenarios.linear.grid.n": 1500}))
    summary = read_summary(tmp_path)
    att = summary.xs("att", level="estimand")
    assert att["truth"].tolist() == pytest.approx([1 + 4 / np.sqrt(10 * np.pi)] * 6, abs=0.01)
    assert att["bias"].abs().max() < 0.3  # the ATE is 0.71 lower
    assert att["rejection_rate"].dropna().to_dict() == {"crf": 1, "linear_dml": 1}
    errors = summary.xs("cate_rmse", level="estimand")["mean"]
    assert errors["linear_dml"] == errors.min()
    assert errors.max() < 0.5  # the CATE has an SD of 2
    assert 0 < summary["mean"]["linear_dml", "cate_width"] < 0.5


def test_level_sets_wald_and_bootstrap_intervals(unfitted_directory):
    study = edit_study(TINY_STUDY, {"replicates": 1, "methods": ["crf"], "bootstrap": {"resamples": 39}})
    widths = []
    for level in (0.95, 0.8):
        run_study(unfitted_directory, study | {"level": level})
        estimates = read_estimates(unfitted_directory).set_index("estimand")
        widths.append(estimates["upper"] - estimates["lower"])
    assert widths[1]["ate"] / widths[0]["ate"] == pytest.approx(stats.norm.ppf(0.9) / stats.norm.ppf(0.975))
    assert widths[1]["sd"] < widths[0]["sd"]
    refitted = refit_replicate(unfitted_directory / "study.yaml")
    assert (refitted["upper"] - refitted["lower"]).tolist() == widths[1].tolist()


def test_withheld_replicates_are_counted_and_not_scored(unfitted_directory, monkeypatch):
    reasons = iter([None, "ties", None, "ties"])

    def estimate(fit):
        distribution = METHODS["crf"].estimate(fit)
        fields = [("withholding_reason", object, dataclasses.field(default=next(reasons)))]
        return dataclasses.make_dataclass("Checked", fields, bases=(type(distribution),))(**vars(distribution))

    monkeypatch.setattr(method_runner, "METHODS", {"mixture": SimpleNamespace(estimate=estimate)})
    run_study(unfitted_directory, edit_study(TINY_STUDY, {"methods": ["mixture"]}))
    counts = read_summary(unfitted_directory)[["replicates", "failures", "withheld", "finished"]]
    assert counts.to_numpy().tolist() == [[4, 0, 0, True], [2, 0, 2, True], [2, 0, 2, True]]
    assert read_estimates(unfitted_directory).query("estimand == 'pep'")["replicate"].tolist() == [0, 2]
    failures = read_result_table(unfitted_directory, "failures.csv")
    assert failures[["stage", "reason", "count"]].to_numpy().tolist() == [["withheld", "ties", 2]]


def write_user_estimand(directory, expression):
    (directory / "truth.py").write_text(f"def compute(population):\n    return {expression}\n")
    return LINEAR_STUDY | {"estimands": [{"name": "treated_mean", "python": "truth.py:compute"}]}


def test_editing_own_estimand_changes_its_truth_without_refitting(tmp_path):
    write_user_method(tmp_path, "return {'treated_mean': (1, 0.5, 1.5)}")
    for factor, fit_count, coverage in [(1, 4, 1), (2, 0, 0)]:
        study = write_user_estimand(tmp_path, f"{factor} * population.y1.mean()")
        assert count_new_fits(tmp_path, study) == fit_count
        (row,) = read_summary(tmp_path).itertuples()
        assert (row.truth, row.coverage) == (pytest.approx(factor, abs=0.02), coverage)
    assert refit_replicate(write_study(tmp_path, study))["estimand"].tolist() == ["treated_mean"]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("population.y1", r"line 1: compute\(\) must return one number"),
        ("population.outcome", "line 2: AttributeError"),
        ("population.y1.sort()", "line 2: ValueError.*read-only"),
    ],
)
def test_invalid_own_estimand_is_refused_before_any_fit(tmp_path, expression, message):
    write_user_method(tmp_path, "return {}")
    with pytest.raises(InputError, match=f"estimands.treated_mean: truth.py, {message}"):
        run_study(tmp_path, write_user_estimand(tmp_path, expression), max_jobs=0)
