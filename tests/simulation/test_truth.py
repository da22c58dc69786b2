import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulation.scenarios import build_process, compute_true_values

from itedist.estimation.estimands import QUANTILE_LEVELS, parse_estimand
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.sampling import Draw
from itedist.simulation.truth import compute_true_densities, compute_truth, find_inexact_atoms, round_to_atoms
from itedist.study.expansion import iter_processes
from itedist.study.loader import load_builtin_scenarios

PUBLISHED_TRUE_VALUES = [0.4996501195318208, 1.4089750417720104, 0.6385724375]  # as in results/workstation
OUTCOME_VARIABLES = {"e": "normal(0, 1)", "y0": "1 + 0.3 * x + e"}


def test_main_scenario_matches_closed_form_and_published_values():
    truth = compute_truth(
        next(iter_processes(load_builtin_scenarios()["main"])), map(parse_estimand, ["ate", "sd", "pep"])
    )
    values, sd = list(truth["values"].values()), np.hypot(0.15, 1.4)
    pep = stats.norm.cdf(np.array([0.45, 0.55]) / sd).mean()
    assert values == pytest.approx([0.5, np.sqrt(1.985), pep], abs=0.002)
    assert values == pytest.approx(PUBLISHED_TRUE_VALUES, rel=1e-12)
    points = np.array(truth["law"]["points"])
    density = (stats.norm.pdf(points, 0.45, sd) + stats.norm.pdf(points, 0.55, sd)) / 2
    assert truth["law"]["density"] == pytest.approx(density, abs=0.003)


@pytest.mark.usefixtures("reduced_truth_rows")
class TestWithReducedRowCount:
    def test_constant_effect_is_one_atom_with_zero_sd(self, tmp_path):
        process = build_process(tmp_path, effect=0.1)
        assert compute_true_values(process, "ate", "sd", "pep", "below(0.1)", "quantile(0.3)") == [0.1, 0, 1, 0, 0.1]
        table = compute_truth(process, [])["law"]
        assert (table["atoms"], table["masses"], max(table["density"])) == ([0.1], [1], 0)

    def test_atom_is_excluded_from_density(self, tmp_path):
        table = compute_truth(build_process(tmp_path, effect="bernoulli(0.4) * uniform(-1, 1)"), [])["law"]
        assert (table["atoms"], table["masses"]) == ([0], [pytest.approx(0.6, abs=0.01)])
        points, density = np.array(table["points"]), np.array(table["density"])
        assert density[np.abs(points) < 0.95] == pytest.approx(0.2, abs=0.06)
        assert density.sum() * (points[1] - points[0]) + table["masses"][0] == pytest.approx(1, abs=1e-12)

    def test_gaussian_effect_matches_closed_form(self, tmp_path):
        process, distribution = build_process(tmp_path, effect="normal(1, 2)"), stats.norm(1, 2)
        assert compute_true_values(process, "quantile(0.1)", "quantile(0.5)") == pytest.approx(
            distribution.ppf([0.1, 0.5]), abs=0.012
        )
        assert compute_true_values(process, "below(-1)", "below(2.5)") == pytest.approx(
            distribution.cdf([-1, 2.5]), abs=0.0015
        )
        assert distribution.cdf(compute_truth(process, [])["quantiles"]) == pytest.approx(QUANTILE_LEVELS, abs=0.002)

    def test_effect_with_atom_matches_closed_form(self, tmp_path):
        process, responder = build_process(tmp_path, effect="bernoulli(0.4) * normal(1, 1)"), stats.norm(1, 1)
        below = [0.4 * responder.cdf(0), 0.6 + 0.4 * responder.cdf(1e-9)]
        assert compute_true_values(process, "below(0)", "below(1e-9)") == pytest.approx(below, abs=0.0015)
        low, middle, high = compute_true_values(process, "quantile(0.03)", "quantile(0.5)", "quantile(0.9)")
        assert middle == 0
        assert [low, high] == pytest.approx(responder.ppf([0.03 / 0.4, 0.3 / 0.4]), abs=0.01)

    def test_quantile_in_support_gap_is_withheld(self, tmp_path):
        process = build_process(tmp_path, effect="where(bernoulli(0.3), 2, -1)")
        inside_gap, outside_gap = compute_true_values(process, "quantile(0.7)", "quantile(0.71)")
        assert "runs from -1 to 2" in inside_gap
        assert outside_gap == 2

    @pytest.mark.parametrize(
        ("effect", "mean", "sd"),
        [
            ("student_t(1)", None, None),
            ("1 / x", None, None),
            ("exp(student_t(5))", None, None),
            ("1 + student_t(2)", 1, None),
            ("uniform(0, 1) ** -0.5", 2, None),
            ("1e-6 * student_t(2)", 0, None),
            ("student_t(4)", 0, 2**0.5),
            ("lognormal(0, 1)", np.exp(0.5), np.sqrt(np.e**2 - np.e)),
            ("20 * bernoulli(0.002) + x", 0.04, np.sqrt(1 + 400 * 0.002 * 0.998)),
        ],
    )
    def test_nonexistent_moment_is_withheld(self, tmp_path, effect, mean, sd):
        for actual, expected in zip(
            compute_true_values(build_process(tmp_path, effect=effect), "ate", "sd"), (mean, sd), strict=True
        ):
            if expected is None:
                assert "does not settle" in actual
            else:
                assert actual == pytest.approx(expected, rel=0.03, abs=0.005)

    @pytest.mark.parametrize(
        ("effect", "constant"),
        [
            ("(e + 0.3 * x + 1) - y0", 0),
            ("1e9 * ((e + 0.3 * x + 1) - y0)", 0),
            ("log(exp(e) * exp(1 + 0.3 * x) / exp(y0))", 0),
            ("0.1 + 0.2 - 0.3", 0),
            ("(e + 0.3 * x + 1.5) - y0", 0.5),
        ],
    )
    def test_effect_within_rounding_error_is_rounded_to_constant(self, tmp_path, effect, constant):
        process = build_process(tmp_path, OUTCOME_VARIABLES, baseline="y0", effect=effect)
        assert compute_true_values(process, "ate", "sd", "pep", f"below({constant})") == [constant, 0, constant > 0, 0]

    @pytest.mark.parametrize(
        ("effect", "pep"),
        [("1e-20 * (x + 1)", stats.norm.cdf(1)), ("(e + 0.3 * x + 1 + bernoulli(0.25)) - y0", 0.25), ("1e-30", 1)],
    )
    def test_small_nonzero_effect_is_not_rounded(self, tmp_path, effect, pep):
        process = build_process(tmp_path, OUTCOME_VARIABLES, baseline="y0", effect=effect)
        assert compute_true_values(process, "pep") == pytest.approx([pep], abs=0.0015)

    def test_rare_invalid_rows_are_excluded(self, tmp_path):
        # The logarithm is NaN with probability 2e-6.
        process = build_process(tmp_path, effect="log(uniform(-2e-6, 1))", baseline="log(uniform(-2e-6, 1))", cate=-1)
        assert compute_true_values(process, "ate", "sd") == pytest.approx([-1, 1], abs=0.005)
        assert compute_true_densities(process)["CATE"].atoms == [-1]


TERMS = st.builds(
    "{} * {}".format,
    st.sampled_from(["0.1", "-0.7", "3", "1e-3", "1234.5"]),
    st.sampled_from(["1", "x", "t", "x * t", "exp(x)", "x**2 / 3", "max(x, t)", "sum(z)", "z[1]", "(x > 0)"]),
)
VARIABLES = {"x": "normal(0, 1)", "t": "student_t(3)", "z": "mvnormal(3)", "responds": "bernoulli(0.3)"}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(TERMS, min_size=3, max_size=8), st.sampled_from([0, 0.5, -1e-4]), st.data())
def test_round_to_atoms_removes_summation_order_error(terms, effect, data):
    reordered = data.draw(st.permutations([*terms, f"{effect} * responds"]))
    variables = VARIABLES | {"y0": " + ".join(terms), "y1": " + ".join(reordered)}
    formulas = {f"variables.{name}": formula for name, formula in variables.items()} | {"effect": "y1 - y0"}
    pilot, draw = (Draw(DataGeneratingProcess(formulas, [], {"n": 1}), 2000, [seed]) for seed in (0, 1))
    assert np.array_equal(round_to_atoms(draw, find_inexact_atoms(pilot)), effect * draw["variables.responds"])
