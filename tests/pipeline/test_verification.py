"""Auditing a results directory: study.yaml, `itedist verify`, and forced runs without a store."""

import dataclasses
import json
import shutil

import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, run_itedist, simulate_patients
from in_process import count_new_fits, make_store, read_provenance, run_study, scale_stored_estimate

from itedist.estimation.methods.registry import METHODS
from itedist.exceptions import InputError
from itedist.pipeline.job_main import run_job
from itedist.pipeline.verification import verify_results
from itedist.resources import RESOURCE_DIRECTORY

RESULTS = "results/tiny"
METHOD_SOURCE = "def estimate(data):\n    return {'ate': data.outcome[data.treatment == 1].mean()}\n"


def scale_published_estimate(directory, factor):
    estimates = read_estimates(directory)
    estimates.loc[estimates.eval("method == 'crf' and estimand == 'sd' and replicate == 1"), "estimate"] *= factor
    estimates.to_parquet(directory / RESULTS / "estimates.parquet")


def test_copied_results_without_store_verify_and_run_with_users_files(fitted_directory, tmp_path):
    (fitted_directory / "code").mkdir()
    (fitted_directory / "code/mine.py").write_text(METHOD_SOURCE)
    study = edit_study(TINY_STUDY, {"methods": ["crf", {"name": "mine", "python": "code/mine.py:estimate"}]})
    run_study(fitted_directory, study)
    assert count_new_fits(fitted_directory, fitted_directory / RESULTS / "study.yaml") == 0
    archive = shutil.copytree(fitted_directory / RESULTS, tmp_path / "archive", ignore=shutil.ignore_patterns("store"))
    paths = set(archive.rglob("*"))
    verification = verify_results(archive, 3)
    assert (verification.fit_count, verification.estimate_count) == (3, 3 * (3 + 1))
    assert verification.differences == verification.notes == []
    assert set(archive.rglob("*")) == paths

    (archive / "code/mine.py").write_text(METHOD_SOURCE + "# edited\n")
    with pytest.raises(InputError, match=r"code/mine\.py: differs from the file that made these results"):
        verify_results(archive, 1)


@pytest.mark.parametrize("covariates", ["cohort.csv", {"file": "cohort.csv"}])
def test_covariates_are_copied_only_to_store(tmp_path, covariates):
    simulate_patients().to_csv(tmp_path / "cohort.csv", index=False)
    scenario = {"covariates": covariates, "grid": {"n": [100]}, "features": ["bmi"], "propensity": 0.5}
    scenario |= {"baseline": "normal(0, 1)", "effect": 1}
    results = run_study(tmp_path, edit_study(TINY_STUDY, {"scenarios": {"cohort": scenario}})).directory
    assert count_new_fits(tmp_path, results / "study.yaml") == 0
    (stored_path,) = results.rglob("cohort.csv")
    assert stored_path.is_relative_to(results / "store/files")
    verification = verify_results(results, 1)
    assert (verification.estimate_count, verification.differences) == (2 * 3, [])
    stored_path.unlink()
    with pytest.raises(InputError, match=r"cohort\.csv: no such file; the study needs it, so copy the original"):
        verify_results(results, 1)


def test_users_own_study_file_in_results_directory_is_kept(fitted_directory):
    path = fitted_directory / RESULTS / "study.yaml"
    path.write_text(text := "# my notes\n" + json.dumps(TINY_STUDY))
    run_study(fitted_directory, path)
    assert path.read_text() == text


def test_verify_command_names_differences_above_tolerance(fitted_directory):
    scale_published_estimate(fitted_directory, 1 + 1e-10)
    assert verify_results(fitted_directory / RESULTS, 4).differences == []
    scale_published_estimate(fitted_directory, 1 + 1e-8)
    scale_stored_estimate(fitted_directory, 2)
    output = run_itedist(fitted_directory, "verify", RESULTS, "--replicates", "4", succeeds=False)
    assert "estimates.parquet: main/n~100/rho~0/quick: replicate 1, crf, sd estimate: stored " in output
    assert "store: main/n~100/rho~0/quick: replicate 2, " in output
    assert "(relative): 2." in output


def test_other_version_of_method_is_reported_and_not_compared(fitted_directory, monkeypatch):
    scale_published_estimate(fitted_directory, 2)
    monkeypatch.setitem(METHODS, "crf", dataclasses.replace(METHODS["crf"], version=METHODS["crf"].version + 1))
    verification = verify_results(fitted_directory / RESULTS, 4)
    assert (verification.differences, verification.estimate_count) == ([], 4 * 3)
    (note,) = verification.notes
    assert note.startswith("Not compared: crf on the learner quick (cells: 1).")
    assert "another version of the method" in note


@pytest.mark.parametrize("has_recorded_keys", [True, False])
def test_redefined_estimand_is_reported_and_not_compared(fitted_directory, has_recorded_keys):
    run_study(fitted_directory, edit_study(TINY_STUDY, {"estimands": ["ate", "cate_rmse"]}))
    assert verify_results(fitted_directory / RESULTS, 1).estimate_count == 2 * 2
    provenance = read_provenance(fitted_directory)
    provenance["estimand_keys"][0]["keys"]["cate_rmse"] = "cate_rmse@0123456789abcdef"
    if not has_recorded_keys:
        del provenance["estimand_keys"]
    (fitted_directory / RESULTS / "provenance.json").write_text(json.dumps(provenance))
    verification = verify_results(fitted_directory / RESULTS, 1)
    assert verification.estimate_count == 2
    assert verification.notes[0].startswith("Not compared: cate_rmse (cells: 1).")


def test_committed_results_verify():
    verification = verify_results(RESOURCE_DIRECTORY / "results/paper_n200", 1)
    assert (verification.estimate_count, verification.differences) == (5 * 2 * 3, [])


def test_forced_aggregate_keeps_published_estimates_that_differ(fitted_directory):
    scale_published_estimate(fitted_directory, 2)
    published = read_estimates(fitted_directory)
    with pytest.raises(InputError, match=r"\(relative\): 1\. The stored values were kept"):
        run_job(make_store(fitted_directory, TINY_STUDY), "aggregate", force=True)
    pd.testing.assert_frame_equal(read_estimates(fitted_directory), published)
