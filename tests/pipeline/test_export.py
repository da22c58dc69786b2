"""`itedist data` and `refit_replicate`."""

import doctest

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, write_study
from in_process import read_provenance, run_study
from pipeline.user_methods import MEAN_DIFFERENCE, USER_METHOD, USER_STUDY, write_user_method

from itedist.exceptions import InputError
from itedist.pipeline.export import ReplicateSelection, export_replicate, refit_replicate
from itedist.pipeline.planner import Schedule

PLASMODE = {
    "covariates": "cohort.csv",
    "grid": {"n": [120]},
    "cluster_size": 6,
    "features": ["age", "outcome"],
    "propensity": "expit((age - 50) / 20)",
    "baseline": "age / 10 + per_cluster(normal(0, 1))",
    "effect": "1 + outcome",
}


def assert_matches_stored_estimates(estimates, directory, replicate):
    stored = read_estimates(directory).query("replicate == @replicate").reset_index(drop=True)
    assert list(estimates.columns) == ["method", "estimand", "estimate", "lower", "upper"]
    pd.testing.assert_frame_equal(estimates, stored[estimates.columns], check_exact=True)


@pytest.mark.parametrize("file_name", ["replicate.csv", "replicate.parquet"])
def test_printed_code_reproduces_estimates_of_jobs_that_read_file_copies(tmp_path, monkeypatch, file_name):
    rng = np.random.default_rng(0)
    cohort = pd.DataFrame({"age": rng.normal(50, 10, 200), "outcome": rng.normal(size=200)})
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    write_user_method(tmp_path, f"return {{'ate': {MEAN_DIFFERENCE}, 'sd': len(set(data.groups))}}")
    study = edit_study(USER_STUDY, {"scenarios": {"cohort": PLASMODE}, "learners.quick.propensity": "known"})
    path, namespace = tmp_path / file_name, {}
    code = export_replicate(write_study(tmp_path, study), ReplicateSelection(at="n=120", replicate=2), path, False)
    exec(code, namespace)

    def delete_sources_and_schedule(*arguments):
        (tmp_path / "mine.py").unlink()
        (tmp_path / "cohort.csv").unlink()
        return Schedule(*arguments)

    monkeypatch.setattr("in_process.Schedule", delete_sources_and_schedule)
    run_study(tmp_path, study)
    assert read_estimates(tmp_path).query("method == 'mine' and estimand == 'sd'")["estimate"].tolist() == [20] * 4
    assert read_provenance(tmp_path)["files"].keys() == {"mine.py", "cohort.csv"}
    assert_matches_stored_estimates(namespace["estimates"], tmp_path, replicate=2)
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    assert list(table) == ["age", "feature:outcome", "treatment", "outcome", "y0", "y1", "propensity", "cluster"]
    np.testing.assert_allclose(table["outcome"], table["y1"].where(table["treatment"] == 1, table["y0"]))


@pytest.mark.parametrize("stop_early", [False, True])
def test_refit_replicate_reproduces_bootstrap_intervals_and_truth_based_estimands(unfitted_directory, stop_early):
    write_user_method(unfitted_directory, f"return {{'ate': {MEAN_DIFFERENCE} + 9}}")
    changes = {
        "replicates": 2,
        "estimands": ["ate", "sd", "cate_rmse", "distance"],
        "bootstrap": {"replicates": 1, "resamples": 60, "stop_early": stop_early},
    }
    run_study(unfitted_directory, edit_study(USER_STUDY, changes))
    assert read_estimates(unfitted_directory)["stopped"].any() == stop_early
    study_path = unfitted_directory / "study.yaml"
    for replicate in (0, 1):
        estimates = refit_replicate(study_path, replicate=replicate)
        assert estimates.query("estimand == 'sd'")["lower"].notna().all() == (replicate == 0)
        assert_matches_stored_estimates(estimates, unfitted_directory, replicate)
    assert refit_replicate(study_path, bootstrap=False).query("estimand == 'sd'")["lower"].isna().all()


def test_refit_replicate_fits_and_validates_supplied_table(tmp_path):
    write_user_method(tmp_path, "return {'ate': data.outcome.max()}")
    study_path = write_study(tmp_path, edit_study(TINY_STUDY, {"methods": [USER_METHOD]}))
    export_replicate(study_path, ReplicateSelection(), tmp_path / "data.csv", force=False)
    table = pd.read_csv(tmp_path / "data.csv")
    assert refit_replicate(study_path, at={"n": 100}, data=table.assign(outcome=7))["estimate"].tolist() == [7]
    for data, message in [
        (table.drop(columns="outcome"), "data lacks the columns outcome"),
        (table.assign(outcome=np.nan), "outcome must contain only finite numbers"),
        (table.assign(treatment=2), "treatment must contain only 0 and 1"),
        ("data.xlsx", "ends in .csv or .parquet; got data.xlsx"),
    ]:
        with pytest.raises(InputError, match=message):
            refit_replicate(study_path, data=data)


def test_refit_replicate_propagates_user_exception(tmp_path):
    write_user_method(tmp_path, "return {'ate': 1 / 0}")
    with pytest.raises(ZeroDivisionError) as exception_info:
        refit_replicate(write_study(tmp_path, edit_study(TINY_STUDY, {"methods": [USER_METHOD]})))
    assert exception_info.traceback[-1].path == tmp_path / "mine.py"


def test_refit_replicate_docstring_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder().find(refit_replicate)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > 0
    assert outcome.failed == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("selection", "file_name", "message"),
    [
        (ReplicateSelection(None, "", None, 0), "a.csv", "--at: rho is required; choose from 0, 0.5"),
        (ReplicateSelection(None, "rho=2", None, 0), "a.csv", "no rho is '2'; choose from 0, 0.5"),
        (ReplicateSelection(None, "roh=0", None, 0), "a.csv", "did you mean 'rho'"),
        (ReplicateSelection("mian", "rho=0", None, 0), "a.csv", "no scenario is 'mian'; choose from main"),
        (ReplicateSelection(None, "rho=0", None, 4), "a.csv", "from 0 to 3"),
        (ReplicateSelection(None, "rho=0", None, 0), "a.xlsx", "must end in .csv or .parquet"),
        (ReplicateSelection(None, "rho=0", None, 0), "existing.csv", "exists; --force replaces it"),
    ],
)
def test_export_replicate_rejects_invalid_arguments(tmp_path, selection, file_name, message):
    (tmp_path / "existing.csv").touch()
    with pytest.raises(InputError, match=message):
        export_replicate(
            write_study(tmp_path, edit_study(TINY_STUDY, {"scenarios.main.grid.rho": [0, 0.5]})),
            selection,
            tmp_path / file_name,
            force=False,
        )
