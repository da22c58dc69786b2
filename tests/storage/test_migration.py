"""Tests that stored studies of each format still open. Releases wrote the fixtures: never regenerate them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from in_process import count_new_fits, make_store, read_provenance, read_result_table, run_study

from itedist.estimation.methods.registry import METHODS
from itedist.exceptions import InputError
from itedist.fileio import FORMAT_VERSION
from itedist.pipeline.cost_model import estimate_method_seconds
from itedist.pipeline.jobs import method_runner
from itedist.pipeline.jobs.aggregate import write_results
from itedist.resources import RESOURCE_DIRECTORY
from itedist.scoring import results as result_files
from itedist.scoring.results import Results, read_table, write_table
from itedist.storage import migration
from itedist.storage.cleanup import delete_unused_files
from itedist.storage.index import FitIndex
from itedist.storage.migration import read_last_manifest, upgrade_results
from itedist.storage.store import Store

FORMAT_1_INTERRUPTED = Path(__file__).with_name("format_1_interrupted")
FORMAT_2_INTERRUPTED = Path(__file__).with_name("format_2_interrupted")
FORMAT_1_PUBLISHED = Path(__file__).with_name("format_1_published")
WORKSTATION = RESOURCE_DIRECTORY / "results/workstation"


def assert_same_scores(actual_path, expected_path, query=None):
    actual, expected = pd.read_csv(actual_path), pd.read_csv(expected_path)
    if query:
        actual, expected = (table.query(query).reset_index(drop=True) for table in (actual, expected))
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_fits_reproduce_released_summary(tmp_path, version):
    fixture_directory = Path(__file__).with_name(f"format_{version}")
    shutil.copytree(fixture_directory / "store", tmp_path / "store")
    write_results(Store(tmp_path, read_last_manifest(tmp_path, estimate_method_seconds)))
    assert_same_scores(tmp_path / "summary.csv", fixture_directory / "summary.csv")


@pytest.fixture
def format_1_project(tmp_path):
    """A project where `earlier.yaml` finished, and `last.yaml` (same name) stopped after 3 fits and 7 resamples."""
    shutil.copytree(FORMAT_1_INTERRUPTED / "store", tmp_path / "results/interrupted/store")
    return tmp_path


def test_format_1_resumes_without_refitting_and_cleanup_keeps_unlisted_fits(format_1_project):
    contents = {path: path.read_bytes() for path in format_1_project.rglob("*.parquet")}
    assert count_new_fits(format_1_project, FORMAT_1_INTERRUPTED / "last.yaml") == (4 - 3) + (10 - 7)
    assert_same_scores(format_1_project / "results/interrupted/summary.csv", FORMAT_1_INTERRUPTED / "last.csv")
    delete_unused_files(make_store(format_1_project, FORMAT_1_INTERRUPTED / "last.yaml"), lambda _: True)
    assert count_new_fits(format_1_project, FORMAT_1_INTERRUPTED / "earlier.yaml") == 0
    assert_same_scores(format_1_project / "results/interrupted/summary.csv", FORMAT_1_INTERRUPTED / "earlier.csv")
    assert read_provenance(format_1_project)["versions"] == {"itedist": "0.1.1"}
    assert contents == {path: path.read_bytes() for path in contents}


def test_format_1_fits_are_reused_with_different_method_set(format_1_project, monkeypatch):
    monkeypatch.setattr(method_runner, "METHODS", {"crf": METHODS["crf"]})
    run_study(
        format_1_project, (FORMAT_1_INTERRUPTED / "earlier.yaml").read_text().replace("[extended]", "[crf, extended]")
    )
    assert read_result_table(format_1_project, "summary.csv")["replicates"].tolist() == [4] * 6


@pytest.mark.parametrize("key", ["9da41f0ad242ca3e", "46a545f5bb2c0bbc"])
def test_format_1_keys_of_each_python_version_are_found(format_1_project, key):
    """These are the keys that the release gives `earlier.yaml` on Python 3.14 and 3.15."""
    for directory in list(format_1_project.rglob("d4a244ad4003a406")):
        directory.rename(directory.with_name(key))
    store = make_store(format_1_project, FORMAT_1_INTERRUPTED / "earlier.yaml")
    assert FitIndex(store.root).is_finished(*store.manifest.cells)


@pytest.mark.usefixtures("pinned_library_versions")
def test_format_2_resumes_and_refits_only_changed_versions(tmp_path):
    """The store has every fit and bootstrap of `study.yaml`, and no scores."""
    shutil.copytree(FORMAT_2_INTERRUPTED / "store", tmp_path / "results/interrupted/store")
    for name in ("study.yaml", "mine.py", "cohort.csv"):
        shutil.copy(FORMAT_2_INTERRUPTED / name, tmp_path)
    # cate_rmse has a new definition; tests/pipeline/jobs/test_method_runner.py covers its stored values.
    (tmp_path / "study.yaml").write_text((tmp_path / "study.yaml").read_text().replace(" cate_rmse,", ""))
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*.parquet")}
    summary_path, expected_path = tmp_path / "results/interrupted/summary.csv", FORMAT_2_INTERRUPTED / "summary.csv"
    study_text = (tmp_path / "study.yaml").read_text()
    (tmp_path / "study.yaml").write_text(study_text.replace(" mixture,", ""))
    assert count_new_fits(tmp_path, tmp_path / "study.yaml") == 2  # the blended learner's, for version 2 of the stack
    (tmp_path / "study.yaml").write_text(study_text)
    assert count_new_fits(tmp_path, tmp_path / "study.yaml") == 10  # every replicate, for version 2 of mixture
    unchanged_rows = "learner != 'blended' and method != 'mixture' and estimand != 'cate_rmse'"
    assert_same_scores(summary_path, expected_path, unchanged_rows)
    assert contents == {path: path.read_bytes() for path in contents}


@pytest.fixture
def format_1_results(tmp_path):
    """The workstation results in format 1. The large tables are the committed ones, without the added columns."""
    shutil.copytree(FORMAT_1_PUBLISHED, tmp_path, dirs_exist_ok=True)
    for name in ("densities.parquet", "truths.parquet", "calibration.parquet"):
        shutil.copy(WORKSTATION / name, tmp_path)
    for name, added_column in (("estimates.parquet", "stopped"), ("failures.csv", "method")):
        write_table(tmp_path / name, read_table(WORKSTATION / name).drop(columns=added_column))
    return tmp_path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_upgrade_results_adds_columns_and_comparisons_and_preserves_values(format_1_results):
    summary_path = format_1_results / "summary.csv"
    before, original_lines = read_table(summary_path), summary_path.read_text().splitlines()
    original_estimates = read_table(format_1_results / "estimates.parquet")
    upgrade_results(format_1_results)
    after, comparisons = read_table(summary_path), read_table(format_1_results / "comparisons.csv")
    pd.testing.assert_frame_equal(after[before.columns], before, check_exact=True)
    for original_line, line in zip(original_lines, summary_path.read_text().splitlines(), strict=True):
        assert line.startswith(original_line)
    np.testing.assert_allclose(after["mean"], before["truth"] + before["bias"], atol=1e-12)
    np.testing.assert_allclose(after["empirical_se"], before["bias_mcse"] * before["replicates"] ** 0.5, atol=1e-12)

    query = "scenario == 'main' and n == 200 and rho == 0 and method == 'extended' and estimand == 'sd'"
    results = Results.read(format_1_results)
    pd.testing.assert_frame_equal(results.estimates, original_estimates.assign(stopped=False), check_exact=True)
    values = results.estimates.query(query).pivot(index="replicate", columns="learner", values="estimate")
    assert after.query(f"{query} and learner == 'native'")["at_boundary"].item() == (values["native"] == 0).mean() > 0
    (comparison,) = comparisons.query(f"{query} and compared == 'learner'").itertuples()
    assert (comparison.against, comparison.replicates) == ("native", 100)
    assert comparison.bias_difference == pytest.approx((values["econml"] - values["native"]).mean())
    assert results.unfinished_cell_count == 0


def test_upgrade_results_converts_provenance(format_1_results):
    original = json.loads((format_1_results / "provenance.json").read_bytes())
    with pytest.raises(InputError, match=r"format_version must be 2; got 1.*itedist report"):
        Results.read(format_1_results)
    upgrade_results(format_1_results)
    provenance = Results.read(format_1_results).provenance
    native_format_2 = json.loads((RESOURCE_DIRECTORY / "results/paper_n200/provenance.json").read_bytes())
    assert provenance.keys() == native_format_2.keys()
    assert provenance["cells"][0].keys() == native_format_2["cells"][0].keys()
    for name in ("versions", "commit", "shipped_scenarios"):
        assert provenance[name] == original[name]
    assert provenance["study"]["estimands"] == ["ate", "sd", "pep"]
    assert [counts["keys"] for counts in provenance["stored"][::3]] == [[cell["fit_key"]] for cell in original["cells"]]
    assert (provenance["stored"][0]["fits"], provenance["stored"][0]["bootstraps"]) == (1000, 500 * 39)


def test_interrupted_upgrade_can_be_repeated(format_1_results, tmp_path_factory, monkeypatch):
    uninterrupted = shutil.copytree(format_1_results, tmp_path_factory.mktemp("copy") / "results")
    upgrade_results(uninterrupted)

    def write_and_interrupt(path, table):
        write_table(path, table)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(result_files, "write_table", write_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            upgrade_results(format_1_results)
    for _ in range(2):
        upgrade_results(format_1_results)
        assert read_files(format_1_results) == read_files(uninterrupted)


def test_upgrade_results_prefixes_grid_name_that_collides_with_added_column(format_1_results):
    provenance_path = format_1_results / "provenance.json"
    provenance_path.write_text(provenance_path.read_text().replace('"kappa"', '"mean"'))
    for path in [*format_1_results.glob("*.csv"), *format_1_results.glob("*.parquet")]:
        write_table(path, read_table(path).rename(columns={"kappa": "mean"}))
    upgrade_results(format_1_results)
    results = Results.read(format_1_results)
    for table in (results.summary, results.estimates, results.truths):
        assert set(table["grid_mean"].dropna()) == {-0.5, -0.25, 0.25, 0.5}
    assert {cell.get("grid_mean") for cell in results.provenance["cells"]} == {None, -0.5, -0.25, 0.25, 0.5}


def test_import_does_not_load_slow_libraries():
    code = f"import sys, {migration.__name__}; assert not {{'numba', 'pandas', 'pyarrow'}} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
