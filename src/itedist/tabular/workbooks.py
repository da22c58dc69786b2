"""The cells of a spreadsheet as it displays them: with merged ranges filled, and error values as text."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from itedist.exceptions import InputError, format_suggestion

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # zero-based (row, column) of the first and the last cell

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def load_worksheets(path: Path, sheet: str | None) -> dict[str, CalamineSheet]:
    """Return the worksheet named `sheet`, or else all worksheets. Chart sheets have no cells, and are omitted."""
    workbook = CalamineWorkbook.from_path(path)
    names = [metadata.name for metadata in workbook.sheets_metadata if metadata.typ == SheetTypeEnum.WorkSheet]
    if sheet is not None and sheet not in names:
        raise InputError(f"no sheet {sheet!r}{format_suggestion(sheet, names)}")
    return {
        name: workbook.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
        for name in (names if sheet is None else [sheet])
    }


def read_rows(worksheet: CalamineSheet, row_count: int | None = None) -> list[list[Any]]:
    """Return the first `row_count` rows, from cell A1. An error value becomes its text, as in a CSV export."""
    rows = worksheet.to_python(skip_empty_area=False, nrows=row_count, preserve_errors=True)
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def list_merged_ranges(path: Path, worksheet: CalamineSheet) -> list[CellRange]:
    """Return the merged ranges of `worksheet`, which belongs to the file at `path`."""
    if path.suffix.lower() == ".ods":  # calamine does not report them
        return list(_iterate_ods_merged_ranges(path, worksheet.name))
    return worksheet.merged_cell_ranges


def fill_merged_cells(rows: list[list[Any]], merged_ranges: list[CellRange], header_index: int) -> int:
    """Copy each merged range's value to all of its cells, in place, and return the index of the last header row.

    A header ends lower if each of its names is merged, downward or over subheadings. In the header, values are
    copied only downward.
    """
    bottoms = {left: bottom for (top, left), (bottom, _) in merged_ranges if top == header_index}
    if all(index in bottoms for index, name in enumerate(rows[header_index]) if name != ""):
        header_bottom = min((bottom for bottom in bottoms.values() if bottom > header_index), default=header_index)
        header_index = min(header_bottom, len(rows) - 1)
    for (top, left), (bottom, right) in merged_ranges:
        for row in rows[top : bottom + 1]:
            for column_index in range(left, min(len(row), (right if top > header_index else left) + 1)):
                row[column_index] = rows[top][left]
    return header_index


def find_uncached_formulas(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """Yield the row number and column index of each formula that has no stored result, which calamine reads as empty.

    Only libraries that write .xlsx files leave such cells. Some store 0, and mark the workbook for recalculation.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with zipfile.ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        content = archive.read(_find_sheet_member(archive, workbook, sheet))
    if not re.search(rb"<(\w+:)?f[ >/]", content):
        return
    needs_recalculation = any(element.get("fullCalcOnLoad") in ("1", "true") for element in workbook)
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag.endswith("}row"):
            element.clear()
        elif element.tag.endswith("}c") and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_uncached = (not value and element.get("t") != "str") or (value == "0" and needs_recalculation)
            if is_uncached and (reference := re.fullmatch(r"([A-Z]+)(\d+)", element.get("r", ""))):
                letters = enumerate(reversed(reference[1]))
                yield int(reference[2]), sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in letters) - 1


def _find_sheet_member(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet: str) -> str:
    """Return the name of the member of `archive` that contains the cells of `sheet`."""
    element = next(element for element in workbook.iterfind(".//{*}sheet") if element.get("name") == sheet)
    relationship_id = next(value for key, value in element.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in relationships if element.get("Id") == relationship_id)
    return target if target.startswith("xl/") else posixpath.join("xl", target).lstrip("/")


def _iterate_ods_merged_ranges(path: Path, sheet: str) -> Iterator[CellRange]:
    """Yield the merged ranges of `sheet` in an OpenDocument file."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned" not in content:
        return

    def get_count(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{name}", 1))

    tables = ElementTree.fromstring(content).iter(f"{_ODS_TABLE}table")
    top = 0
    for row in next(table for table in tables if table.get(f"{_ODS_TABLE}name") == sheet).iter(
        f"{_ODS_TABLE}table-row"
    ):
        left = 0
        for cell in row:
            height, width = get_count(cell, "rows-spanned"), get_count(cell, "columns-spanned")
            if height * width > 1:
                yield (top, left), (top + height - 1, left + width - 1)
            left += get_count(cell, "columns-repeated")
        top += get_count(row, "rows-repeated")
