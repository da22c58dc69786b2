"""User-defined methods and nuisance models in a study."""

import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, run_to_scores
from in_process import count_new_fits, read_provenance, read_result_table, run_study
from pipeline.user_methods import USER_METHOD, USER_STUDY, write_user_method

from itedist.estimation import fit
from itedist.exceptions import InputError
from itedist.pipeline.jobs import fitter


def read_user_estimates(directory, estimand):
    return read_estimates(directory).query("method == 'mine' and estimand == @estimand")


def test_user_method_grows_no_unused_forest_and_edit_reruns_only_it(fitted_directory, monkeypatch):
    original = read_estimates(fitted_directory)
    monkeypatch.setattr(fit, "ForestFit", None)
    write_user_method(fitted_directory, "return {'ate': (1, 0, 2)}")
    assert count_new_fits(fitted_directory, USER_STUDY) == 4
    assert (
        count_new_fits(
            fitted_directory, edit_study(TINY_STUDY, {"methods": [USER_METHOD | {"name": "renamed", "label": "Mine"}]})
        )
        == 0
    )
    write_user_method(fitted_directory, "return {'ate': (2, 1, 3)}")
    assert count_new_fits(fitted_directory, USER_STUDY) == 4
    assert read_user_estimates(fitted_directory, "ate")["estimate"].tolist() == [2] * 4
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory).query("method != 'mine'"), original, check_exact=True
    )
    assert read_result_table(fitted_directory, "failures.csv").empty


def test_unnamed_estimands_use_effects_and_missing_intervals_are_bootstrapped(fitted_directory):
    write_user_method(
        fitted_directory,
        "return {'ate': (1, 0, 2), 'sd': data.outcome.std(), 'effects': params['draws'], "
        "'test_cate': data.fit.test_cate}",
    )
    study = {
        "methods": ["crf", USER_METHOD | {"params": {"draws": [-2, 1, 2, 3]}}],
        "estimands": ["ate", "sd", "below(-1)", "cate_rmse", "variation_found"],
        "bootstrap": {"resamples": 39, "replicates": 1},
    }
    run_study(fitted_directory, edit_study(TINY_STUDY, study))
    assert read_user_estimates(fitted_directory, "ate")[
        ["estimate", "lower", "upper"]
    ].drop_duplicates().to_numpy().tolist() == [[1, 0, 2]]
    assert read_user_estimates(fitted_directory, "below(-1)")["estimate"].tolist() == [0.25] * 4
    sd = read_user_estimates(fitted_directory, "sd").set_index("replicate")
    assert sd["lower"][0] < sd["estimate"][0] < sd["upper"][0]
    assert sd["lower"].count() == 1
    errors = read_estimates(fitted_directory).query("estimand == 'cate_rmse'").groupby("method")["estimate"].apply(list)
    assert errors["mine"] == errors["crf"]
    unestimated = read_result_table(fitted_directory, "summary.csv").query(
        "method == 'mine' and estimand == 'variation_found'"
    )
    assert unestimated[["replicates", "failures", "finished"]].to_numpy().tolist() == [[0, 0, True]]


def test_method_with_intervals_is_not_resampled(fitted_directory):
    write_user_method(fitted_directory, "return {'ate': (1, 0, 2)}")
    assert (
        count_new_fits(
            fitted_directory, edit_study(TINY_STUDY, {"methods": [USER_METHOD], "bootstrap": {"resamples": 39}})
        )
        == 4
    )


def test_global_random_state_is_independent_of_batching(fitted_directory, unfitted_directory):
    for directory in (fitted_directory, unfitted_directory):
        write_user_method(directory, "return {'ate': np.random.normal()}")
    run_study(fitted_directory, edit_study(USER_STUDY, {"replicates": 2}))
    run_study(fitted_directory, USER_STUDY)
    run_study(unfitted_directory, USER_STUDY)
    pd.testing.assert_frame_equal(
        read_estimates(fitted_directory), read_estimates(unfitted_directory), check_exact=True
    )
    assert read_user_estimates(fitted_directory, "ate")["estimate"].is_unique


def test_mutating_shared_fit_does_not_affect_other_methods(fitted_directory, unfitted_directory):
    write_user_method(unfitted_directory, "data.fit.cate[:] = data.outcome[:] = 0; return {}")
    run_study(unfitted_directory, edit_study(TINY_STUDY, {"methods": [USER_METHOD, "crf", "extended"]}))
    pd.testing.assert_frame_equal(
        read_estimates(unfitted_directory), read_estimates(fitted_directory), check_exact=True
    )


def test_exception_counts_as_failure_of_its_method_only(fitted_directory, unfitted_directory):
    write_user_method(unfitted_directory, "return {'ate': 1 / (data.seed % 2)}")
    run_study(unfitted_directory, USER_STUDY)
    pd.testing.assert_frame_equal(
        read_estimates(unfitted_directory).query("method != 'mine'"), read_estimates(fitted_directory), check_exact=True
    )
    (failure,) = read_result_table(unfitted_directory, "failures.csv").to_dict("records")
    assert failure["method"] == "mine"
    assert failure["reason"].startswith("mine.py, line 3: ZeroDivisionError")
    assert 0 < failure["count"] == 4 - len(read_user_estimates(unfitted_directory, "ate")) < 4
    assert read_provenance(unfitted_directory)["failed_methods"] == []


def test_always_failing_method_fails_each_run_and_keeps_other_results(fitted_directory):
    original = read_estimates(fitted_directory)
    write_user_method(fitted_directory, "raise ValueError('no convergence')")
    assert "Warning: methods.mine failed on a trial" in run_to_scores(fitted_directory, USER_STUDY, succeeds=False)
    output = run_to_scores(fitted_directory, USER_STUDY, succeeds=False)
    assert "Error: mine failed in every replicate (mine.py, line 3: ValueError: no convergence" in output
    assert "Traceback" not in output
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), original, check_exact=True)


def test_user_nuisance_model_matches_named_model(fitted_directory):
    source = "from sklearn.linear_model import Ridge\ndef make(alpha): return Ridge(alpha)\ndef bad(): return Ridge"
    (fitted_directory / "models.py").write_text(source)
    learners = {
        "named": {"n_estimators": 40, "outcome": {"model": "Ridge", "params": {"alpha": 9}}},
        "custom": {"n_estimators": 40, "outcome": {"python": "models.py:make", "params": {"alpha": 9}}},
    }
    assert count_new_fits(fitted_directory, edit_study(TINY_STUDY, {"learners": learners})) == 8
    estimates = read_estimates(fitted_directory).groupby("learner")["estimate"].apply(list)
    assert estimates["named"] == estimates["custom"]
    with pytest.raises(InputError, match=r"learners.quick.outcome: models.py, line 3: bad\(\) must return a scikit"):
        run_study(fitted_directory, edit_study(TINY_STUDY, {"learners.quick.outcome": {"python": "models.py:bad"}}))


def test_provenance_records_software_versions_of_fits(fitted_directory, monkeypatch):
    current_versions = read_provenance(fitted_directory)["versions"]
    monkeypatch.setattr(fitter, "describe_software", lambda: '{"versions": {"itedist": "9"}, "commit": null}')
    count_new_fits(fitted_directory, edit_study(TINY_STUDY, {"replicates": 5}))
    assert read_provenance(fitted_directory)["versions"] == current_versions
    assert [(entry["versions"], entry["fits"]) for entry in read_provenance(fitted_directory)["made_by"]] == [
        (current_versions, 4),
        ({"itedist": "9"}, 1),
    ]
