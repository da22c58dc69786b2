import numpy as np
import pandas as pd
import pytest

from itedist.analysis.row_checks import reject_duplicate_rows

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": RNG.normal(size=100).round(3), "a": RNG.integers(2, size=100), "x": RNG.integers(5, size=100)}
)


@pytest.mark.parametrize("copied_count", [30, 100])
@pytest.mark.parametrize("has_row_labels", [False, True])
def test_duplicated_rows_need_declaration(run_selection, copied_count, has_row_labels):
    data = pd.concat([DATA, DATA.head(copied_count)], ignore_index=True).reset_index(drop=not has_row_labels)
    assert f"{copied_count} of {len(data)} rows duplicate another, as row 102 does row 2" in run_selection(data)
    assert run_selection(data, "--independent").is_included.sum() == len(data)


@pytest.mark.parametrize("row_count", [50, 300, 5000])
def test_rows_that_coincide_by_chance_are_accepted(row_count):
    rng = np.random.default_rng(row_count)
    for _ in range(50):
        outcome = rng.choice(
            [rng.random(row_count) < 0.05, rng.poisson(2, row_count), rng.normal(size=row_count).clip(0)]
        )
        age = rng.integers(rng.integers(2, 80), size=row_count)
        data = pd.DataFrame({"y": outcome, "a": rng.random(row_count) < 0.3, "age": age, "age_squared": age**2})
        reject_duplicate_rows(data, "y", "a")


def test_extra_header_rows_and_totals_need_skip_rows(run_selection):
    headers = pd.DataFrame([["Weight change", "Arm", "Visits"], ["kg", None, "count"]], columns=DATA.columns)
    data = pd.concat([headers, DATA, DATA.sum().to_frame().T])
    assert "give --skip-rows 2,3,104;" in run_selection(data)
    cohort = run_selection(data, "--skip-rows 2,3,104")
    assert (cohort.outcome.tolist(), cohort.skipped_row_count) == (DATA["y"].tolist(), 3)
