import itertools
import math

import pandas as pd
import pytest

from itedist.scoring.claims import CLAIMS, check_claims

LEARNERS = {
    "orthogonalized": {"forest": "native", "orthogonalize": True},
    "raw": {"forest": "native", "orthogonalize": False},
}
TRUTHS = {"ate": 0.5, "sd": 1.409, "pep": 0.639}
RHOS = (0, 0.25, 0.5, 0.75, 1)


def make_consistent_summary():
    """Return a synthetic summary in which every claim holds."""
    rows = []
    for rho, n, estimand in itertools.product(RHOS, (200, 2000, 20000), TRUTHS):
        crf_bias = {"sd": -1.0, "pep": 0.2, "ate": 0}[estimand] * (
            1 if n < 20000 else dict(zip(RHOS, (1.2, 1.2, 0.6, 0.25, 0.05), strict=True))[rho]
        )
        coverage = 0.97 if n == 200 else 0.9 if rho == 1 else 0.1
        rows += [
            ("main", "orthogonalized", rho, n, None, method, estimand, bias, coverage)
            for method, bias in (("crf", crf_bias), ("extended", 0))
        ]
    appendix_rows = [
        ("b1_dependent", "orthogonalized", 0, kappa, "sd", math.sqrt(max(0, 1.985 + 4.48 * kappa)) - 1.409)
        for kappa in (-0.5, -0.25, 0.25, 0.5)
    ]
    appendix_rows += [
        ("b2_non_gaussian", "orthogonalized", 0, None, estimand, bias) for estimand, bias in (("sd", 0), ("pep", 0.088))
    ]
    appendix_rows += [("b3_non_linear", "orthogonalized", rho, None, "sd", 0) for rho in (0, 0.5)]
    appendix_rows += [
        ("b4_confounders", learner, 0, None, "ate", bias) for learner, bias in (("orthogonalized", 0), ("raw", 0.4))
    ]
    appendix_rows += [("b5_randomized", learner, 0, None, "ate", 0) for learner in LEARNERS]
    rows += [
        (name, learner, rho, 2000, kappa, "extended", estimand, bias, 0.95)
        for name, learner, rho, kappa, estimand, bias in appendix_rows
    ]
    summary = pd.DataFrame(
        rows, columns=["scenario", "learner", "rho", "n", "kappa", "method", "estimand", "bias", "coverage"]
    )
    truths = (
        summary["estimand"].map(TRUTHS).mask(summary.eval("scenario == 'b2_non_gaussian' and estimand == 'pep'"), 0.552)
    )
    return summary.assign(truth=truths, bias_mcse=0.001, replicates=1000, coverage_replicates=1000)


def compute_verdicts(summary):
    return check_claims(summary, LEARNERS).set_index("claim")["verdict"]


def test_all_claims_hold_for_consistent_summary():
    assert compute_verdicts(make_consistent_summary()).to_dict() == dict.fromkeys(CLAIMS, "holds")


# By claim: the query, column and value of an edit to the summary that contradicts the claim.
CONTRADICTING_EDITS = {
    "1": ("rho == 0 and n == 2000 and estimand == 'sd'", "bias", -0.5),
    "2": ("rho == 0.25 and n == 20000", "coverage", 1.0),
    "3": ("rho == 0.5 and n == 20000 and estimand == 'pep'", "bias", 0.3),
    "4": ("rho == 0 and n == 200", "coverage", 0.6),
    "5": ("rho == 0.75 and n == 20000 and estimand == 'sd'", "bias", -0.6),
    "6": ("rho == 1 and n == 20000 and estimand == 'sd'", "coverage", 1.0),
    "7": ("method == 'extended' and estimand == 'ate' and rho == 1", "bias", 0.01),
    "8a": ("kappa == 0.25", "bias", 0.0),
    "8b": ("scenario == 'b2_non_gaussian'", "bias", 0.0),
    "8c": ("scenario == 'b3_non_linear'", "bias", 0.3),
    "8d": ("learner == 'raw'", "bias", 0.0),
    "8e": ("learner == 'raw'", "bias", 0.2),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_edited_summary_contradicts_claim(claim):
    summary, (query, column, value) = make_consistent_summary(), CONTRADICTING_EDITS[claim]
    summary.loc[summary.eval(query), column] = value
    assert compute_verdicts(summary)[claim] == "contradicted"


def test_claim_is_undecided_within_monte_carlo_error_or_with_missing_cells():
    summary = make_consistent_summary()
    assert compute_verdicts(summary.assign(coverage=0.79))["4"] == "undecided"
    assert compute_verdicts(summary.query("n < 20000"))["1"] == "undecided"
    assert set(compute_verdicts(summary[:0])) == {"undecided"}


def test_each_swept_value_gets_separate_verdict():
    orthogonalized = make_consistent_summary().query("learner == 'orthogonalized'")
    summary = pd.concat([orthogonalized.assign(min_node_size=5), orthogonalized.assign(min_node_size=20, coverage=0.6)])
    claims = check_claims(summary, {"orthogonalized": LEARNERS["orthogonalized"] | {"min_node_size": [5, 20]}}).query(
        "claim == '4'"
    )
    assert dict(zip(claims["learner"], claims["verdict"], strict=True)) == {
        "orthogonalized, min_node_size=5": "holds",
        "orthogonalized, min_node_size=20": "contradicted",
    }
