import html
import re
import shutil

import pandas as pd
from PIL import Image
from reporting.synthetic import SCENARIO, SMALL_STUDY, SPECIAL_LABEL, SPECIAL_NAME, make_results

from itedist.reporting.artifacts import list_artifacts
from itedist.reporting.figures import rendering
from itedist.reporting.writer import write_report
from itedist.scoring.results import Results


def test_write_report_writes_every_declared_file(report_directory):
    files = [file for artifact in list_artifacts(Results.read(report_directory).study) for file in artifact.files]
    assert files
    assert [file for file in files if not (report_directory / file).exists()] == []


def test_user_text_is_escaped(report_directory):
    page = (report_directory / "report.html").read_text()
    assert html.escape(SPECIAL_LABEL) in page
    assert "<b>" not in page
    assert r"\<b\>\$x\_1\$ {a} \| \\relax" in (report_directory / "tables/overview.md").read_text()
    assert set(pd.read_csv(report_directory / "tables/overview.csv")["scenario"]) == {SPECIAL_NAME, "heavy"}
    csv_files = report_directory.rglob("*.csv")
    assert not any(SPECIAL_LABEL in path.read_text() for path in csv_files), "a spreadsheet would evaluate the label"
    output_paths = [path for path in report_directory.glob("*/*.*") if path.parent.name != "store"]
    assert all(re.fullmatch(r"[\w-]+\.\w+", path.name) for path in output_paths)


def test_write_manuscript_writes_captions_separately(report_directory):
    stems = {path.stem for path in (report_directory / "manuscript").iterdir() if path.suffix in (".tex", ".pdf")}
    captions = (report_directory / "manuscript/captions.tex").read_text()
    assert set(re.findall(r"exhibit caption ([\w-]+)\\", captions)) == stems - {"captions"}
    assert not re.search("caption|Table|Monte Carlo", (report_directory / "manuscript/table1.tex").read_text())


def test_write_report_redraws_only_changed_figures_and_deletes_only_stale_outputs(tmp_path, monkeypatch):
    calls, render_figure = [], rendering.render_figure
    monkeypatch.setattr(rendering, "render_figure", lambda *args: calls.append(args) or render_figure(*args))
    study, zip_path = SMALL_STUDY | {"estimands": ["sd"], "replicates": 50}, tmp_path / "figures/s-zip-native.png"
    write_report(tmp_path, results := make_results(tmp_path, study))
    original_png = zip_path.read_bytes()
    assert len(calls) == 2
    assert len(Image.open(zip_path).getcolors()) > 10

    shutil.rmtree(tmp_path / "figures")  # Snakemake deletes a rule's outputs before running it
    write_report(tmp_path, results)
    assert (len(calls), zip_path.read_bytes()) == (2, original_png)

    (tmp_path / "figures/user.png").write_text("user file")
    write_report(tmp_path, make_results(tmp_path, study, lambda labels, method, noise: 0.2 * noise))
    assert len(calls) == 3  # the densities are unchanged
    assert zip_path.read_bytes() != original_png

    write_report(tmp_path, make_results(tmp_path, study | {"scenarios": {"t": SCENARIO}}))
    stems = {path.stem for path in tmp_path.glob("figures/*.png")}
    assert stems == {"user", "figure2", "t-zip-native"}
    assert len(list(tmp_path.glob("store/exhibits/*"))) == 4
