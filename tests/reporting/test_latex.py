import os
import re
import shutil
import subprocess

import pytest

from itedist.resources import RESOURCE_DIRECTORY

# In CI a missing pdflatex is a failure, so that these tests cannot be skipped unnoticed.
pytestmark = pytest.mark.skipif(not shutil.which("pdflatex") and "CI" not in os.environ, reason="requires pdflatex")


def assert_compiles_without_overflow(directory, document):
    assert shutil.which("pdflatex"), "pdflatex is required when the environment variable CI is set"
    (directory / "document.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "document"]
    process = subprocess.run(command, cwd=directory, capture_output=True, input=b"")
    assert process.returncode == 0, process.stdout[-1000:]
    assert not re.findall(rb"Overfull.*|.*too large.*", process.stdout)


def test_documented_example_compiles(report_directory):
    (document,) = re.findall(
        r"```latex\n(.*?)```", (RESOURCE_DIRECTORY / "docs/how-to/manuscript.md").read_text(), re.DOTALL
    )
    assert_compiles_without_overflow(report_directory, document)


def test_all_tables_compile_and_fit_page(report_directory):
    lines = [r"\documentclass{article}\usepackage{booktabs,longtable}\input{manuscript/captions}\begin{document}"]
    for path in sorted(report_directory.glob("manuscript/*.tex")):
        if path.stem != "captions":
            lines.append(rf"\begin{{table}}[p]\caption{{\exhibitcaption{{{path.stem}}}}}")
            lines.append(rf"\input{{manuscript/{path.stem}}}\end{{table}}\clearpage")
    lines += [rf"\input{{tables/{path.stem}}}" for path in sorted(report_directory.glob("tables/*.tex"))]
    assert_compiles_without_overflow(report_directory, "\n".join([*lines, r"\end{document}"]))
