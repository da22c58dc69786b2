"""The default analysis of the 2016 ACIC data challenge (Dorie et al. 2019), from the `causallib` package."""

import argparse
import warnings

import numpy as np
import pandas as pd
from causallib.datasets import load_acic16

from itedist import ExtendedCausalForest, OverlapWarning


def score_instance(instance, nuisances):
    """Fit one ACIC instance, and return the error metrics on its overlap population."""
    features, data = load_acic16(instance, raw=True)
    outcome = data["y1"].where(data["z"] == 1, data["y0"])
    model = ExtendedCausalForest(nuisances=nuisances).fit(outcome, data["z"], X=features)
    cate = (data["mu1"] - data["mu0"]).to_numpy()[model.in_overlap_]
    _, lower, upper = model.summary().loc["ate"]
    return {
        "retained_proportion": model.in_overlap_.mean(),
        "ate_error": model.ate_ - cate.mean(),
        "covers": lower <= cate.mean() <= upper,
        "verdict": model.heterogeneity().verdict,
        "cate_rmse": np.sqrt(np.mean((model.cate_[model.in_overlap_] - cate) ** 2)),
        "sd": model.sd_,
        "true_cate_sd": cate.std(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", nargs="*", type=int, default=range(1, 6))
    parser.add_argument("--nuisances")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        table = pd.DataFrame(
            [score_instance(instance, options.nuisances) for instance in options.instances], options.instances
        )
    print(
        table.round(3).to_string(), f"Mean absolute error of the ATE: {table['ate_error'].abs().mean():.3f}", sep="\n"
    )
