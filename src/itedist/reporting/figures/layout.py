"""Subplot grids at journal sizes, with wrapped text. Lengths are in inches and font sizes in points."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import LoadFlags
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from itedist.reporting.figures.axes import set_ticks
from itedist.reporting.style import FONT_FAMILY, GRAY, LABEL_FONT_SIZE, SMALL_FONT_SIZE, TITLE_FONT_SIZE

SINGLE_COLUMN_WIDTH, DOUBLE_COLUMN_WIDTH, MAX_HEIGHT = 85 / 25.4, 170 / 25.4, 220 / 25.4
_MARGIN = 0.06
_PANEL_PADDING = 0.045  # on each side of a panel and its labels
_TICK_SPACE = 0.08  # tick length plus the padding of its label
_LEGEND_HANDLE_LENGTH, _LEGEND_TEXT_PADDING, _LEGEND_COLUMN_SPACING = 2.8, 0.5, 1.4  # in units of the font size
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


class PanelGrid(NamedTuple):
    """The plotted panels of a figure, before layout."""

    rows: list[list[Axes]]
    legend: Sequence[tuple[str, Artist]]
    panel_height: float
    is_wide: bool = False  # a single column of panels spans the width of the page


def create_panels(
    figure: Figure, row_lengths: Sequence[int], *, share_x: bool = False, share_y: bool = False
) -> list[list[Axes]]:
    """Add rows of subplots to `figure`, optionally sharing the x axis by column and the y axis by row.

    A shared axis is visible only on the bottom or left panel, because ticks dominate the drawing time.
    """
    gridspec = figure.add_gridspec(len(row_lengths), max(row_lengths))
    rows: list[list[Axes]] = []
    for row_index, row_length in enumerate(row_lengths):
        row: list[Axes] = []
        for column_index in range(row_length):
            above = rows[-1][column_index] if share_x and rows and column_index < len(rows[-1]) else None
            left = row[0] if share_y and row else None
            ax = figure.add_subplot(gridspec[row_index, column_index], sharex=above, sharey=left, autoscale_on=False)
            ax.patch.set_visible(False)
            ax.yaxis.set_visible(left is None)
            if above is not None:
                above.xaxis.set_visible(False)
            row.append(ax)
        rows.append(row)
    return rows


def add_annotation(ax: Axes, text: str, x: float = 0.5, y: float = 0.5, *, boxed: bool = False, **options: Any) -> None:
    """Add small text at the axes coordinates `x` and `y`, on a translucent box if `boxed`."""
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1} if boxed else None
    options = {"ha": "center", "va": "center"} | options
    ax.text(x, y, text, transform=ax.transAxes, size=SMALL_FONT_SIZE, bbox=box, zorder=9, **options)


def apply_layout(figure: Figure, grid: PanelGrid, title: str = "", note: str = "") -> None:
    """Add the title, legend and note, size `figure`, and solve its constrained layout once.

    A figure without a title is for a manuscript: it is limited to `MAX_HEIGHT`, and is one journal column wide if it
    has one column of panels.
    """
    is_narrow = max(map(len, grid.rows)) == 1 and not grid.is_wide
    width = SINGLE_COLUMN_WIDTH if is_narrow and not title else DOUBLE_COLUMN_WIDTH
    panels_width = SINGLE_COLUMN_WIDTH if is_narrow and not _has_wide_tick_labels(grid) else width
    title = wrap_text(title, width - 2 * _MARGIN, TITLE_FONT_SIZE)
    note = wrap_text(note, width - 2 * _MARGIN, SMALL_FONT_SIZE)
    figure.set_figwidth(width)

    _fit_panel_text(grid, panels_width)
    _align_y_labels(figure, [row[0] for row in grid.rows])
    title_height = _MARGIN + _measure_height(title, TITLE_FONT_SIZE)
    legend_height = _add_legend(figure, grid.legend, title_height)
    note_height = _measure_height(note, SMALL_FONT_SIZE) + 2 * _MARGIN if note else 0
    panels_height = sum(grid.panel_height + max(map(_measure_decoration_height, row)) for row in grid.rows)
    height = title_height + legend_height + panels_height + note_height
    if not title:
        height = min(height, MAX_HEIGHT)
    figure.set_figheight(height)
    if title:
        figure.text(_MARGIN / width, 1 - _MARGIN / height, title, size=TITLE_FONT_SIZE, va="top")
    if note:
        figure.text(_MARGIN / width, _MARGIN / height, note, size=SMALL_FONT_SIZE, va="bottom", color=GRAY)

    for ax in figure.axes:
        for artist in (*ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.spines.values()):
            artist.set_in_layout(False)  # they lie inside the panel, and measuring them is slow
    bottom, top = note_height / height, 1 - (title_height + legend_height) / height
    # An engine that is attached to the figure would solve the layout again for each output format.
    ConstrainedLayoutEngine(
        w_pad=_PANEL_PADDING,
        h_pad=_PANEL_PADDING,
        wspace=0,
        hspace=0,
        rect=(0, bottom, panels_width / width, top - bottom),
    ).execute(figure)


def wrap_text(text: str, max_width: float, font_size: float, max_lines: int = 30) -> str:
    """Wrap `text` to `max_width`, keeping its line breaks and, where possible, equations such as "n = 200" whole.

    Text beyond `max_lines` is replaced by an ellipsis. Matplotlib's own wrapping only supports the figure's edges.
    """
    lines: list[str] = []
    for paragraph in text.split("\n"):
        line = ""
        for word in " ".join(paragraph.split()).replace(" = ", f"{_NO_BREAK_SPACE}={_NO_BREAK_SPACE}").split(" "):
            for chunk in _split_long_word(word.replace(_NO_BREAK_SPACE, " "), max_width, font_size):
                if line and _measure_width(f"{line} {chunk}", font_size) > max_width:
                    lines.append(line)
                    line = ""
                line = f"{line} {chunk}".lstrip()
        if line:
            lines.append(line)
    if len(lines) > max_lines:
        lines[max_lines - 1] = lines[max_lines - 1][:-2] + "…"
    return "\n".join(lines[:max_lines])


def _split_long_word(word: str, max_width: float, font_size: float) -> list[str]:
    width = _measure_width(word, font_size)
    return [word] if width <= max_width else textwrap.wrap(word, max(1, int(len(word) * max_width / width)))


@functools.cache
def _measure_glyph(character: str) -> float:
    """Return the advance width of `character` in ems."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=FONT_FAMILY)))
    font.set_size(100, 72)  # 100 pixels per em; the advance is a 16.16 fixed-point number of pixels
    glyph_index = font.get_char_index(ord(character))
    return font.load_glyph(glyph_index, LoadFlags.NO_HINTING).linearHoriAdvance / 2**16 / 100


def _measure_width(text: str, font_size: float) -> float:
    return max(sum(map(_measure_glyph, line)) for line in text.split("\n")) * font_size / 72


def _measure_height(text: str, font_size: float) -> float:
    return len(text.splitlines()) * 1.2 * font_size / 72


def _list_tick_labels(axis: Axis) -> list[str]:
    return axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())) if axis.get_visible() else []


def _measure_y_tick_width(ax: Axes) -> float:
    """Return the width of the y ticks and their labels."""
    return max(
        (_TICK_SPACE + _measure_width(label, SMALL_FONT_SIZE) for label in _list_tick_labels(ax.yaxis)), default=0
    )


def _measure_y_axis_width(ax: Axes) -> float:
    return _measure_y_tick_width(ax) + _measure_height(ax.get_ylabel(), LABEL_FONT_SIZE)


def _has_wide_tick_labels(grid: PanelGrid) -> bool:
    return _measure_y_axis_width(grid.rows[0][0]) > SINGLE_COLUMN_WIDTH / 3


def _measure_decoration_height(ax: Axes) -> float:
    """Return the height of the title, the x tick labels, the x label and the padding."""
    height = 2 * _PANEL_PADDING + _measure_height(ax.get_title(), LABEL_FONT_SIZE)
    if tick_labels := _list_tick_labels(ax.xaxis):
        height += _TICK_SPACE + max(_measure_height(label, SMALL_FONT_SIZE) for label in tick_labels)
        height += _measure_height(ax.get_xlabel(), LABEL_FONT_SIZE)
    return height


def _fit_panel_text(grid: PanelGrid, panels_width: float) -> None:
    """Wrap the text of each panel to the panel's size, which constrained layout does not do."""
    panels = [ax for row in grid.rows for ax in row]
    for ax in panels:
        ax.set_ylabel(wrap_text(ax.get_ylabel(), grid.panel_height, LABEL_FONT_SIZE, max_lines=4))
    column_count = max(map(len, grid.rows))
    y_axes_width = sum(
        max(_measure_y_axis_width(row[column_index]) for row in grid.rows if column_index < len(row))
        for column_index in range(column_count)
    )
    panel_width = (panels_width - y_axes_width) / column_count - 2 * _PANEL_PADDING
    for ax in panels:
        ax.title.set_text(wrap_text(ax.get_title(), panel_width + _PANEL_PADDING, LABEL_FONT_SIZE, max_lines=4))
        ax.set_xlabel(wrap_text(ax.get_xlabel(), panel_width + _PANEL_PADDING, LABEL_FONT_SIZE, max_lines=3))
        for text in ax.texts:
            text.set_text(wrap_text(text.get_text(), panel_width, SMALL_FONT_SIZE, max_lines=6))
        if ax.xaxis.get_visible():
            _thin_x_ticks(ax, panel_width)


def _align_y_labels(figure: Figure, panels: Sequence[Axes]) -> None:
    """Align the y labels of `panels`. `Figure.align_ylabels` would measure every pair of panels in each draw."""
    offset = ScaledTranslation(-max(map(_measure_y_tick_width, panels)) - 0.02, 0, figure.dpi_scale_trans)
    for ax in panels:
        ax.yaxis.set_label_coords(0, 0.5, ax.transAxes + offset)


def _thin_x_ticks(ax: Axes, panel_width: float) -> None:
    """Keep every k-th x tick, with the smallest k at which the labels do not overlap."""
    ticks, labels = ax.xaxis.get_majorticklocs(), _list_tick_labels(ax.xaxis)
    lower, upper, *positions = ax.xaxis.get_transform().transform(np.array([*ax.get_xlim(), *ticks], float))
    centers = panel_width * np.array(positions) / (upper - lower)
    half_widths = np.array([_measure_width(label, SMALL_FONT_SIZE) for label in labels]) / 2 + 0.015
    step = 1
    while ((centers + half_widths)[::step][:-1] > (centers - half_widths)[::step][1:]).any():
        step += 1
    if step > 1:
        start = labels.index("0") % step if "0" in labels else 0
        set_ticks(ax.xaxis, ticks[start::step].tolist(), labels[start::step])


def _add_legend(figure: Figure, entries: Sequence[tuple[str, Artist]], top_offset: float) -> float:
    """Add a legend `top_offset` below the top of `figure`, with as many columns as fit, and return its height."""
    if not entries:
        return 0
    em, max_width = LABEL_FONT_SIZE / 72, figure.get_figwidth() - 2 * _MARGIN
    handle_width = em * (_LEGEND_HANDLE_LENGTH + _LEGEND_TEXT_PADDING + _LEGEND_COLUMN_SPACING)
    labels = [wrap_text(label, max_width - handle_width, LABEL_FONT_SIZE, max_lines=1) for label, _ in entries]
    widths = np.array([handle_width + _measure_width(label, LABEL_FONT_SIZE) for label in labels])
    column_count = max(
        count
        for count in range(1, len(entries) + 1)
        if count == 1 or sum(column.max() for column in np.array_split(widths, count)) <= max_width
    )
    top_left = ScaledTranslation(0, 1, BboxTransformTo(figure.bbox))
    legend = figure.legend(
        [handle for _, handle in entries],
        labels,
        ncols=column_count,
        loc="upper left",
        bbox_to_anchor=(_MARGIN, -top_offset),
        bbox_transform=figure.dpi_scale_trans + top_left,
        handlelength=_LEGEND_HANDLE_LENGTH,
        handletextpad=_LEGEND_TEXT_PADDING,
        columnspacing=_LEGEND_COLUMN_SPACING,
        labelspacing=0.3,
        borderaxespad=0,
    )
    return legend.get_window_extent().height / figure.dpi
