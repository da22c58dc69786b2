"""Published results survive any sequence of commands, unless the user forces their replacement."""

import contextlib
import itertools
import shutil

import pytest
from helpers import TINY_STUDY, edit_study, read_estimates, write_study
from in_process import count_new_fits, list_stored_fits, make_store, run_study

from itedist.exceptions import InputError
from itedist.pipeline.jobs import report
from itedist.resources import RESOURCE_DIRECTORY
from itedist.storage.cleanup import delete_unused_files

RESULTS = "results/tiny"


@pytest.fixture(autouse=True)
def _disable_rendering(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: None)


def clean_store(directory, study, confirm=True, include_other_studies=False):
    delete_unused_files(make_store(directory, study), lambda _: confirm, include_other_studies)


def delete_store(directory):
    """Leave only the published results, as in a Git clone, and the true values, which save time."""
    for path in (directory / RESULTS / "store").iterdir():
        if path.name != "truths":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return directory


def test_no_command_order_discards_published_results(fitted_directory, tmp_path):
    def run_smaller_study(clone):
        with contextlib.suppress(InputError):
            run_study(clone, edit_study(TINY_STUDY, {"replicates": 2}))

    commands = {
        "killed": lambda clone: run_study(clone, TINY_STUDY, max_jobs=1),
        "smaller": run_smaller_study,
        "report": lambda clone: report.rebuild_report(clone / RESULTS),
        "clean": lambda clone: clean_store(clone, TINY_STUDY),
    }
    published = read_estimates(delete_store(fitted_directory))
    for order in itertools.permutations(commands):
        clone = shutil.copytree(fitted_directory, tmp_path / "-".join(order))
        for name in order:
            commands[name](clone)
            assert read_estimates(clone).equals(published), (order, name)
    run_study(clone, TINY_STUDY)
    assert read_estimates(clone).equals(published)


def test_fewer_results_replace_published_results_only_with_force(fitted_directory):
    smaller = edit_study(TINY_STUDY, {"methods": ["crf"]})
    with pytest.raises(InputError, match=r"would replace by fewer.* another `name`, or delete .*summary.csv"):
        run_study(delete_store(fitted_directory), smaller)
    run_study(fitted_directory, TINY_STUDY, max_jobs=1)
    assert report.rebuild_report(fitted_directory / RESULTS).store_ignored
    assert not report.rebuild_report(fitted_directory / RESULTS, force=True).store_ignored
    assert read_estimates(fitted_directory).empty
    run_study(fitted_directory, smaller)
    assert set(read_estimates(fitted_directory)["method"]) == {"crf"}


def test_committed_results_survive_interrupted_run(tmp_path):
    committed = RESOURCE_DIRECTORY / "results/workstation"
    results = shutil.copytree(
        committed, tmp_path / "results/workstation", ignore=shutil.ignore_patterns("store", "figures")
    )
    run_study(tmp_path, RESOURCE_DIRECTORY / "config/workstation.yaml", max_jobs=0)
    assert report.rebuild_report(results).store_ignored
    assert (results / "estimates.parquet").read_bytes() == (committed / "estimates.parquet").read_bytes()
    with pytest.raises(InputError, match="would replace by fewer"):
        run_study(tmp_path, edit_study(TINY_STUDY, {"name": "workstation"}))


def test_clean_deletes_unused_fits_only_after_confirmation(fitted_directory):
    study = edit_study(TINY_STUDY, {"seed": 2})
    run_study(fitted_directory, edit_study(study, {"replicates": 3}))
    run_study(fitted_directory, study)
    clean_store(fitted_directory, study, confirm=False)
    assert len(list_stored_fits(fitted_directory)) == 8
    clean_store(fitted_directory, study)
    assert len(list_stored_fits(fitted_directory)) == 4
    assert {path.name for path in fitted_directory.glob(f"{RESULTS}/store/fits/*/*")} == {"0-4.parquet", "request.json"}
    assert count_new_fits(fitted_directory, study) == 0


def test_clean_keeps_fits_of_other_study_file_with_same_name(fitted_directory, capsys):
    other_path = write_study(fitted_directory, edit_study(TINY_STUDY, {"seed": 2})).rename(
        fitted_directory / "other.yaml"
    )
    run_study(fitted_directory, other_path)
    clean_store(fitted_directory, TINY_STUDY)
    assert "stored by other.yaml; --all deletes them too" in capsys.readouterr().out
    assert len(list_stored_fits(fitted_directory)) == 8
    clean_store(fitted_directory, TINY_STUDY, include_other_studies=True)
    assert len(list_stored_fits(fitted_directory)) == 4


@pytest.mark.parametrize("name", ["provenance.json", "store/manifest.json", "summary.csv"])
@pytest.mark.parametrize("text", ['{"tool": "another"}', "[]", "not JSON"])
def test_rebuild_report_leaves_foreign_directory_unchanged(tmp_path, name, text):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="contains no itedist results"):
        report.rebuild_report(tmp_path)
    assert set(tmp_path.rglob("*")) == before


def test_publishing_deletes_temporary_files_of_killed_plot_but_not_of_fits(fitted_directory):
    store = make_store(fitted_directory, TINY_STUDY)
    paths = [store.directory / name / ".0123.unfinished" for name in ("store/fits", ".", "figures", "store/exhibits")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    report.publish_report(store)
    assert list(store.directory.rglob(".*.unfinished")) == paths[:1]


def test_aggregate_deletes_summaries_of_removed_cells(fitted_directory):
    cells = fitted_directory / RESULTS / "cells"
    for name in ("main/n~100/rho~0/quick/summary.csv", "main/n~100/rho~1/quick/summary.csv", "main/notes.txt"):
        (cells / name).parent.mkdir(parents=True, exist_ok=True)
        (cells / name).touch()
    run_study(fitted_directory, TINY_STUDY)
    assert {path.name for path in cells.rglob("*")} == {"main", "n~100", "rho~0", "quick", "summary.csv", "notes.txt"}
