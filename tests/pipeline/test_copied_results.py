"""A results directory that has been copied through macOS."""

import contextlib

import pandas as pd
from helpers import TINY_STUDY, read_estimates
from in_process import run_study
from typer.testing import CliRunner

from itedist.cli.main import app

APPLE_DOUBLE_HEADER = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        \x00\x02\xff"


def test_macos_metadata_files_are_ignored(fitted_directory):
    def run_command(*arguments):
        with contextlib.chdir(fitted_directory):
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    expected_estimates = read_estimates(fitted_directory)
    for path in list((fitted_directory / "results").rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE_HEADER)

    assert "4 of 4 done" in run_command("status", "study.yaml")
    assert "holds no unused file" in run_command("clean", "study.yaml", "--yes")
    run_command("verify", "results/tiny")
    run_study(fitted_directory, TINY_STUDY | {"replicates": 5})
    assert "Deleted" in run_command("clean", "study.yaml", "--yes")
    estimates = read_estimates(fitted_directory).query("replicate < 4").reset_index(drop=True)
    pd.testing.assert_frame_equal(estimates, expected_estimates, check_exact=True)
