"""One random table gives the same cohort in every file format."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from itedist.analysis.cohort import ColumnOptions, select_cohort
from itedist.tabular.readers import read_table
from itedist.tabular.type_inference import to_seconds

ROW_COUNT = 80
SUFFIXES = ("csv", "xlsx", "dta", "sav", "xpt", "parquet")
# For dates and then durations: the display format and the unit in seconds. The last field is the epoch.
TIME_FORMATS = {
    "dta": (("%tdDD/NN/CCYY", 86_400), ("%tcHH:MM:SS", 0.001), "1960-01-01"),
    "sav": (("EDATE10", 1), ("TIME10", 1), "1582-10-14"),
    "xpt": (("DATE9.", 86_400), ("TIME8.", 1), "1960-01-01"),
}


def simulate_table(rng):
    """Return a table with a column of each type, in which some cells are missing."""

    def draw_integers(high):
        return rng.integers(high, size=ROW_COUNT)

    table = pd.DataFrame(
        {
            "y": rng.choice(["no", "yes"], ROW_COUNT) if rng.random() < 0.5 else rng.normal(size=ROW_COUNT).round(3),
            "a": draw_integers(2),
            "number": (rng.normal(size=ROW_COUNT) * 10.0 ** rng.integers(-2, 7)).round(4),
            "count": draw_integers(5),
            "label": rng.choice(["KY", "São Paulo", "north, upper", '5" tall', "None", "B2"], ROW_COUNT),
            "date": pd.Timestamp("1940-01-01") + pd.to_timedelta(draw_integers(30_000), "D"),
            "duration": pd.to_timedelta(draw_integers(rng.choice([1440, 6000])), "min"),
            "home": (2**60 + draw_integers(30)).astype(str),
        }
    )
    is_missing = rng.random(table.shape) < rng.choice([0, 0.15], table.shape[1])
    return table.mask(is_missing & (table.columns != "home"))


def write_table(table, path):
    """Write `table` with the types and the display formats that are native to the file's format."""
    suffix = path.suffix[1:]
    if suffix == "csv":
        table.to_csv(path, index=False)
    elif suffix == "parquet":
        table.astype({"home": "int64"}).to_parquet(path)
    elif suffix == "xlsx":
        with pd.ExcelWriter(path, engine="openpyxl") as writer:
            table.to_excel(writer, index=False)
            for cell in writer.book.active["G"]:
                cell.number_format = "[h]:mm:ss"
    else:
        (date_format, date_unit), (duration_format, duration_unit), epoch = TIME_FORMATS[suffix]
        dates = (to_seconds(table["date"]) - pd.Timestamp(epoch).timestamp()) / date_unit
        table = table.assign(date=dates, duration=to_seconds(table["duration"]) / duration_unit)
        write_file = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}[suffix]
        write_file(table, str(path), variable_format={"date": date_format, "duration": duration_format})


def to_comparable(column):
    if column.dtype.kind in "Mm":
        column = to_seconds(column)
    return column.astype(float if column.dtype.kind in "if" else "str").reset_index(drop=True)


@pytest.mark.parametrize("seed", range(8))
def test_every_format_gives_the_written_table(tmp_path, seed):
    table = simulate_table(np.random.default_rng(seed))
    expected = table if table["y"].dtype.kind == "f" else table.assign(y=table["y"].map({"no": 0, "yes": 1}))
    for suffix in SUFFIXES:
        write_table(table, path := tmp_path / f"data.{suffix}")
        cohort = select_cohort(read_table(path, ["y", "a"]), ColumnOptions("y", "a", cluster="home"))
        actual = pd.DataFrame({column.name: column for _, column in cohort.iterate_used_columns()})[table.columns]
        pd.testing.assert_frame_equal(
            actual.apply(to_comparable), expected.apply(to_comparable), rtol=1e-14, atol=0, obj=suffix
        )
