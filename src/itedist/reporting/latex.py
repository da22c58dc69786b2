"""LaTeX output of tables at 7 pt, split to fit the page. Lengths are in points."""

import functools
import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from itedist.reporting.tables import Block, Entry, Row
from itedist.reporting.templating import LATEX

_TEXT_WIDTH = 345  # of the `article` class, which is narrower than a two-column journal page
_PAGE_HEIGHT, _MIN_FLOAT_HEIGHT, _LINE_HEIGHT, _MIN_COLUMN_GAP = 510, 150, 8.5, 3
_CAPTION_LINE_LENGTH = 90  # in characters
_MAX_KEY_LENGTH, _MAX_HEADING_LENGTH, _MAX_TITLE_LENGTH = 26, 10, 60  # in characters; longer text is wrapped
# Upper bounds on glyph widths in Computer Modern.
_DEFAULT_GLYPH_WIDTH = 7.2
_GLYPH_WIDTHS = {
    character: width
    for characters, width in {
        ".,:;'!il[]": 2.3,
        " j": 2.7,
        "()frt-": 3.2,
        "0123456789–*sceazgo": 4.0,
        "bdhknpquvxy": 4.5,
        "mw−=<>+": 6.7,
    }.items()
    for character in characters
}

type Lines = list[str]


class Tabular(NamedTuple):
    """A subset of a block's columns that fits the text width, with its text wrapped into lines."""

    heading: Lines
    keys: list[Lines]
    groups: list[tuple[Lines, int]]
    columns: list[Lines]
    sections: list[tuple[Lines, list[tuple[list[Lines], Row]]]]
    width: int  # excludes the gaps between columns

    @property
    def column_count(self) -> int:
        return len(self.keys) + len(self.columns)

    @property
    def height(self) -> float:
        group_lines = max(len(lines) for lines, _ in self.groups)
        header_lines = len(self.heading) + group_lines + max(map(len, self.columns)) + 3
        body_lines = sum(len(name) + sum(_count_row_lines(keys) for keys, _ in rows) for name, rows in self.sections)
        return _LINE_HEIGHT * (header_lines + body_lines)


def render_longtable(blocks: Sequence[Block], caption: str, note: str) -> str:
    """Return a captioned table that can break across pages."""
    tabulars = [tabular for block in blocks for tabular in _split_columns(block)]
    return LATEX.get_template("table.tex.j2").render(tabulars=tabulars, caption=caption, note=note)


def render_float_bodies(blocks: Sequence[Block], caption_length: int) -> list[str]:
    """Return the table without a caption, in parts that each fit one float with `caption_length` characters."""
    max_height = max(_MIN_FLOAT_HEIGHT, _PAGE_HEIGHT - _LINE_HEIGHT * caption_length / _CAPTION_LINE_LENGTH)
    pages: list[list[Tabular]] = []
    for tabular in (tabular for block in blocks for tabular in _split_rows_and_columns(block, max_height)):
        if pages and sum(other.height for other in pages[-1]) + tabular.height <= max_height:
            pages[-1].append(tabular)
        else:
            pages.append([tabular])
    return [LATEX.get_template("table.tex.j2").render(tabulars=page, caption=None) for page in pages]


def _split_rows_and_columns(block: Block, max_height: float) -> list[Tabular]:
    """Split `block` into parts of at most `max_height`, at section boundaries where possible."""
    tabulars, rows = _split_columns(block), block.rows
    if max(tabular.height for tabular in tabulars) <= max_height or len(rows) == 1:
        return tabulars
    section_starts = [index for index in range(1, len(rows)) if rows[index].section != rows[index - 1].section]
    middle = len(rows) // 2
    split_index = min(section_starts, key=lambda index: abs(index - middle), default=middle)
    halves = rows[:split_index], rows[split_index:]
    return [tabular for half in halves for tabular in _split_rows_and_columns(block._replace(rows=half), max_height)]


def _split_columns(block: Block) -> list[Tabular]:
    """Split `block` into parts that fit the text width, keeping column groups whole where possible."""

    def fits_text_width(column_indices: list[int]) -> bool:
        tabular = _build_tabular(block, column_indices)
        return tabular.width + _MIN_COLUMN_GAP * (tabular.column_count - 1) <= _TEXT_WIDTH

    partitions: list[list[int]] = []
    for _, run in itertools.groupby(range(len(block.columns)), lambda index: block.columns[index].group):
        group = list(run)
        for column_indices in [group] if fits_text_width(group) else [[index] for index in group]:
            if partitions and fits_text_width(partitions[-1] + column_indices):
                partitions[-1] += column_indices
            else:
                partitions.append(column_indices)
    return [_build_tabular(block, column_indices) for column_indices in partitions]


def _build_tabular(block: Block, column_indices: list[int]) -> Tabular:
    """Wrap and measure the key columns of `block` and its columns at `column_indices`."""
    rows = [
        row._replace(entries=[_strip_leading_zeros(row.entries[index]) for index in column_indices])
        for row in block.rows
    ]
    block = block._replace(columns=[block.columns[index] for index in column_indices], rows=rows)
    keys = [
        heading.split() if heading == "With CI" else _wrap_text(heading, _MAX_HEADING_LENGTH) for heading in block.keys
    ]
    columns = [_wrap_text(column.heading.replace("Coverage", "Cov."), _MAX_HEADING_LENGTH) for column in block.columns]
    sections = [
        (
            _wrap_text(name, _MAX_TITLE_LENGTH),
            [([_wrap_text(key, _MAX_KEY_LENGTH) for key in row.keys], row) for row in section_rows],
        )
        for name, section_rows in block.sections
    ]
    key_rows = [row_keys for _, section_rows in sections for row_keys, _ in section_rows]
    width = sum(
        _measure_lines([*heading, *(line for row_keys in key_rows for line in row_keys[index])])
        for index, heading in enumerate(keys)
    )
    column_widths = (
        _measure_lines([*heading, *(text for row in rows for text in row.entries[index])])
        for index, heading in enumerate(columns)
    )
    groups = []
    for name, column_count in block.groups:
        group_width = sum(itertools.islice(column_widths, column_count))
        lines = _wrap_text(name, max(_MAX_HEADING_LENGTH, int(group_width / 4.5)))
        groups.append((lines, column_count))
        width += max(group_width, _measure_lines(lines))
    return Tabular(_wrap_text(block.heading, _MAX_TITLE_LENGTH), keys, groups, columns, sections, round(width + 0.5))


def _strip_leading_zeros(entry: Entry) -> Entry:
    """Shorten an error such as "(0.01)" to "(.01)", so that the paper's tables fit the text width."""
    return entry._replace(error=re.sub(r"\b0\.", ".", entry.error))


@functools.cache
def _wrap_text(text: str, max_length: int) -> Lines:
    """Wrap `text` at `max_length` characters, without breaking words that are up to 4 characters longer."""
    max_word_length = max(map(len, text.split()), default=0)
    return textwrap.wrap(text, min(max(max_length, max_word_length), max_length + 4))


@functools.cache
def _measure_line(line: str) -> float:
    return sum(_GLYPH_WIDTHS.get(character, _DEFAULT_GLYPH_WIDTH) for character in line)


def _measure_lines(lines: Lines) -> float:
    return max(map(_measure_line, lines), default=0)


def _count_row_lines(keys: list[Lines]) -> float:
    """Return the height of a row in lines: at least one for the value and one for its error, plus spacing."""
    return max(2, *map(len, keys)) + 0.25
