"""The Matplotlib style of all figures."""

import functools
import io
from contextlib import AbstractContextManager
from typing import Any

# The Okabe-Ito palette, which readers with color vision deficiency can distinguish.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY_BLUE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
GRAY = "#666666"
# The last six are from Paul Tol's muted palette, which is designed for the same readers.
COLORS = (
    BLUE,
    VERMILION,
    GREEN,
    ORANGE,
    PURPLE,
    SKY_BLUE,
    "#882255",
    "#999933",
    "#332288",
    "#117733",
    "#CC6677",
    "#44AA99",
)
LINE_STYLES = (
    *("-", "--", ":", "-."),
    *((0, dashes) for dashes in ((9, 2), (5, 1.5, 1, 1.5, 1, 1.5), (2, 4), (2, 1), (9, 2, 3, 2), (1, 1, 1, 4), (5, 5))),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "d")

FONT_FAMILY = "DejaVu Sans"  # bundled with Matplotlib, so the layout is the same on every machine
SMALL_FONT_SIZE, LABEL_FONT_SIZE, TITLE_FONT_SIZE = 7, 7.5, 9  # in points
_FONT_BUFFER_BYTES = 2**20

_RC_PARAMS: Any = {
    "font.family": FONT_FAMILY,
    "font.size": LABEL_FONT_SIZE,
    "axes.titlesize": LABEL_FONT_SIZE,
    "axes.titlepad": 3,
    "axes.titley": 1.0,  # a fixed position disables Matplotlib's slow automatic placement
    "axes.labelpad": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {"labelsize": SMALL_FONT_SIZE, "major.size": 2.5, "major.width": 0.6, "major.pad": 2}.items()
    },
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # "$" in a user's label is literal text
    "text.usetex": False,
}


def use_style() -> AbstractContextManager[None]:
    """Return a context manager that applies the style."""
    import matplotlib  # deferred because the import is slow

    _preload_font()
    return matplotlib.rc_context(_RC_PARAMS)


@functools.cache
def _preload_font() -> None:
    """Put the font in Matplotlib's cache, with a buffer that holds the whole file.

    FreeType seeks for each glyph, and the default buffer is then refilled: one figure would read gigabytes.
    Matplotlib calls `io.open`, and has no option for the buffer's size.
    """
    from matplotlib import font_manager

    font_path = font_manager.findfont(font_manager.FontProperties(family=FONT_FAMILY))
    original_open = io.open
    io.open = functools.partial(original_open, buffering=_FONT_BUFFER_BYTES)  # type: ignore[assignment]
    try:
        font_manager.get_font(font_path)
    finally:
        io.open = original_open
