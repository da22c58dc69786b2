"""Compare the cost model of `itedist plan` and of cluster resource requests with measured jobs."""

import os
import sys
import tempfile
from pathlib import Path

from common import measure_command

from itedist.pipeline import cost_model
from itedist.pipeline.planner import Schedule
from itedist.pipeline.preflight import freeze_manifest
from itedist.storage.index import FitIndex
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

STUDY = """
name: costs
replicates: {200: 100, 2000: 15, 20000: 2}
methods: [crf, extended]
learners:
  native: {min_node_size: {200: 1, default: 5}}
  blended: {nuisances: blended, replicates: {20000: 1, default: 4}}
  econml: {forest: econml, min_node_size: {200: 1, default: 5}, replicates: {200: 4, 2000: 2, 20000: 1}}
scenarios:
  main: {extends: main, grid: {n: [200, 2000, 20000], rho: [0.5]}, learners: %s}
"""


def print_comparison(label, cost, *job):
    """Run `job`, and print its measured CPU time and memory next to the planned `cost`."""
    usage = measure_command([sys.executable, "-m", "itedist.pipeline", manifest_file, *job])
    print(
        f"{label}: {usage.cpu_seconds} s including startup, against {cost.seconds:.1f} planned; "
        f"{usage.peak_megabytes} MB against {cost.megabytes:.0f} planned "
        f"and {cost.get_requested_megabytes(1)} requested",
        flush=True,
    )


with tempfile.TemporaryDirectory() as working_directory:
    os.chdir(working_directory)
    Path("study.yaml").write_text(STUDY % (sys.argv[1:] or ["native", "blended", "econml"]))
    manifest_file = freeze_manifest(Path("study.yaml"))
    store = Store.from_manifest(Manifest.read(manifest_file))
    cells = store.manifest.cells
    for job in Schedule(store).jobs:
        print_comparison(" ".join(job), job.estimate_cost(cells), *job)
    for rule in ("aggregate", "plot"):
        print_comparison(rule, cost_model.estimate_publishing_cost(cells), rule)
    for cell in cells:
        rows = FitIndex(store.root).read_rows(cell, next(iter(cell.methods)), cell.get_full_batch("fits")).to_pandas()
        measured_seconds = rows["cpu_seconds"].median()
        ratio = measured_seconds / cost_model.estimate_fit_seconds(cell, cell.methods)
        print(f"one fit, n = {cell.process.n}, {cell.learner}: {measured_seconds:.4f} s, {ratio:.2f} of the plan")
