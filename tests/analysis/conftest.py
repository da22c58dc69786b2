import shlex

import pyreadstat
import pytest
from typer.testing import CliRunner

from itedist.analysis import runner
from itedist.cli.main import app


@pytest.fixture
def run_selection(tmp_path, monkeypatch):
    """Return a function that runs the command without fitting, and returns the cohort or the error message."""
    cohorts = []
    monkeypatch.setattr(runner, "run_analysis", lambda source_name, cohort, *options: cohorts.append(cohort))

    def run_command(data, flags="", labels=None):
        if labels:
            pyreadstat.write_dta(data, str(path := tmp_path / "data.dta"), variable_value_labels=labels)
        else:
            data.to_csv(path := tmp_path / "data.csv", index=False)
        arguments = [str(path), "--outcome", "y", "--treatment", "a", "--out", str(tmp_path), *shlex.split(flags)]
        result = CliRunner().invoke(app, ["analyze", *arguments], catch_exceptions=False)
        assert result.stderr.count("\n") == (result.exit_code == 2)
        return result.stderr or cohorts.pop()

    return run_command
