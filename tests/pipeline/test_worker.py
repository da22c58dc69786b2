"""Crashes and timeouts of a user's method, and the files and packages that it uses."""

import importlib.metadata

import pandas as pd
import pytest
from filelock import FileLock
from helpers import TINY_STUDY, edit_study, read_estimates
from in_process import count_new_fits, read_provenance, read_result_table, run_study
from pipeline.user_methods import USER_METHOD, USER_STUDY, write_user_method

from itedist.exceptions import InputError


def make_study(**method_keys):
    return edit_study(TINY_STUDY, {"methods": ["crf", "extended", USER_METHOD | method_keys]})


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("os.abort()", "mine.py:estimate crashed with signal 6"),
        ("os._exit(3)", "mine.py:estimate exited with status 3"),
        ("time.sleep(600)", "mine.py:estimate exceeded timeout_seconds (2)"),
    ],
)
def test_crash_or_timeout_fails_only_that_replicate(fitted_directory, statement, reason):
    original = read_estimates(fitted_directory)
    header = "import os, resource, time; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    write_user_method(fitted_directory, "return {'ate': data.seed}", header)
    run_study(fitted_directory, USER_STUDY)
    seeds = read_estimates(fitted_directory).query("method == 'mine'")["estimate"].tolist()
    write_user_method(fitted_directory, f"return {statement} if data.seed == {seeds[1]} else {{'ate': 1}}", header)
    run_study(fitted_directory, make_study(timeout_seconds=2))
    estimates = read_estimates(fitted_directory)
    assert estimates.query("method == 'mine'")["replicate"].tolist() == [0, 2, 3]
    pd.testing.assert_frame_equal(estimates.query("method != 'mine'"), original, check_exact=True)
    (failure,) = read_result_table(fitted_directory, "failures.csv").itertuples()
    assert (failure.method, failure.count) == ("mine", 1)
    assert failure.reason.startswith(reason)


def test_timeout_kills_the_methods_subprocess(fitted_directory):
    lock_path = fitted_directory / "child.lock"
    header = f"import fcntl, subprocess; file = open({str(lock_path)!r}, 'w'); fcntl.flock(file, fcntl.LOCK_SH)"
    write_user_method(fitted_directory, "subprocess.run(['sleep', '600'], stdin=file)", header)
    run_study(fitted_directory, make_study(timeout_seconds=1), max_jobs=0)
    assert lock_path.exists()
    with FileLock(lock_path, timeout=10) as lock:  # the subprocess holds the lock while it lives
        assert lock.is_locked


def test_crash_at_import_is_refused(fitted_directory):
    write_user_method(fitted_directory, "return {}", "import os; os._exit(4)")
    with pytest.raises(InputError, match=r"methods.mine: .* exited with status 4 while its file was imported"):
        run_study(fitted_directory, USER_STUDY)


def test_editing_an_input_refits_the_method(fitted_directory):
    (fitted_directory / "code").mkdir()
    body = "return {'ate': float(Path(__file__).with_name('a.txt').read_text()) + np.loadtxt('b.txt') + helper.OFFSET}"
    write_user_method(fitted_directory / "code", body, "import helper, numpy as np; from pathlib import Path")
    files = {"code/a.txt": "1", "b.txt": "20", "code/helper.py": "OFFSET = 300"}
    study = make_study(python="code/mine.py:estimate", inputs=list(files))
    for changes, fit_count, expected in [(files, 4, 321), ({}, 0, 321), ({"b.txt": "50"}, 4, 351)]:
        for name, text in changes.items():
            (fitted_directory / name).write_text(text)
        assert count_new_fits(fitted_directory, study) == fit_count
        assert set(read_estimates(fitted_directory).query("method == 'mine'")["estimate"]) == {expected}


def test_imported_packages_are_recorded_with_fits(fitted_directory):
    write_user_method(fitted_directory, "import jinja2; return {'ate': 1}")
    run_study(fitted_directory, USER_STUDY)
    (entry,) = (entry for entry in read_provenance(fitted_directory)["made_by"] if "packages" in entry)
    packages = {name.lower(): version for name, version in entry["packages"].items()}
    assert (entry["fits"], packages["jinja2"]) == (4, importlib.metadata.version("jinja2"))
    assert "econml" not in packages


def test_cpu_time_is_per_method_and_excludes_waiting(fitted_directory):
    body = "end = time.process_time() + params['busy']; time.sleep(0.3 - params['busy'])\n"
    write_user_method(
        fitted_directory, f"{body}    while time.process_time() < end: pass\n    return {{}}", "import time"
    )
    run_study(fitted_directory, make_study(sweep={"busy": [0, 0.2]}))
    seconds = read_result_table(fitted_directory, "summary.csv").groupby("method")["cpu_seconds"].first()
    assert seconds["mine, busy=0"] < 0.2 <= seconds["mine, busy=0.2"]
    assert seconds["crf"] > 0
