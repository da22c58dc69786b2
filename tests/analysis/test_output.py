from pathlib import Path

import pytest

from itedist.analysis.output import check_output_directory, write_outputs
from itedist.exceptions import InputError

DATA_PATH = Path(__file__)
FIRST_OUTPUTS = {"report.html": "first", "summary.csv": "1", "subgroups.csv": "1"}
FORMAT_1_OUTPUTS = {
    "report.html": "<!DOCTYPE html>\n<html>\n<li>itedist 0.2.0: the debiased estimator on the native forest</html>\n",
    "individuals.csv": "row,cate,effect_variance,pep,status\n1,0.5,-1e-05,0.9,analysed\n2,,,,no outcome or treatment\n",
    "summary.csv": "estimand,estimate,lower,upper\nate,1.0,0.5,1.5\nsd,,,\npep,,,\n",
}


def read_visible_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*")}


def test_write_outputs_replaces_recorded_files_and_deletes_stale_ones(tmp_path):
    write_outputs(tmp_path, FIRST_OUTPUTS)
    (tmp_path / "bounds.csv").write_text("user content")
    check_output_directory(DATA_PATH, tmp_path, file_names=FIRST_OUTPUTS)
    write_outputs(tmp_path, {"report.html": "second"})
    assert read_visible_files(tmp_path) == {"report.html": "second", "bounds.csv": "user content"}


@pytest.mark.parametrize("name", ["summary.csv", "balance.csv"])
def test_modified_or_unrecorded_file_requires_force(tmp_path, name):
    write_outputs(tmp_path, FIRST_OUTPUTS)
    (tmp_path / name).write_text("user content")
    with pytest.raises(InputError, match=f"contains {name}, .*--force"):
        check_output_directory(DATA_PATH, tmp_path)
    check_output_directory(DATA_PATH, tmp_path, force=True)


@pytest.mark.parametrize("modified_name", FORMAT_1_OUTPUTS)
def test_format_1_outputs_are_replaceable_until_one_is_modified(tmp_path, modified_name):
    for name, text in FORMAT_1_OUTPUTS.items():
        (tmp_path / name).write_text(text)
    check_output_directory(DATA_PATH, tmp_path)
    (tmp_path / modified_name).write_text(FORMAT_1_OUTPUTS[modified_name] + "my note\n")
    with pytest.raises(InputError, match="--force"):
        check_output_directory(DATA_PATH, tmp_path)


def test_interrupted_write_leaves_all_files_recorded(tmp_path, monkeypatch):
    write_outputs(tmp_path, FIRST_OUTPUTS)
    replace = Path.replace

    def interrupt_at_report(path, target):
        if target.name == "report.html":
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupt_at_report)
    with pytest.raises(KeyboardInterrupt):
        write_outputs(tmp_path, {"report.html": "second", "summary.csv": "2"})
    assert read_visible_files(tmp_path) == FIRST_OUTPUTS | {"summary.csv": "2"}
    check_output_directory(DATA_PATH, tmp_path)
