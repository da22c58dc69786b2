import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itedist.exceptions import InputError
from itedist.tabular.columns import TableParser
from itedist.tabular.readers import read_table


def write_text_file(tmp_path, text):
    (tmp_path / "data.txt").write_text(text, encoding="utf-8")
    return tmp_path / "data.txt"


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    ("notes", "message"),
    [('.".."..', "row 3: a quote mark .* joins 4 lines"), ('.""....', "row 3: a quote"), ('.".....', "row 3: .*stray")],
)
def test_read_table_rejects_quote_that_merges_rows(tmp_path, separator, notes, message):
    rows = [["y", "a", "note"], *([str(row), "1", note] for row, note in enumerate(notes))]
    with pytest.raises(InputError, match=message):
        read_table(write_text_file(tmp_path, "\n".join(map(separator.join, rows))), ["y", "a"])


def test_read_table_keeps_line_breaks_in_quoted_cells(tmp_path):
    table = read_table(write_text_file(tmp_path, 'y,note,a\n1,"well,\nbut tired",0\n2,,1\n'), ["y", "a"])
    assert table.cells["note"].tolist() == ["well,\nbut tired", ""]


def test_read_table_skips_title_that_contains_column_names(tmp_path):
    assert list(read_table(write_text_file(tmp_path, "a on y\ny,a,x\n1,0,2\n"), ["y", "a"]).cells) == ["y", "a", "x"]
    assert list(read_table(write_text_file(tmp_path, "a on y\n y  a  x\n1.5 0  2\n"), ["y", "x"]).cells) == [
        "y",
        "a",
        "x",
    ]


def test_read_table_accepts_lines_longer_than_default_field_limit(tmp_path):
    names = ["y", "a", *(f"{index:x>1000}" for index in range(140))]
    path = write_text_file(tmp_path, ",".join(names) + "\n" + ",".join("1" * len(names)))
    assert list(read_table(path, ["y", "a"]).cells) == names


def test_read_table_omits_skipped_rows_and_keeps_row_numbers(tmp_path):
    path = write_text_file(tmp_path, "y,a\nkg,arm\n1,0\n2,1\nEnd of export\n")
    with pytest.raises(InputError, match=r"row 5 has 1 values.*--skip-rows 2,5"):
        read_table(path, ["y", "a"], skipped_rows=[2])
    assert read_table(path, ["y", "a"], skipped_rows=[2, 5]).cells["y"].to_dict() == {3: "1", 4: "2"}
    with pytest.raises(InputError, match="at most 5, the last row; got 6"):
        read_table(path, ["y", "a"], skipped_rows=[2, 5, 6])


@pytest.mark.parametrize("last_label", [None, 999])
def test_parquet_keeps_64_bit_cluster_labels(tmp_path, last_label):
    labels = [2**60 + index for index in range(4)]
    pq.write_table(pa.table({"home": [*labels, last_label]}), tmp_path / "data.parquet")
    parser = TableParser(read_table(tmp_path / "data.parquet", []), missing=["999"])
    assert parser.parse_clusters("home").dropna().tolist() == list(map(str, labels))


def test_parquet_with_invalid_or_duplicate_columns_has_other_columns_read(tmp_path):
    dates = pa.array([0, 2**31 - 1], pa.int32()).cast(pa.date32())
    times = pa.array([0, 10**11], pa.int64()).cast(pa.time64("us"))
    columns = [pa.array([1.5, 2.5]), dates, times, pa.array([1, 2]), pa.array([3, 4])]
    pq.write_table(pa.table(columns, names=["y", "date", "time", "x", "x"]), tmp_path / "data.parquet")
    parser = TableParser(read_table(tmp_path / "data.parquet", [], skipped_rows=[1]))
    assert parser.parse_feature("y").values.to_dict() == {2: 2.5}
    with pytest.raises(InputError, match="two columns are named 'x'"):
        parser.parse_feature("x")
