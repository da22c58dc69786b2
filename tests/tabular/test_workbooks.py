import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart

from itedist.exceptions import InputError
from itedist.tabular.columns import TableParser
from itedist.tabular.readers import read_table


def write_workbook(path, rows, merged_ranges=()):
    """Write `rows` to a workbook that also has a chart sheet and an empty sheet."""
    workbook = openpyxl.Workbook()
    worksheet = workbook.create_sheet("Data")
    workbook.create_chartsheet("Chart").add_chart(BarChart())
    for row in rows:
        worksheet.append(row)
    for cell_range in merged_ranges:
        worksheet.merge_cells(cell_range)
    workbook.save(path)
    return path


def test_merged_cells_fill_their_range(tmp_path):
    rows = [["y", "site", "dose"], [None, None, 2019, 2020], [1, "north", 5], [2, None, 6, 7], [3, None, 8, 9]]
    path = write_workbook(tmp_path / "data.xlsx", rows, ["A1:A2", "B1:B2", "C1:D1", "B3:B4", "C3:D3"])
    cells = read_table(path, ["y"]).cells.fillna("")
    assert cells.to_dict("list") == {
        "y": [1, 2, 3],
        "site": ["north", "north", ""],
        "2019": [5, 6, 8],
        "2020": [5, 7, 9],
    }


def test_merged_note_beside_table_does_not_move_header(tmp_path):
    path = write_workbook(tmp_path / "data.xlsx", [["y", "A long note"], [1], [2], [3]], ["B1:B3"])
    assert read_table(path, ["y"]).cells["y"].tolist() == [1, 2, 3]


def test_merged_cells_of_opendocument_file_fill_their_range(tmp_path):
    def format_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    rows = [
        format_cell("y") + format_cell("x") + format_cell("site"),
        format_cell(1, 'table:number-columns-repeated="2"') + format_cell("north", 'table:number-rows-spanned="2"'),
        format_cell(2) + format_cell(3) + "<table:covered-table-cell/>",
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="Data">{body}</table:table>'
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{table}</office:document-content>")
    assert read_table(tmp_path / "data.ods", ["y"]).cells["site"].tolist() == ["north", "north"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#DIV/0!", "row 4: '#DIV/0!' is not a number"), ("=A4*2", "row 4: the formula has no stored value")],
)
def test_error_value_or_uncached_formula_is_an_error_only_in_its_column(tmp_path, cell, message):
    path = write_workbook(tmp_path / "data.xlsx", [["y", "x"], [1, 0.5], [2, 1.5], [3, cell]])
    parser = TableParser(read_table(path, ["y"]))
    assert parser.parse_feature("y").values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match=message):
        parser.parse_feature("x")
