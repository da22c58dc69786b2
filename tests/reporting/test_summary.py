import numpy as np
import pytest
from reporting.synthetic import SCENARIO, SMALL_STUDY, make_results

from itedist.reporting.index import ResultsIndex
from itedist.reporting.summary import summarize_study


def test_warnings_count_boundary_estimates(tmp_path):
    results = make_results(tmp_path, SMALL_STUDY | {"estimands": ["sd"]}, lambda *_: np.repeat([-1.0, 0], [3, 17]))
    (warning,) = summarize_study(ResultsIndex(results)).warnings
    assert warning == "The estimate of SD by Causal forest is at a limit of its possible range in 3 of 20 replicates."


def test_warnings_count_withheld_estimates(tmp_path):
    results = make_results(tmp_path, SMALL_STUDY | {"methods": ["mixture"], "estimands": ["pep"]})
    results.summary["withheld"] = 5
    (warning,) = summarize_study(ResultsIndex(results)).warnings
    assert warning.startswith("Mixture withheld its estimate of PEP in 5 of 25 replicates")


@pytest.mark.parametrize(("level", "expected"), [(0.95, [("1 of 2", "n = 100")]), (0.8, [])])
def test_coverage_is_flagged_relative_to_level_and_beyond_monte_carlo_error(tmp_path, level, expected):
    """The upper Wilson limit is 0.87 for 80 of 100, and 0.92 for 87 of 100."""

    def compute_errors(labels, method, noise):
        return 1.0 * (np.arange(100) >= (80 if labels["n"] == 100 else 87))

    scenarios = {"s": SCENARIO | {"grid": {"n": [100, 200]}}}
    study = SMALL_STUDY | {"replicates": 100, "level": level, "estimands": ["ate"], "scenarios": scenarios}
    flags = summarize_study(ResultsIndex(make_results(tmp_path, study, compute_errors))).undercoverage
    assert [(flag.cell_count, flag.cells) for flag in flags] == expected


def test_required_replicates_equal_variance_over_squared_target(tmp_path):
    def compute_errors(labels, method, noise):
        return 0.3 * (noise - noise.mean()) / noise.std(ddof=1)

    results = make_results(tmp_path, SMALL_STUDY | {"replicates": 100, "estimands": ["ate"]}, compute_errors)
    bias, *_ = summarize_study(ResultsIndex(results)).precision
    assert bias == ("ATE bias", "0.03", 100, [("0.02", 225), ("0.01", 900), ("0.005", 3600)])


def test_cpu_times_are_sorted_and_omitted_if_not_recorded(tmp_path):
    results = make_results(tmp_path, SMALL_STUDY | {"methods": ["crf", "extended"], "estimands": ["ate"]})
    results.summary["cpu_seconds"] = [12.3, 0.456]
    assert summarize_study(ResultsIndex(results)).cpu_times == [("Extended forest", "0.46"), ("Causal forest", "12")]
    results.summary["cpu_seconds"] = np.nan
    assert summarize_study(ResultsIndex(results)).cpu_times == []
