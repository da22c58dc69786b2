"""Forced jobs, which compare recomputed values with stored ones."""

import json

import pytest
from helpers import TINY_STUDY, edit_study
from in_process import list_stored_fits, make_store, run_study

from itedist.exceptions import InputError
from itedist.pipeline.job_main import run_job
from itedist.pipeline.jobs.fitter import Fitter
from itedist.pipeline.planner import Schedule
from itedist.storage.scores import read_scores, write_scores


def run_forced_jobs(store, rule):
    schedule = Schedule(store, cell_indices=[])
    schedule.force([rule])
    for job in schedule.add_cells([0]):
        run_job(store, *job, force=job.rule == rule)


def read_store(store):
    return {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}


def replace_data(store):
    other_store = run_study(store.directory.parents[1], edit_study(TINY_STUDY, {"seed": 2}), max_jobs=1)
    source, destination = (item.get_data_path(item.manifest.cells[0], 0) for item in (other_store, store))
    source.replace(destination)


def scale_truth(store):
    path = store.get_truth_paths(store.manifest.cells[0])[0]
    truth = json.loads(path.read_bytes())
    truth["values"]["sd"] *= 1 + 1e-8
    path.write_text(json.dumps(truth))


def scale_bias(store):
    (path,) = store.root.glob("scores/*.zip")
    tables = read_scores(path)
    tables["summary"].loc[1, "bias"] *= 1 + 1e-8
    write_scores(path, tables)


@pytest.mark.parametrize(
    ("rule", "alter_store", "expected_message"),
    [
        (
            "simulate",
            replace_data,
            "main/n~100/rho~0/replicates~0-4: replicate 0, outcome[0], the first of 100: stored",
        ),
        ("truth", scale_truth, ".json, values sd: stored 1.4"),
        ("score", scale_bias, "main/n~100/rho~0/quick: table summary bias[1], the first of 1: stored"),
    ],
)
def test_forced_job_names_difference_and_changes_nothing(fitted_directory, capsys, rule, alter_store, expected_message):
    store = make_store(fitted_directory, TINY_STUDY)
    alter_store(store)
    stored_files = read_store(store)
    with pytest.raises(InputError, match="The stored values were kept"):
        run_forced_jobs(store, rule)
    assert expected_message in capsys.readouterr().err
    assert read_store(store) == stored_files


def test_forced_bootstrap_refits_each_resample_and_loses_nothing_if_interrupted(fitted_directory, monkeypatch):
    store = run_study(fitted_directory, edit_study(TINY_STUDY, {"bootstrap": {"resamples": 3, "replicates": 2}}))
    stored_files, compute_rows, fits = read_store(store), Fitter.compute_rows, []

    def interrupt_third_fit(self, replicate, resample, requested):
        fits.append((replicate, resample))
        if len(fits) == 3:
            raise KeyboardInterrupt
        return compute_rows(self, replicate, resample, requested)

    monkeypatch.setattr(Fitter, "compute_rows", interrupt_third_fit)
    with pytest.raises(KeyboardInterrupt):
        run_forced_jobs(store, "bootstrap")
    assert read_store(store) == stored_files
    run_forced_jobs(store, "bootstrap")
    assert fits[3:] == [(replicate, resample) for replicate in range(2) for resample in range(3)]


def test_forced_fit_also_stores_missing_fits(fitted_directory):
    run_forced_jobs(make_store(fitted_directory, edit_study(TINY_STUDY, {"replicates": 6})), "fit")
    assert len(list_stored_fits(fitted_directory)) == 6
