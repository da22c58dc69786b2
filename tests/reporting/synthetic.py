"""Synthetic results for any study, with random estimates instead of fits."""

import json

import numpy as np
import pandas as pd
from helpers import write_study
from scipy import stats

from itedist.reporting.artifacts import list_artifacts
from itedist.scoring import RESULT_FILES
from itedist.scoring.claims import check_claims
from itedist.scoring.metrics import compute_interval_rates, compute_performance
from itedist.scoring.results import Results, write_table
from itedist.storage.provenance import describe_methods
from itedist.study.loader import load_study
from itedist.study.resolved import ResolvedStudy

TRUTH, POINTS = 0.5, np.linspace(-3, 4, 60)
SCENARIO = {
    "variables": {"x": "normal(0, 1)"},
    "features": ["x"],
    "propensity": 0.5,
    "baseline": "x",
    "effect": "x + normal(0, 1)",
    "cate": "x",
    "grid": {"n": [100]},
}
SMALL_STUDY = {"replicates": 20, "methods": ["crf"], "scenarios": {"s": SCENARIO}}
SPECIAL_LABEL = r"=R&D 50% <b>$x_1$ {a} | \relax #^~"
SPECIAL_NAME = SPECIAL_LABEL.replace("\\", "").lstrip("=")  # every special character that is valid in a name


def make_user_method(name, **options):
    return {"name": name, "python": "mine.py:estimate"} | options


def find_artifact(results, kind):
    artifacts = list_artifacts(results.study, include_supplementary=True)
    return next(artifact for artifact in artifacts if artifact.kind == kind)


def make_results(
    directory, study, compute_errors=None, outputs=None, withheld=(), stopped=(), failing=(), needs_bootstrap=False
):
    """Write synthetic results of `study` to `directory` and return them.

    `compute_errors(labels, method, noise)` returns the estimates minus the truth; all methods get the same `noise`.
    `outputs` maps a user method to the names that it returns. `withheld` contains (scenario, estimand) pairs.
    `stopped` and `failing` contain method names. If `needs_bootstrap`, only bootstrapped cells have intervals.
    """
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "mine.py").write_text("def estimate(data):\n    return {}\n")
    loaded_study, cells = load_study(write_study(directory, study))
    resolved_study = ResolvedStudy(loaded_study.to_resolved_dict())
    method_names = resolved_study.method_names
    compute_errors = compute_errors or (lambda labels, method, noise: 0.1 * noise + 0.03 * method_names.index(method))
    tables = {name: [] for name in RESULT_FILES}
    for cell in cells:
        noise = np.random.default_rng(int(cell.labels["n"])).normal(size=cell.replicates)
        tables["truths"] += [_make_true_density(cell, curve) for curve in ("ITE", "CATE", "Y0", "Y1", "Y|A=0", "Y|A=1")]
        for method in resolved_study.methods:
            keys = cell.labels | {"method": method.name}
            output_names = (outputs or {}).get(method.name, [*resolved_study.estimands, "effects"])
            failure_count = cell.replicates if method.name in failing else 0
            if failure_count:
                output_names = []
                failure = {"stage": "fit", "reason": "<no>", "count": failure_count}
                tables["failures"].append(pd.DataFrame([keys | failure]))
            if "effects" in output_names:
                density = stats.norm.pdf(POINTS, TRUTH, 0.6 + 0.15 * method_names.index(method.name))
                band = {"point": POINTS, "density": density, "lower": 0.8 * density, "upper": 1.2 * density}
                tables["densities"].append(pd.DataFrame(keys | band))
            for estimand in map(resolved_study.get_estimand, resolved_study.estimands):
                source_method = method_names[0] if estimand.is_shared and method.shares_fit else method.name
                values = np.clip(TRUTH + compute_errors(cell.labels, source_method, noise), *estimand.limits)
                half_width = 0.2 if estimand.has_truth and (cell.bootstrapped or not needs_bootstrap) else np.nan
                estimates = pd.DataFrame(keys | {"estimand": estimand.name, "replicate": range(cell.replicates)})
                estimates = estimates.assign(
                    estimate=values,
                    lower=values - half_width,
                    upper=values + half_width,
                    stopped=method.name in stopped,
                )[: None if estimand.name in output_names else 0]
                reason = "it does not converge" if (cell.scenario, estimand.name) in withheld else None
                truth = TRUTH if estimand.has_truth and not reason else np.nan
                row = keys | {"estimand": estimand.name, "truth": truth}
                row |= {"replicates": len(estimates), "failures": failure_count}
                row |= compute_performance(estimates, truth, estimand.limits)
                row |= compute_interval_rates(estimates, estimand.has_null_test)
                row |= {"withheld": 0, "cpu_seconds": 0.1 * (1 + method_names.index(method.name))}
                tables["summary"].append(pd.DataFrame([row | {"finished": True, "truth_withheld": reason}]))
                tables["estimates"].append(estimates)
    _write_tables(directory, cells, tables)
    _write_provenance(directory, resolved_study, cells, failing)
    return Results.read(directory)


def _make_true_density(cell, curve):
    keys = {"scenario": cell.scenario, **cell.grid_columns, "curve": curve}
    return pd.DataFrame(keys | {"point": POINTS, "density": stats.norm.pdf(POINTS, TRUTH), "atom": False})


def _write_tables(directory, cells, tables):
    grid_columns = list(dict.fromkeys(name for cell in cells for name in cell.grid_columns))
    swept_columns = list(dict.fromkeys(name for cell in cells for name in cell.swept))
    for name, parts in tables.items():
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["method", "stage", "count"])
        keys = ["scenario", *grid_columns, *([] if name == "truths" else ["learner", *swept_columns])]
        table = table.reindex(columns=list(dict.fromkeys([*keys, *table]))).drop_duplicates()
        write_table(directory / RESULT_FILES[name], table)
    write_table(directory / "claims.csv", check_claims(tables["summary"][0][:0], {}))


def _write_provenance(directory, resolved_study, cells, failed_methods):
    plans = [
        cell.labels
        | {"trees": cell.settings["n_estimators"], "min_node_size": cell.settings["min_node_size"]}
        | {name: getattr(cell, name) for name in ("replicates", "bootstrapped", "resamples", "stop_early")}
        for cell in cells
    ]
    provenance = {
        "format_version": 2,
        "study": resolved_study.study,
        "methods": describe_methods(resolved_study),
        "failed_methods": list(failed_methods),
        "cells": plans,
        "versions": {},
        "commit": None,
        "made_by": [],
        "shipped_scenarios": [],
    }
    (directory / "provenance.json").write_text(json.dumps(provenance))
