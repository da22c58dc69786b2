import pandas as pd

from itedist.scoring.results import read_table, write_table


def test_read_table_keeps_numeric_and_na_like_names_as_strings(tmp_path):
    table = pd.DataFrame({"scenario": ["1", "01"], "learner": ["NA", "nan"], "method": ["1e3", "2"]})
    write_table(tmp_path / "names.csv", table)
    pd.testing.assert_frame_equal(read_table(tmp_path / "names.csv"), table)
