"""Simulate the operating characteristics of `ExtendedCausalForest`: detection rates, bias and coverage."""

import argparse
import dataclasses
import warnings

import numpy as np
import pandas as pd
from common import print_means

from itedist import ExtendedCausalForest
from itedist.estimation.estimands import parse_estimand
from itedist.estimation.methods import mixture
from itedist.simulation.sampling import draw_sample, make_replicate_seed
from itedist.simulation.truth import compute_truth
from itedist.study.expansion import iter_processes
from itedist.study.loader import load_builtin_scenarios

POOR_OVERLAP_PROPENSITIES = {
    "steep": "expit(3 * sbp)",
    "one-sided": "expit(-2.5 + 2.5 * sbp)",
    "a group never treated": "where(sbp > 0.8, 1e-9, 0.4)",
    "moderate": "expit(1.5 * sbp)",
}


def build_process(scenario, formulas=None, **grid):
    """Return the first process of a built-in `scenario`, with `formulas` and `grid` overridden."""
    base_process = next(iter_processes(load_builtin_scenarios()[scenario]))
    return dataclasses.replace(
        base_process, grid=base_process.grid | grid, formulas=base_process.formulas | (formulas or {})
    )


def iter_fits(process, options, **settings):
    """Yield each replicate's fitted model, or None if the fit fails, and its features."""
    for replicate in range(options.replicates):
        sample = draw_sample(process, options.rows, make_replicate_seed(1, options.rows, replicate))
        model = ExtendedCausalForest(
            method=options.method, n_estimators=options.trees, random_state=replicate, **settings
        )
        features = pd.DataFrame(sample.features)
        try:
            yield model.fit(sample.outcome, sample.treatment, X=features), features
        except ValueError:
            yield None, features


def compute_coverage(summary, truths):
    """Return whether each interval of `summary` covers its true value."""
    return {
        f"{name}_coverage": summary["lower"][name] <= truth <= summary["upper"][name] for name, truth in truths.items()
    }


def build_heterogeneity_processes():
    return {
        "constant effect": build_process("constant_effect"),
        "rho = 1": build_process("main", rho=1),
        "rho = 0": build_process("main", rho=0),
    }


def simulate_detection(options):
    """Print the rate of each heterogeneity verdict."""
    for label, process in build_heterogeneity_processes().items():
        records = [(model.heterogeneity().verdict, model.in_overlap_.all()) for model, _ in iter_fits(process, options)]
        verdicts, is_untrimmed = map(np.array, zip(*records, strict=True))
        print_means(label, found=verdicts == "found", against=verdicts == "against assumptions", trimmed=~is_untrimmed)


def simulate_intervals(options):
    """Print the coverage of the intervals of `summary`, from 39 half-samples if the method needs them."""
    for label, process in build_heterogeneity_processes().items():
        truths = compute_truth(process, [parse_estimand("sd"), parse_estimand("pep")])["values"]
        records, failure_count = [], 0
        for model, _ in iter_fits(process, options):
            if model is None:
                failure_count += 1
                continue
            summary = model.summary(39, n_jobs=1, progress=False)
            estimate, lower, upper = summary.loc["pep"]
            records.append(
                compute_coverage(summary, truths)
                | {"pep_width": upper - lower, "pep_inside": lower <= estimate <= upper}
            )
        print_means(f"{label}, {failure_count} failed", **pd.DataFrame(records))


def simulate_kappa(options):
    """Print the SD that `kappa_curve` estimates at the true kappa."""
    for kappa in (-0.25, 0.25, 0.5):
        curves = [
            model.kappa_curve([kappa]).iloc[0]
            for model, _ in iter_fits(build_process("b1_dependent", kappa=kappa), options)
        ]
        sds = pd.DataFrame(curves)["sd"]
        print_means(f"kappa = {kappa}, true SD 1.409", sd=sds.dropna(), no_solution=sds.isna())


def simulate_overlap(options):
    """Print bias and coverage under poor overlap, against the true values in each fit's overlap population."""
    for label, propensity in POOR_OVERLAP_PROPENSITIES.items():
        for trim in (True, False):
            records, failure_count = [], 0
            for model, X in iter_fits(build_process("main", {"propensity": propensity}), options, trim=trim):
                if model is None:
                    failure_count += 1
                    continue
                cate = (0.45 + 0.1 * X["sex"] + 0.15 * X["sbp"])[model.in_overlap_]
                truths = {"ate": cate.mean(), "sd": np.sqrt(cate.var() + 1.4**2)}
                records.append(
                    {"retained_proportion": model.in_overlap_.mean(), "ate_bias": model.ate_ - truths["ate"]}
                    | compute_coverage(model.summary(resamples=0), truths)
                )
            print_means(f"{label}, trim={trim}, {failure_count} failed", **pd.DataFrame(records))


def simulate_weights(options):
    """Print bias and coverage when the sampling probability (0.2 to 0.8) depends on the unobserved modifier."""
    process, records = build_process("main", rho=0), []
    for replicate in range(options.replicates):
        sample = draw_sample(process, 2 * options.rows, make_replicate_seed(1, options.rows, replicate))
        modifier = sample.y1 - sample.y0 - sample.cate
        probability = 0.2 + 0.6 / (1 + np.exp(-modifier))
        is_sampled = np.random.default_rng(replicate).random(len(probability)) < probability
        model = ExtendedCausalForest(method=options.method, n_estimators=options.trees, random_state=replicate)
        X = pd.DataFrame(sample.features)[is_sampled]
        model.fit(
            sample.outcome[is_sampled], sample.treatment[is_sampled], X=X, sample_weight=1 / probability[is_sampled]
        )
        truths = {"ate": 0.5, "sd": 1.985**0.5, "pep": 0.638663}
        errors = {"ate_bias": model.ate_ - truths["ate"], "sd_bias": model.sd_ - truths["sd"]}
        unweighted = {"unweighted_mean_effect": (sample.y1 - sample.y0)[is_sampled].mean()}
        records.append(errors | compute_coverage(model.summary(0), truths) | unweighted)
    print_means("sampled by the modifier", **pd.DataFrame(records))


def simulate_sampler_noise(options):
    """Print the SD of the PEP and of its confidence limits over 20 seeds of the mixture's sampler, for fixed fits."""
    responders = {"variables.u1": "3.1 * (bernoulli(0.25) - 0.25) + normal(0, 0.34)"}
    processes = build_heterogeneity_processes() | {"responders": build_process("main", responders, rho=0)}
    for label, process in processes.items():
        records = []
        for model, _ in iter_fits(process, options):
            fit, peps = model.results_.fit, []
            for seed in range(20):
                fit.make_rng = lambda _, seed=seed: np.random.default_rng(seed)
                peps.append(mixture.estimate(fit).estimate_probability_above(0))
            records.append(pd.DataFrame(peps).std())
        print_means(f"{label}, at most {pd.DataFrame(records)['value'].max():.3f}", **pd.DataFrame(records))


if __name__ == "__main__":
    checks = {
        "detection": simulate_detection,
        "intervals": simulate_intervals,
        "kappa": simulate_kappa,
        "overlap": simulate_overlap,
        "weights": simulate_weights,
        "sampler": simulate_sampler_noise,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--method", default="mixture")
    parser.add_argument("--trees", type=int, default=2000)
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        checks[options.check](options)
