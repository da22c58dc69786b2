"""The guides' examples run as they are written."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_itedist, write_study

from itedist.resources import RESOURCE_DIRECTORY

SCENARIO_TUTORIAL = "tutorials/add-a-scenario.md"
PAPER_TUTORIAL = "tutorials/reproduce-the-paper.md"


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (RESOURCE_DIRECTORY / "docs" / page).read_text(), re.DOTALL)


def run_command(directory, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NUMBA_BOUNDSCHECK": "0"}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def find_misquoted_scores(page, output):
    """Return the entries of the form `score (MCSE)` in the tables of `page` that `output` does not contain."""
    scores = re.findall(r"\| (\S+) (\([\d.]+\))", (RESOURCE_DIRECTORY / "docs" / page).read_text("utf-8"))
    assert scores
    return [score for score in map(" ".join, scores) if score not in output.replace("!", "")]


def test_scenario_tutorial_produces_quoted_tables_from_empty_directory(tmp_path):
    study, added_line, _ = read_code_blocks(SCENARIO_TUTORIAL, "yaml")
    first_commands, second_commands = read_code_blocks(SCENARIO_TUTORIAL, "sh")
    (tmp_path / "responders.yaml").write_text(study)
    output = run_command(tmp_path, "bash", "-ec", first_commands)
    assert "**Table 2." in output
    summary = pd.read_csv(tmp_path / "results/responders/summary.csv").query("estimand == 'sd' and n == 2000")
    assert summary["truth"].tolist() == pytest.approx([3 * 0.21**0.5] * 6, abs=0.002)
    assert summary.query("method != 'crf'")["bias"].abs().max() < 0.1

    (tmp_path / "responders.yaml").write_text(study + added_line)
    output += run_command(tmp_path, "bash", "-ec", second_commands)
    assert find_misquoted_scores(SCENARIO_TUTORIAL, output) == []
    assert (tmp_path / "results/responders/figures/responders-density-mixture.png").exists()


def test_scenario_tutorial_variations_run(tmp_path):
    study_path = write_study(tmp_path, read_code_blocks(SCENARIO_TUTORIAL, "yaml")[2])
    run_itedist(tmp_path, "run", study_path.name, "--until", "aggregate")
    summary = pd.read_csv(tmp_path / "results/variations/summary.csv")
    assert summary["replicates"].tolist() == [10] * (1 + 2 * 3) * 2 * 3


def split_numbers(line):
    """Return `line` with a placeholder for each number and no whitespace, and the numbers."""
    pattern, line = r"-?\d+(?:\.\d+)?", line.replace("−", "-").replace(",", "")
    return "".join(re.sub(pattern, "#", line).split()), [float(number) for number in re.findall(pattern, line)]


@pytest.mark.parametrize(
    "page",
    [
        "tutorials/analyze-a-trial.md",
        "how-to/clustered-data.md",
        "how-to/incomplete-data.md",
        "how-to/censored-data.md",
        "how-to/individual-predictions.md",
    ],
)
def test_analysis_guide_prints_quoted_output(tmp_path, page):
    output = run_command(tmp_path, sys.executable, "-c", "\n".join(read_code_blocks(page, "python")))
    output += run_command(tmp_path, "bash", "-ec", "\n".join(read_code_blocks(page, "sh")))
    printed_lines = list(map(split_numbers, output.splitlines()))
    quoted_lines = "".join(read_code_blocks(page, "text")).splitlines()
    assert quoted_lines
    for line in quoted_lines:
        text, numbers = split_numbers(line)
        # Rounding errors differ between CPUs, and can change the mixture's draws.
        assert (text, pytest.approx(numbers, rel=0.05)) in printed_lines, f"{line!r} is not in:\n{output}"


def test_paper_tutorial_selects_sd_estimates_from_summary(tmp_path):
    # The default study takes minutes, and `workstation` has the same cells.
    (tmp_path / "results").mkdir()
    (tmp_path / "results/default").symlink_to(RESOURCE_DIRECTORY / "results/workstation")
    output = run_command(tmp_path, sys.executable, "-c", read_code_blocks(PAPER_TUTORIAL, "python")[0])
    (quoted_output,) = read_code_blocks(PAPER_TUTORIAL, "text")
    rows, quoted_rows = (pd.read_csv(io.StringIO(text), sep=r"\s+") for text in (output, quoted_output))
    pd.testing.assert_frame_equal(rows[["rho", "method", "truth"]], quoted_rows[["rho", "method", "truth"]])


def test_published_cell_reproduces_committed_estimates(tmp_path):
    (study,) = read_code_blocks(PAPER_TUTORIAL, "yaml")
    run_itedist(tmp_path, "run", write_study(tmp_path, study).name, "--until", "aggregate")
    (tmp_path / "results/workstation").symlink_to(RESOURCE_DIRECTORY / "results/workstation")
    rows, difference = run_command(
        tmp_path, sys.executable, "-c", read_code_blocks(PAPER_TUTORIAL, "python")[1]
    ).split()
    assert int(rows) == 20 * 3 * 3
    assert float(difference) < 1e-9
