"""docs/how-to/own-methods.md and the first example of docs/how-to/published-design.md run verbatim."""

import shutil
import subprocess

import pandas as pd
import pytest
from in_process import read_result_table, run_study
from test_guides import find_misquoted_scores, read_code_blocks, run_command

PYTHON_BLOCKS, YAML_BLOCKS, SHELL_BLOCKS, R_BLOCKS = (
    read_code_blocks("how-to/own-methods.md", language) for language in ("python", "yaml", "sh", "r")
)


def test_guide_adds_dr_learner_to_plasmode_study(tmp_path):
    (tmp_path / "mine.py").write_text(PYTHON_BLOCKS[0])
    (tmp_path / "dr.yaml").write_text(YAML_BLOCKS[0])
    assert "mine.py:estimate" in run_command(tmp_path, "bash", "-ec", SHELL_BLOCKS[0])

    results = tmp_path / "results/dr"
    summary = pd.read_csv(results / "summary.csv").set_index(["method", "estimand"])
    assert summary["replicates"].tolist() == [20] * 6
    assert summary["mean"]["dr", "cate_rmse"] < summary["mean"]["extended", "cate_rmse"]
    assert summary["mean"]["dr", "sd"] < summary["truth"]["dr", "sd"] / 2
    assert set(pd.read_csv(results / "comparisons.csv")["method"]) == {"dr"}
    assert "DR-learner" in (results / "report.html").read_text()
    assert list(results.glob("tables/*-dr.md"))
    assert list(results.glob("figures/*-dr.png"))

    run_command(tmp_path, "bash", "-ec", SHELL_BLOCKS[1])
    assert len(pd.read_csv(tmp_path / "seven.csv")) == 1000


def test_guide_makes_published_table_in_under_40_lines(tmp_path):
    page = "how-to/published-design.md"
    code, study, commands = (read_code_blocks(page, language)[0] for language in ("python", "yaml", "sh"))
    assert len((code + study).splitlines()) < 40
    (tmp_path / "spike.py").write_text(code)
    (tmp_path / "spike.yaml").write_text(study)
    tables = run_command(tmp_path, "bash", "-ec", commands)
    assert find_misquoted_scores(page, tables) == []
    assert [text for text in ("CATE RMSE", "CATE coverage", "knn, k=100") if text not in tables] == []
    means = read_result_table(tmp_path, "summary.csv").set_index(["d", "method", "estimand"])["mean"]
    # With 2 features, 10 neighbors in each arm have little bias, and a variance of 2 / 10.
    assert means[2, "knn, k=10", "cate_rmse"] == pytest.approx(0.2**0.5, abs=0.04)
    assert means[2, "knn, k=10", "cate_coverage"] > 0.9
    assert means[8, "crf", "cate_rmse"] < means[8, "knn, k=100", "cate_rmse"]


def test_guide_runs_grf_through_rscript(tmp_path):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(grf)"], capture_output=True).returncode:
        pytest.skip("R with grf is not installed")
    (tmp_path / "wrapper.py").write_text(PYTHON_BLOCKS[1])
    (tmp_path / "method.R").write_text(R_BLOCKS[0])
    run_study(tmp_path, YAML_BLOCKS[1])
    summary = read_result_table(tmp_path, "summary.csv").set_index(["method", "estimand"])
    assert summary.loc["grf", "replicates"].tolist() == [3, 3]
    assert summary["mean"]["grf", "cate_rmse"] == pytest.approx(summary["mean"]["crf", "cate_rmse"], rel=0.1)
    assert 0.3 < summary["mean"]["grf", "cate_coverage"] <= 1
