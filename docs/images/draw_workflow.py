"""Draw workflow.png from `snakemake --dag` for a grid of four cells. It needs Graphviz."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from itedist.resources import SNAKEFILE

STUDY = """
replicates: {2000: 100, 20000: 10}
bootstrap: {replicates: {2000: 5, 20000: 1}}
scenarios:
  main: {extends: main, grid: {n: [2000, 20000], rho: [0, 0.5]}}
"""


def shorten_label(match):
    """Return a node's label with the rule in bold, followed by its grid point or the size of its group."""
    rule, *lines = match[1].split(r"\n")
    wildcards = dict(line.split(": ") for line in lines)
    details = [f"{wildcards['scenario']}/{wildcards['point']}"] if wildcards else []
    if (group := re.search(r"cells~(\d+)", wildcards.get("batch", ""))) and group[1] != "1":
        details.append(f"and {int(group[1]) - 1} more cells")
    return f"label = <{'<br/>'.join([f'<b>{rule}</b>', *details])}>"


def run_filter(command, text):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


with tempfile.TemporaryDirectory() as directory:
    (study_path := Path(directory, "example.yaml")).write_text(STUDY)
    options = ["--snakefile", SNAKEFILE, "--directory", directory, "--configfile", study_path]
    graph = run_filter([sys.executable, "-m", "snakemake", "results/example/report.html", "--dag", "dot", *options], "")
graph = re.sub(r'label = "(.*?)"', shorten_label, graph)
style = ["-Grankdir=LR", "-Gdpi=110", "-Granksep=0.3", "-Gnodesep=0.15", "-Gpad=0.1"]
# `tred` removes the edges that other edges imply.
run_filter(["dot", "-Tpng", *style, "-o", Path(__file__).with_name("workflow.png")], run_filter(["tred"], graph))
