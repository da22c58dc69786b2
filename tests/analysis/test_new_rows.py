import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import simulate_patients

from itedist.analysis.cohort import ColumnOptions, select_cohort
from itedist.analysis.new_rows import read_new_rows
from itedist.exceptions import InputError
from itedist.tabular.readers import read_table

DATA = simulate_patients()[["y", "a", "age", "sex"]]


def read_features(tmp_path, text, data=DATA, labels=None, **options):
    """Return the features in the CSV `text`, as read for an analysis of `data`."""
    pyreadstat.write_dta(data, str(path := tmp_path / "data.dta"), variable_value_labels=labels)
    (tmp_path / "new.csv").write_text(text)
    column_options = ColumnOptions("y", "a", **options)
    cohort = select_cohort(read_table(path, ["y", "a"]), column_options)
    return read_new_rows(tmp_path / "new.csv", cohort, column_options).features


def test_new_file_shares_missing_codes_and_may_differ_in_dialect_and_order(tmp_path):
    features = read_features(tmp_path, "note;Sex;AGE\nx;male;0,5\ny;female;999\n", missing=["y=-9", "age=999"])
    assert features.astype(object).fillna("missing").to_dict("list") == {
        "age": [0.5, "missing"],
        "sex": ["male", "female"],
    }


def test_bare_codes_get_value_labels_of_data_file(tmp_path):
    data = DATA.assign(sex=np.where(DATA["sex"] == "male", 1, 2))
    features = read_features(tmp_path, "age,sex\n0,2\n0,Man\n", data, {"sex": {1: "Man", 2: "Woman"}})
    assert features["sex"].tolist() == ["Woman", "Man"]


def test_numbered_sites_stay_categorical_in_single_row(tmp_path):
    features = read_features(tmp_path, "age,sex,site\n,male,3\n", DATA.assign(site=DATA.index % 12))
    assert features["site"].tolist() == ["3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,y\n1,2\n", "no column 'sex'"),
        ("age,sex\nold,male\n", "column 'age', row 2: expected numbers, as in the data file; got 'old'"),
        ("age,sex\n2020-01-31,male\n", "expected numbers"),
        ("age,sex\n3 months,male\n", "the unit is 'month', but the data file has none"),
        ("age,sex\n1,M\n2,F\n", "column 'sex', row 2: 'M' is not a level in the data file"),
        ("age,sex\n", "no rows of data"),
    ],
)
def test_mismatched_column_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_features(tmp_path, text)


def test_sheet_option_is_needed_only_if_several_sheets_have_features(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    options = ColumnOptions("y", "a")
    cohort = select_cohort(read_table(tmp_path / "data.csv", ["y", "a"]), options)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as workbook:
        DATA.head(2).to_excel(workbook, sheet_name="2019")
        DATA.head(3).to_excel(workbook, sheet_name="2020")
    DATA.head(4).to_excel(tmp_path / "one.xlsx")
    tables = [read_new_rows(tmp_path / name, cohort, options, sheet="2020") for name in ("two.xlsx", "one.xlsx")]
    assert [len(table.features) for table in tables] == [3, 4]
