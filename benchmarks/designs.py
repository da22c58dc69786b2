"""Compare the ATE, the ATT and the linear projection with grf's, on one data set with clusters and weights."""

import argparse
import io
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from itedist import ExtendedCausalForest

ESTIMATE_COLUMNS = ["ate", "ate_se", "att", "att_se", "slope", "slope_se"]


def simulate_clustered_data():
    """Return 100 clusters with random intercepts and effects, and weights that depend on x0."""
    rng = np.random.default_rng(0)
    cluster = np.arange(100).repeat(rng.integers(5, 36, 100))
    data = pd.DataFrame(rng.normal(size=(len(cluster), 3)), columns=["x0", "x1", "x2"])
    intercept, effect = rng.normal(0, 0.6, (2, 100))[:, cluster]
    t = 1 * (rng.random(len(data)) < expit(0.5 * data["x0"] - 0.5))
    y = data["x1"] + intercept + rng.normal(size=len(data)) + t * (1 + 0.5 * data["x0"] + effect)
    return data.assign(y=y, t=t, cluster=cluster, weight=rng.lognormal(0.3 * data["x0"], 0.4))


def iter_estimates(data, seed_count):
    """Yield the design, its ESTIMATE_COLUMNS and the CPU seconds of the fit, for each design and seed."""
    clusters, weights = {"groups": data["cluster"]}, {"sample_weight": data["weight"]}
    designs = {"neither": {}, "clusters": clusters, "weights": weights, "both": clusters | weights}
    for design, fit_arguments in designs.items():
        for seed in range(seed_count):
            model, start_time = ExtendedCausalForest(nuisances="forest", random_state=seed), time.process_time()
            model.fit(data["y"], data["t"], X=data.filter(like="x"), **fit_arguments)
            seconds, slope = time.process_time() - start_time, model.projection(data[["x0"]]).loc["x0"]
            yield design, model.ate_, model.ate_se_, model.att_, model.att_se_, slope["estimate"], slope["se"], seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="Rscript executable of an R installation with grf")
    parser.add_argument("--seeds", type=int, default=5)
    options, data = parser.parse_args(), simulate_clustered_data()
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        command = [options.rscript, Path(__file__).with_suffix(".R"), file.name, str(options.seeds)]
        grf_results = pd.read_csv(io.BytesIO(subprocess.check_output(command)), names=["design", *ESTIMATE_COLUMNS])
    itedist_results = pd.DataFrame(
        iter_estimates(data, options.seeds), columns=["design", *ESTIMATE_COLUMNS, "seconds"]
    )
    grouped = pd.concat({"grf": grf_results, "itedist": itedist_results}, names=["package"]).groupby(
        ["design", "package"]
    )
    print(
        grouped[ESTIMATE_COLUMNS].agg(["mean", "std"]).round(4).to_string(),
        itedist_results.groupby("design")["seconds"].median(),
        sep="\n",
    )
