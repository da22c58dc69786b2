"""Complete runs of the Snakefile."""

import json
import shutil
import subprocess
import sys

import pandas as pd
from helpers import TINY_STUDY, edit_study, run_itedist, write_study

from itedist.resources import SNAKEFILE

MARKUP_NAME = "R&D 50% <b>$x_1$ {a}"


def test_plain_snakemake_writes_paper_tables_and_figures(fitted_directory):
    command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--cores", "2", "--configfile", "study.yaml"]
    process = subprocess.run(command, cwd=fitted_directory, capture_output=True, text=True)
    assert "The results are in results/tiny" in process.stdout, process.stderr
    results = fitted_directory / "results/tiny"
    expected_files = [f"tables/table{i}.{extension}" for i in (1, 2) for extension in ("csv", "md", "tex")]
    expected_files += [f"figures/figure{i}.{extension}" for i in (1, 2, 3) for extension in ("pdf", "png")]
    assert all((results / name).stat().st_size > 300 for name in expected_files)
    assert pd.read_csv(results / "tables/table1.csv")["sd_coverage"].tolist() == ["not run"]
    assert json.loads((results / "provenance.json").read_bytes())["study"]["scenarios"].keys() == {"main"}
    assert "Nothing to be done" in run_itedist(fitted_directory, "run", "study.yaml")

    shutil.rmtree(results / "store")  # as in published results
    summary, html = (results / "summary.csv").read_bytes(), (results / "report.html").read_bytes()
    (results / "report.html").unlink()
    run_itedist(fitted_directory, "report", "results/tiny")
    assert ((results / "summary.csv").read_bytes(), (results / "report.html").read_bytes()) == (summary, html)


def test_run_counts_failures_escapes_names_and_deletes_stale_figures(fitted_directory):
    run_itedist(fitted_directory, "report", "results/tiny")
    results = fitted_directory / "results/tiny"
    (results / "figures/mine.png").write_text("mine")
    rare_treatment = {"extends": "main", "grid": {"n": [40], "rho": [0.5], "p": [1e-9, 0.05]}, "propensity": "p"}
    write_study(
        fitted_directory,
        edit_study(
            TINY_STUDY,
            {
                "replicates": 30,
                "methods": ["crf"],
                "scenarios": {MARKUP_NAME: rare_treatment},
                "description": "<script>",
            },
        ),
    )
    run_itedist(fitted_directory, "run", "study.yaml")

    counts = pd.read_csv(results / "summary.csv").query("estimand == 'ate'").set_index("p")
    assert (counts["replicates"] + counts["failures"]).tolist() == [30, 30]
    assert counts["failures"][1e-9] == 30 > counts["failures"][0.05] > 0
    assert "no treated row" in pd.read_csv(results / "failures.csv")["reason"].tolist()
    html = (results / "report.html").read_text()
    assert "no treated row" in html
    assert "R&amp;D 50% &lt;b&gt;" in html
    assert "<script>" not in html
    assert r"R\&D 50\% " in (results / "tables/table1.tex").read_text()
    assert not (results / "figures/figure1.png").exists()
    assert not (results / "tables/table2.csv").exists()
    assert (results / "figures/mine.png").exists()
