"""Cost totals and progress counts."""

import pytest
from helpers import TINY_STUDY, edit_study, run_itedist
from in_process import make_store
from pipeline.user_methods import USER_STUDY, write_user_method

from itedist.exceptions import InputError
from itedist.pipeline.planner import Schedule
from itedist.pipeline.progress import estimate_totals, format_plan, measure_progress
from itedist.resources import BUILTIN_STUDIES


def test_paper_study_stays_within_scheduler_limits(tmp_path):
    store = make_store(tmp_path, BUILTIN_STUDIES["paper"])
    total = estimate_totals(store)["total", ""]
    assert total.fit_count == 15 * 1000 * 1001
    assert total.job_count <= 22_960
    assert total.max_job_hours < 4
    with pytest.raises(InputError, match=r"with 5 minutes for a job, the study needs about [\d,]+ jobs, which exceeds"):
        Schedule(store, max_minutes=5)


def test_plan_counts_completed_fits(fitted_directory):
    assert run_itedist(fitted_directory, "plan", "study.yaml").splitlines()[1].split()[:5] == [
        "main",
        "quick",
        "4",
        "4",
        "1",
    ]
    assert measure_progress(make_store(fitted_directory, TINY_STUDY)) == (4, 4, 0, 0)
    fit_count, completed_count, failed_count, remaining_seconds = measure_progress(
        make_store(fitted_directory, edit_study(TINY_STUDY, {"replicates": 10}))
    )
    assert (fit_count, completed_count, failed_count) == (10, 4, 0)
    assert remaining_seconds > 0


def test_plan_lists_user_functions_without_executing_them(fitted_directory):
    write_user_method(fitted_directory, "return {}", header=f"open({str(fitted_directory / 'executed')!r}, 'w')")
    assert "mine.py:estimate (methods.mine)" in format_plan(make_store(fitted_directory, USER_STUDY))
    run_itedist(fitted_directory, "run", "study.yaml", "--dry-run")
    assert not (fitted_directory / "executed").exists()
