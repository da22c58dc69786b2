import dataclasses

import numpy as np
import pandas as pd
import pytest
from simulation.scenarios import build_process, compute_true_values

from itedist.exceptions import InputError
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.sampling import SamplingError, draw_sample
from itedist.study.expansion import iter_processes
from itedist.study.loader import load_builtin_scenarios

MAIN = next(iter_processes(load_builtin_scenarios()["main"]))


def test_random_streams_are_independent_of_grid_and_other_formulas():
    original = draw_sample(MAIN, 50_000, [1])
    formulas = {"variables.first": "normal(0, 1)"} | dict(reversed(MAIN.formulas.items()))
    other = draw_sample(DataGeneratingProcess(formulas, ["first", "x0"], {"n": 200, "rho": 0.5}), 50_000, [1])
    assert np.array_equal(original.outcome, other.outcome)
    assert np.corrcoef(original.features["x0"], other.features["x0"])[0, 1] == pytest.approx(np.sqrt(0.75), abs=0.01)
    assert original.treatment.mean() == pytest.approx(0.155, abs=0.005)


def test_draw_sample_returns_potential_outcomes_and_cate():
    sample = draw_sample(dataclasses.replace(MAIN, grid={"n": 200, "rho": 1}), 200, [1])
    assert np.array_equal(sample.outcome, np.where(sample.treatment, sample.y1, sample.y0))
    assert sample.cate == pytest.approx(sample.y1 - sample.y0)  # at rho = 1 nothing is hidden
    assert sample.groups is None


@pytest.mark.parametrize(
    ("formulas", "expected"),
    [
        ({"propensity": "normal()"}, "propensity: must lie strictly between 0 and 1"),
        ({"cluster_size": "round(normal(0, 1000))"}, "cluster_size: must lie from 0 to 1,000,000"),
    ],
)
def test_sampling_error_reason_is_equal_across_replicates(formulas, expected):
    process = dataclasses.replace(MAIN, formulas=MAIN.formulas | formulas)
    messages = set()
    for seed in range(2):
        with pytest.raises(SamplingError) as error:
            draw_sample(process, 100, [seed])
        assert error.value.reason == expected
        messages.add(str(error.value))
    assert len(messages) == 2


def test_clusters_are_consecutive_and_share_per_cluster_draws(tmp_path):
    process = build_process(tmp_path, cluster_size=30, baseline="per_cluster(normal(0, 1)) + normal(0, 2)")
    assert np.bincount(draw_sample(process, 100, [0]).groups).tolist() == [30, 30, 30, 10]
    pairs = draw_sample(process, 600_000, [0]).y0.reshape(-1, 30)[:, :2]
    assert np.corrcoef(pairs.T)[0, 1] == pytest.approx(1 / (1 + 4), abs=0.025)


@pytest.mark.parametrize(("assignment", "arm_count"), [("row", 2), ("cluster", 1)])
def test_treatment_is_assigned_by_row_or_by_cluster(tmp_path, assignment, arm_count):
    keys = {"cluster_size": "20 + poisson(10)", "assignment": assignment, "propensity": "0.2 + 0.5 * x"}
    sample = draw_sample(build_process(tmp_path, {"x": "per_cluster(bernoulli(0.5))"}, **keys), 200_000, [0])
    treatment = pd.Series(sample.treatment)
    assert treatment.groupby(sample.groups).nunique().max() == arm_count
    assert treatment.groupby(sample.features["x"]).mean().tolist() == pytest.approx([0.2, 0.7], abs=0.03)


def test_cluster_size_is_a_variable_and_empty_clusters_are_skipped(tmp_path):
    sample = draw_sample(build_process(tmp_path, cluster_size="poisson(2)", baseline="cluster_size"), 500, [0])
    is_complete = sample.groups < sample.groups[-1]
    assert np.array_equal(np.bincount(sample.groups)[sample.groups][is_complete], sample.y0[is_complete])
    assert np.bincount(sample.groups).min() == 1


@pytest.mark.usefixtures("reduced_truth_rows")
@pytest.mark.parametrize("scale", [1, 500])
def test_true_values_are_row_weighted_with_informative_cluster_size(tmp_path, scale):
    # Half of the clusters are large, and they contain 90% of the rows.
    process = build_process(
        tmp_path,
        {"large": "per_cluster(bernoulli(0.5))"},
        grid={"n": 100_000},
        cluster_size=f"{scale} * where(large, 18, 2)",
        effect="large + per_cluster(normal(0, 0.4))",
    )
    assert compute_true_values(process, "ate", "sd") == pytest.approx([0.9, 0.5], abs=0.003)
    if scale == 1:
        sample = draw_sample(process, 100_000, [0])
        assert np.mean(sample.y1 - sample.y0) == pytest.approx(0.9, abs=0.02)


def test_fingerprint_includes_cluster_design(tmp_path):
    designs = [{}, {"cluster_size": 5}, {"cluster_size": 6}, {"cluster_size": 6, "assignment": "cluster"}]
    fingerprints = [str(build_process(tmp_path, **keys).compute_fingerprint(["effect"])) for keys in designs]
    assert len(set(fingerprints)) == len(designs)


def test_grid_parameter_sets_cluster_size(tmp_path):
    process = build_process(tmp_path, grid={"n": 100, "cluster_size": 5}, cluster_size="cluster_size")
    assert draw_sample(dataclasses.replace(process, grid={"n": 100, "cluster_size": 25}), 100, [0]).groups.max() == 3


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"cluster_size": "uniform(5, 10)"}, r"cluster_size: must be a whole number: wrap the formula in round\(\)"),
        ({"cluster_size": "round(normal(5, 5))"}, "cluster_size: must lie from 0"),
        ({"cluster_size": 0}, "less than one row"),
        ({"cluster_size": 400}, "at least 4 clusters"),
        ({"cluster_size": "5 + (x > 0)"}, "cluster_size: .* x is drawn for each row"),
        ({"cluster_size": "cluster_size + 1"}, "circular dependency"),
        ({"cluster_size": 5, "effect": "per_cluster(normal(x, 1))"}, "effect: .* x is drawn for each row"),
        ({"cluster_size": 5, "assignment": "cluster", "propensity": "expit(x)"}, "propensity: .* x is drawn for each"),
    ],
)
def test_invalid_cluster_design_is_rejected(tmp_path, keys, expected):
    with pytest.raises(InputError, match=expected):
        build_process(tmp_path, **keys)
