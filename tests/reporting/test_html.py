import pandas as pd
import pytest
from reporting.synthetic import SCENARIO, SMALL_STUDY, make_results

from itedist.reporting.html import render_report
from itedist.reporting.index import ResultsIndex

CLAIMS = pd.DataFrame([{"claim": "1", "learner": "native", "verdict": "undecided", "statement": "", "figures": ""}])


@pytest.mark.parametrize(("builtin_scenarios", "expected"), [(["main"], True), (["spike"], False), ([], False)])
def test_paper_is_mentioned_only_if_study_runs_its_scenario(tmp_path, builtin_scenarios, expected):
    results = make_results(tmp_path, SMALL_STUDY | {"scenarios": {"main": SCENARIO, "spike": SCENARIO}})
    results.provenance["shipped_scenarios"] = builtin_scenarios
    page = render_report(ResultsIndex(results), [], CLAIMS)
    assert [text in page for text in ("Published design", "Post et al.", "paper’s claims")] == [expected] * 3


def test_report_states_level_and_ranks_swept_methods_on_user_estimand(benchmark_results):
    page = render_report(ResultsIndex(benchmark_results), [], CLAIMS)
    assert all(text in page for text in ("nominal 90%", "nearest to 0.9<", "risk_ratio MSE", "<li>grf, depth"))
    assert "0.95" not in page.partition("<pre>")[0]
