"""Rendering of a figure as PNG and PDF."""

import io

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from itedist.reporting.artifacts import ArtifactSpec
from itedist.reporting.figures.densities import plot_method_densities, plot_overview_densities, plot_true_densities
from itedist.reporting.figures.layout import apply_layout
from itedist.reporting.figures.nested_loop import plot_nested_loop
from itedist.reporting.figures.scores import plot_overview_scores, plot_scores
from itedist.reporting.figures.zip_plots import plot_intervals
from itedist.reporting.images import encode_palette_png
from itedist.reporting.index import ResultsIndex
from itedist.reporting.style import use_style

PLOT_FUNCTIONS = {
    "truth": plot_true_densities,
    "density": plot_method_densities,
    "performance": plot_scores,
    "paired": plot_scores,
    "zip": plot_intervals,
    "across": plot_overview_scores,
    "shapes": plot_overview_densities,
    "loop": plot_nested_loop,
}


def build_figure(
    index: ResultsIndex, artifact: ArtifactSpec, title: str = "", note: str = "", dpi: int = 200
) -> Figure:
    """Return the figure `artifact` with a fixed layout. Call it within `use_style()`."""
    figure = Figure(dpi=dpi)
    figure.set_layout_engine("none")  # overrides a default in the user's matplotlibrc
    FigureCanvasAgg(figure)
    apply_layout(figure, PLOT_FUNCTIONS[artifact.kind](figure, index, artifact), title, note)
    return figure


def render_figure(
    index: ResultsIndex, artifact: ArtifactSpec, title: str, note: str, for_print: bool
) -> tuple[bytes, bytes]:
    """Return the figure `artifact` as PNG and PDF.

    Only `for_print` embeds TrueType fonts: journals require them, but subsetting them is slow.
    """
    dpi, font_type = (300, 42) if for_print else (200, 3)
    with use_style(), matplotlib.rc_context({"pdf.fonttype": font_type}):
        figure, pdf = build_figure(index, artifact, title, note, dpi), io.BytesIO()
        canvas = figure.canvas
        assert isinstance(canvas, FigureCanvasAgg)
        canvas.draw()
        png = encode_palette_png(Image.fromarray(np.asarray(canvas.buffer_rgba())), dpi)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png, pdf.getvalue()
