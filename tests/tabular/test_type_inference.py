import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from itedist.tabular.ambiguity import AmbiguousColumnError
from itedist.tabular.type_inference import ColumnReader

RNG = np.random.default_rng(5)
VALUES = RNG.normal(0, 900, 200).round(2)
AGES = RNG.integers(20, 60, 200)
DATES = pd.Series(pd.Timestamp("2019-03-01", tz="UTC") + pd.to_timedelta(RNG.integers(900, size=200), "D"))


def read_column(cells, separator=",", decimal=None, missing=(), **other_columns):
    frame = pd.DataFrame({"x": list(cells), **other_columns})
    return ColumnReader(frame, separator, decimal).read(frame["x"], missing)


def format_cells(template, values=VALUES):
    return [template.format(value) for value in values]


def replace_row_3(cell, cells):
    return [*cells[:3], cell, *cells[4:]]


@pytest.mark.parametrize(
    "cells",
    [
        *(
            format_cells(template)
            for template in ("{}", " {:+} ", "{:.8e}", "{:,}", "{} kg/m2", "{}°C", "{}%", "{} x10^9/L")
        ),
        *(format_cells(template) for template in ("${:,}", "CHF {}", "Rs. {}", "{} €", "R$ {}")),
        [cell.replace(".", ",") for cell in format_cells("{}")],
        [cell.translate(str.maketrans(",.-", ".,−")) for cell in format_cells("{:,} kr")],
        [cell.replace(",", "’") for cell in format_cells("{:,}")],
        [cell.replace("£-", "-£") for cell in format_cells("£{}")],
        [Decimal(str(value)) for value in VALUES],
        replace_row_3(str(VALUES[3]), VALUES),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_read_parses_number_formats(cells):
    assert read_column(cells).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("cell", ["", "NA", "n/a", ".", ".b", "-", "Unknown", None, pd.NA, "999", "999.0", "Not done"])
@pytest.mark.parametrize("cells", [VALUES, format_cells("{}"), format_cells("{} mg")], ids=["numeric", "text", "unit"])
def test_read_keeps_numeric_type_with_missing_cell(cell, cells):
    column = read_column(replace_row_3(cell, cells), missing=["999", "not done"])
    assert np.array_equal(column.values, replace_row_3(np.nan, VALUES), equal_nan=True)


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%d%b%Y", "%d-%b-%y"),
        *("%A, %B %d, %Y", "%d%b%Y:00:00:00", "%m/%d/%Y 12:00 AM", "%Y-%m-%dT02:00:00+02:00"),
    ],
)
def test_read_parses_date_formats(date_format):
    assert read_column(DATES.dt.strftime(date_format)).values.tolist() == DATES.tolist()


def test_read_parses_date_objects():
    assert read_column([datetime.date(2020, 1, 2), None]).values.tolist() == [
        pd.Timestamp("2020-01-02", tz="UTC"),
        pd.NaT,
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3+"],
        ["1st", "2nd", "3rd"],
        ["-", "+", "++"],
        ["None", "Unknown"],
        ["0", "5 mg", "10 mg", "placebo"],
        ["1", "1;2", "2;3", "3"],
        ["1. No", "2. Yes"],
        [f"{low}-{low + 4}" for low in range(0, 95, 5)],
        [f"site {number}" for number in range(1, 81)],
        [f"Site {number}" for number in range(101, 2101, 50)],
        [f"team {number}" for number in range(101, 2101)],
        [f"E{number / 10}" for number in range(100, 300)],
        [f"{number // 9:02}-{number % 9:03}" for number in range(200)],
        [f"S{number}" for number in range(101, 181)],
    ],
    ids=lambda cells: cells[1],
)
def test_read_keeps_labels_that_contain_digits(cells):
    assert read_column(cells * 5).kind == "labels"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (replace_row_3("<0.1", VALUES), "row 3: '<0.1' is not a number"),
        (replace_row_3("refused", AGES % 4), "row 3: 'refused' is not a number"),
        (["not done"] * 180 + format_cells("{}")[:20], "row 0: 'not done' is not a number"),
        (replace_row_3("12 lb", format_cells("{} kg")), "row 3: '12 lb' is not a number"),
        (replace_row_3("pending", list(DATES.dt.strftime("%F"))), "row 3: 'pending' is not a date"),
        (replace_row_3("31/02/2020", list(DATES.dt.strftime("%d/%m/%Y"))), "row 3: '31/02/2020' is not a valid date"),
        (format_cells("pH {}"), "cannot be read as a number"),
        (format_cells("about {}", AGES), "cannot be read as a number"),
        (format_cells("{} (years)", AGES), "cannot be read as a number"),
        ([f"{age + 90}/{other + 40}" for age, other in zip(AGES, AGES[::-1], strict=True)], "cannot be read"),
        (["01/02/2020", "03/04/2020"], "order of day and month, or year, is ambiguous"),
        (["01/03/19", "01/03/20", "01/03/21", "01/04/22"], "order of day and month, or year, is ambiguous"),
        (["23/11/55", "14/02/72"], "century"),
        (DATES.dt.strftime("%d%m%Y"), "may be a date"),
        (["1,517", "212"], "a decimal mark or a thousands separator"),
        (["1", "1,2", "2,3"], "a decimal or a list"),
        (replace_row_3(np.inf, VALUES), "row 3: the value is infinite"),
        (replace_row_3("None", AGES % 4 + 1), "row 3: 'None' may mean 0"),
        (["59:30", "1:02:03"], "may be hours or minutes"),
    ],
    ids=range(19),
)
def test_read_rejects_ambiguous_column(cells, message):
    with pytest.raises(AmbiguousColumnError, match=message):
        read_column(cells)


def test_read_infers_decimal_mark_from_other_columns():
    assert read_column(["1,517", "212"], z=["0.5", "1.25"]).values.tolist() == [1517, 212]
    assert read_column(["1,517", "212"], z=["0,5", "1,25"]).values.tolist() == [1.517, 212]
    assert read_column(["1.517", "212"], ";", z=["0,5", "1,25"]).values.tolist() == [1517, 212]
    assert read_column(["1.517", "212"]).values.tolist() == [1.517, 212]
    assert read_column(["1.517", "212"], decimal=",").values.tolist() == [1517, 212]
    with pytest.raises(AmbiguousColumnError, match="a decimal mark or a thousands separator"):
        read_column(["1,517", "212"], z=["1,2", "3"])


def test_read_takes_none_as_missing_if_declared_or_if_scale_excludes_zero():
    for cells, missing in ((AGES % 4, ["none"]), (AGES + 100, []), (VALUES, [])):
        values = read_column(replace_row_3("none", cells), missing=missing).values
        assert np.array_equal(values, replace_row_3(np.nan, cells), equal_nan=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["36:30", "0:15", "-1:30"],
        ["1 days 12:30:00", "0 days 00:15:00", "-1 days +22:30:00"],
        [datetime.timedelta(hours=36.5), datetime.time(0, 15), datetime.timedelta(hours=-1.5)],
    ],
)
def test_read_parses_durations(cells):
    assert (read_column(cells).values / pd.Timedelta(hours=1)).tolist() == [36.5, 0.25, -1.5]


def test_read_matches_missing_code_in_single_precision():
    values = read_column(np.float32([99.99, 99.98, 1]).astype(float), missing=["99.99"]).values
    assert values.isna().tolist() == [True, False, False]
