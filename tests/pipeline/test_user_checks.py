"""The trial run of user-defined code."""

import pytest
from in_process import list_stored_fits, run_study
from pipeline.user_methods import USER_STUDY, write_user_method

from itedist.exceptions import InputError
from itedist.pipeline import user_checks
from itedist.pipeline.planner import Schedule


def test_batch_size_follows_measured_method_time(fitted_directory, monkeypatch):
    write_user_method(fitted_directory, "return {}")
    monkeypatch.setattr(user_checks, "_time_method", lambda *_: 30)
    store = run_study(fitted_directory, USER_STUDY, max_jobs=0)
    assert [job.name for job in Schedule(store, max_minutes=2).jobs if job.rule == "fit"] == ["0.0-2", "0.2-4"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def estimate(data):\n    return {", "mine.py, line 2: '{' was never closed"),
        ("def estimates(data): pass", "mine.py defines no 'estimate'; did you mean 'estimates'"),
        ("estimate = 3", "mine.py: estimate is not callable"),
        ("\nimport helper\ndef estimate(data): pass", "mine.py, line 2: ModuleNotFoundError.* only installed packages"),
        ("def estimate(data):\n    import helper", "mine.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(0)\ndef estimate(data): pass", "mine.py, line 1: SystemExit"),
        ("def estimate(data, folds): pass", r"line 1: estimate\(\) cannot be called with \(data\): .*'folds'"),
        ("def estimate(data): return 1.5", r"line 1: estimate\(\) must return a dictionary, not float"),
        ("def estimate(data): return {'cate': [1, 2]}", "`cate` of length 2, but the data have 100 rows"),
        ("def estimate(data): return {'effect': [1, 2]}", "unknown key 'effect'; did you mean 'effects'"),
        ("def estimate(data): return {'quantile(2)': 1}", "level must be strictly between 0 and 1"),
        ("def estimate(data): return {'ate': (1, 2)}", r"one number or \(estimate, lower, upper\) for `ate`, not 2"),
        ("def estimate(data): return {'ate': (1, 2, 0)}", "lower limit above the upper"),
        ("def estimate(data): return {'ate': '1'}", "must return numbers for `ate`, not '1'"),
        ("def estimate(data): return {'effects': data.features}", r"flat array .* shape \(100, 3\)"),
    ],
)
def test_invalid_user_method_is_reported_before_any_fit(unfitted_directory, source, message):
    (unfitted_directory / "mine.py").write_text(source)
    with pytest.raises(InputError, match=f"study.yaml: methods.mine: .*{message}"):
        run_study(unfitted_directory, USER_STUDY)
    assert not list_stored_fits(unfitted_directory)
