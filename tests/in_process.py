"""Helpers that run a study's jobs sequentially in the test process, ten times faster than Snakemake."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from helpers import write_study

from itedist.pipeline.job_main import run_job
from itedist.pipeline.lifecycle import run_preflight_checks, write_manifests
from itedist.pipeline.planner import Schedule
from itedist.pipeline.preflight import build_manifest
from itedist.resources import SNAKEFILE
from itedist.storage.parquet import read_fits, to_fit_rows, write_fits
from itedist.storage.store import Store


def make_store(directory, study):
    """Return the store of `study`, which is a path, a dictionary or YAML text."""
    with contextlib.chdir(directory):
        manifest = build_manifest(study if isinstance(study, Path) else write_study(directory, study))
    return Store(directory / Store.from_manifest(manifest).directory, manifest)


def run_study(directory, study, max_minutes=None, max_jobs=None):
    """Run the jobs up to the rule aggregate, or only the first `max_jobs`, and return the store."""
    store = make_store(directory, study)
    with contextlib.chdir(directory):
        write_manifests(store := run_preflight_checks(store))
        for job in [*Schedule(store, max_minutes).jobs, ["aggregate"]][:max_jobs]:
            run_job(store, *job)
    return store


def count_new_fits(directory, study, **options):
    """Run `study`, assert that no stored fit is lost, and return the number of new fits."""
    before = list_stored_fits(directory)
    run_study(directory, study, **options)
    after = list_stored_fits(directory)
    assert before <= after
    return len(after - before)


def list_stored_fits(directory):
    """Return the set of (replicate, resample, fitted_at). A repeated fit has a new timestamp."""
    return {
        fit
        for stage in ("fits", "bootstraps")
        for path in directory.glob(f"results/*/store/{stage}/*/*.parquet")
        for fit in pd.read_parquet(path, columns=["replicate", "resample", "fitted_at"]).itertuples(index=False)
    }


def read_result_table(directory, name):
    (path,) = directory.glob(f"results/*/{name}")
    return pd.read_csv(path) if name.endswith(".csv") else pd.read_parquet(path)


def read_provenance(directory):
    (path,) = directory.glob("results/*/provenance.json")
    return json.loads(path.read_bytes())


def run_snakemake(directory, *arguments, succeeds=True, snakefile=SNAKEFILE):
    """Run plain Snakemake on study.yaml, or on the user's own `snakefile`, and return its output."""
    study_options = ["--configfile", "study.yaml"] if snakefile == SNAKEFILE else []
    command = [sys.executable, "-m", "snakemake", *arguments, "-s", snakefile, *study_options, "--cores", "1"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert (process.returncode == 0) == succeeds, process.stdout + process.stderr
    return process.stdout + process.stderr


def scale_stored_estimate(directory, factor):
    """Multiply one method's SD of replicate 2 by `factor` in the store, and return the file's path."""
    path = min(directory.glob("results/*/store/fits/*/*.parquet"))
    rows = to_fit_rows(read_fits(path))
    (index,) = (index for index, row in enumerate(rows) if (row.replicate, row.estimand) == (2, "sd"))
    estimate = rows[index].estimate
    rows[index] = rows[index]._replace(estimate=estimate._replace(value=factor * estimate.value))
    write_fits(path, rows)
    return path
